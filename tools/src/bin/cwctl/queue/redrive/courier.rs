//! Takes the letters that are read back to their origins, and commits how far it has come.

use std::ops::ControlFlow;

use corewood_tools::{Client, Delivery, Event, Offsets, TopicPartition};
use corewood_wire::batch::{Decompressor, Record};

use super::letter::{self, Letter};
use super::origins::Origins;
use super::tally::Tally;
use crate::consume::DECOMPRESSED_BYTES_MAX;
use crate::error::Error;
use crate::events::{note_moved, walk};
use crate::position::now;
use crate::report::note;

#[derive(Debug)]
pub struct Courier<'a> {
    pub client: Client,
    /// The one whose offsets are the progress.
    pub group: String,
    pub origins: Origins<'a>,
    /// Every letter before these is pushed or reported.
    pub reached: Offsets,
    pub tally: Tally,
}

impl Courier<'_> {
    pub async fn carry(&mut self, events: Vec<Event>) -> Result<(), Error> {
        let mut decompressor = Decompressor::new(DECOMPRESSED_BYTES_MAX);
        for event in events {
            match event {
                Event::Delivery(delivery) => self.add(&delivery, &mut decompressor).await?,
                Event::Moved {
                    partition,
                    from,
                    to,
                } => {
                    note_moved(&partition, from, to);
                    self.reached.insert(partition, to);
                }
            }
        }
        self.settle().await
    }

    /// In this order, a failure can repeat a letter but never lose one.
    async fn settle(&mut self) -> Result<(), Error> {
        let flushed = self.origins.flush().await;
        self.tally.redriven = self.origins.written();
        let settled = async {
            flushed?;
            let commit =
                async |client: &mut Client| client.commit(&self.group, &self.reached).await;
            Ok::<_, Error>(self.client.persist(commit).await?)
        };
        settled.await.inspect_err(|_| {
            note("the last letters are not noted as redriven, so another run may repeat them");
        })
    }

    async fn add(
        &mut self,
        delivery: &Delivery,
        decompressor: &mut Decompressor,
    ) -> Result<(), Error> {
        let partition = &delivery.partition;
        let add = async |record: &Record<'_>| {
            if letter::is_of(&self.tally.queue, record) {
                self.add_letter(partition, record).await?;
            }
            Ok(ControlFlow::Continue(()))
        };
        if walk(delivery, decompressor, add).await?.is_continue() {
            self.reached.insert(partition.clone(), delivery.offsets.end);
        }
        Ok(())
    }

    async fn add_letter(
        &mut self,
        partition: &TopicPartition,
        record: &Record<'_>,
    ) -> Result<(), Error> {
        let pushed = match Letter::open(record, now()) {
            Ok(letter) => self.origins.push(&letter).await?,
            Err(obstacle) => Err(obstacle),
        };
        if let Err(obstacle) = pushed {
            self.tally.skip(partition, record.offset, &obstacle);
        }
        self.reached.insert(partition.clone(), record.offset + 1);
        match self.origins.has_room() {
            true => Ok(()),
            false => self.settle().await,
        }
    }
}
