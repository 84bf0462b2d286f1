//! The table of the APIs that we speak.

use std::fmt;
use std::ops::RangeInclusive;

use super::Message;
use super::messages::*;

/// A message that a client sends.
pub trait Request: Message {
    const KEY: ApiKey;
    type Response: Message;
}

macro_rules! table {
    ($(
        $name:ident = $code:literal, versions $versions:expr, flexible $flexible:expr,
        $module:ident::{$request:ident, $response:ident};
    )*) => {
        /// A kind of request.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(i16)]
        pub enum ApiKey {
            $($name = $code,)*
        }

        impl ApiKey {
            /// Every API, in order of code.
            pub const ALL: [Self; [$($code),*].len()] = [$(Self::$name),*];

            pub fn from_code(code: i16) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    _ => None,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }

            /// The versions that we can encode and decode.
            pub fn versions(self) -> RangeInclusive<i16> {
                match self {
                    $(Self::$name => $versions,)*
                }
            }

            /// Whether `version` has varint lengths and tagged fields.
            pub(super) fn is_flexible(self, version: i16) -> bool {
                match self {
                    $(Self::$name => ($flexible).contains(&version),)*
                }
            }
        }

        $(impl Request for $module::$request {
            const KEY: ApiKey = ApiKey::$name;
            type Response = $module::$response;
        })*
    };
}

/// Kafka's are held against another implementation. Our `own` have none.
macro_rules! apis {
    (
        $(
            $name:ident = $code:literal, versions $versions:expr, flexible $flexible:expr,
            $module:ident::{$request:ident, $response:ident};
        )*
        [own] $($own:tt)*
    ) => {
        table! {
            $($name = $code, versions $versions, flexible $flexible, $module::{$request, $response};)*
            $($own)*
        }

        #[cfg(test)]
        pub(super) fn check_every_api<Check: super::tests::Check>() {
            use kafka_protocol::messages as reference;
            $(Check::run::<$module::$request, reference::$request>();)*
        }
    };
}

apis! {
    Produce = 0, versions 3..=13, flexible 9..,
        produce::{ProduceRequest, ProduceResponse};
    Fetch = 1, versions 4..=18, flexible 12..,
        fetch::{FetchRequest, FetchResponse};
    ListOffsets = 2, versions 1..=10, flexible 6..,
        list_offsets::{ListOffsetsRequest, ListOffsetsResponse};
    Metadata = 3, versions 0..=13, flexible 9..,
        metadata::{MetadataRequest, MetadataResponse};
    OffsetCommit = 8, versions 2..=9, flexible 8..,
        offset_commit::{OffsetCommitRequest, OffsetCommitResponse};
    OffsetFetch = 9, versions 1..=9, flexible 6..,
        offset_fetch::{OffsetFetchRequest, OffsetFetchResponse};
    FindCoordinator = 10, versions 0..=6, flexible 3..,
        find_coordinator::{FindCoordinatorRequest, FindCoordinatorResponse};
    JoinGroup = 11, versions 0..=9, flexible 6..,
        join_group::{JoinGroupRequest, JoinGroupResponse};
    Heartbeat = 12, versions 0..=4, flexible 4..,
        heartbeat::{HeartbeatRequest, HeartbeatResponse};
    LeaveGroup = 13, versions 0..=5, flexible 4..,
        leave_group::{LeaveGroupRequest, LeaveGroupResponse};
    SyncGroup = 14, versions 0..=5, flexible 4..,
        sync_group::{SyncGroupRequest, SyncGroupResponse};
    DescribeGroups = 15, versions 0..=6, flexible 5..,
        describe_groups::{DescribeGroupsRequest, DescribeGroupsResponse};
    ListGroups = 16, versions 0..=5, flexible 3..,
        list_groups::{ListGroupsRequest, ListGroupsResponse};
    SaslHandshake = 17, versions 0..=1, flexible i16::MAX..,
        sasl::{SaslHandshakeRequest, SaslHandshakeResponse};
    ApiVersions = 18, versions 0..=4, flexible 3..,
        api_versions::{ApiVersionsRequest, ApiVersionsResponse};
    CreateTopics = 19, versions 2..=7, flexible 5..,
        create_topics::{CreateTopicsRequest, CreateTopicsResponse};
    DeleteTopics = 20, versions 1..=6, flexible 4..,
        delete_topics::{DeleteTopicsRequest, DeleteTopicsResponse};
    DeleteRecords = 21, versions 0..=2, flexible 2..,
        delete_records::{DeleteRecordsRequest, DeleteRecordsResponse};
    InitProducerId = 22, versions 0..=5, flexible 2..,
        init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
    OffsetForLeaderEpoch = 23, versions 2..=4, flexible 4..,
        offset_for_leader_epoch::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
    AddPartitionsToTxn = 24, versions 0..=3, flexible 3..,
        add_partitions_to_txn::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
    AddOffsetsToTxn = 25, versions 0..=4, flexible 3..,
        add_offsets_to_txn::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
    EndTxn = 26, versions 0..=5, flexible 3..,
        end_txn::{EndTxnRequest, EndTxnResponse};
    WriteTxnMarkers = 27, versions 1..=1, flexible 1..,
        write_txn_markers::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
    TxnOffsetCommit = 28, versions 0..=5, flexible 3..,
        txn_offset_commit::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
    DescribeAcls = 29, versions 1..=3, flexible 2..,
        acls::{DescribeAclsRequest, DescribeAclsResponse};
    CreateAcls = 30, versions 1..=3, flexible 2..,
        acls::{CreateAclsRequest, CreateAclsResponse};
    DeleteAcls = 31, versions 1..=3, flexible 2..,
        acls::{DeleteAclsRequest, DeleteAclsResponse};
    DescribeConfigs = 32, versions 1..=4, flexible 4..,
        describe_configs::{DescribeConfigsRequest, DescribeConfigsResponse};
    AlterConfigs = 33, versions 0..=2, flexible 2..,
        alter_configs::{AlterConfigsRequest, AlterConfigsResponse};
    DescribeLogDirs = 35, versions 1..=4, flexible 2..,
        describe_log_dirs::{DescribeLogDirsRequest, DescribeLogDirsResponse};
    SaslAuthenticate = 36, versions 0..=2, flexible 2..,
        sasl::{SaslAuthenticateRequest, SaslAuthenticateResponse};
    CreatePartitions = 37, versions 0..=3, flexible 2..,
        create_partitions::{CreatePartitionsRequest, CreatePartitionsResponse};
    DeleteGroups = 42, versions 0..=2, flexible 2..,
        delete_groups::{DeleteGroupsRequest, DeleteGroupsResponse};
    ElectLeaders = 43, versions 0..=2, flexible 2..,
        elect_leaders::{ElectLeadersRequest, ElectLeadersResponse};
    IncrementalAlterConfigs = 44, versions 0..=1, flexible 1..,
        incremental_alter_configs::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};
    AlterPartitionReassignments = 45, versions 0..=1, flexible 0..,
        alter_partition_reassignments::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};
    ListPartitionReassignments = 46, versions 0..=0, flexible 0..,
        list_partition_reassignments::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};
    OffsetDelete = 47, versions 0..=0, flexible i16::MAX..,
        offset_delete::{OffsetDeleteRequest, OffsetDeleteResponse};
    DescribeClientQuotas = 48, versions 0..=1, flexible 1..,
        client_quotas::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
    AlterClientQuotas = 49, versions 0..=1, flexible 1..,
        client_quotas::{AlterClientQuotasRequest, AlterClientQuotasResponse};
    DescribeUserScramCredentials = 50, versions 0..=0, flexible 0..,
        scram_credentials::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};
    AlterUserScramCredentials = 51, versions 0..=0, flexible 0..,
        scram_credentials::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
    DescribeCluster = 60, versions 0..=2, flexible 0..,
        describe_cluster::{DescribeClusterRequest, DescribeClusterResponse};
    DescribeProducers = 61, versions 0..=0, flexible 0..,
        describe_producers::{DescribeProducersRequest, DescribeProducersResponse};
    DescribeTransactions = 65, versions 0..=0, flexible 0..,
        describe_transactions::{DescribeTransactionsRequest, DescribeTransactionsResponse};
    ListTransactions = 66, versions 0..=2, flexible 0..,
        list_transactions::{ListTransactionsRequest, ListTransactionsResponse};
    ConsumerGroupHeartbeat = 68, versions 0..=1, flexible 0..,
        consumer_group_heartbeat::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
    ConsumerGroupDescribe = 69, versions 0..=1, flexible 0..,
        consumer_group_describe::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};
    ListConfigResources = 74, versions 0..=1, flexible 0..,
        list_config_resources::{ListConfigResourcesRequest, ListConfigResourcesResponse};
    ShareGroupHeartbeat = 76, versions 1..=1, flexible 0..,
        share_group_heartbeat::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
    ShareGroupDescribe = 77, versions 1..=1, flexible 0..,
        share_group_describe::{ShareGroupDescribeRequest, ShareGroupDescribeResponse};
    ShareFetch = 78, versions 1..=2, flexible 0..,
        share_fetch::{ShareFetchRequest, ShareFetchResponse};
    ShareAcknowledge = 79, versions 1..=2, flexible 0..,
        share_acknowledge::{ShareAcknowledgeRequest, ShareAcknowledgeResponse};
    DescribeShareGroupOffsets = 90, versions 0..=1, flexible 0..,
        describe_share_group_offsets::{DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse};
    AlterShareGroupOffsets = 91, versions 0..=0, flexible 0..,
        alter_share_group_offsets::{AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse};
    DeleteShareGroupOffsets = 92, versions 0..=0, flexible 0..,
        delete_share_group_offsets::{DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse};
    [own]
    AdministerCluster = 11_000, versions 0..=0, flexible 0..,
        administer_cluster::{AdministerClusterRequest, AdministerClusterResponse};
    AdministerHeld = 11_001, versions 0..=0, flexible 0..,
        administer_held::{AdministerHeldRequest, AdministerHeldResponse};
    AdministerKeys = 11_002, versions 0..=0, flexible 0..,
        administer_keys::{AdministerKeysRequest, AdministerKeysResponse};
    ListNamedQueues = 11_003, versions 0..=0, flexible 0..,
        list_named_queues::{ListNamedQueuesRequest, ListNamedQueuesResponse};
}

impl ApiKey {
    pub fn code(self) -> i16 {
        self as i16
    }

    /// The versions to list in an ApiVersions response.
    pub fn advertised_versions(self) -> RangeInclusive<i16> {
        match self {
            // Before 2.11.1, librdkafka sends gzip, snappy and lz4 batches uncompressed unless it
            // sees version 0 offered, though it never uses that version. Kafka does the same.
            Self::Produce => 0..=*self.versions().end(),
            _ => self.versions(),
        }
    }
}

impl fmt::Display for ApiKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}
