//! A station's part in transactions: preparing, and learning from its log how each has ended.

use std::convert::Infallible;
use std::time::Duration;

use corewood_storage::{Isolation, LogError};
use corewood_wire::batch::{BatchBuilder, Decision, HEADER_BYTES, batches};
use corewood_wire::kafka::Str;
use corewood_wire::{Offset, Sequence};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::hub::WRITING_BYTES;
use super::orders::{LineId, Part, Refusal, Ticket, weight};
use super::station::Station;
use super::stock::Pledge;
use crate::partitions::{Acks, Fetch, PartitionError, Pass, Target};
use crate::runtime::{self, Turn};
use crate::services::sides::Outcome;

const ACKS: Acks = Acks::All(Duration::from_secs(10));
const READ_BYTES: usize = 256 << 10;

fn not_stored(error: impl ToString) -> Refusal {
    Refusal::NotStored(error.to_string())
}

impl Station {
    /// Each core of each node has only so many transactions under way.
    pub(super) async fn keep_preparing(&self, target: Target) -> Infallible {
        let mut preparing = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(()) = preparing.next() => {}
                (asker, part) = self.until(|it| it.parts.pop_front()) => preparing.push(self.prepare(target, asker, *part)),
            }
        }
    }

    async fn prepare(&self, target: Target, asker: (LineId, Ticket), mut part: Part) {
        let enrolled = async {
            let (bounds, _) = self
                .hub
                .partitions
                .readable(target.log, Isolation::Uncommitted)
                .map_err(not_stored)?;
            self.change(|it| it.stock.pin(bounds.end));
            let mut passes = self
                .hub
                .relay
                .transactions
                .passes(&Str::copied(&part.id), part.producer, &[target], true)
                .await;
            // Nothing is awaited between this and the pledge.
            self.change(|it| it.stock.unpin(bounds.end));
            let pass = passes.remove(0).map_err(|code| {
                not_stored(format!("the transaction's coordinator has answered {code}"))
            })?;
            Ok((bounds.end, pass))
        };
        let (from, pass) = match enrolled.await {
            Ok(enrolled) => enrolled,
            Err(refusal) => {
                return self.change(|it| it.refuse_part(asker, &part.accepted, refusal));
            }
        };
        let pledge = Pledge {
            producer: part.producer,
            slots: std::mem::take(&mut part.accepted),
            from,
        };
        // The note is written beside the messages, and not after them.
        self.change(|it| {
            it.stock.pledge(pledge);
            it.hurry_note();
        });
        match self.write_part(target, pass, part).await {
            Ok(()) => self.change(|it| it.answer_when_stored(asker, it.counts())),
            Err(refusal) => self.change(|it| it.refuse_part(asker, &[], refusal)),
        }
    }

    async fn write_part(
        &self,
        target: Target,
        pass: Pass,
        Part {
            producer, messages, ..
        }: Part,
    ) -> Result<(), Refusal> {
        if messages.is_empty() {
            return Ok(());
        }
        let bytes = messages
            .iter()
            .map(weight)
            .sum::<usize>()
            .min(WRITING_BYTES);
        let _room = self.hub.writing.acquire_many(bytes as u32).await;
        // Each transaction has an epoch of its own.
        let (partitions, now, mut builder) =
            (&self.hub.partitions, runtime::now(), BatchBuilder::new());
        builder
            .producer(producer.id, producer.epoch, Sequence(0))
            .transactional();
        messages.into_iter().for_each(|it| it.push_to(&mut builder));
        let hosted = partitions
            .catalog()
            .by_id(target.log.topic)
            .cloned()
            .ok_or(Refusal::Interrupted)?;
        let mut append = partitions
            .prepare(&hosted, target, { builder }.finish(), true, now)
            .map_err(not_stored)?;
        append.present(pass);
        partitions
            .append(vec![append], ACKS, now)
            .await
            .remove(0)
            .map(drop)
            .map_err(not_stored)
    }

    pub(super) async fn keep_concluding(&self, target: Target) -> Outcome<Infallible> {
        let mut turn = Turn::begin();
        loop {
            let offset = self.until(|it| it.stock.unmarked()).await;
            let fetch = Fetch {
                isolation: Isolation::Uncommitted,
                bytes_max: READ_BYTES,
                target,
                offset,
            };
            match Box::pin(self.hub.partitions.load(fetch)).await {
                Ok(loaded) => {
                    let mut markers = Vec::new();
                    for batch in loaded.runs.iter().flat_map(|run| batches(run)) {
                        let batch = batch.map_err(LogError::Unreadable)?;
                        let (header, body) = (batch.header(), &batch.as_bytes()[HEADER_BYTES..]);
                        markers.extend(
                            Decision::of(header, body)
                                .map(|it| (header.base_offset(), header.producer(), it)),
                        );
                    }
                    self.change(|it| it.take_markers((offset, loaded.next_offset), Some(&markers)));
                }
                Err(PartitionError::Log(LogError::OffsetOutOfRange { start, .. })) => {
                    self.change(|it| it.take_markers((Offset(0), start), None))
                }
                Err(error) => return Err(error),
            }
            turn.yield_if_over().await;
        }
    }
}
