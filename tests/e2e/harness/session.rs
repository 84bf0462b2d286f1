//! A connection on which any failure to get an answer fails the test.

use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, process};

use bytes::Bytes;
use corewood_tools::{Connection, Error, Options, Partition, Pending, Topic};
use corewood_wire::kafka::create_topics::{CreatableTopic, CreatableTopicResult};
use corewood_wire::kafka::fetch::PartitionData;
use corewood_wire::kafka::init_producer_id::InitProducerIdRequest;
use corewood_wire::kafka::list_offsets::{LATEST, ListOffsetsPartitionResponse};
use corewood_wire::kafka::metadata::MetadataResponseTopic;
use corewood_wire::kafka::produce::PartitionProduceResponse;
use corewood_wire::kafka::{ErrorCode, Request, Str};
use corewood_wire::{LeaderEpoch, Offset, ProducerId, Timestamp};
use tokio::time::timeout;

use super::{DEADLINE, batch, eventually, request};

/// Long enough for a request to arrive and, were it to be answered at once, to be answered.
const SILENCE: Duration = Duration::from_millis(200);

/// One socket, with no retries. Methods without a version use the newest that both sides have.
#[derive(Debug)]
pub struct Session {
    pub connection: Connection,
}

/// Requests of any kind.
impl Session {
    pub async fn connect(address: &str) -> Self {
        Self::open(address, &patient()).await
    }

    pub async fn open(address: &str, options: &Options) -> Self {
        let connection = Connection::connect(address, options).await.unwrap();
        Self { connection }
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> R::Response {
        let version = self.connection.version(R::KEY).unwrap();
        self.call_version(version, request).await
    }

    pub async fn call_version<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let response = self.connection.call_version(version, request).await;
        response.unwrap_or_else(|error| panic!("{} v{version}: {error}", R::KEY))
    }

    pub async fn send<R: Request>(&mut self, request: &R) -> Pending<R> {
        self.connection.send(request).await.unwrap()
    }

    pub async fn receive<R: Request>(&mut self, pending: Pending<R>) -> R::Response {
        self.connection.receive(pending).await.unwrap()
    }

    pub async fn node_id(&mut self) -> i32 {
        only(self.call(&request::metadata(&[])).await.brokers).node_id
    }

    /// Checks that the broker, for a moment, neither answers nor hangs up.
    pub async fn assert_silent(&mut self) {
        let outcome = timeout(SILENCE, self.connection.receive_frame()).await;
        assert!(outcome.is_err(), "expected silence, got {outcome:?}");
    }

    /// Checks that the broker hangs up without another word.
    pub async fn assert_closed(mut self, after: &str) {
        let outcome = self.connection.receive_frame().await;
        assert!(
            matches!(outcome, Err(Error::Closed { .. })),
            "expected a close after {after}, got {outcome:?}"
        );
    }
}

/// Topics.
impl Session {
    /// Creates a topic with a name of its own, and waits until it can be used.
    pub async fn create_topic(&mut self, partitions: i32) -> Topic {
        self.create_named(&unique_name(), partitions, &[]).await
    }

    /// As [`Self::create_topic`], for one partition with settings.
    pub async fn create_configured(&mut self, configs: &[(&str, &str)]) -> Topic {
        self.create_named(&unique_name(), 1, configs).await
    }

    pub async fn create_named(
        &mut self,
        name: &str,
        partitions: i32,
        configs: &[(&str, &str)],
    ) -> Topic {
        let topic = request::creatable(name, partitions, configs);
        let created = self.try_create(topic).await;
        assert_eq!(created.error_code, ErrorCode::NONE, "{created:?}");
        self.topic(name).await
    }

    pub async fn try_create(&mut self, topic: CreatableTopic) -> CreatableTopicResult {
        only(self.call(&request::create_topic(topic)).await.topics)
    }

    pub async fn describe(&mut self, name: &str) -> MetadataResponseTopic {
        only(self.call(&request::metadata(&[name])).await.topics)
    }

    /// Looks a topic up, waiting until every partition is served: Kafka reports a topic as created
    /// before it is listed, and lists it before it is served.
    pub async fn topic(&mut self, name: &str) -> Topic {
        let found = eventually("the topic to be listed", async || {
            Some(self.describe(name).await).filter(|found| !found.error_code.is_error())
        })
        .await;
        let partitions = found.partitions.iter().map(|partition| Partition {
            index: partition.partition_index,
            leader_id: partition.leader_id,
            leader_epoch: partition.leader_epoch,
            leader_address: Some(self.connection.address().to_owned()),
        });
        let mut topic = Topic {
            name: Str::copied(name),
            id: found.topic_id,
            partitions: partitions.collect(),
        };
        topic.partitions.sort_by_key(|partition| partition.index);
        for partition in &topic.partitions {
            eventually("the partition to be served", async || {
                let listed = self.list_offset(&topic, partition.index, LATEST).await;
                (!listed.error_code.is_error()).then_some(())
            })
            .await;
        }
        topic
    }

    pub async fn delete_topic(&mut self, name: &str) {
        let deleted = only(self.call(&request::delete_topic(name)).await.responses);
        assert_eq!(deleted.error_code, ErrorCode::NONE, "{deleted:?}");
        self.await_absence(name).await;
    }

    pub async fn await_absence(&mut self, name: &str) {
        eventually("the topic to be unlisted", async || {
            let code = self.describe(name).await.error_code;
            (code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).then_some(())
        })
        .await;
    }
}

/// Records.
impl Session {
    pub async fn produce(
        &mut self,
        topic: &Topic,
        partition: i32,
        batch: Bytes,
    ) -> PartitionProduceResponse {
        request::produced(self.call(&request::produce(topic, partition, batch)).await)
    }

    /// Produces a batch that has to be accepted, and gives its base offset.
    pub async fn append(&mut self, topic: &Topic, partition: i32, batch: Bytes) -> Offset {
        let answer = self.produce(topic, partition, batch).await;
        assert_eq!(answer.error_code, ErrorCode::NONE, "{answer:?}");
        answer.base_offset
    }

    pub async fn fetch(&mut self, topic: &Topic, partition: i32, offset: i64) -> PartitionData {
        let fetch = request::fetch(topic, partition, offset, request::AT_ONCE);
        request::fetched(self.call(&fetch).await)
    }

    /// Every batch of a partition, checked to run without a gap from 0 to the high watermark.
    pub async fn read_log(&mut self, topic: &Topic, partition: i32) -> Vec<u8> {
        let mut log = Vec::new();
        let mut next = Offset(0);
        loop {
            let answer = self.fetch(topic, partition, next.0).await;
            let records = request::records(&answer);
            let batches = batch::whole(&records);
            if batches.is_empty() {
                assert_eq!(next, answer.high_watermark, "a fetch gave no whole batch");
                return log;
            }
            for batch in batches {
                assert_eq!(batch.header().base_offset(), next);
                next = batch.header().end_offset();
                log.extend_from_slice(batch.as_bytes());
            }
        }
    }

    pub async fn read_values(&mut self, topic: &Topic, partition: i32) -> Vec<String> {
        batch::values(&self.read_log(topic, partition).await)
    }

    pub async fn list_offset(
        &mut self,
        topic: &Topic,
        partition: i32,
        timestamp: Timestamp,
    ) -> ListOffsetsPartitionResponse {
        let list = request::list_offset(topic, partition, timestamp);
        request::listed(self.call(&list).await)
    }

    /// The codes with which Fetch, ListOffsets and OffsetForLeaderEpoch answer a client which
    /// believes that partition 0 is at `epoch`.
    pub async fn epoch_verdicts(&mut self, topic: &Topic, epoch: LeaderEpoch) -> [ErrorCode; 3] {
        let mut fetch = request::fetch(topic, 0, 0, request::AT_ONCE);
        fetch.topics[0].partitions[0].current_leader_epoch = epoch;
        let mut list = request::list_offset(topic, 0, LATEST);
        list.topics[0].partitions[0].current_leader_epoch = epoch;
        let mut end = request::epoch_end(topic, 0, LeaderEpoch(0));
        end.topics[0].partitions[0].current_leader_epoch = epoch;
        [
            request::fetched(self.call(&fetch).await).error_code,
            request::listed(self.call(&list).await).error_code,
            only(only(self.call(&end).await.topics).partitions).error_code,
        ]
    }

    /// Gets a producer id, waiting if the broker has only just started and has none yet.
    pub async fn producer_id(&mut self) -> ProducerId {
        let request = InitProducerIdRequest {
            transactional_id: None,
            ..Default::default()
        };
        let granted = eventually("a producer id", async || {
            let response = self.call(&request).await;
            (response.error_code != ErrorCode::COORDINATOR_LOAD_IN_PROGRESS).then_some(response)
        })
        .await;
        assert_eq!(granted.error_code, ErrorCode::NONE);
        granted.producer_id
    }
}

/// Those of a client with no TLS and no login, that waits as long as a test does.
pub(super) fn patient() -> Options {
    Options {
        connect_timeout: DEADLINE,
        request_timeout: DEADLINE,
        ..Options::default()
    }
}

/// The one entry that answers a request for one thing.
#[track_caller]
pub fn only<T: Debug>(mut entries: Vec<T>) -> T {
    assert_eq!(entries.len(), 1, "expected one entry: {entries:?}");
    entries.remove(0)
}

/// A topic name that no other test, in this run or another, has used.
pub fn unique_name() -> String {
    static NAMES: AtomicUsize = AtomicUsize::new(0);
    let number = NAMES.fetch_add(1, Ordering::Relaxed);
    let prefix = env::var("E2E_PREFIX").unwrap_or("e2e".to_owned());
    format!("{prefix}-{}-{}-{number}", batch::now(), process::id())
}
