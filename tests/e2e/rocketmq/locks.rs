//! The locks of orderly consumers.

use corewood_wire::rocketmq::request::{QUERY_OFFSET, UNLOCK};

use super::asks::{Queue, T};
use super::client::Client;
use super::setup;
use crate::harness::Stop;

/// Passes the lock of `queue` from each of `clients` to the next. Each commits and unlocks one-way,
/// as a stock client does in a rebalance.
pub async fn hand_around(clients: &mut [Client], queue: Queue, rounds: usize) {
    // Makes the log of offsets, which may take longer than an unlock waits.
    clients[0].succeed(&queue.commit(0)).await;
    for round in 0..rounds {
        let (client, name) = (&mut clients[round % clients.len()], round.to_string());
        client.await_lock(queue, &name).await;
        assert_eq!(client.offset(queue, QUERY_OFFSET).await, round as i64);
        let parting = [queue.commit(round as i64 + 1), queue.locking(UNLOCK, &name)];
        client.post(&parting.map(|it| it.one_way())).await;
    }
}

#[tokio::test]
async fn the_next_holder_sees_the_offset_that_was_committed_just_before_an_unlock() {
    let server = setup().start().await;
    let mut clients = [Client::with_topic(&server).await, Client::of(&server).await];
    hand_around(&mut clients, T, 20).await;
}

#[tokio::test]
async fn a_lock_and_its_release_outlast_a_crash_and_it_expires_unless_renewed() {
    let server = setup().start().await;
    assert!(Client::with_topic(&server).await.lock(T, "a").await);

    let server = server.restart(Stop::Kill).await;
    let mut client = Client::of(&server).await;
    client.succeed(&T.locking(UNLOCK, "b")).await;
    assert!(!client.lock(T, "b").await);
    assert!(client.lock(T, "a").await);
    client.succeed(&T.locking(UNLOCK, "a")).await;

    let server = server.restart(Stop::Kill).await;
    assert!(Client::of(&server).await.lock(T, "b").await);

    let setup = server.setup().clone().set("rocketmq-lock-time", "200ms");
    server.stop(Stop::Terminate).await;
    let server = setup.start().await;
    let mut client = Client::of(&server).await;
    client.await_lock(T, "c").await;
    client.await_lock(T, "d").await;
}
