//! The rows about transactions.

use corewood_tools::Topic;
use corewood_wire::access::Operation::{Alter, ClusterAction, Describe, Read, Write};
use corewood_wire::batch::Decision;
use corewood_wire::kafka::add_offsets_to_txn::AddOffsetsToTxnRequest;
use corewood_wire::kafka::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnTopic,
};
use corewood_wire::kafka::describe_producers::{DescribeProducersRequest, TopicRequest};
use corewood_wire::kafka::describe_transactions::DescribeTransactionsRequest;
use corewood_wire::kafka::find_coordinator::FindCoordinatorRequest;
use corewood_wire::kafka::init_producer_id::InitProducerIdRequest;
use corewood_wire::kafka::list_transactions::ListTransactionsRequest;
use corewood_wire::kafka::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use corewood_wire::kafka::write_txn_markers::{
    WritableTxnMarker, WritableTxnMarkerTopic, WriteTxnMarkersRequest,
};

use super::row::Row;
use crate::harness::policy::{on_cluster, on_group, on_topic, on_transaction};
use crate::harness::{Epochs, Server, Transactor};

const ID: &str = "transfer";
const GROUP: &str = "tellers";
const TIMEOUT_MS: i32 = 600_000;

pub async fn rows(server: &Server, other: &Topic) -> Vec<Row> {
    let topic = server.connect().await.create_named("ledger", 1, &[]).await;
    let mut transactor = begin(server, ID, &topic).await;
    let mut rows = Vec::from(looking(&topic));
    for (id, needed, alternative) in [
        ("lost", Alter, ClusterAction),
        ("stray", ClusterAction, Alter),
    ] {
        let abort = aborting(&begin(server, id, &topic).await, &topic);
        rows.push(
            Row::new(&abort, &[on_cluster(needed)])
                .or(on_cluster(alternative))
                .changing(),
        );
    }
    let write = transactor.writing(&topic, 0, "second");
    let needs = [on_transaction(Write, ID), on_topic(Write, &topic.name)];
    rows.push(Row::new(&write, &needs).changing());
    rows.extend(adding(&transactor, other));
    // The last of all rows, since its markers are written after its answer.
    let (_, end) = transactor.ending(Decision::Commit);
    rows.push(Row::new(&end, &[on_transaction(Write, ID)]).changing());
    rows
}

async fn begin(server: &Server, id: &str, topic: &Topic) -> Transactor {
    let session = server.connect().await;
    let mut transactor = Transactor::with_timeout(session, id, Epochs::Kept, TIMEOUT_MS).await;
    transactor.write(topic, 0, "first").await;
    transactor
}

fn looking(topic: &Topic) -> [Row; 4] {
    let find = FindCoordinatorRequest {
        key: ID.into(),
        key_type: 1,
        coordinator_keys: vec![ID.into()],
    };
    let describe = DescribeTransactionsRequest {
        transactional_ids: vec![ID.into()],
    };
    let topics = vec![TopicRequest {
        name: topic.name.clone(),
        partition_indexes: vec![0],
    }];
    let needs = [on_transaction(Describe, ID)];
    let with_topic = [
        on_transaction(Describe, ID),
        on_topic(Describe, &topic.name),
    ];
    [
        Row::new(&find, &needs).in_versions(1..=6),
        Row::new(&ListTransactionsRequest::default(), &needs).listing(ID),
        Row::new(&describe, &with_topic)
            .showing(&topic.name)
            .omitting_topics(),
        Row::new(
            &DescribeProducersRequest { topics },
            &[on_topic(Read, &topic.name)],
        )
        .showing("producer_id"),
    ]
}

fn aborting(transactor: &Transactor, topic: &Topic) -> WriteTxnMarkersRequest {
    let markers = vec![WritableTxnMarker {
        producer_id: transactor.producer.id,
        producer_epoch: transactor.producer.epoch,
        topics: vec![WritableTxnMarkerTopic {
            name: topic.name.clone(),
            partition_indexes: vec![0],
        }],
        ..Default::default()
    }];
    WriteTxnMarkersRequest { markers }
}

fn adding(transactor: &Transactor, topic: &Topic) -> [Row; 4] {
    let (producer_id, producer_epoch) = (transactor.producer.id, transactor.producer.epoch);
    let init = InitProducerIdRequest {
        transactional_id: Some("fresh".into()),
        transaction_timeout_ms: TIMEOUT_MS,
        ..Default::default()
    };
    let partitions = AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: ID.into(),
        v3_and_below_producer_id: producer_id,
        v3_and_below_producer_epoch: producer_epoch,
        v3_and_below_topics: vec![AddPartitionsToTxnTopic {
            name: topic.name.clone(),
            partitions: vec![0],
        }],
    };
    let offsets = AddOffsetsToTxnRequest {
        transactional_id: ID.into(),
        group_id: GROUP.into(),
        producer_id,
        producer_epoch,
    };
    let commit = TxnOffsetCommitRequest {
        transactional_id: ID.into(),
        group_id: GROUP.into(),
        producer_id,
        producer_epoch,
        topics: vec![TxnOffsetCommitRequestTopic {
            name: topic.name.clone(),
            partitions: vec![TxnOffsetCommitRequestPartition::default()],
        }],
        ..Default::default()
    };
    let (own, group) = (on_transaction(Write, ID), on_group(Read, GROUP));
    [
        Row::new(&init, &[on_transaction(Write, "fresh")]),
        Row::new(&partitions, &[own.clone(), on_topic(Write, &topic.name)]),
        Row::new(&offsets, &[own.clone(), group.clone()]),
        Row::new(&commit, &[own, group, on_topic(Read, &topic.name)]),
    ]
    .map(Row::changing)
}
