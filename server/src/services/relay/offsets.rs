//! The tasks for the coordinator of a group, which are those of a Kafka client that is no member.

use corewood_storage::LogId;
use corewood_wire::Offset;
use corewood_wire::kafka::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use corewood_wire::kafka::offset_fetch::OffsetFetchRequestTopics;
use corewood_wire::kafka::{ErrorCode, Str};
use serde::{Deserialize, Serialize};

use super::{Fault, Kind, Relay, Task};

fn fault(code: ErrorCode) -> Fault {
    match code {
        ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::GROUP_ID_NOT_FOUND => {
            Fault::Refused("Kafka's clients are using a group of this name; choose another".into())
        }
        _ if code.is_retriable() => {
            Fault::Unavailable(format!("the group's coordinator has answered {code}"))
        }
        _ => Fault::Refused(format!("the group's coordinator has answered {code}")),
    }
}

fn name_of(relay: &Relay, log: LogId) -> Option<Str> {
    Some(Str::copied(
        &relay.partitions.catalog().by_id(log.topic)?.topic.name,
    ))
}

/// Those of topics that have been deleted are left out.
#[derive(Serialize, Deserialize)]
pub(crate) struct Commit {
    pub group: String,
    pub offsets: Vec<(LogId, Offset)>,
}

impl Task for Commit {
    const KIND: Kind = Kind::Commit;
    type Answer = ();

    async fn log(&self, relay: &Relay) -> Result<LogId, Fault> {
        relay.groups.log_of(&self.group).await.map_err(fault)
    }

    async fn run(&self, relay: &Relay) -> Result<(), Fault> {
        let entry = |&(log, committed_offset): &(LogId, Offset)| OffsetCommitRequestPartition {
            partition_index: log.partition,
            committed_offset,
            ..Default::default()
        };
        let topics = self
            .offsets
            .chunk_by(|left, right| left.0.topic == right.0.topic)
            .filter_map(|run| {
                Some(OffsetCommitRequestTopic {
                    name: name_of(relay, run[0].0)?,
                    partitions: run.iter().map(entry).collect(),
                })
            });
        let request = OffsetCommitRequest {
            group_id: Str::copied(&self.group),
            generation_id_or_member_epoch: -1,
            topics: topics.collect(),
            ..Default::default()
        };
        let taken = relay.groups.ask(&self.group, move |it, world| {
            it.commit(&request, None, ErrorCode::GROUP_ID_NOT_FOUND, world)
        });
        let answer = taken
            .await
            .map_err(fault)?
            .await
            .or(Err(fault(ErrorCode::NOT_COORDINATOR)))?;
        let mut codes = answer
            .topics
            .iter()
            .flat_map(|it| &it.partitions)
            .map(|it| it.error_code);
        codes
            .find(|it| it.is_error())
            .map(fault)
            .map_or(Ok(()), Err)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Committed {
    pub group: String,
    pub log: LogId,
}

impl Task for Committed {
    const KIND: Kind = Kind::Committed;
    type Answer = Option<Offset>;

    async fn log(&self, relay: &Relay) -> Result<LogId, Fault> {
        relay.groups.log_of(&self.group).await.map_err(fault)
    }

    async fn run(&self, relay: &Relay) -> Result<Option<Offset>, Fault> {
        let (group, name) = (
            self.group.clone(),
            name_of(relay, self.log).ok_or(Fault::Unknown)?,
        );
        let wanted = [OffsetFetchRequestTopics {
            name,
            partition_indexes: vec![self.log.partition],
        }];
        let found = relay.groups.ask(&self.group, move |it, world| {
            it.fetch(&group, Some(&wanted), world)
        });
        let offset = found.await.map_err(fault)?[0].partitions[0].committed_offset;
        Ok((offset >= Offset(0)).then_some(offset))
    }
}
