//! Building the response to a fetch.

use std::rc::Rc;

use corewood_storage::{Batches, Ended, Read};
use corewood_wire::Offset;
use corewood_wire::kafka::fetch::{
    AbortedTransaction, FetchRequest, FetchResponse, FetchableTopicResponse, PartitionData,
};
use corewood_wire::kafka::{ErrorCode, Records, RequestHeader};

use super::Call;
use super::wanted::{TopicKey, Wanted};
use crate::cluster::policy::Direction;
use crate::protocols::kafka::response::Response;

/// The first version whose clients know KAFKA_STORAGE_ERROR.
const STORAGE_ERROR_VERSION_MIN: i16 = 6;
/// kafka-python 2.0, which stops short of this, fails on an answer whose batches have no records.
const HOLLOW_VERSION_MIN: i16 = 5;

pub(super) struct Answer {
    pub response: FetchResponse,
    /// What the response leaves places for.
    batches: Vec<Batches>,
    last_topic: Option<Rc<TopicKey>>,
    version: i16,
}

impl Answer {
    pub(super) fn new(version: i16) -> Self {
        Self {
            response: FetchResponse::default(),
            batches: Vec::new(),
            last_topic: None,
            version,
        }
    }

    pub(super) fn add(&mut self, wanted: &Wanted, outcome: Result<Read, ErrorCode>) {
        let mut entry = PartitionData {
            partition_index: wanted.partition,
            high_watermark: Offset::NONE,
            aborted_transactions: None,
            ..Default::default()
        };
        match outcome {
            Ok(read) => self.fill(&mut entry, read),
            Err(ErrorCode::KAFKA_STORAGE_ERROR) if self.version < STORAGE_ERROR_VERSION_MIN => {
                entry.error_code = ErrorCode::NOT_LEADER_OR_FOLLOWER;
            }
            Err(
                code @ (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                | ErrorCode::UNKNOWN_TOPIC_ID
                | ErrorCode::TOPIC_AUTHORIZATION_FAILED),
            ) => {
                // Kafka's list is empty with these errors, and null with the others.
                (entry.error_code, entry.aborted_transactions) = (code, Some(Vec::new()));
            }
            Err(code) => entry.error_code = code,
        }
        self.entries_of(&wanted.topic).push(entry);
    }

    fn fill(&mut self, entry: &mut PartitionData, mut read: Read) {
        if read.is_hollow && self.version < HOLLOW_VERSION_MIN {
            read.batches = Batches::NONE;
        }
        entry.high_watermark = read.bounds.end;
        entry.last_stable_offset = read.stable_end;
        entry.log_start_offset = read.bounds.start;
        let list = |ended: Ended| AbortedTransaction {
            producer_id: ended.producer.id,
            first_offset: ended.first,
        };
        entry.aborted_transactions = read.aborted.map(|it| it.into_iter().map(list).collect());
        let bytes = read.batches.bytes();
        entry.records = Records::External(bytes);
        self.batches.extend((bytes > 0).then_some(read.batches));
    }

    /// Partitions stay in the order in which they were read, so a topic may be listed again.
    fn entries_of(&mut self, topic: &Rc<TopicKey>) -> &mut Vec<PartitionData> {
        let topics = &mut self.response.responses;
        if !(self.last_topic.as_ref()).is_some_and(|last| Rc::ptr_eq(last, topic)) {
            let mut listed = FetchableTopicResponse::default();
            match &**topic {
                TopicKey::Id(id) => listed.topic_id = *id,
                TopicKey::Name(name) => listed.topic = name.clone(),
            }
            topics.push(listed);
            self.last_topic = Some(topic.clone());
        }
        &mut topics.last_mut().expect("it has been listed").partitions
    }

    pub(super) fn encode(mut self, call: Call<'_>, header: &RequestHeader) -> Response {
        let bytes = self.batches.iter().map(Batches::bytes).sum();
        self.response.throttle_time_ms = call.charge(Direction::Consume, bytes);
        Response {
            frame: header.encode_response::<FetchRequest>(&self.response),
            batches: self.batches,
        }
    }
}
