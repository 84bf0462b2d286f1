//! The station of a queue that has a log: writing that, reading it, storing notes, and freeing it.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corewood_storage::LogId;
use corewood_wire::Offset;
use corewood_wire::batch::BatchBuilder;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesOrdered;
use tokio::time::{sleep, timeout};

use super::dispatch::Dispatch;
use super::hub::{Hub, WRITING_BYTES};
use super::orders::Refusal;
use super::station::Station;
use super::stock::{Demand, Note};
use crate::cluster::Side;
use crate::cluster::topology::{Home, Queue};
use crate::partitions::PartitionError;
use crate::runtime::{self, Turn};
use crate::services::held::Hold;
use crate::services::relay::{Fault, Read};
use crate::services::sides::{Logs, Notebook, Outcome, SideLog, Ward};

const WRITES_MAX: usize = 64;
const BATCH_BYTES_MAX: usize = 256 << 10;
/// For consumers or to count, and for a look at the head.
const READ_BYTES: (usize, usize) = (256 << 10, 16 << 10);
/// After a read that was of no use, and after a failure.
const RETRY_WAITS: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(100));
/// Acks have no answer, so those of this time share a write.
const NOTE_DELAY: Duration = Duration::from_millis(20);
const SNAPSHOT_INTERVAL_BYTES: u64 = 1 << 20;
/// Freeing costs a new segment, so it waits for this time or this much.
const SPEND_AFTER: (Duration, u64) = (Duration::from_secs(5), 32 << 20);

/// What a keeper has for a partition. Only the first of a topic's ever has a station.
pub(in crate::services) struct Logged {
    hub: Rc<Hub>,
    notebook: Notebook<Logs>,
    /// From the latest snapshot on, until a station takes them.
    notes: RefCell<Vec<Note>>,
}

impl Ward for Logged {
    const SIDE: Side = Side::Station;
    type Commons = Rc<Hub>;

    async fn load(logs: Logs, hub: Rc<Rc<Hub>>) -> Outcome<Self> {
        let mut notes = Vec::new();
        let keep = |note: Note| {
            notes.truncate(if note.is_snapshot { 0 } else { usize::MAX });
            notes.push(note);
        };
        let notebook = Notebook::open(logs, keep).await?;
        Ok(Self {
            hub: (*hub).clone(),
            notes: notes.into(),
            notebook,
        })
    }

    async fn run(&self) -> Outcome<Infallible> {
        let log = self.log();
        if log.partition > 0 {
            return std::future::pending().await;
        }
        loop {
            let queue = self
                .hub
                .partitions
                .catalog()
                .topology
                .queue_on(log.topic)
                .cloned();
            match queue {
                Some(queue) => Box::pin(self.serve(queue)).await?,
                None => self.hub.rearranged.notified().await,
            }
        }
    }
}

impl Logged {
    fn log(&self) -> LogId {
        self.notebook.log.tenure.main.log
    }

    fn partition_count(&self) -> Option<usize> {
        Some(
            self.hub
                .partitions
                .catalog()
                .by_id(self.log().topic)?
                .topic
                .partitions
                .len(),
        )
    }

    /// Ends well when the queue has been deleted.
    async fn serve(&self, queue: Arc<Queue>) -> Outcome {
        let partitions = self.partition_count().ok_or(PartitionError::Unloaded)?;
        let mut dispatch =
            Dispatch::new(queue.clone(), partitions, &self.hub.memory, runtime::now());
        self.notes
            .take()
            .into_iter()
            .filter(|it| it.queue == queue.id)
            .for_each(|it| dispatch.stock.apply(it));
        dispatch.stock.resume_pledges();
        // By this the next station knows that there has been one, and this one that it can store acks.
        let is_new = !dispatch.stock.is_resumed();
        self.store(dispatch.take_note(is_new)).await?;
        dispatch.note_stored();
        if self
            .hub
            .partitions
            .catalog()
            .topology
            .queue(queue.id)
            .is_none()
        {
            return Ok(());
        }
        let floor = Cell::new(dispatch.stock.floor());
        let (station, main) = (
            Station::open(&self.hub, dispatch),
            self.notebook.log.tenure.main,
        );
        let follow = async |source| {
            tokio::join!(
                self.keep_watching(&station, source),
                self.keep_reading(&station, source)
            )
        };
        tokio::select! {
            biased;
            failure = self.keep_writing(&station) => failure.map(drop),
            _ = join_all((0..partitions).map(follow)) => unreachable!("they never end"),
            () = station.run() => Ok(()),
            never = Box::pin(station.keep_preparing(main)) => match never {},
            failure = station.keep_concluding(main) => failure.map(drop),
            failure = self.keep_storing(&station, &floor) => failure.map(drop),
            never = self.keep_freeing(&station, &floor), if matches!(queue.home, Home::OwnLog(_)) => match never {},
            () = self.grown(partitions), if matches!(queue.home, Home::Topic(_)) => Err(PartitionError::Unloaded),
        }
    }

    async fn grown(&self, partitions: usize) {
        let mut changes = self.hub.partitions.leadership();
        drop(
            changes
                .wait_for(|()| self.partition_count() != Some(partitions))
                .await,
        );
    }

    /// Fails when this node no longer leads. Its patrons then send again what has no answer.
    async fn keep_writing(&self, station: &Station) -> Outcome<Infallible> {
        let (target, mut writes) = (self.notebook.log.tenure.main, FuturesOrdered::new());
        let hosted = || {
            self.hub
                .partitions
                .catalog()
                .by_id(target.log.topic)
                .cloned()
                .ok_or(PartitionError::Unloaded)
        };
        let await_room = async || {
            let bytes = station.until(|it| it.arrivals.next_bytes()).await;
            self.hub
                .writing
                .acquire_many(bytes.clamp(BATCH_BYTES_MAX, WRITING_BYTES) as u32)
                .await
        };
        loop {
            tokio::select! {
                biased;
                Some((write, outcome)) = writes.next() => {
                    let outcome = match outcome {
                        Ok(Ok(offset)) => Ok(offset),
                        Ok(Err(error @ PartitionError::NotLeader)) => return Err(error),
                        Ok(Err(error)) => Err(Refusal::NotStored(PartitionError::to_string(&error))),
                        Err(text) => Err(Refusal::Unfit(text)),
                    };
                    station.change(|it| it.arrivals.conclude(write, outcome, &mut it.events));
                }
                Ok(mut room) = await_room(), if writes.len() < WRITES_MAX => {
                    let (hosted, mut builder) = (hosted()?, BatchBuilder::new());
                    let bytes_max = BATCH_BYTES_MAX.min(hosted.settings.max_message_bytes as usize);
                    let write = station.dispatch.borrow_mut().arrivals.take_write(&mut builder, bytes_max).expect("one is waiting");
                    drop(room.split(room.num_permits().saturating_sub(builder.uncompressed_size())));
                    let written = self.hub.relay.write_here(&hosted, target, builder.finish(), write.due.map(Hold::Until), false);
                    writes.push_back(async move {
                        let _room = room;
                        match written {
                            Ok(written) => (write, Ok(written.await)),
                            Err(error) => (write, Err(error.to_string())),
                        }
                    });
                }
            }
        }
    }

    fn source(&self, source: usize) -> LogId {
        LogId {
            partition: source as i32,
            ..self.log()
        }
    }

    async fn keep_watching(&self, station: &Station, source: usize) {
        let mut extent = None;
        loop {
            extent = Box::pin(self.hub.relay.watch(self.source(source), extent))
                .await
                .ok();
            station.change(|it| it.stock.extend(source, extent));
            if extent.is_none() {
                sleep(RETRY_WAITS.1).await;
            }
        }
    }

    /// Counting and consumers take turns, so that neither starves.
    async fn keep_reading(&self, station: &Station, source: usize) {
        let uncounted = |it: &mut Dispatch| it.stock.uncounted(source);
        let wanted = |it: &mut Dispatch| it.stock.wanted(source, it.demand());
        let mut turn = Turn::begin();
        loop {
            station
                .until(|it| uncounted(it).or_else(|| wanted(it)))
                .await;
            let mut has_helped = false;
            let offset = uncounted(&mut station.dispatch.borrow_mut());
            if let Some(offset) = offset {
                has_helped |= Box::pin(self.read(station, source, offset, READ_BYTES.0)).await;
            }
            let (offset, demand) = station.change(|it| (wanted(it), it.demand()));
            if let Some(offset) = offset {
                let bytes = if demand == Demand::None {
                    READ_BYTES.1
                } else {
                    READ_BYTES.0
                };
                has_helped |= Box::pin(self.read(station, source, offset, bytes)).await;
            }
            match has_helped {
                true => turn.yield_if_over().await,
                false => sleep(RETRY_WAITS.0).await,
            }
        }
    }

    /// Gives whether it has been of use.
    async fn read(
        &self,
        station: &Station,
        source: usize,
        offset: Offset,
        bytes_max: usize,
    ) -> bool {
        let (log, partitions) = (self.source(source), &self.hub.partitions);
        let problem = match self
            .hub
            .relay
            .perform(Read {
                log,
                offset,
                bytes_max,
            })
            .await
        {
            Ok(page) => {
                let now = runtime::now();
                let taken = station.change(|it| {
                    let demand = it.demand();
                    partitions.with_decompressor(|decompressor| {
                        it.stock
                            .take_in((source, offset), &page, demand, now, decompressor)
                    })
                });
                // At that very time, which is all that a message without a lifetime has.
                station.advance(now);
                match taken {
                    Ok(has_helped) => return has_helped,
                    Err(error) => error.to_string(),
                }
            }
            Err(Fault::OutOfRange(start, end)) => {
                station.change(|it| it.stock.fit(source, start..end));
                return false;
            }
            Err(fault) => fault.to_string(),
        };
        if partitions.meters.warnings.take(std::time::Instant::now()) {
            let queue = station.dispatch.borrow().queue.name.clone();
            tracing::warn!(?queue, partition = source, %offset, "cannot read for now: {problem}");
        }
        sleep(RETRY_WAITS.1).await;
        false
    }

    async fn store(&self, note: Note) -> Outcome {
        match note.is_snapshot {
            true => self
                .notebook
                .log
                .spend(self.notebook.write_snapshot(&[note]).await?.offset),
            false => _ = self.notebook.write([[note]]).await?,
        }
        Ok(())
    }

    async fn keep_storing(
        &self,
        station: &Station,
        floor: &Cell<(Offset, u64)>,
    ) -> Outcome<Infallible> {
        loop {
            if station.dispatch.borrow().stock.straggler().is_none() {
                station
                    .until(|it| it.stock.is_changed().then_some(()))
                    .await;
            }
            drop(
                timeout(
                    NOTE_DELAY,
                    station.until(|it| it.is_note_awaited().then_some(())),
                )
                .await,
            );
            let straggler = station.dispatch.borrow().stock.straggler();
            if let Some(offset) = straggler {
                Box::pin(self.read(station, 0, offset, READ_BYTES.0)).await;
            }
            let as_snapshot = self.notebook.wants_snapshot(SNAPSHOT_INTERVAL_BYTES, 0);
            let (note, reached) =
                station.change(|it| (it.take_note(as_snapshot), it.stock.floor()));
            self.store(note).await?;
            floor.set(reached);
            station.change(Dispatch::note_stored);
        }
    }

    async fn keep_freeing(&self, station: &Station, floor: &Cell<(Offset, u64)>) -> Infallible {
        let mut spent = Offset(0);
        loop {
            let (end, done_bytes) = station
                .until(|_| Some(floor.get()).filter(|it| it.0 > spent))
                .await;
            let much =
                station.until(|_| (floor.get().1 - done_bytes >= SPEND_AFTER.1).then_some(()));
            drop(timeout(SPEND_AFTER.0, much).await);
            self.hub.partitions.spend(self.log(), end);
            spent = end;
        }
    }
}
