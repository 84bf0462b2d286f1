//! Producer ids, duplicates and sequence numbers.

use std::collections::HashSet;

use corewood_tools::{Acks, Topic};
use corewood_wire::kafka::init_producer_id::InitProducerIdRequest;
use corewood_wire::kafka::{ApiKey, ErrorCode};
use corewood_wire::{Offset, ProducerEpoch, ProducerId, TopicId};

use crate::harness::{Broker, DEADLINE, Session, Setup, batch, request, unique_name};

const OUT_OF_ORDER: Result<i64, ErrorCode> = Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);

/// A new producer, and a new topic for it to write to.
struct Producer {
    id: ProducerId,
    topic: Topic,
    session: Session,
}

impl Producer {
    async fn new(broker: &Broker) -> Self {
        let mut session = broker.connect().await;
        Self {
            id: session.producer_id().await,
            topic: session.create_topic(1).await,
            session,
        }
    }

    /// Sends `count` records, and gives their base offset.
    async fn send(&mut self, epoch: i16, sequence: i32, count: usize) -> Result<i64, ErrorCode> {
        let batch = batch::idempotent(self.id, epoch, sequence, &vec!["value"; count]);
        let answer = self.session.produce(&self.topic, 0, batch).await;
        match answer.error_code {
            ErrorCode::NONE => Ok(answer.base_offset.0),
            code => Err(code),
        }
    }

    async fn stored_records(&mut self) -> usize {
        self.session.read_values(&self.topic, 0).await.len()
    }
}

#[tokio::test]
async fn every_request_for_an_id_gets_a_new_one_at_epoch_0() {
    let broker = Broker::start().await;
    let mut session = broker.connect().await;
    let first = session.producer_id().await;
    let mut ids = HashSet::from([first]);
    for version in ApiKey::InitProducerId.versions() {
        // From version 3 the request says what the producer held before.
        let request = InitProducerIdRequest {
            transactional_id: None,
            transaction_timeout_ms: 0,
            producer_id: first,
            producer_epoch: ProducerEpoch(0),
        };
        let granted = broker.connect().await.call_version(version, &request).await;
        assert_eq!(granted.error_code, ErrorCode::NONE, "v{version}");
        assert_eq!(granted.producer_epoch, ProducerEpoch(0));
        assert!(granted.producer_id.0 >= 0 && ids.insert(granted.producer_id));
    }
}

#[tokio::test]
async fn the_last_five_batches_are_known_as_duplicates() {
    let broker = Broker::start().await;
    let mut producer = Producer::new(&broker).await;
    for sequence in (0..12).step_by(2) {
        assert_eq!(producer.send(0, sequence, 2).await, Ok(sequence.into()));
    }
    for sequence in (2..12).step_by(2) {
        assert_eq!(producer.send(0, sequence, 2).await, Ok(sequence.into()));
    }
    assert_eq!(producer.stored_records().await, 12);
}

#[tokio::test]
async fn an_older_batch_is_known_as_a_duplicate_without_its_offset_unless_it_may_have_had_delays() {
    let broker = Broker::start().await;
    let duplicate = Err(ErrorCode::DUPLICATE_SEQUENCE_NUMBER);
    for (delays, answer) in [("false", duplicate), ("true", OUT_OF_ORDER)] {
        let mut producer = Producer::new(&broker).await;
        let settings = [("delayed.delivery.enable", delays)];
        producer.topic = producer.session.create_configured(&settings).await;
        for sequence in 10..20 {
            assert!(producer.send(0, sequence, 1).await.is_ok());
        }
        assert_eq!(producer.send(0, 10, 1).await, answer);
        assert_eq!(producer.send(0, 9, 1).await, OUT_OF_ORDER);
        assert_eq!(producer.send(0, 20, 1).await, Ok(10));
    }
}

#[tokio::test]
async fn a_gap_or_an_overlap_is_out_of_order() {
    let broker = Broker::start().await;
    let mut producer = Producer::new(&broker).await;
    assert_eq!(producer.send(0, 0, 3).await, Ok(0));
    for (sequence, count) in [(4, 1), (2, 2), (0, 2), (0, 4)] {
        assert_eq!(producer.send(0, sequence, count).await, OUT_OF_ORDER);
    }
    assert_eq!(producer.send(0, 3, 1).await, Ok(3));
}

#[tokio::test]
async fn a_higher_epoch_starts_at_0_and_fences_the_lower() {
    let broker = Broker::start().await;
    let mut producer = Producer::new(&broker).await;
    assert_eq!(producer.send(0, 0, 1).await, Ok(0));
    assert_eq!(producer.send(1, 1, 1).await, OUT_OF_ORDER);
    assert_eq!(producer.send(1, 0, 1).await, Ok(1));
    for sequence in [0, 1] {
        let fenced = Err(ErrorCode::INVALID_PRODUCER_EPOCH);
        assert_eq!(producer.send(0, sequence, 1).await, fenced);
    }
    assert_eq!(producer.stored_records().await, 2);
}

#[tokio::test]
async fn an_unknown_producer_may_start_anywhere() {
    let broker = Broker::start().await;
    let mut producer = Producer::new(&broker).await;
    assert_eq!(producer.send(3, 1_000, 1).await, Ok(0));
    assert_eq!(producer.send(3, 1_001, 1).await, Ok(1));
}

#[tokio::test]
async fn sequences_wrap_between_batches_and_within_one() {
    let broker = Broker::start().await;
    for (count, next) in [(2, 0), (4, 2)] {
        let mut producer = Producer::new(&broker).await;
        assert_eq!(producer.send(0, i32::MAX - 1, count).await, Ok(0));
        assert_eq!(producer.send(0, next + 1, 1).await, OUT_OF_ORDER);
        assert_eq!(producer.send(0, next, 1).await, Ok(count as i64));
        assert_eq!(producer.send(0, i32::MAX - 1, count).await, Ok(0));
    }
}

#[tokio::test]
async fn a_negative_sequence_is_an_invalid_record() {
    let broker = Broker::start().await;
    let mut producer = Producer::new(&broker).await;
    let refused = producer.send(0, -1, 1).await;
    assert_eq!(refused, Err(ErrorCode::INVALID_RECORD));
}

#[tokio::test]
async fn sequences_are_kept_for_each_producer_and_partition() {
    let broker = Broker::start().await;
    let mut session = broker.connect().await;
    let topic = session.create_topic(2).await;
    for offset in 0..2 {
        let id = session.producer_id().await;
        for partition in 0..2 {
            let batch = batch::idempotent(id, 0, 0, &["first"]);
            let stored_at = session.append(&topic, partition, batch).await;
            assert_eq!(stored_at, Offset(offset));
        }
    }
}

#[tokio::test]
async fn a_retry_that_races_its_original_is_stored_once() {
    let broker = Broker::start().await;
    let mut producer = Producer::new(&broker).await;
    let mut sessions = [broker.connect().await, broker.connect().await];
    for sequence in 0..30 {
        let batch = batch::idempotent(producer.id, 0, sequence, &["raced"]);
        let produce = request::produce(&producer.topic, 0, batch);
        let mut sent = Vec::new();
        for index in [0, 0, 1] {
            sent.push((index, sessions[index].send(&produce).await));
        }
        for (index, pending) in sent {
            let answer = request::produced(sessions[index].receive(pending).await);
            let expected = (ErrorCode::NONE, Offset(sequence.into()));
            assert_eq!((answer.error_code, answer.base_offset), expected);
        }
    }
    assert_eq!(producer.stored_records().await, 30);
}

/// The newest version of Produce that names its topics, which is as librdkafka sends it.
const BY_NAME: i16 = 12;

/// A topic that has yet to be created.
fn future_topic() -> Topic {
    Topic {
        name: unique_name().into(),
        id: TopicId::NONE,
        partitions: Vec::new(),
    }
}

/// Kafka takes the second batch, and librdkafka then reports the first as delivered too.
#[tokio::test]
async fn a_new_producer_may_not_start_behind_a_batch_that_was_refused() {
    let server = Setup::new().start().await;
    let (mut session, topic) = (server.connect().await, future_topic());
    let id = session.producer_id().await;
    let mut send = async |sequence: i32| {
        let batch = batch::idempotent(id, 0, sequence, &[&sequence.to_string()]);
        let produce = request::produce(&topic, 0, batch);
        request::produced(session.call_version(BY_NAME, &produce).await).error_code
    };
    assert_eq!(send(0).await, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let mut other = server.connect().await;
    let created = other.create_named(&topic.name, 1, &[]).await;
    for sequence in 1..3 {
        assert_eq!(send(sequence).await, ErrorCode::NOT_ENOUGH_REPLICAS);
    }
    for sequence in 0..3 {
        assert_eq!(send(sequence).await, ErrorCode::NONE);
    }
    assert_eq!(other.read_values(&created, 0).await, ["0", "1", "2"]);
}

#[tokio::test]
async fn a_batch_behind_a_refused_one_is_to_be_retried_and_only_then_is_out_of_order() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let (id, topic) = (session.producer_id().await, session.create_topic(1).await);
    let numbered = |sequence| batch::idempotent(id, 0, sequence, &["value"]);
    let mut damaged = numbered(1).to_vec();
    *damaged.last_mut().unwrap() ^= 1;
    let mut sent = Vec::new();
    for batch in [numbered(0), damaged.into(), numbered(2), numbered(2)] {
        sent.push(session.send(&request::produce(&topic, 0, batch)).await);
    }
    let expected = [
        ErrorCode::NONE,
        ErrorCode::CORRUPT_MESSAGE,
        ErrorCode::NOT_ENOUGH_REPLICAS,
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
    ];
    for (pending, code) in sent.into_iter().zip(expected) {
        let answer = request::produced(session.receive(pending).await);
        assert_eq!(answer.error_code, code);
    }
}

#[tokio::test]
async fn a_connection_ends_rather_than_forget_a_refusal() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let batch = batch::idempotent(session.producer_id().await, 0, 0, &["value"]);
    let batches = (0..3000).map(|partition| (partition, batch.clone()));
    let produce = future_topic().produce_request(batches, Acks::All, DEADLINE);
    session.call_version(BY_NAME, &produce).await;
    session.assert_closed("thousands of refusals").await;
}
