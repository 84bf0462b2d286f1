//! Turns what is fetched into output, and keeps count of what has really been written.

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::mem;
use std::ops::ControlFlow;

use corewood_tools::{Delivery, Event, TopicPartition};
use corewood_wire::batch::{Decompressor, Record};

use super::DECOMPRESSED_BYTES_MAX;
use super::format::Format;
use super::output::{Chunk, Output};
use super::progress::Progress;
use crate::error::Error;
use crate::events::{note_moved, walk};
use crate::record_json::RecordLine;

/// Progress is known by whole chunks, so this is about the most that a consumer which is stopped
/// in the middle of a write has the next one print again.
const CHUNK_BYTES_TARGET: usize = 64 << 10;

#[derive(Debug)]
pub struct Printer<'a> {
    /// `None` prints JSON.
    format: Option<Format>,
    to_terminal: bool,
    output: Output,
    progress: &'a RefCell<Progress>,
    /// The records that may still be handed to the output.
    remaining: u64,
}

impl<'a> Printer<'a> {
    pub fn new(
        format: Option<Format>,
        count: Option<u64>,
        output: Output,
        progress: &'a RefCell<Progress>,
    ) -> Self {
        Self {
            format,
            to_terminal: io::stdout().is_terminal(),
            output,
            progress,
            remaining: count.unwrap_or(u64::MAX),
        }
    }

    pub fn is_done(&self) -> bool {
        self.remaining == 0 || self.output.is_closed()
    }

    /// Prints `events`, or as much of them as is wanted. If it is cancelled, what was not handed to
    /// the output is forgotten, and has to be fetched again.
    pub async fn print(&mut self, events: Vec<Event>) -> Result<(), Error> {
        let mut decompressor = Decompressor::new(DECOMPRESSED_BYTES_MAX);
        let (mut chunk, mut outcome) = (Chunk::default(), Ok(()));
        for event in events {
            if !self.wants_more(&chunk) || outcome.is_err() {
                break;
            }
            match event {
                Event::Delivery(delivery) => {
                    outcome = self.add(&mut chunk, &delivery, &mut decompressor).await;
                }
                Event::Moved {
                    partition,
                    from,
                    to,
                } => {
                    note_moved(&partition, from, to);
                    chunk.reaches.insert(partition, to);
                }
            }
        }
        // The records before a batch that cannot be read are still good.
        self.hand_over(chunk).await?;
        self.settle().await?;
        outcome
    }

    /// Waits until all that was handed to the output is written and counted.
    pub async fn settle(&mut self) -> Result<(), Error> {
        for (partition, next) in self.output.finish().await? {
            self.progress.borrow_mut().advance(&partition, next);
        }
        Ok(())
    }

    async fn add(
        &mut self,
        chunk: &mut Chunk,
        delivery: &Delivery,
        decompressor: &mut Decompressor,
    ) -> Result<(), Error> {
        let partition = &delivery.partition;
        let add = async |record: &Record<'_>| {
            self.add_record(chunk, partition, record);
            if chunk.bytes.len() >= CHUNK_BYTES_TARGET {
                self.hand_over(mem::take(chunk)).await?;
            }
            Ok(match self.wants_more(chunk) {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            })
        };
        if walk(delivery, decompressor, add).await?.is_continue() {
            let end = delivery.offsets.end;
            chunk.reaches.insert(partition.clone(), end);
        }
        Ok(())
    }

    fn add_record(&self, chunk: &mut Chunk, partition: &TopicPartition, record: &Record<'_>) {
        match &self.format {
            Some(format) => format.write(&mut chunk.bytes, partition, record, self.to_terminal),
            None => {
                let origin = Some((&*partition.topic, partition.index));
                let written = RecordLine::new(origin, record).write(&mut chunk.bytes);
                written.expect("a Vec takes every write");
            }
        }
        chunk.records += 1;
        chunk.reaches.insert(partition.clone(), record.offset + 1);
    }

    fn wants_more(&self, chunk: &Chunk) -> bool {
        chunk.records < self.remaining && !self.output.is_closed()
    }

    async fn hand_over(&mut self, chunk: Chunk) -> Result<(), Error> {
        self.settle().await?;
        if !self.output.is_closed() {
            self.remaining -= chunk.records;
            self.output.begin(chunk);
        }
        Ok(())
    }
}
