//! What the pretend clients send.

use std::time::Duration;

use corewood_wire::Offset;
use corewood_wire::kafka::consumer_protocol::{PROTOCOL_TYPE, Subscription};
use corewood_wire::kafka::heartbeat::HeartbeatRequest;
use corewood_wire::kafka::join_group::{JoinGroupRequest, JoinGroupRequestProtocol};
use corewood_wire::kafka::leave_group::MemberIdentity;
use corewood_wire::kafka::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use corewood_wire::kafka::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use corewood_wire::kafka::sync_group::{SyncGroupRequest, SyncGroupRequestAssignment};
use corewood_wire::kafka::{ErrorCode, Str, versioned};
use uuid::Uuid;

use super::super::{Join, at_once};
use super::rig::{Answer, Client, Rig};

/// How a client joins.
#[derive(Debug, Clone)]
pub struct Wishes<'a> {
    pub version: i16,
    pub protocol_type: &'a str,
    pub protocols: &'a str,
    pub topics: &'a str,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
}

pub const WISHES: Wishes<'_> = Wishes {
    version: 3,
    protocol_type: PROTOCOL_TYPE,
    protocols: "range",
    topics: "t",
    session_timeout: Duration::from_secs(10),
    rebalance_timeout: Duration::from_secs(30),
};

fn words(list: &str) -> impl Iterator<Item = Str> {
    list.split_terminator(',').map(Str::copied)
}

impl Rig {
    pub fn join(&mut self, client: &Client, wishes: &Wishes<'_>) {
        let subscription = Subscription {
            topics: words(wishes.topics).collect(),
            ..Default::default()
        };
        let metadata = versioned::encode(0, &subscription);
        let protocol = |name| JoinGroupRequestProtocol {
            metadata: metadata.clone(),
            name,
        };
        self.ids_issued += 1;
        let join = Join {
            request: JoinGroupRequest {
                group_id: client.group.clone(),
                session_timeout_ms: wishes.session_timeout.as_millis() as i32,
                rebalance_timeout_ms: wishes.rebalance_timeout.as_millis() as i32,
                member_id: client.member_id.clone(),
                group_instance_id: client.instance_id.clone(),
                protocol_type: Str::copied(wishes.protocol_type),
                protocols: words(wishes.protocols).map(protocol).collect(),
                reason: None,
            },
            client_id: client.name.clone(),
            client_host: "/127.0.0.1".into(),
            unique: Uuid::from_u128(self.ids_issued),
            can_retry_with_id: wishes.version >= 4,
            can_skip_assignment: wishes.version >= 9,
        };
        self.ask(client, Answer::Join, |it, world| it.join(&join, world));
    }

    pub fn sync(&mut self, client: &Client, protocol: Option<&str>, shares: Vec<(Str, String)>) {
        let share = |(member_id, share): (Str, String)| SyncGroupRequestAssignment {
            member_id,
            assignment: share.into(),
        };
        let request = SyncGroupRequest {
            group_id: client.group.clone(),
            generation_id: client.generation,
            member_id: client.member_id.clone(),
            group_instance_id: client.instance_id.clone(),
            protocol_type: None,
            protocol_name: protocol.map(Str::copied),
            assignments: shares.into_iter().map(share).collect(),
        };
        self.ask(client, Answer::Sync, |it, world| it.sync(&request, world));
    }

    pub fn heartbeat(&mut self, client: &Client) {
        let request = HeartbeatRequest {
            group_id: client.group.clone(),
            generation_id: client.generation,
            member_id: client.member_id.clone(),
            group_instance_id: client.instance_id.clone(),
        };
        self.ask(client, Answer::Heartbeat, |it, world| {
            at_once(it.heartbeat(&request, world).err().unwrap_or_default())
        });
    }

    pub fn leave(&mut self, client: &Client) {
        let leaver = MemberIdentity {
            member_id: client.member_id.clone(),
            group_instance_id: client.instance_id.clone(),
            reason: None,
        };
        self.ask(client, Answer::Leave, |it, world| {
            it.leave(&client.group, vec![leaver], world)
        });
    }

    pub fn commit(
        &mut self,
        client: &Client,
        offsets: &[(&str, i32, i64)],
        metadata_length: usize,
        retention: Option<Duration>,
    ) {
        let topic = |&(name, partition_index, offset): &(&str, _, _)| OffsetCommitRequestTopic {
            name: Str::copied(name),
            partitions: vec![OffsetCommitRequestPartition {
                partition_index,
                committed_offset: Offset(offset),
                committed_metadata: Some("m".repeat(metadata_length).into()),
                ..Default::default()
            }],
        };
        let request = OffsetCommitRequest {
            group_id: client.group.clone(),
            generation_id_or_member_epoch: client.generation,
            member_id: client.member_id.clone(),
            group_instance_id: client.instance_id.clone(),
            retention_time_ms: retention.map_or(-1, |time| time.as_millis() as i64),
            topics: offsets.iter().map(topic).collect(),
        };
        self.ask(client, Answer::Commit, |it, world| {
            it.commit(&request, None, ErrorCode::GROUP_ID_NOT_FOUND, world)
        });
    }

    pub fn delete_offset(&mut self, client: &Client, topic: &str, partition_index: i32) {
        let request = OffsetDeleteRequest {
            group_id: client.group.clone(),
            topics: vec![OffsetDeleteRequestTopic {
                name: Str::copied(topic),
                partitions: vec![OffsetDeleteRequestPartition { partition_index }],
            }],
        };
        self.ask(client, Answer::OffsetDelete, |it, world| {
            it.delete_offsets(&request, world)
        });
    }

    pub fn delete(&mut self, client: &Client) {
        self.ask(client, Answer::Delete, |it, world| {
            it.delete(&client.group, world)
        });
    }
}
