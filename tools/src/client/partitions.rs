//! The operations on many partitions of a topic, which take one request for each broker.

use std::collections::{BTreeMap, BTreeSet};

use corewood_wire::kafka::delete_records::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsResponse, DeleteRecordsTopic,
};
use corewood_wire::kafka::describe_log_dirs::{DescribableLogDirTopic, DescribeLogDirsRequest};
use corewood_wire::kafka::list_offsets::{
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsResponse, ListOffsetsTopic,
};
use corewood_wire::kafka::{ErrorCode, Request, Str};
use corewood_wire::{Offset, Timestamp};

use super::{Client, LEADER_UNSETTLED, ROUTE_UNSETTLED, Topic, milliseconds};
use crate::Error;
use crate::error::check;

/// By index, for every partition that was asked about. One can fail while the others succeed.
pub type Outcomes = BTreeMap<i32, Result<Offset, Error>>;

/// What a response says of one partition.
type Answer = (i32, ErrorCode, Offset);

impl Client {
    /// As [`Self::list_offset`], for each of `partitions`.
    pub async fn list_offsets(
        &mut self,
        topic: &Topic,
        partitions: &[i32],
        timestamp: Timestamp,
    ) -> Result<Outcomes, Error> {
        let timeout_ms = milliseconds(self.broker_timeout());
        let request = |led: &[i32]| list_request(&topic.name, led, timestamp, timeout_ms);
        let answers = |response: ListOffsetsResponse| {
            let found = response.topics.into_iter().flat_map(|of| of.partitions);
            found
                .map(|found| (found.partition_index, found.error_code, found.offset))
                .collect()
        };
        self.call_leaders("list the offsets of", topic, partitions, request, answers)
            .await
    }

    /// Deletes each partition's records before its offset in `starts`, and gives the new starts.
    pub async fn delete_records(
        &mut self,
        topic: &Topic,
        starts: &BTreeMap<i32, Offset>,
    ) -> Result<Outcomes, Error> {
        let timeout_ms = milliseconds(self.broker_timeout());
        let entry = |index: &i32| DeleteRecordsPartition {
            partition_index: *index,
            offset: starts[index],
        };
        let request = |led: &[i32]| DeleteRecordsRequest {
            topics: vec![DeleteRecordsTopic {
                name: topic.name.clone(),
                partitions: led.iter().map(entry).collect(),
            }],
            timeout_ms,
        };
        let answers = |response: DeleteRecordsResponse| {
            let cut = response.topics.into_iter().flat_map(|of| of.partitions);
            cut.map(|cut| (cut.partition_index, cut.error_code, cut.low_watermark))
                .collect()
        };
        let partitions: Vec<_> = starts.keys().copied().collect();
        self.call_leaders("trim", topic, &partitions, request, answers)
            .await
    }

    /// The bytes that each partition takes on its leader's disk. Offline ones are left out.
    pub async fn partition_sizes(&mut self, topic: &Topic) -> Result<BTreeMap<i32, u64>, Error> {
        let mut sizes = BTreeMap::new();
        for (address, partitions) in by_leader(topic, topic.indexes()) {
            let request = DescribeLogDirsRequest {
                topics: Some(vec![DescribableLogDirTopic {
                    topic: topic.name.clone(),
                    partitions,
                }]),
            };
            let response = self.call_at(address, &request).await?;
            let action = format_args!("read the size of topic {}", topic.name);
            check(response.error_code, None, action)?;
            let topics = response.results.into_iter().flat_map(|disk| disk.topics);
            for found in topics.flat_map(|topic| topic.partitions) {
                // A future log is a copy on its way to another disk.
                if let (false, Ok(size)) = (found.is_future_key, found.partition_size.try_into()) {
                    sizes.insert(found.partition_index, size);
                }
            }
        }
        Ok(sizes)
    }

    /// Asks each leader about its share of `partitions`, and follows the leaders that have moved.
    /// `verb` stands between the word "cannot" and a partition's name.
    async fn call_leaders<R: Request>(
        &mut self,
        verb: &str,
        topic: &Topic,
        partitions: &[i32],
        request: impl Fn(&[i32]) -> R,
        answers: impl Fn(R::Response) -> Vec<Answer>,
    ) -> Result<Outcomes, Error> {
        let (mut topic, mut backoff) = (topic.clone(), self.backoff());
        let mut outcomes = Outcomes::new();
        let mut open: BTreeSet<_> = partitions.iter().copied().collect();
        loop {
            for &index in &open {
                let unanswered = Error::Incomplete { api_key: R::KEY };
                outcomes.insert(index, topic.leader_address(index).and(Err(unanswered)));
            }
            for (address, led) in by_leader(&topic, open.iter().copied()) {
                for (index, code, offset) in answers(self.call_at(address, &request(&led)).await?) {
                    if let Some(outcome) = outcomes.get_mut(&index) {
                        let action = format_args!("{verb} {}-{index}", topic.name);
                        *outcome = check(code, None, action).map(|()| offset);
                    }
                }
            }
            open.retain(|index| {
                let code = outcomes[index].as_ref().err().and_then(Error::code);
                let transient = match topic.leader_address(*index) {
                    Ok(_) => LEADER_UNSETTLED,
                    Err(_) => ROUTE_UNSETTLED,
                };
                code.is_some_and(|code| transient.contains(&code))
            });
            if open.is_empty() || !backoff.pause().await {
                return Ok(outcomes);
            }
            topic = self.refresh(&topic).await?;
        }
    }
}

pub(super) fn list_request(
    topic: &Str,
    partitions: &[i32],
    timestamp: Timestamp,
    timeout_ms: i32,
) -> ListOffsetsRequest {
    let entry = |&partition_index| ListOffsetsPartition {
        partition_index,
        timestamp,
        ..Default::default()
    };
    ListOffsetsRequest {
        replica_id: -1,
        topics: vec![ListOffsetsTopic {
            name: topic.clone(),
            partitions: partitions.iter().map(entry).collect(),
        }],
        timeout_ms,
        ..Default::default()
    }
}

/// Those of `partitions` that have a leader, by its address.
fn by_leader(topic: &Topic, partitions: impl IntoIterator<Item = i32>) -> BTreeMap<&str, Vec<i32>> {
    let mut leaders: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for index in partitions {
        if let Ok(address) = topic.leader_address(index) {
            leaders.entry(address).or_default().push(index);
        }
    }
    leaders
}
