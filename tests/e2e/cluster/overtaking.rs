//! An idempotent producer's batch that reaches a new leader before the one that it follows.

use corewood_tools::Topic;
use corewood_wire::ProducerId;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::find_coordinator::FindCoordinatorRequest;

use super::nodes::Nodes;
use crate::harness::{Epochs, MIB, Session, Stop, Transactor, batch, eventually};

const DELAYS: &str = "--set delayed.delivery.enable=true";
const TAKEN: ErrorCode = ErrorCode::NONE;
const AGAIN: ErrorCode = ErrorCode::NOT_ENOUGH_REPLICAS;
const OUT_OF_ORDER: ErrorCode = ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;

/// A partition whose first leader has taken sequence 0 of each producer, and has then died.
struct Moved<const N: usize> {
    _nodes: Nodes,
    topic: Topic,
    producers: [ProducerId; N],
    /// At the new leader. Every test needs it to stay open.
    session: Session,
}

impl<const N: usize> Moved<N> {
    async fn new(options: &str) -> Self {
        let mut nodes = Nodes::started(3).await;
        let topic = nodes.create("t", options).await;
        let old = topic.partitions[0].leader_id;
        let (mut session, mut producers) = (nodes.connect(old).await, [ProducerId::NONE; N]);
        for id in &mut producers {
            *id = session.producer_id().await;
            let first = batch::idempotent(*id, 0, 0, &["0"]);
            session.append(&topic, 0, first).await;
        }
        nodes.stop(old, Stop::Kill).await;
        let moved = nodes.await_all("t", |it| ![old, -1].contains(&it.leader_id));
        let new = moved.await[0].leader_id;
        let session = eventually("the new leader to take writes", async || {
            let (mut session, retry) = (
                nodes.connect(new).await,
                batch::idempotent(producers[0], 0, 0, &["0"]),
            );
            (session.produce(&topic, 0, retry).await.error_code == TAKEN).then_some(session)
        })
        .await;
        Self {
            _nodes: nodes,
            topic,
            producers,
            session,
        }
    }

    async fn expect(&mut self, id: ProducerId, answers: &[(i32, ErrorCode)]) {
        for (step, &(sequence, code)) in answers.iter().enumerate() {
            let batch = batch::idempotent(id, 0, sequence, &[&sequence.to_string()]);
            let answer = self.session.produce(&self.topic, 0, batch).await;
            assert_eq!(answer.error_code, code, "step {step} of {answers:?}");
        }
    }
}

/// Called out of order, librdkafka takes a new epoch, in which it doubles what it retries.
#[tokio::test]
async fn a_gap_is_to_be_retried_once_and_a_batch_in_order_is_taken_at_once() {
    let mut moved = Moved::new("-p 1").await;
    let [orderly, overtaking, skipping] = moved.producers;
    moved.expect(orderly, &[(1, TAKEN)]).await;
    let healed = [(2, AGAIN), (3, AGAIN), (1, TAKEN), (2, TAKEN), (3, TAKEN)];
    moved.expect(overtaking, &healed).await;
    let lasting = [(2, AGAIN), (2, OUT_OF_ORDER)];
    moved.expect(skipping, &lasting).await;
}

/// Were it taken, librdkafka would report its predecessor as delivered.
#[tokio::test]
async fn an_unknown_producer_starts_at_once_only_at_sequence_0() {
    let mut moved = Moved::<1>::new("-p 1").await;
    for answers in [
        &[(0, TAKEN)][..],
        &[(1, AGAIN), (0, TAKEN), (1, TAKEN)],
        &[(7, AGAIN), (7, TAKEN)],
    ] {
        let id = moved.session.producer_id().await;
        moved.expect(id, answers).await;
    }
}

/// Its predecessor may be in the log without its delayed records, which only a retry would bring.
#[tokio::test]
async fn with_delays_even_a_batch_in_order_is_to_be_retried_once() {
    let mut moved = Moved::new(DELAYS).await;
    let [id] = moved.producers;
    let answers = [(1, AGAIN), (2, AGAIN), (0, TAKEN), (1, TAKEN), (2, TAKEN)];
    moved.expect(id, &answers).await;
    let stored = moved.session.read_values(&moved.topic, 0).await;
    assert_eq!(stored, ["0", "1", "2"]);
}

#[tokio::test]
async fn with_delays_a_batch_behind_a_refused_retry_is_to_be_retried_too() {
    let mut moved = Moved::new(DELAYS).await;
    let [_, id] = moved.producers;
    let retry = batch::idempotent(id, 0, 0, &[&"0".repeat(2 * MIB)]);
    let answer = moved.session.produce(&moved.topic, 0, retry).await;
    assert_eq!(answer.error_code, ErrorCode::MESSAGE_TOO_LARGE);
    moved
        .expect(id, &[(1, AGAIN), (0, TAKEN), (1, TAKEN)])
        .await;
}

/// Its batches can have no delayed records.
#[tokio::test]
async fn with_delays_a_transaction_goes_on_at_a_new_leader_at_once() {
    let nodes = Nodes::started(3).await;
    let topic = nodes.create("t", DELAYS).await;
    let mut replicas = [1, 2, 3];
    let find = FindCoordinatorRequest {
        key: "x".into(),
        key_type: 1,
        ..Default::default()
    };
    let coordinator = eventually("a coordinator", async || {
        let found = nodes.connect(1).await.call_version(3, &find).await;
        (!found.error_code.is_error()).then_some(found.node_id)
    });
    let session = nodes.connect(coordinator.await).await;
    let mut writer = Transactor::new(session, "x", Epochs::Renewed).await;
    let first = writer.writing(&topic, 0, "0");
    // The second time it is a retry, which shows that the new leader takes writes.
    for _ in 0..2 {
        replicas.rotate_left(1);
        nodes.assign("t", &replicas).await;
        writer.session = nodes.connect(replicas[0]).await;
        let is_taken = async || (writer.send(&first).await == TAKEN).then_some(());
        eventually("the first batch to be taken", is_taken).await;
    }
    writer.write(&topic, 0, "1").await;
}
