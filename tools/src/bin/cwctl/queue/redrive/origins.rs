//! The topics that letters go back to, each with its producer.

use std::collections::BTreeMap;

use corewood_tools::{Producer, Unfit};
use corewood_wire::batch::Compression;
use corewood_wire::kafka::ErrorCode;

use super::letter::{Letter, Obstacle};
use crate::context::Context;
use crate::error::Error;

#[derive(Debug)]
pub struct Origins<'a> {
    context: &'a Context,
    /// By name, with `None` for one that does not exist.
    producers: BTreeMap<String, Option<Producer>>,
}

impl<'a> Origins<'a> {
    pub fn new(context: &'a Context) -> Self {
        let producers = BTreeMap::new();
        Self { context, producers }
    }

    /// Keeps a letter's message for the next [`Self::flush`]. Nothing is sent before that.
    pub async fn push(&mut self, letter: &Letter<'_>) -> Result<Result<(), Obstacle>, Error> {
        if !self.producers.contains_key(letter.topic) {
            let producer = self.open(letter.topic).await?;
            self.producers.insert(letter.topic.to_owned(), producer);
        }
        let Some(Some(producer)) = self.producers.get_mut(letter.topic) else {
            return Ok(Err(letter.origin_gone()));
        };
        let pushed = producer.push(&letter.message, letter.message.timestamp);
        Ok(pushed.map_err(|unfit| match unfit {
            Unfit::Partition { .. } => letter.origin_gone(),
            unfit => Obstacle::Unfit(unfit),
        }))
    }

    pub fn has_room(&self) -> bool {
        self.producers.values().flatten().all(Producer::has_room)
    }

    pub async fn flush(&mut self) -> Result<(), Error> {
        for producer in self.producers.values_mut().flatten() {
            producer.flush().await?;
        }
        Ok(())
    }

    /// The messages that have been acknowledged.
    pub fn written(&self) -> u64 {
        let producers = self.producers.values().flatten();
        producers.map(Producer::written).sum()
    }

    /// A topic that is gone is not created again, as no one may be reading it.
    async fn open(&self, name: &str) -> Result<Option<Producer>, Error> {
        let missing = [
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            ErrorCode::INVALID_TOPIC_EXCEPTION,
        ];
        let mut client = self.context.connect().await?;
        let topic = match client.topic(name).await {
            Err(error) if error.code().is_some_and(|code| missing.contains(&code)) => {
                return Ok(None);
            }
            found => found?,
        };
        // A message may have fitted its topic only compressed, and every client reads gzip.
        Ok(Some(Producer::new(client, topic, Compression::Gzip).await?))
    }
}
