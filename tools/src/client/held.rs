//! Lists and cancels the delayed messages of a partition. Only Corewood serves these.

use corewood_wire::Offset;
use corewood_wire::kafka::Nullable;
use corewood_wire::kafka::administer_held::{
    AdministerHeldRequest, AdministerHeldResponse, MESSAGES_MAX, PendingMessage, Place,
};

use super::{Client, TopicPartition};
use crate::Error;
use crate::error::check;

/// Some of a partition's pending messages.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Held {
    /// How many the partition has in all.
    pub count: u64,
    /// In order of their times, and then of their ids.
    pub messages: Vec<PendingMessage>,
}

impl Client {
    /// The first `limit` pending messages that come `after` a place.
    pub async fn pending(
        &mut self,
        partition: &TopicPartition,
        after: Option<Place>,
        limit: usize,
    ) -> Result<Held, Error> {
        self.search_held(partition, after, limit, &[]).await
    }

    /// Gives the places of those that were pending, and now will never be released. The broker has
    /// to search for them, which takes as long as reading all that are due before.
    ///
    /// # Panics
    ///
    /// If there are more than [`MESSAGES_MAX`] `ids`.
    pub async fn cancel_pending(
        &mut self,
        partition: &TopicPartition,
        ids: &[Offset],
    ) -> Result<Vec<Place>, Error> {
        assert!(ids.len() <= MESSAGES_MAX);
        let found = self.search_held(partition, None, ids.len(), ids).await?;
        if found.messages.is_empty() {
            return Ok(Vec::new());
        }
        let request = AdministerHeldRequest {
            cancel: found.messages.into_iter().map(|of| of.place).collect(),
            ..Default::default()
        };
        let response = self.administer_held("cancel", partition, request).await?;
        Ok(response.cancelled)
    }

    /// A broker bounds the work of one answer, so a short or empty one need not be the last.
    async fn search_held(
        &mut self,
        partition: &TopicPartition,
        mut after: Option<Place>,
        limit: usize,
        ids: &[Offset],
    ) -> Result<Held, Error> {
        let mut held = Held::default();
        loop {
            let request = AdministerHeldRequest {
                after: Nullable(after),
                limit: MESSAGES_MAX.min(limit - held.messages.len()) as i32,
                ids: ids.to_vec(),
                ..Default::default()
            };
            let response = self.administer_held("list", partition, request).await?;
            held.count = response.pending.try_into().unwrap_or(0);
            held.messages.extend(response.messages);
            after = response.resume.0;
            if after.is_none() || held.messages.len() >= limit {
                return Ok(held);
            }
        }
    }

    async fn administer_held(
        &mut self,
        verb: &str,
        partition: &TopicPartition,
        request: AdministerHeldRequest,
    ) -> Result<AdministerHeldResponse, Error> {
        let request = AdministerHeldRequest {
            topic: partition.topic.clone(),
            partition: partition.index,
            ..request
        };
        let outcome = |response: AdministerHeldResponse| {
            let message = response.error_message.as_deref();
            let action = format_args!("{verb} the pending messages of {partition}");
            check(response.error_code, message, action)?;
            Ok(response)
        };
        let (topic, index) = (&partition.topic, partition.index);
        self.call_leader(topic, index, |_| request.clone(), outcome)
            .await
    }
}
