//! An idempotent producer that batches and pipelines.

mod queue;
mod record;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use corewood_wire::Timestamp;
use corewood_wire::batch::Compression;
use corewood_wire::kafka::produce::{ProduceRequest, ProduceResponse};
use corewood_wire::kafka::{ApiKey, ErrorCode};

use self::queue::Queue;
pub use self::record::{Header, NewRecord, TopicRules, Unfit};
use crate::client::{Backoff, only};
use crate::error::check;
use crate::{Acks, Client, Connection, Error, Pending, Topic};

/// For each broker. One recognises duplicates of a producer's last five batches only.
const IN_FLIGHT_MAX: usize = 5;
const HELD_BYTES_MAX: usize = 16 << 20;

/// Writes records to one topic, each once and in order within its partition, with `acks=all`.
///
/// It has no timer. [`Self::send`] sends what there is, so a lone record goes at once, and batches
/// grow when records come faster than answers.
#[derive(Debug)]
pub struct Producer {
    client: Client,
    topic: Topic,
    rules: TopicRules,
    queue: Queue,
    /// By address.
    connections: BTreeMap<String, Connection>,
    /// Oldest first.
    in_flight: VecDeque<InFlight>,
    /// One after a failure, until an answer is good. A broker may close the connection after a
    /// refusal, and sending more into that can lose the answer that gives the reason.
    in_flight_max: usize,
    /// Left for the next send to recover from.
    failure: Option<Error>,
    backoff: Backoff,
    written: u64,
}

#[derive(Debug)]
struct InFlight {
    address: String,
    pending: Pending<ProduceRequest>,
    partitions: Vec<i32>,
}

impl Producer {
    /// Partitions that the topic gains later are not used, so a key stays where it began.
    pub async fn new(
        mut client: Client,
        topic: Topic,
        compression: Compression,
    ) -> Result<Self, Error> {
        let rules = match client.topic_settings(&topic.name).await {
            // The right to write does not bring this one. The broker still applies its rules.
            Err(error) if error.lacks_right() => TopicRules::new(&[]),
            settings => TopicRules::new(&settings?),
        };
        let identity = client.init_producer_id().await?;
        let partitions = topic.partitions.len();
        let api_key = ApiKey::Metadata;
        let first = fastrand::choice(0..partitions).ok_or(Error::Incomplete { api_key })?;
        let limit = rules.batch_bytes_max;
        Ok(Self {
            queue: Queue::new(identity, compression, limit, partitions, first),
            connections: BTreeMap::new(),
            in_flight: VecDeque::new(),
            in_flight_max: IN_FLIGHT_MAX,
            failure: None,
            backoff: client.backoff(),
            written: 0,
            client,
            topic,
            rules,
        })
    }

    pub fn rules(&self) -> TopicRules {
        self.rules
    }

    /// The records that have been acknowledged.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// The records that were pushed and have not been acknowledged. Some may be stored already.
    pub fn unconfirmed(&self) -> u64 {
        self.queue.held().records
    }

    /// Whether more should be pushed. Memory is bounded only if the caller heeds this.
    pub fn has_room(&self) -> bool {
        self.queue.held().bytes < HELD_BYTES_MAX
    }

    /// Adds a record to those to send. One that is unfit is left out, and harms no other.
    pub fn push(&mut self, record: &NewRecord, now: Timestamp) -> Result<(), Unfit> {
        self.rules.admit(record, now)?;
        self.queue.push(record)
    }

    /// Sends as much as may be in flight, and first recovers from any failure. Unless nothing is
    /// unconfirmed, there is then an answer to [`Self::receive`]. Must not be cancelled.
    pub async fn send(&mut self) -> Result<(), Error> {
        loop {
            let outcome = match self.failure.take() {
                None => self.fill_pipeline().await,
                Some(failure) => {
                    // A leader may not have heard of a new topic. Metadata tells if it is gone.
                    let unheard = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION];
                    self.backoff.outlast(failure, &unheard).await?;
                    self.start_over().await
                }
            };
            match outcome {
                Ok(()) => return Ok(()),
                Err(failure) => self.failure = Some(failure),
            }
        }
    }

    /// Waits for the oldest answer, if one is due. May be cancelled and called again. A failure is
    /// left for [`Self::send`].
    pub async fn receive(&mut self) {
        let Some(oldest) = self.in_flight.front() else {
            return;
        };
        let connection = self.connections.get_mut(&oldest.address);
        let connection = connection.expect("a request in flight has its connection");
        let response = connection.wait_for(&oldest.pending, Duration::ZERO).await;
        let answered = self.in_flight.pop_front().expect("it was at the front");
        match response.and_then(|response| self.settle(&answered.partitions, response)) {
            Ok(()) => {
                self.backoff.reset();
                self.in_flight_max = IN_FLIGHT_MAX;
            }
            Err(failure) => {
                // Later answers would be taken for those of the batches that failed.
                self.in_flight.clear();
                self.failure = Some(failure);
            }
        }
    }

    /// Waits until every record is acknowledged.
    pub async fn flush(&mut self) -> Result<(), Error> {
        while self.unconfirmed() > 0 {
            self.send().await?;
            self.receive().await;
        }
        Ok(())
    }

    async fn start_over(&mut self) -> Result<(), Error> {
        self.connections.clear();
        self.in_flight.clear();
        self.in_flight_max = 1;
        self.queue.rewind();
        self.topic = self.client.refresh(&self.topic).await?;
        self.fill_pipeline().await
    }

    async fn fill_pipeline(&mut self) -> Result<(), Error> {
        let topic = &self.topic;
        let leader = |index: i32| {
            topic
                .partitions
                .get(index as usize)?
                .leader_address
                .as_ref()
        };
        let leaders = topic.partitions.iter().flat_map(|of| &of.leader_address);
        for address in BTreeSet::from_iter(leaders) {
            let busy = self.in_flight.iter().filter(|of| of.address == *address);
            for _ in busy.count()..self.in_flight_max {
                let batches = self.queue.take(|index| leader(index) == Some(address));
                if batches.is_empty() {
                    break;
                }
                let partitions = batches.iter().map(|(index, _)| *index).collect();
                let request =
                    topic.produce_request(batches, Acks::All, self.client.broker_timeout());
                let mut connection = match self.connections.remove(address) {
                    Some(connection) => connection,
                    None => self.client.open(address).await?,
                };
                self.in_flight.push_back(InFlight {
                    address: address.clone(),
                    pending: connection.send(&request).await?,
                    partitions,
                });
                self.connections.insert(address.clone(), connection);
            }
        }
        // With nothing in flight, only the lack of a leader can have kept records back.
        match self.queue.any_waiting() {
            Some(index) if self.in_flight.is_empty() => topic.leader_address(index).map(drop),
            _ => Ok(()),
        }
    }

    /// Lets go of the batches that were stored, and gives the first refusal of the others.
    fn settle(&mut self, partitions: &[i32], response: ProduceResponse) -> Result<(), Error> {
        let api_key = ApiKey::Produce;
        let answers = only(response.responses, api_key)?.partition_responses;
        let answers: BTreeMap<_, _> = answers.iter().map(|of| (of.index, of)).collect();
        let mut outcome = Ok(());
        for index in partitions {
            let answer = answers.get(index).ok_or(Error::Incomplete { api_key })?;
            match answer.error_code {
                ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER => {
                    self.written += self.queue.acknowledge(*index);
                }
                code => {
                    let action = format_args!("produce to {}-{index}", self.topic.name);
                    outcome = outcome.and(check(code, answer.error_message.as_deref(), action));
                }
            }
        }
        outcome
    }
}
