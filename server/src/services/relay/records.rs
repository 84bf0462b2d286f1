//! The tasks for the leader of a partition.

use std::time::Duration;

use bytes::Bytes;
use corewood_storage::{Isolation, LogError, LogId};
use corewood_wire::batch::{BatchError, batches};
use corewood_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Fault, Kind, Relay, Task};
use crate::partitions::{Acks, Fetch, Hosted, PartitionError, Query, Target};
use crate::runtime;
use crate::services::held::{Hold, Intake, Verdict};
use crate::services::locks::Wish;

/// Longer than it takes to give up on a follower.
const FOLLOWERS_WAIT_MAX: Duration = Duration::from_secs(10);

/// What a read is taken to need at least, since it gets a whole batch however little it asks for.
const READING_BYTES: usize = 256 << 10;

/// Appends one batch, as safely as its topic asks, and gives its first offset.
#[derive(Serialize, Deserialize)]
pub(crate) struct Write {
    pub log: LogId,
    pub batch: Bytes,
    /// For all of its records.
    pub hold: Option<Hold>,
}

impl Task for Write {
    const KIND: Kind = Kind::Write;
    type Answer = Offset;

    async fn log(&self, _: &Relay) -> Result<LogId, Fault> {
        Ok(self.log)
    }

    async fn run(&self, relay: &Relay) -> Result<Offset, Fault> {
        let hosted = relay.partitions.catalog().by_id(self.log.topic).cloned();
        let written = relay.write_here(
            &*hosted.ok_or(Fault::Unknown)?,
            relay.target(self.log)?,
            self.batch.clone(),
            self.hold.clone(),
            true,
        );
        Ok(written
            .map_err(|error| Fault::Refused(error.to_string()))?
            .await?)
    }
}

impl Relay {
    /// As [`Write`], at a leader on this node. The batch is in line when this returns.
    pub(in crate::services) fn write_here(
        &self,
        hosted: &Hosted,
        target: Target,
        batch: Bytes,
        hold: Option<Hold>,
        heeds_replication_mode: bool,
    ) -> Result<impl Future<Output = Result<Offset, PartitionError>> + use<>, BatchError> {
        let (now, mut intake) = (runtime::now(), Intake::default());
        let mut append = self.partitions.prepare(hosted, target, batch, true, now)?;
        self.held
            .sift(hosted, &mut append, hold, &mut intake, now)?;
        let acks = match hosted.settings.replication_async && heeds_replication_mode {
            true => Acks::Leader,
            false => Acks::All(FOLLOWERS_WAIT_MAX),
        };
        let outcomes = self.held.append(vec![append], intake, acks, now);
        Ok(async { Ok(outcomes.await.remove(0)?.appended.base_offset) })
    }
}

/// Reads at least one batch, if there is one, and does not wait.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Read {
    pub log: LogId,
    pub offset: Offset,
    pub bytes_max: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Page {
    /// Without markers, and without what is aborted or still in a transaction.
    pub batches: Vec<Bytes>,
    pub next: Offset,
    /// Of all that is committed.
    pub start: Offset,
    pub end: Offset,
}

impl Task for Read {
    const KIND: Kind = Kind::Read;
    type Answer = Page;

    async fn log(&self, _: &Relay) -> Result<LogId, Fault> {
        Ok(self.log)
    }

    async fn run(&self, relay: &Relay) -> Result<Page, Fault> {
        let Self {
            log,
            offset,
            bytes_max,
        } = *self;
        let _room = relay
            .budget
            .reserve_response(READING_BYTES.max(bytes_max))
            .await;
        let fetch = Fetch {
            target: relay.target(log)?,
            isolation: Isolation::Committed,
            offset,
            bytes_max,
        };
        let (loaded, mut shown) = (relay.partitions.load_from_afar(fetch).await?, Vec::new());
        for run in &loaded.runs {
            for batch in batches(run) {
                let batch = batch.map_err(|it| PartitionError::Log(LogError::Unreadable(it)))?;
                shown.extend(
                    loaded
                        .shows(batch.header())
                        .then(|| run.slice_ref(batch.as_bytes())),
                );
            }
        }
        Ok(Page {
            batches: shown,
            next: loaded.next_offset,
            start: loaded.bounds.start,
            end: loaded.bounds.end,
        })
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Mark {
    Start,
    End,
    /// The first record of at least this time, or else the end.
    Time(Timestamp),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Seek(pub LogId, pub Mark);

impl Task for Seek {
    const KIND: Kind = Kind::Seek;
    type Answer = Offset;

    async fn log(&self, _: &Relay) -> Result<LogId, Fault> {
        Ok(self.0)
    }

    async fn run(&self, relay: &Relay) -> Result<Offset, Fault> {
        // The end is asked for first, or a record that arrives between the two would be skipped.
        let queries = match self.1 {
            Mark::Start => vec![Query::Start],
            Mark::End => vec![Query::End],
            Mark::Time(time) => vec![Query::End, Query::Time(time)],
        };
        let target = relay.target(self.0)?;
        let queries = queries.into_iter().map(|it| (target, it)).collect();
        let found = relay
            .partitions
            .look_up(queries, Isolation::Committed)
            .await;
        let found: Vec<_> = found.into_iter().collect::<Result<_, _>>()?;
        Ok(found
            .into_iter()
            .flatten()
            .last()
            .expect("a log has its ends")
            .offset)
    }
}

/// Ends a half message. It does no harm if that has been done.
#[derive(Serialize, Deserialize)]
pub(crate) struct Decide(pub LogId, pub Verdict);

impl Task for Decide {
    const KIND: Kind = Kind::Decide;
    type Answer = ();

    async fn log(&self, _: &Relay) -> Result<LogId, Fault> {
        Ok(self.0)
    }

    async fn run(&self, relay: &Relay) -> Result<(), Fault> {
        Ok(relay
            .held
            .decide(relay.target(self.0)?, self.1.clone())
            .await?)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Lock {
    pub log: LogId,
    pub group: String,
    pub wish: Wish,
}

impl Task for Lock {
    const KIND: Kind = Kind::Lock;
    type Answer = bool;

    async fn log(&self, _: &Relay) -> Result<LogId, Fault> {
        Ok(self.log)
    }

    async fn run(&self, relay: &Relay) -> Result<bool, Fault> {
        Ok(relay
            .locks
            .grant(
                relay.target(self.log)?,
                self.group.clone(),
                self.wish.clone(),
            )
            .await?)
    }
}
