//! Giving a worker messages of one partition.

use std::sync::Arc;

use bytes::Bytes;
use corewood_storage::{Bounds, Isolation, LogError};
use corewood_wire::{Offset, Timestamp};
use tokio::sync::Notify;

use super::cursor::{Appetite, Delivery, Holder, Taker};
use super::desk::Desk;
use super::reading::{slices, survey};
use crate::cluster::{Beginning, QueueSettings};
use crate::partitions::{Fetch, PartitionError, Query};
use crate::runtime::Turn;
use crate::services::sides::{Logs, Outcome};

/// A read is sized for messages of this size, within these bounds.
const MESSAGE_BYTES: usize = 1 << 10;
const READ_BYTES: (usize, usize) = (16 << 10, 1 << 20);
/// After so many the worker asks again, so that other partitions have their turn.
const READS_MAX: usize = 16;

/// Who asks for messages.
#[derive(Debug, Clone)]
pub(super) struct Request {
    pub queue: Arc<str>,
    pub holder: Holder,
    pub bell: Arc<Notify>,
}

/// Messages of one partition that a worker now holds.
#[derive(Debug, Default)]
pub(crate) struct Taken {
    /// Whole and in order. They may have other records too.
    pub batches: Vec<Bytes>,
    pub deliveries: Vec<Delivery>,
    /// If more could be taken once the log is no longer so.
    pub(super) awaited: Option<Bounds>,
}

pub(super) fn isolation(settings: &QueueSettings) -> Isolation {
    match settings.reads_committed {
        true => Isolation::Committed,
        false => Isolation::Uncommitted,
    }
}

impl Desk {
    /// Gives `queue` a cursor.
    async fn begin(&self, queue: &Arc<str>, settings: &QueueSettings) -> Outcome {
        let Logs {
            partitions, tenure, ..
        } = self.logs();
        let (bounds, end) = partitions.readable(tenure.main.log, isolation(settings))?;
        let next = match settings.beginning {
            Beginning::Earliest => bounds.start,
            Beginning::Latest => end,
            Beginning::Ago { milliseconds, .. } => {
                let query = Query::Time(Timestamp((self.now().wall.0 - milliseconds).max(0)));
                let mut found = partitions
                    .look_up(vec![(tenure.main, query)], isolation(settings))
                    .await;
                found.remove(0)?.map_or(end, |it| it.offset)
            }
        };
        if self.book.borrow().get(queue).is_none() {
            self.replace(queue, Some(next))?;
        }
        Ok(())
    }

    pub(super) async fn take(
        &self,
        request: &Request,
        settings: &QueueSettings,
        appetite: &mut Appetite,
    ) -> Outcome<Taken> {
        if self.book.borrow().get(&request.queue).is_none() {
            self.begin(&request.queue, settings).await?;
        }
        // Or a new leader might begin further on.
        self.store_beginnings().await;
        let taken = self.take_some(request, settings, appetite).await?;
        if !taken.deliveries.is_empty() {
            self.prove_leadership().await;
        }
        Ok(taken)
    }

    async fn take_some(
        &self,
        request: &Request,
        settings: &QueueSettings,
        appetite: &mut Appetite,
    ) -> Outcome<Taken> {
        let (mut taken, mut floor, mut turn) = (Taken::default(), Offset(0), Turn::begin());
        for _ in 0..READS_MAX {
            match self
                .take_more(request, settings, appetite, &mut floor, &mut taken)
                .await
            {
                Ok(true) if !appetite.is_sated() => turn.yield_if_over().await,
                // What it has locked has to reach it. It meets the error again next time.
                Err(error) if taken.deliveries.is_empty() => return Err(error),
                _ => return Ok(taken),
            }
        }
        request.bell.notify_one();
        Ok(taken)
    }

    /// Reads once, from `floor` or later, and moves that past what it has read. Gives whether there
    /// may be more.
    async fn take_more(
        &self,
        request: &Request,
        settings: &QueueSettings,
        appetite: &mut Appetite,
        floor: &mut Offset,
        taken: &mut Taken,
    ) -> Outcome<bool> {
        let (
            Logs {
                partitions, tenure, ..
            },
            isolation,
        ) = (self.logs(), isolation(settings));
        let (queue, holder) = (&request.queue, request.holder);
        let (bounds, end) = partitions.readable(tenure.main.log, isolation)?;
        let found = self.change(queue, |cursor, _| {
            cursor.fit(bounds);
            let open_max = self.open_max(cursor, settings);
            taken.awaited = (cursor.open_count() < open_max).then_some(bounds);
            (
                cursor.wanted(*floor..end, open_max),
                cursor.wanted(Offset(0)..end, open_max),
            )
        });
        let offset = match found.unwrap_or_default() {
            (Some(offset), _) => offset,
            (None, earlier) => {
                match earlier {
                    Some(_) => request.bell.notify_one(),
                    None => self.wait_in_line(queue, holder, &request.bell),
                }
                return Ok(false);
            }
        };
        let bytes_max = appetite
            .messages
            .saturating_mul(MESSAGE_BYTES)
            .clamp(READ_BYTES.0, READ_BYTES.1);
        let fetch = Fetch {
            target: tenure.main,
            offset,
            bytes_max: bytes_max.min(appetite.bytes),
            isolation,
        };
        let loaded = match partitions.load(fetch).await {
            // Retention has come between.
            Err(PartitionError::Log(LogError::OffsetOutOfRange { .. })) => return Ok(true),
            loaded => loaded?,
        };
        *floor = offset;
        let kept_before = taken.batches.len();
        for slice in slices(&loaded) {
            let (batch, bytes) = slice?;
            if appetite.is_sated() || (bytes.len() > appetite.bytes && !appetite.is_fresh) {
                appetite.bytes = 0;
                break;
            }
            let stretch = partitions.with_decompressor(|it| survey(batch, *floor, &loaded, it));
            let (stretch, last) = (
                stretch.map_err(LogError::Unreadable)?,
                taken.deliveries.last().cloned(),
            );
            self.change(queue, |cursor, now| {
                let taker = Taker {
                    open_max: self.open_max(cursor, settings),
                    holder,
                    settings,
                    now,
                };
                cursor.take(&stretch, taker, appetite, &mut taken.deliveries);
            });
            if taken.deliveries.last() != last.as_ref() {
                appetite.bytes = appetite.bytes.saturating_sub(bytes.len());
                taken.batches.push(bytes);
            }
            *floor = stretch.offsets.end;
        }
        // A few batches must not keep all that was read with them in memory.
        let (kept, size) = (&mut taken.batches[kept_before..], |it: &[Bytes]| {
            it.iter().map(Bytes::len).sum::<usize>()
        });
        if 2 * size(kept) < size(&loaded.runs) {
            kept.iter_mut()
                .for_each(|it| *it = Bytes::copy_from_slice(it));
        }
        Ok(true)
    }
}
