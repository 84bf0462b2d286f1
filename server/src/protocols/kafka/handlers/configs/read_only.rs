//! The server's own settings, under the names that Kafka's tools look for.

use std::time::Duration;

use crate::cluster::{Kind, Roster, Source};
use crate::protocols::Profile;
use crate::settings::Settings;

pub(super) struct ReadOnly {
    pub name: &'static str,
    pub kind: Kind,
    pub value: String,
    pub source: Source,
}

pub(super) fn list(profile: &Profile, roster: &Roster) -> Vec<ReadOnly> {
    let given = values(profile, roster, &profile.settings);
    let built_in = values(profile, roster, &Settings::built_in());
    let both = given.into_iter().zip(built_in);
    both.map(|((name, kind, value), (.., built_in))| ReadOnly {
        source: match value == built_in {
            true => Source::BuiltIn,
            false => Source::StartUp,
        },
        name,
        kind,
        value,
    })
    .collect()
}

fn values(
    profile: &Profile,
    roster: &Roster,
    settings: &Settings,
) -> Vec<(&'static str, Kind, String)> {
    let advertised = settings.advertise.as_ref().unwrap_or(&settings.listen);
    let nodes = roster.nodes.values().filter(|it| it.takes_replicas());
    let default_replicas = settings.default_replicas.among(nodes.count());
    let protocol = match (
        profile.settings.auth.iter().any(|it| it.takes_password()),
        profile.settings.tls_cert.is_some(),
    ) {
        (false, false) => "PLAINTEXT",
        (false, true) => "SSL",
        (true, false) => "SASL_PLAINTEXT",
        (true, true) => "SASL_SSL",
    };
    let int_ms = |time: Duration| i32::try_from(time.as_millis()).unwrap_or(i32::MAX);
    macro_rules! table {
        ($($name:literal, $kind:ident, $value:expr;)*) => {
            vec![$(($name, Kind::$kind, $value.to_string())),*]
        };
    }
    table! {
        "advertised.listeners", List, format!("{protocol}://{advertised}");
        "auto.create.topics.enable", Boolean, settings.auto_create_topics;
        "broker.id", Int, profile.node.0;
        "connections.max.idle.ms", Long, settings.idle_timeout.as_millis();
        "default.replication.factor", Int, default_replicas;
        "delete.topic.enable", Boolean, true;
        "group.initial.rebalance.delay.ms", Int, int_ms(settings.initial_rebalance_delay);
        "group.max.session.timeout.ms", Int, int_ms(settings.session_timeout_max);
        "group.min.session.timeout.ms", Int, int_ms(settings.session_timeout_min);
        "listeners", List, format!("{protocol}://{}", settings.listen);
        "log.dirs", List, settings.data_dir.display();
        "max.connections", Int, settings.connections_max;
        "node.id", Int, profile.node.0;
        "num.partitions", Int, settings.default_partitions;
        "offsets.retention.minutes", Int, settings.offset_retention.as_millis().div_ceil(60_000);
        "socket.request.max.bytes", Int, settings.request_size_max;
    }
}
