//! The settings of a topic, under Kafka's names.

use corewood_wire::batch::Compression;

use super::Rejection;
use super::definition::{
    Access, Definition, Kind, Overrides, choice, definitions, either, number, within, words,
};
use crate::settings::Settings;
const INT_MAX: i64 = i32::MAX as i64;
const HOUR_MS: i64 = 60 * 60 * 1000;
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct TopicSettings {
    /// Whether the retention limits apply.
    pub delete: bool,
    pub compact: bool,
    /// `None` leaves batches as they were sent.
    pub compression: Option<Compression>,
    pub delays: bool,
    pub delete_retention_ms: i64,
    pub flush_async: bool,
    pub flush_ms: i64,
    /// Only to be described. What is in force is in the topic's metadata.
    pub in_sync_min: i64,
    pub max_compaction_lag_ms: i64,
    pub min_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    pub max_message_bytes: i64,
    pub log_append_time: bool,
    pub timestamp_after_max_ms: i64,
    pub replication_async: bool,
    /// Negative for no limit, as is the next.
    pub retention_bytes: i64,
    pub retention_ms: i64,
    pub segment_bytes: i64,
    pub segment_ms: i64,
}

/// A setting of which one value describes what the server does, and no other is supported.
macro_rules! fixed {
    ($value:literal) => {
        Access {
            set: |_, text| choice(text, &[$value]).map(drop),
            get: |_| $value.to_owned(),
        }
    };
}

definitions! {
    TopicSettings:
"cleanup.policy", "log.cleanup.policy": List, CLEANUP_POLICY,
        "Whether old records go by the retention limits (delete), by key (compact), or both.";
    "compression.type", "compression.type": Word, COMPRESSION_TYPE,
        "The codec that batches are stored in. With producer, they are stored as they were sent.";
    "delayed.delivery.enable", "delayed.delivery.enable": Boolean,
        either!(delays, ["false", "true"]),
        "Whether a record with a delay in its headers is held until it is due.";
    "delete.retention.ms", "log.cleaner.delete.retention.ms": Long,
        number!(delete_retention_ms, 0..=i64::MAX),
        "How long a tombstone stays after compaction has first reached it.";
    "flush.mode", "log.flush.mode": Word, either!(flush_async, ["sync", "async"]),
        "Whether a batch is acknowledged once it is on disk (sync), or from memory (async).";
    "flush.ms", "log.flush.interval.ms": Long, number!(flush_ms, 0..=i64::MAX),
        "With flush.mode=async, how far acknowledgements may run ahead of the disk.";
    "max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms": Long,
        number!(max_compaction_lag_ms, 1..=i64::MAX),
        "The age at which a segment is rolled and compacted, whatever the dirty ratio.";
    "max.message.bytes", "message.max.bytes": Int, number!(max_message_bytes, 0..=64 << 20),
        "The largest batch.";
    "message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms": Long,
        number!(timestamp_after_max_ms, 0..=i64::MAX),
        "How far in the future a record's time may be.";
    "message.timestamp.type", "log.message.timestamp.type": Word,
        either!(log_append_time, ["CreateTime", "LogAppendTime"]),
        "Whose clock gives a record its time.";
    "min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio": Ratio,
        number!(min_cleanable_dirty_ratio, 0.0..=1.0),
        "The share of a partition that must be new before it is compacted again.";
    "min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms": Long,
        number!(min_compaction_lag_ms, 0..=i64::MAX),
        "The age below which no record is compacted.";
    "min.insync.replicas", "min.insync.replicas": Int, number!(in_sync_min, 1..=INT_MAX),
        "The copies that acks=all needs, and that a record needs before consumers see it.";
    "replication.mode", "replication.mode": Word, either!(replication_async, ["sync", "async"]),
        "For protocols without acks: whether an ack waits for the replicas in sync (sync), or only for the leader (async).";
    "retention.bytes", "log.retention.bytes": Long, number!(retention_bytes, -1..=i64::MAX),
        "The size beyond which a partition's oldest segments are deleted, or -1.";
    "retention.ms", "log.retention.ms": Long, number!(retention_ms, -1..=i64::MAX),
        "The age of its newest record at which a segment is deleted, or -1.";
    "segment.bytes", "log.segment.bytes": Int, number!(segment_bytes, 1 << 20..=INT_MAX),
        "The size at which a new segment is started.";
    "segment.ms", "log.roll.ms": Long, number!(segment_ms, 1..=i64::MAX),
        "The age of a segment at which the next batch starts a new one.";
    "unclean.leader.election.enable", "unclean.leader.election.enable": Boolean, fixed!("false"),
        "Whether a replica that lacks acknowledged records may become leader.";
}

const CLEANUP_POLICY: Access<TopicSettings> = Access {
    set: |settings, text| {
        (settings.compact, settings.delete) = (false, false);
        for word in words(text) {
            match word {
                "compact" => settings.compact = true,
                "delete" => settings.delete = true,
                _ => return Err("delete, compact, or both with a comma between".to_owned()),
            }
        }
        Ok(())
    },
    get: |settings| {
        let compact = settings.compact.then_some("compact");
        let delete = settings.delete.then_some("delete");
        Vec::from_iter(compact.into_iter().chain(delete)).join(",")
    },
};

/// After the first, in the order of [`Compression::ALL`].
const COMPRESSION_TYPES: [&str; 6] = ["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"];

const COMPRESSION_TYPE: Access<TopicSettings> = Access {
    set: |settings, text| {
        let codec = choice(text, &COMPRESSION_TYPES)?.checked_sub(1);
        settings.compression = codec.map(|index| Compression::ALL[index]);
        Ok(())
    },
    get: |settings| {
        let index = settings.compression.map_or(0, |codec| codec as usize + 1);
        COMPRESSION_TYPES[index].to_owned()
    },
};

impl Definition {
    /// The one that a topic knows as `name`.
    pub(crate) fn named(name: &str) -> Result<&'static Self, Rejection> {
        Self::find(
            DEFINITIONS,
            name,
            |known| known.name,
            "is not a supported topic setting",
        )
    }

    /// The one whose default a broker knows as `name`.
    pub(crate) fn with_broker_name(name: &str) -> Result<&'static Self, Rejection> {
        let problem = "is not one of the broker settings that can change while it runs";
        Self::find(DEFINITIONS, name, |known| known.broker_name, problem)
    }
}
impl TopicSettings {
    /// What the server was started with.
    pub(super) fn of_server(settings: &Settings) -> Self {
        Self {
            delete: true,
            compact: false,
            compression: None,
            delays: false,
            delete_retention_ms: 24 * HOUR_MS,
            flush_async: false,
            flush_ms: 1000,
            in_sync_min: 1,
            max_compaction_lag_ms: i64::MAX,
            min_compaction_lag_ms: 0,
            min_cleanable_dirty_ratio: 0.5,
            max_message_bytes: settings.batch_size_max as i64,
            log_append_time: false,
            timestamp_after_max_ms: HOUR_MS,
            replication_async: false,
            retention_bytes: settings.retention_size.map_or(-1, |bytes| bytes as i64),
            retention_ms: (settings.retention_age).map_or(-1, |age| age.as_millis() as i64),
            segment_bytes: settings.segment_size as i64,
            segment_ms: settings.segment_age.as_millis() as i64,
        }
    }

    pub(super) fn apply(&mut self, overrides: &Overrides) -> Result<(), Rejection> {
        for (name, value) in overrides {
            Definition::named(name)?.set(self, name, value)?;
        }
        Ok(())
    }

    /// Checks what no one setting can show.
    pub(super) fn check(&self) -> Result<(), Rejection> {
        if self.min_compaction_lag_ms > self.max_compaction_lag_ms {
            let problem = "min.compaction.lag.ms cannot be above max.compaction.lag.ms";
            return Err(Rejection::InvalidSetting(problem.to_owned()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn defaults() -> TopicSettings {
        TopicSettings::of_server(&Settings::built_in())
    }

    fn with(name: &str, value: &str) -> Result<TopicSettings, Rejection> {
        let mut settings = defaults();
        settings.apply(&[(name.into(), value.into())].into())?;
        Ok(settings)
    }

    #[test]
    fn what_is_described_can_be_set_and_is_documented() {
        let manual = include_str!("../../../docs/topics.md");
        for definition in DEFINITIONS {
            let value = definition.value_in(&defaults());
            assert_eq!(with(definition.name, &value).unwrap(), defaults());
            for name in [definition.name, definition.broker_name] {
                assert!(manual.contains(&format!("`{name}`")), "{name}");
            }
        }
    }

    #[test]
    fn each_codec_has_its_own_name() {
        for codec in &Compression::ALL[1..] {
            let settings = with("compression.type", codec.name()).unwrap();
            assert_eq!(settings.compression, Some(*codec));
        }
    }

    #[test]
    fn a_refusal_names_the_setting_and_what_is_accepted() {
        let message = with("segment.ms", "soon").unwrap_err().to_string();
        assert!(message.starts_with("segment.ms cannot be \"soon\"; use a number from 1"));
        let message = with("segment.mss", "1").unwrap_err().to_string();
        assert!(message.contains("\"segment.mss\"") && message.contains("segment.ms"));
        assert!(with("min.cleanable.dirty.ratio", "NaN").is_err());
    }
}
