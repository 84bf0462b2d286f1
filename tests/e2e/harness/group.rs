//! A member of a consumer group that does only what a test tells it to.

use bytes::Bytes;
use corewood_tools::Topic;
use corewood_wire::Offset;
use corewood_wire::kafka::consumer_protocol::{PROTOCOL_TYPE, Subscription};
use corewood_wire::kafka::delete_groups::DeleteGroupsRequest;
use corewood_wire::kafka::describe_groups::{DescribeGroupsRequest, DescribedGroup};
use corewood_wire::kafka::find_coordinator::FindCoordinatorRequest;
use corewood_wire::kafka::heartbeat::HeartbeatRequest;
use corewood_wire::kafka::join_group::{
    JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse,
};
use corewood_wire::kafka::leave_group::{LeaveGroupRequest, MemberIdentity};
use corewood_wire::kafka::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use corewood_wire::kafka::offset_fetch::{OffsetFetchRequest, OffsetFetchResponse};
use corewood_wire::kafka::sync_group::{SyncGroupRequest, SyncGroupRequestAssignment};
use corewood_wire::kafka::{ErrorCode, Str, versioned};

use super::{Session, eventually, only};

/// Longer than any test, so that a member goes only when the test means it to.
const TIMEOUT_MS: i32 = 300_000;

/// Until it joins, it is a client from outside the group.
#[derive(Debug)]
pub struct Member {
    pub session: Session,
    pub group: Str,
    pub id: Str,
    pub instance_id: Option<Str>,
    pub generation: i32,
    pub session_timeout_ms: i32,
    pub metadata: Bytes,
}

impl Member {
    /// Waits for the group's coordinator, which Kafka sets up when first asked.
    pub async fn new(address: &str, group: &str, topic: &Topic) -> Self {
        Self::on(Session::connect(address).await, group, topic).await
    }

    pub async fn on(session: Session, group: &str, topic: &Topic) -> Self {
        let subscription = Subscription {
            topics: vec![topic.name.clone()],
            ..Default::default()
        };
        let mut member = Self {
            session,
            group: Str::copied(group),
            id: Str::default(),
            instance_id: None,
            generation: -1,
            session_timeout_ms: TIMEOUT_MS,
            metadata: versioned::encode(0, &subscription),
        };
        let find = FindCoordinatorRequest {
            key: member.group.clone(),
            ..Default::default()
        };
        eventually("the group's coordinator", async || {
            member.session.call_version(3, &find).await;
            (!member.fetch_all().await.error_code.is_error()).then_some(())
        })
        .await;
        member
    }

    pub fn join_request(&self) -> JoinGroupRequest {
        JoinGroupRequest {
            group_id: self.group.clone(),
            session_timeout_ms: self.session_timeout_ms,
            rebalance_timeout_ms: TIMEOUT_MS,
            member_id: self.id.clone(),
            group_instance_id: self.instance_id.clone(),
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: vec![JoinGroupRequestProtocol {
                name: "range".into(),
                metadata: self.metadata.clone(),
            }],
            reason: None,
        }
    }

    /// Gets the id that a dynamic member needs before it can join.
    pub async fn introduce(&mut self) {
        let answer = self.session.call(&self.join_request()).await;
        assert_eq!(answer.error_code, ErrorCode::MEMBER_ID_REQUIRED);
        self.id = answer.member_id;
    }

    /// Waits until the group has a generation with this member in it.
    pub async fn join(&mut self) -> JoinGroupResponse {
        if self.id.is_empty() && self.instance_id.is_none() {
            self.introduce().await;
        }
        let answer = self.session.call(&self.join_request()).await;
        self.joined(answer)
    }

    pub fn joined(&mut self, answer: JoinGroupResponse) -> JoinGroupResponse {
        assert_eq!(answer.error_code, ErrorCode::NONE);
        (self.id, self.generation) = (answer.member_id.clone(), answer.generation_id);
        answer
    }

    pub fn sync_request(&self, shares: &[(&Str, &'static str)]) -> SyncGroupRequest {
        let share = |&(member_id, share): &(&Str, &'static str)| SyncGroupRequestAssignment {
            member_id: member_id.clone(),
            assignment: share.into(),
        };
        SyncGroupRequest {
            group_id: self.group.clone(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            group_instance_id: self.instance_id.clone(),
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol_name: Some("range".into()),
            assignments: shares.iter().map(share).collect(),
        }
    }

    pub async fn sync(&mut self, shares: &[(&Str, &'static str)]) -> Result<Bytes, ErrorCode> {
        let answer = self.session.call(&self.sync_request(shares)).await;
        match answer.error_code {
            ErrorCode::NONE => Ok(answer.assignment),
            code => Err(code),
        }
    }

    /// Becomes the one member of a stable group, with the share `all`.
    pub async fn settle(&mut self) {
        let id = self.join().await.member_id;
        assert_eq!(self.sync(&[(&id, "all")]).await.unwrap(), "all");
    }

    pub fn heartbeat_request(&self) -> HeartbeatRequest {
        HeartbeatRequest {
            group_id: self.group.clone(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            group_instance_id: self.instance_id.clone(),
        }
    }

    pub async fn heartbeat(&mut self) -> ErrorCode {
        let request = self.heartbeat_request();
        self.session.call(&request).await.error_code
    }

    pub async fn await_rebalance(&mut self) {
        eventually("a rebalance", async || {
            (self.heartbeat().await == ErrorCode::REBALANCE_IN_PROGRESS).then_some(())
        })
        .await;
    }

    /// Holds the member in the forms of all versions.
    pub fn leave_request(&self) -> LeaveGroupRequest {
        LeaveGroupRequest {
            group_id: self.group.clone(),
            member_id: self.id.clone(),
            members: vec![MemberIdentity {
                member_id: self.id.clone(),
                group_instance_id: self.instance_id.clone(),
                reason: None,
            }],
        }
    }

    pub async fn leave(&mut self) -> ErrorCode {
        let answer = self.session.call(&self.leave_request()).await;
        assert_eq!(answer.error_code, ErrorCode::NONE);
        only(answer.members).error_code
    }

    pub fn commit_request(&self, topic: &str, partition: i32, offset: i64) -> OffsetCommitRequest {
        OffsetCommitRequest {
            group_id: self.group.clone(),
            generation_id_or_member_epoch: self.generation,
            member_id: self.id.clone(),
            group_instance_id: self.instance_id.clone(),
            topics: vec![OffsetCommitRequestTopic {
                name: Str::copied(topic),
                partitions: vec![OffsetCommitRequestPartition {
                    partition_index: partition,
                    committed_offset: Offset(offset),
                    ..Default::default()
                }],
            }],
            ..Default::default()
        }
    }

    pub async fn send_commit(&mut self, version: i16, request: &OffsetCommitRequest) -> ErrorCode {
        let answer = self.session.call_version(version, request).await;
        only(only(answer.topics).partitions).error_code
    }

    pub async fn commit(&mut self, topic: &Topic, partition: i32, offset: i64) -> ErrorCode {
        let request = self.commit_request(&topic.name, partition, offset);
        self.send_commit(9, &request).await
    }

    pub async fn fetch_all(&mut self) -> OffsetFetchResponse {
        let request = OffsetFetchRequest {
            group_id: self.group.clone(),
            topics: None,
            ..Default::default()
        };
        self.session.call_version(7, &request).await
    }

    /// The group's offsets, each after its partition, in order.
    pub async fn offsets(&mut self) -> Vec<(i32, i64)> {
        let answer = self.fetch_all().await;
        assert_eq!(answer.error_code, ErrorCode::NONE);
        let partitions = answer.topics.iter().flat_map(|topic| &topic.partitions);
        let mut offsets =
            Vec::from_iter(partitions.map(|it| (it.partition_index, it.committed_offset.0)));
        offsets.sort_unstable();
        offsets
    }

    pub async fn describe(&mut self) -> DescribedGroup {
        let request = DescribeGroupsRequest {
            groups: vec![self.group.clone()],
            include_authorized_operations: true,
        };
        only(self.session.call(&request).await.groups)
    }

    pub async fn delete_group(&mut self) -> ErrorCode {
        let groups_names = vec![self.group.clone()];
        let request = DeleteGroupsRequest { groups_names };
        only(self.session.call(&request).await.results).error_code
    }
}
