//! Describes and moves queues, which Kafka calls share groups, and lists AMQP's.

use std::collections::BTreeMap;
use std::time::Duration;

use corewood_wire::Offset;
use corewood_wire::kafka::alter_share_group_offsets::{
    AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsRequestPartition,
    AlterShareGroupOffsetsRequestTopic, AlterShareGroupOffsetsResponse,
};
use corewood_wire::kafka::describe_share_group_offsets::{
    DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequestGroup,
    DescribeShareGroupOffsetsResponse,
};
use corewood_wire::kafka::list_named_queues::{ListNamedQueuesRequest, NamedQueue};
use corewood_wire::kafka::share_group_describe::{
    Member, ShareGroupDescribeRequest, ShareGroupDescribeResponse,
};
use corewood_wire::kafka::{ApiKey, ErrorCode, Str};

use super::{Client, Group, GroupMember, Offsets, TopicPartition, by_topic, only};
use crate::Error;
use crate::error::check;

/// What a queue has for its type and its protocol, where it is listed among the groups.
pub const QUEUE_TYPE: &str = "share";

/// How far a queue has come in one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backlog {
    /// All before this are done with.
    pub start: Offset,
    /// The offsets that are not done with, if the broker tells.
    pub lag: Option<i64>,
}

impl Client {
    /// The queues that AMQP's clients have declared, or those of one name. A broker that is not
    /// Corewood has none.
    pub async fn named_queues(&mut self, name: Option<&str>) -> Result<Vec<NamedQueue>, Error> {
        let name = name.map(Str::copied);
        match self.call(&ListNamedQueuesRequest { name }).await {
            Err(Error::Unsupported { .. }) => Ok(Vec::new()),
            response => Ok(response?.queues),
        }
    }

    /// As [`Self::group`], but it also finds a queue of that name.
    pub async fn group_or_queue(&mut self, name: &str) -> Result<Group, Error> {
        match self.group(name).await {
            // A broker without queues cannot be asked for one.
            Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => {
                self.queue(name).await.or(Err(error))
            }
            found => found,
        }
    }

    /// Fails with `GROUP_ID_NOT_FOUND` if there is no such queue, even if there is such a group.
    pub async fn queue(&mut self, name: &str) -> Result<Group, Error> {
        let request = ShareGroupDescribeRequest {
            group_ids: vec![Str::copied(name)],
            include_authorized_operations: false,
        };
        let outcome = |response: ShareGroupDescribeResponse| {
            let found = only(response.groups, ApiKey::ShareGroupDescribe)?;
            let action = format_args!("find queue {name}");
            check(found.error_code, found.error_message.as_deref(), action)?;
            let mut members: Vec<_> = found.members.into_iter().map(worker).collect();
            members.sort_by(|one, other| one.id.cmp(&other.id));
            Ok(Group {
                state: found.group_state,
                protocol_type: QUEUE_TYPE.into(),
                assignor: found.assignor_name,
                is_queue: true,
                members,
            })
        };
        self.call_coordinator(name, &request, Duration::ZERO, outcome)
            .await
    }

    /// Where a queue is in each partition that it has read. A partition whose leader cannot tell
    /// has an error, and may be one that only other queues read.
    pub async fn backlogs(
        &mut self,
        queue: &str,
    ) -> Result<BTreeMap<TopicPartition, Result<Backlog, Error>>, Error> {
        let request = DescribeShareGroupOffsetsRequest {
            groups: vec![DescribeShareGroupOffsetsRequestGroup {
                group_id: Str::copied(queue),
                topics: None,
            }],
        };
        let outcome = |response: DescribeShareGroupOffsetsResponse| {
            let found = only(response.groups, ApiKey::DescribeShareGroupOffsets)?;
            let action = format_args!("read the offsets of queue {queue}");
            check(found.error_code, found.error_message.as_deref(), action)?;
            let mut backlogs = BTreeMap::new();
            for topic in found.topics {
                for answer in topic.partitions {
                    let partition = TopicPartition::new(&topic.topic_name, answer.partition_index);
                    let action = format_args!("read queue {queue}'s offset in {partition}");
                    let known = check(answer.error_code, answer.error_message.as_deref(), action);
                    let backlog = Backlog {
                        start: answer.start_offset,
                        lag: (answer.lag >= 0).then_some(answer.lag),
                    };
                    if known.is_err() || backlog.start >= Offset(0) {
                        backlogs.insert(partition, known.map(|()| backlog));
                    }
                }
            }
            Ok(backlogs)
        };
        self.call_coordinator(queue, &request, Duration::ZERO, outcome)
            .await
    }

    /// Has a queue without workers go on from `offsets`, and creates the queue if need be.
    pub async fn seek_queue(&mut self, queue: &str, offsets: &Offsets) -> Result<(), Error> {
        let entries = offsets.iter().map(|(partition, &start_offset)| {
            let entry = AlterShareGroupOffsetsRequestPartition {
                partition_index: partition.index,
                start_offset,
            };
            (&partition.topic, entry)
        });
        let topic = |(topic_name, partitions)| AlterShareGroupOffsetsRequestTopic {
            topic_name,
            partitions,
        };
        let request = AlterShareGroupOffsetsRequest {
            group_id: Str::copied(queue),
            topics: by_topic(entries).map(topic).collect(),
        };
        let outcome = |response: AlterShareGroupOffsetsResponse| {
            let (code, message) = (response.error_code, response.error_message.as_deref());
            check(code, message, format_args!("move queue {queue}"))?;
            for topic in &response.responses {
                for answer in &topic.partitions {
                    let (name, index) = (&topic.topic_name, answer.partition_index);
                    let action = format_args!("move queue {queue} in {name}-{index}");
                    check(answer.error_code, answer.error_message.as_deref(), action)?;
                }
            }
            Ok(())
        };
        self.call_coordinator(queue, &request, Duration::ZERO, outcome)
            .await
    }
}

fn worker(member: Member) -> GroupMember {
    let partitions = member.assignment.topic_partitions.iter().flat_map(|of| {
        let indexes = of.partitions.iter();
        indexes.map(|&index| TopicPartition::new(&of.topic_name, index))
    });
    GroupMember {
        partitions: partitions.collect(),
        id: member.member_id,
        instance_id: None,
        client_id: member.client_id,
        host: member.client_host,
    }
}
