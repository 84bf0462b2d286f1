//! Combines the sources by precedence, and checks the settings against each other.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::fmt::Display;

use clap::{Command, FromArgMatches};

use super::declaration::{self, CONFIG};
use super::form::exact_size;
use super::given::Given;
use super::security::check_security;
use super::{Settings, SettingsError, file, flags, variables};

/// The winning value of each setting that the operator gave, by name.
type Chosen<'a> = BTreeMap<&'a str, &'a Given>;

impl Settings {
    /// Reads the settings from `args`, which start with the program's name, from `variables`, and
    /// from the file that either of them names. Flags win, then variables, then the file.
    pub fn load(
        args: impl IntoIterator<Item = OsString>,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, SettingsError> {
        let command = declaration::command();
        // Strongest source first. That also lets `--help` work in a broken environment.
        let mut all = flags::read(&command, args)?;
        all.extend(variables::read(&command, variables)?);
        if let Some(config) = all.iter().find(|given| given.name == CONFIG) {
            all.extend(file::read(&command, config)?);
        }

        let mut parser = command.no_binary_name(true);
        let mut chosen = Chosen::new();
        for given in &all {
            // Overridden values are checked too, or a mistake would wait for the day on which
            // the override is removed.
            check_value(&mut parser, given)?;
            chosen.entry(&given.name).or_insert(given);
        }
        let matches = parser.try_get_matches_from(chosen.values().map(|given| given.to_flag()))?;
        let settings = Self::from_arg_matches(&matches)?;
        check_agreement(&settings, &chosen).map_err(SettingsError::Conflict)?;
        check_security(&settings).map_err(|it| SettingsError::Conflict(it.to_owned()))?;
        Ok(settings)
    }
}

/// Parses one value alone, so that a refusal can be traced to its origin.
fn check_value(parser: &mut Command, given: &Given) -> Result<(), SettingsError> {
    let Err(error) = parser.try_get_matches_from_mut([given.to_flag()]) else {
        return Ok(());
    };
    Err(match error.source() {
        Some(reason) => SettingsError::InvalidValue {
            origin: given.origin.clone(),
            value: given.text.clone(),
            reason: reason.to_string(),
        },
        None => error.into(),
    })
}

fn check_agreement(settings: &Settings, chosen: &Chosen<'_>) -> Result<(), String> {
    let describe = |name: &str, value: &dyn Display| match chosen.get(name) {
        Some(given) => format!("{name} ({value}, from {})", given.origin),
        None => format!("{name} ({value}, the default)"),
    };
    let size = |bytes: usize| exact_size(bytes as u64);

    if settings.listen.is_wildcard() && settings.advertise.is_none() {
        return Err(format!(
            "{} is a wildcard address, which clients cannot be told to connect to; also give the \
             address at which they reach this server, with --advertise HOST:PORT",
            describe("listen", &settings.listen),
        ));
    }
    let listeners = [
        ("rocketmq-listen", &settings.rocketmq_listen),
        ("amqp-listen", &settings.amqp_listen),
        ("openwire-listen", &settings.openwire_listen),
        ("stomp-listen", &settings.stomp_listen),
    ];
    for (name, address) in listeners {
        if let Some(address) = address.as_ref().filter(|_| settings.metadata_only) {
            return Err(format!(
                "{} is not for a node that only votes; remove it",
                describe(name, address)
            ));
        }
    }
    match (&settings.rocketmq_listen, &settings.rocketmq_advertise) {
        (Some(address), None) if address.is_wildcard() && settings.advertise.is_none() => {
            return Err(format!(
                "{} is a wildcard address, which clients cannot be told to connect to; also give \
                 --rocketmq-advertise HOST:PORT",
                describe("rocketmq-listen", address),
            ));
        }
        (None, Some(address)) => {
            return Err(format!(
                "{} has no effect without --rocketmq-listen; give that",
                describe("rocketmq-advertise", address)
            ));
        }
        _ => {}
    }
    if settings.peers.is_some() && settings.cluster_listen.is_none() {
        return Err(format!(
            "{} needs an address on which they reach this node; give it with --cluster-listen \
             HOST:PORT",
            describe("peers", &format_args!("{} nodes", settings.peers().len())),
        ));
    }
    if let Some(address) = settings.cluster_address()
        && (address.is_wildcard() || address.port == 0)
    {
        return Err(format!(
            "other nodes cannot connect to {}; list this node in --peers, with the address at \
             which they reach it",
            describe("cluster-listen", address),
        ));
    }
    if settings.metadata_only && settings.peers.is_none() {
        return Err(format!(
            "{} is for a node of a cluster; name the others with --peers",
            describe("metadata-only", &true),
        ));
    }
    if settings.metrics_per_partition && settings.http_listen.is_none() {
        return Err(format!(
            "{} needs an address to serve them on; give it with --http-listen HOST:PORT",
            describe("metrics-per-partition", &true)
        ));
    }
    if settings.request_size_max < settings.batch_size_max {
        return Err(format!(
            "{} must not be less than {}, since a batch arrives in one request",
            describe("request-size-max", &size(settings.request_size_max)),
            describe("batch-size-max", &size(settings.batch_size_max)),
        ));
    }
    if settings.session_timeout_max < settings.session_timeout_min {
        let time = humantime::format_duration;
        return Err(format!(
            "{} must not be less than {}",
            describe("session-timeout-max", &time(settings.session_timeout_max)),
            describe("session-timeout-min", &time(settings.session_timeout_min)),
        ));
    }
    if settings.consumer_session_timeout <= settings.consumer_heartbeat_interval {
        let time = humantime::format_duration;
        return Err(format!(
            "{} must be more than {}",
            describe(
                "consumer-session-timeout",
                &time(settings.consumer_session_timeout)
            ),
            describe(
                "consumer-heartbeat-interval",
                &time(settings.consumer_heartbeat_interval)
            ),
        ));
    }
    if usize::try_from(settings.default_partitions)
        .is_ok_and(|count| settings.partitions_max < count)
    {
        return Err(format!(
            "{} must not be less than {}",
            describe("partitions-max", &settings.partitions_max),
            describe("default-partitions", &settings.default_partitions),
        ));
    }
    Ok(())
}
