//! `cwctl quota`.

use bytesize::ByteSize;
use clap::{ArgGroup, Args, Subcommand};
use corewood_wire::kafka::Str;
use corewood_wire::kafka::client_quotas::{
    CLIENT_ID, CONSUMER_BYTE_RATE, DescribedEntryData, EntityData, PRODUCER_BYTE_RATE, USER,
};
use serde::Serialize;

use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::report::{Change, Row, Table, note, optional};

const EXAMPLES: &str = "\
Examples:
  cwctl quota set shop --producer-rate 10MB
  cwctl quota set --default-user --producer-rate 1MB --consumer-rate 5MB

KB, MB and GB are powers of 1,000; KiB, MiB and GiB are powers of 1,024.";

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Limit how fast a user, a client id or a pair of them writes or reads, on each node
    #[command(after_help = EXAMPLES, group = ArgGroup::new("rate").required(true).multiple(true))]
    Set {
        #[command(flatten)]
        entity: Entity,

        /// How much may be written each second, such as 10MB
        #[arg(long, group = "rate", value_name = "SIZE", value_parser = rate)]
        producer_rate: Option<u64>,

        /// How much may be read each second
        #[arg(long, group = "rate", value_name = "SIZE", value_parser = rate)]
        consumer_rate: Option<u64>,
    },
    /// Take both limits away, or the one that is named
    Unset {
        #[command(flatten)]
        entity: Entity,

        /// The limit on writing
        #[arg(long)]
        producer_rate: bool,

        /// The limit on reading
        #[arg(long)]
        consumer_rate: bool,
    },
    /// List the quotas, or those of a user or a client id
    List(Entity),
}

/// Whom a quota is for.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Args, Serialize)]
pub struct Entity {
    /// The user whom it is for
    #[arg(value_name = "USER", value_parser = cli::user)]
    #[serde(rename = "user")]
    name: Option<String>,

    /// Each user who has no quota of their own
    #[arg(long, conflicts_with = "name")]
    default_user: bool,

    /// The clients that give this as their client.id
    #[arg(long, value_name = "ID", value_parser = cli::name)]
    client_id: Option<String>,

    /// Each client id that has no quota of its own
    #[arg(long, conflicts_with = "client_id")]
    default_client_id: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Quota {
    #[serde(flatten)]
    entity: Entity,
    producer_byte_rate: Option<u64>,
    consumer_byte_rate: Option<u64>,
}

impl Entity {
    fn new(parts: &[EntityData]) -> Self {
        let part = |kind: &str| match parts.iter().find(|part| part.entity_type == kind) {
            Some(part) => {
                let name = part.entity_name.as_ref();
                (name.map(Str::to_string), name.is_none())
            }
            None => (None, false),
        };
        let ((name, default_user), (client_id, default_client_id)) = (part(USER), part(CLIENT_ID));
        Self {
            name,
            default_user,
            client_id,
            default_client_id,
        }
    }

    fn parts(&self) -> Vec<EntityData> {
        let part = |kind: &'static str, name: &Option<String>, is_default: bool| {
            (name.is_some() || is_default).then(|| EntityData {
                entity_type: kind.into(),
                entity_name: name.as_deref().map(Str::copied),
            })
        };
        let user = part(USER, &self.name, self.default_user);
        let client = part(CLIENT_ID, &self.client_id, self.default_client_id);
        user.into_iter().chain(client).collect()
    }
}

impl Quota {
    /// Gives `None` for one of Kafka's other kinds, such as of connections.
    fn new(entry: &DescribedEntryData) -> Option<Self> {
        let rate = |key: &str| {
            let found = entry.values.iter().find(|value| value.key == key);
            found.map(|found| f64::from(found.value) as u64)
        };
        let quota = Self {
            entity: Entity::new(&entry.entity),
            producer_byte_rate: rate(PRODUCER_BYTE_RATE),
            consumer_byte_rate: rate(CONSUMER_BYTE_RATE),
        };
        (quota.producer_byte_rate.is_some() || quota.consumer_byte_rate.is_some()).then_some(quota)
    }
}

impl Row for Quota {
    const HEADINGS: &[&str] = &["USER", "CLIENT-ID", "PRODUCER-RATE", "CONSUMER-RATE"];

    fn cells(&self) -> Vec<String> {
        let name = |name: &Option<String>, is_default: bool| {
            optional(name.as_deref().or(is_default.then_some("(default)")))
        };
        let rate = |rate: Option<u64>| {
            optional(rate.map(|bytes| format!("{}/s", ByteSize(bytes).display().si())))
        };
        vec![
            name(&self.entity.name, self.entity.default_user),
            name(&self.entity.client_id, self.entity.default_client_id),
            rate(self.producer_byte_rate),
            rate(self.consumer_byte_rate),
        ]
    }
}

pub async fn run(context: &Context, command: Command) -> Result<(), Error> {
    let mut changes = Vec::new();
    let (entity, result) = match command {
        Command::List(entity) => return list(context, &entity.parts()).await,
        Command::Set {
            entity,
            producer_rate,
            consumer_rate,
        } => {
            let set = |key, rate: Option<u64>| rate.map(|rate| (key, Some(rate as f64)));
            changes.extend(set(PRODUCER_BYTE_RATE, producer_rate));
            changes.extend(set(CONSUMER_BYTE_RATE, consumer_rate));
            (entity, "set")
        }
        Command::Unset {
            entity,
            producer_rate,
            consumer_rate,
        } => {
            changes.extend((producer_rate || !consumer_rate).then_some((PRODUCER_BYTE_RATE, None)));
            changes.extend((consumer_rate || !producer_rate).then_some((CONSUMER_BYTE_RATE, None)));
            (entity, "unset")
        }
    };
    let parts = entity.parts();
    if parts.is_empty() {
        return Err(Error::Usage(
            "say whom the quota is for: a user's name (--user only logs in), --default-user, \
             --client-id or --default-client-id",
        ));
    }
    if entity.name.as_deref() == Some("*") {
        return Err(Error::Usage("for all users, give --default-user"));
    }
    let name = Vec::from_iter(parts.iter().map(phrase)).join(", ");
    let mut client = context.connect().await?;
    client.alter_quota(parts, &changes).await?;
    context.show(&Table(vec![Change { name, result }]))
}

async fn list(context: &Context, wanted: &[EntityData]) -> Result<(), Error> {
    let mut entries = context.connect().await?.quotas().await?;
    entries.retain(|entry| wanted.iter().all(|part| entry.entity.contains(part)));
    let mut quotas: Vec<_> = entries.iter().filter_map(Quota::new).collect();
    quotas.sort();
    if quotas.is_empty() && !context.json {
        note("there are no such quotas; `cwctl quota set` makes one");
    }
    context.show(&Table(quotas))
}

fn phrase(part: &EntityData) -> String {
    match &part.entity_name {
        Some(name) => format!("{} {name}", part.entity_type),
        None => format!("default {}", part.entity_type),
    }
}

fn rate(text: &str) -> Result<u64, &'static str> {
    match text.strip_suffix("/s").unwrap_or(text).parse() {
        Ok(ByteSize(bytes @ 1..)) => Ok(bytes),
        _ => Err("expected a size above zero, such as 10MB or 512KiB"),
    }
}
