//! Dead letters: a doomed message is appended to its queue's topic for them, and then done with. A
//! crash between the two has it appended again.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use corewood_storage::{Isolation, LogError, LogId};
use corewood_wire::batch::{BatchBuilder, BatchError, Record, RecordHeader, ValidBatch};
use corewood_wire::headers::dead_letter;
use corewood_wire::{Offset, Timestamp};
use tokio::time::sleep;

use super::cursor::{Cursor, Doom};
use super::desk::Desk;
use super::reading::slices;
use crate::cluster::{ChangeError, Controller, NewTopic, TopicName};
use crate::partitions::{Fetch, PartitionError, Partitions};
use crate::runtime::Seldom;
use crate::services::errands::{Couriers, Kind};
use crate::services::sides::{Logs, Outcome};

const LETTERS_MAX: usize = 500;
const READ_BYTES: usize = 256 << 10;
/// A batch of letters ends once it has this much.
const BATCH_BYTES_MAX: usize = 512 << 10;
/// The letter of a larger message has only its origin, as it might not fit between nodes.
const COPY_BYTES_MAX: usize = 32 << 20;
const RETRY_WAIT: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
enum PostError {
    #[error(transparent)]
    Partition(#[from] PartitionError),
    #[error("their topic cannot be created: {0}")]
    Creation(#[from] ChangeError),
    #[error("their topic does not exist; create it")]
    NoTopic,
    #[error("the leader of their partition has not taken them")]
    NotTaken,
}

/// Brings letters to their topic, wherever that is led.
pub(super) struct Postman {
    pub partitions: Rc<Partitions>,
    pub controller: Controller,
    pub couriers: Rc<Couriers>,
    pub creates_topics: bool,
}

impl Postman {
    /// Those of one partition all go to one partition.
    async fn post(&self, topic: &TopicName, origin: i32, batch: Bytes) -> Result<(), PostError> {
        if self.creates_topics && self.partitions.catalog().by_name(topic).is_none() {
            let new = NewTopic::with_defaults(topic.clone());
            self.controller.ensure_topic(new).await?;
        }
        let topic = self
            .partitions
            .catalog()
            .by_name(topic)
            .ok_or(PostError::NoTopic)?
            .topic
            .clone();
        let log = LogId {
            topic: topic.id,
            partition: origin % topic.partitions.len() as i32,
        };
        let (leader, me) = (
            self.partitions.catalog().leader_of_log(log).flatten(),
            self.partitions.catalog().roster.me,
        );
        match leader.ok_or(PostError::NotTaken)? {
            node if node == me => Ok(self.append(log, batch).await?),
            node => match self
                .couriers
                .send(node, Kind::DeadLetters, (log, batch))
                .await
            {
                Some(true) => Ok(()),
                _ => Err(PostError::NotTaken),
            },
        }
    }

    /// For a partition that this node leads.
    pub(super) async fn append(&self, log: LogId, mut batch: Bytes) -> Outcome {
        let target = self.partitions.catalog().target(log)?;
        let batch = ValidBatch::take_stored(&mut batch).map_err(LogError::Unreadable)?;
        self.partitions
            .append_made(target, vec![batch], false)
            .await
            .map(drop)
    }
}

/// The letters for some doomed messages of one cursor, while they are written.
struct Bundle<'a> {
    topic: &'a str,
    partition: i32,
    queue: &'a str,
    now: Timestamp,
    /// Those that have no letter yet, each with the number of its deliveries.
    doomed: BTreeMap<Offset, (Doom, u16)>,
    written: Vec<Offset>,
    builder: BatchBuilder,
}

impl Bundle<'_> {
    /// The next message that there is room for.
    fn next(&self) -> Option<Offset> {
        let first = self.doomed.keys().next().copied();
        first.filter(|_| self.builder.uncompressed_size() < BATCH_BYTES_MAX)
    }

    /// Writes the letters up to `last`, whose message is `record` if that is to be had.
    fn write_through(&mut self, last: Offset, record: Option<&Record<'_>>) {
        while let Some(offset) = self.next().filter(|it| *it <= last) {
            let (doom, deliveries) = self.doomed.remove(&offset).expect("it was just seen");
            let reason = match doom {
                Doom::Rejected => "rejected by a worker",
                Doom::Exhausted => "reached share.delivery.count.limit",
            };
            let origin = [
                (dead_letter::TOPIC, self.topic.to_owned()),
                (dead_letter::PARTITION, self.partition.to_string()),
                (dead_letter::OFFSET, offset.to_string()),
                (dead_letter::GROUP, self.queue.to_owned()),
                (dead_letter::DELIVERY_COUNT, deliveries.to_string()),
                (dead_letter::MESSAGE, reason.to_owned()),
            ];
            let origin = origin.iter().map(|(key, text)| RecordHeader {
                key: key.as_bytes(),
                value: Some(text.as_bytes()),
            });
            let record = record.filter(|it| it.offset == offset && it.size() <= COPY_BYTES_MAX);
            let own = record.into_iter().flat_map(Record::headers);
            let own = own.filter(|it| !it.key.starts_with(dead_letter::PREFIX.as_bytes()));
            let (key, value) = record.map_or((None, None), |it| (it.key, it.value));
            self.builder.push_with_headers(
                self.now,
                key,
                value,
                &Vec::from_iter(own.chain(origin)),
            );
            self.written.push(offset);
        }
    }
}

impl Desk {
    pub(super) async fn keep_posting(&self) -> Infallible {
        let warnings = Seldom::default();
        loop {
            let with_doomed = |(queue, cursor): (&Arc<str>, &Cursor)| {
                cursor.doomed().next().map(|_| queue.clone())
            };
            let queues = Vec::from_iter(self.book.borrow().iter().filter_map(with_doomed));
            if queues.is_empty() {
                self.has_doomed.notified().await;
                continue;
            }
            let mut have_all_failed = true;
            for queue in queues {
                match self.post_some(&queue).await {
                    Ok(()) => have_all_failed = false,
                    Err(_) if !warnings.take(Instant::now()) => {}
                    Err(error) => {
                        tracing::warn!("the dead letters of {queue:?} have to wait: {error}");
                    }
                }
            }
            if have_all_failed {
                sleep(RETRY_WAIT).await;
            }
        }
    }

    async fn post_some(&self, queue: &Arc<str>) -> Result<(), PostError> {
        let (
            Logs {
                partitions, tenure, ..
            },
            settings,
        ) = (self.logs(), self.settings(queue));
        let log = tenure.main.log;
        let topic = partitions
            .catalog()
            .by_id(log.topic)
            .ok_or(PartitionError::NotLeader)?
            .topic
            .name
            .clone();
        let doomed = self.book.borrow().get(queue).map(|cursor| {
            cursor
                .doomed()
                .take(LETTERS_MAX)
                .map(|(offset, doom, count)| (offset, (doom, count)))
                .collect()
        });
        let mut bundle = Bundle {
            topic: &topic,
            partition: log.partition,
            now: self.now().wall,
            doomed: doomed.unwrap_or_default(),
            written: Vec::new(),
            builder: BatchBuilder::new(),
            queue,
        };
        // A new leader must not deliver a message that has a letter.
        self.store().await;
        // A message that fails in the topic for letters is there already.
        let destination = settings.dead_letters.filter(|it| *it != topic);
        if destination.is_some() && settings.copies_dead_letters {
            self.copy_into(&mut bundle).await?;
        }
        bundle.write_through(Offset(i64::MAX), None);
        if let Some(destination) = destination.filter(|_| !bundle.written.is_empty()) {
            self.commons
                .postman
                .post(&destination, log.partition, bundle.builder.finish())
                .await?;
        }
        self.conclude(queue, |cursor, _, _| {
            bundle.written.iter().for_each(|&it| cursor.bury(it))
        });
        Ok(())
    }

    /// Writes letters, with the messages that the log still has, until `bundle` is full or done.
    async fn copy_into(&self, bundle: &mut Bundle<'_>) -> Outcome {
        let (
            Logs {
                partitions, tenure, ..
            },
            isolation,
        ) = (self.logs(), Isolation::Uncommitted);
        while let Some(offset) = bundle.next() {
            let (bounds, _) = partitions.readable(tenure.main.log, isolation)?;
            if (bounds.start..bounds.end).contains(&offset) {
                let loaded = partitions
                    .load(Fetch {
                        target: tenure.main,
                        offset,
                        bytes_max: READ_BYTES,
                        isolation,
                    })
                    .await?;
                for slice in slices(&loaded) {
                    let (batch, _) = slice?;
                    if bundle
                        .next()
                        .is_some_and(|it| it < batch.header().end_offset())
                    {
                        let copied = partitions.with_decompressor(|decompressor| {
                            batch.records(decompressor)?.try_for_each(
                                |record| -> Result<(), BatchError> {
                                    record.map(|it| bundle.write_through(it.offset, Some(&it)))
                                },
                            )
                        });
                        copied.map_err(LogError::Unreadable)?;
                    }
                }
            }
            bundle.write_through(offset, None);
        }
        Ok(())
    }
}
