//! A worker of a queue, played with raw requests. It reads partition 0.

use corewood_tools::Topic;
use corewood_wire::kafka::share_acknowledge::{
    AcknowledgePartition, AcknowledgeTopic, ShareAcknowledgeRequest,
};
use corewood_wire::kafka::share_fetch::{
    AcknowledgementBatch, FetchPartition, FetchTopic, RECORD_LIMIT, ShareFetchRequest, acknowledge,
};
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::{Offset, TopicId};

use super::configs::{Resource, set};
use super::{DEADLINE, Session, batch, eventually, only, unique_name};

/// An offset, its value, and the number of this delivery.
pub type Message = (i64, String, i16);

#[derive(Debug)]
pub struct Worker {
    pub session: Session,
    queue: Str,
    member: Str,
    topic: TopicId,
    epoch: i32,
}

impl Session {
    /// Has `queue` begin at the start of its topics, with locks that outlast any test.
    pub async fn configure_queue(&mut self, queue: &str, settings: &[(&str, &str)]) {
        let usual = [
            ("share.auto.offset.reset", "earliest"),
            ("share.record.lock.duration.ms", "600000"),
        ];
        for settings in [&usual, settings] {
            let edits = Vec::from_iter(settings.iter().map(|(name, value)| set(name, value)));
            self.edit(Resource::queue(queue), &edits).await;
        }
    }
}

impl Worker {
    pub fn new(session: Session, queue: &str, topic: &Topic) -> Self {
        Self {
            session,
            queue: Str::copied(queue),
            member: unique_name().into(),
            topic: topic.id,
            epoch: 0,
        }
    }

    fn next_epoch(&mut self) -> i32 {
        self.epoch += 1;
        self.epoch - 1
    }

    /// Gives `None` if the partition is not being served.
    pub async fn fetch(&mut self, max_records: i32, max_wait_ms: i32) -> Option<Vec<Message>> {
        let request = ShareFetchRequest {
            group_id: Some(self.queue.clone()),
            member_id: Some(self.member.clone()),
            share_session_epoch: self.next_epoch(),
            share_acquire_mode: RECORD_LIMIT,
            topics: vec![FetchTopic {
                topic_id: self.topic,
                partitions: vec![FetchPartition::default()],
            }],
            max_records,
            max_wait_ms,
            ..Default::default()
        };
        let answer = self.session.call(&request).await;
        assert_eq!(answer.error_code, ErrorCode::NONE);
        let answer = Some(only(only(answer.responses).partitions))
            .filter(|it| !it.error_code.is_retriable())?;
        assert_eq!(answer.error_code, ErrorCode::NONE);
        let (texts, mut messages) = (
            batch::texts(&answer.records.into_bytes().unwrap()),
            Vec::new(),
        );
        for acquired in answer.acquired_records {
            for offset in acquired.first_offset.0..=acquired.last_offset.0 {
                let text = texts
                    .iter()
                    .find(|it| it.offset == offset)
                    .expect("it has a record");
                messages.push((offset, text.value.clone(), acquired.delivery_count));
            }
        }
        Some(messages)
    }

    /// Takes up to `count` of the messages that can be had at once.
    pub async fn take(&mut self, count: i32) -> Vec<Message> {
        eventually("the queue to be served", async || {
            self.fetch(count, 0).await
        })
        .await
    }

    /// Waits longer than a test does, so an answer shows that something has woken it.
    pub async fn wait_for(&mut self, count: i32) -> Vec<Message> {
        let wait_ms = 3 * DEADLINE.as_millis() as i32;
        eventually("the queue to be served", async || {
            self.fetch(count, wait_ms).await
        })
        .await
    }

    /// `verdict` is one of [`acknowledge`].
    pub async fn try_settle(
        &mut self,
        offsets: impl IntoIterator<Item = i64>,
        verdict: i8,
    ) -> ErrorCode {
        let batch = |offset| AcknowledgementBatch {
            first_offset: Offset(offset),
            last_offset: Offset(offset),
            acknowledge_types: vec![verdict],
        };
        let acknowledgement_batches = offsets.into_iter().map(batch).collect();
        let request = ShareAcknowledgeRequest {
            group_id: Some(self.queue.clone()),
            member_id: Some(self.member.clone()),
            share_session_epoch: self.next_epoch(),
            is_renew_ack: verdict == acknowledge::RENEW,
            topics: vec![AcknowledgeTopic {
                topic_id: self.topic,
                partitions: vec![AcknowledgePartition {
                    partition_index: 0,
                    acknowledgement_batches,
                }],
            }],
        };
        let answer = self.session.call(&request).await;
        assert_eq!(answer.error_code, ErrorCode::NONE);
        only(only(answer.responses).partitions).error_code
    }

    pub async fn settle(&mut self, offsets: impl IntoIterator<Item = i64>, verdict: i8) {
        assert_eq!(self.try_settle(offsets, verdict).await, ErrorCode::NONE);
    }
}
