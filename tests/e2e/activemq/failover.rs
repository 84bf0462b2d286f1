//! What a JMS client sends when it has failed over, in the order that the stock one does, and what a node that
//! stops tells its clients.

use corewood_wire::openwire::{Command, Response};

use super::Protocol::{OpenWire, Stomp};
use super::asks::{SESSION, begin, commit, consume, disconnect, rollback, send};
use super::client::Client;
use super::{openwire, setup};
use crate::cluster::nodes::Nodes;
use crate::harness::{Server, Stop};

const INPUT: &str = "/queue/input";
const OUTPUT: &str = "/queue/output";
const LOST: &str = "its acks may have been lost in a failover";

/// With a consumer in that session.
async fn resume(server: &Server, session: i64) -> Client {
    let mut client = Client::failed_over(server).await;
    client.succeed(&consume(INPUT).with(SESSION, session)).await;
    client
}

async fn begin_and_send(client: &mut Client, body: &str) {
    client.succeed(&begin()).await;
    client.succeed(&send(OUTPUT, body).transacted()).await;
}

#[tokio::test]
async fn a_transaction_that_is_repeated_without_its_acks_is_rolled_back() {
    let server = setup().start().await;
    // The second is that of an application server's consumers.
    for session in [1, -1] {
        let mut client = resume(&server, session).await;
        begin_and_send(&mut client, "repeated").await;
        client.fail(&commit(), LOST).await;

        begin_and_send(&mut client, "new").await;
        client.succeed(&commit()).await;
        assert_eq!(client.drain(OUTPUT).await, ["new"]);
    }
}

#[tokio::test]
async fn a_transaction_that_had_only_received_is_rolled_back_too() {
    let server = setup().start().await;
    let mut client = resume(&server, 1).await;
    client.succeed(&begin()).await;
    client.fail(&commit(), LOST).await;
}

#[tokio::test]
async fn a_repeated_rollback_does_not_hide_the_transactions_behind_it() {
    let server = setup().start().await;
    let mut client = resume(&server, 1).await;
    begin_and_send(&mut client, "given up").await;
    client.succeed(&rollback()).await;
    begin_and_send(&mut client, "repeated").await;
    client.fail(&commit(), LOST).await;
}

#[tokio::test]
async fn a_transaction_that_cannot_have_lost_acks_outlasts_a_failover() {
    let server = setup().start().await;
    let mut feeder = Client::of(&server, OpenWire).await;
    feeder.succeed(&send(INPUT, "input")).await;

    let mut client = resume(&server, 1).await;
    begin_and_send(&mut client, "with its ack").await;
    let held = client.delivery().await;
    client.succeed(&held.ack().transacted()).await;
    client.succeed(&commit()).await;

    let mut client = resume(&server, 2).await;
    begin_and_send(&mut client, "of another session").await;
    client.succeed(&commit()).await;

    let mut client = Client::failed_over(&server).await;
    begin_and_send(&mut client, "without consumers").await;
    client.succeed(&commit()).await;

    let all = ["with its ack", "of another session", "without consumers"];
    assert_eq!(feeder.drain(OUTPUT).await, all);
}

#[tokio::test]
async fn a_response_from_the_client_is_passed_over() {
    let server = setup().start().await;
    let mut client = resume(&server, 1).await;
    let response = openwire::frame(Command::Response(Response::default()));
    client.send_raw(&response).await;
    client.succeed(&send(INPUT, "after")).await;
    assert_eq!(client.receive().await, b"after");
}

#[tokio::test]
async fn a_node_that_stops_gives_no_receipt_for_a_disconnect_behind_what_is_not_stored() {
    let mut nodes = Nodes::plan(3)
        .set_all("stomp-listen", "127.0.0.1:0")
        .start_all()
        .await;
    let server = nodes.take(1);
    let mut client = Client::of(&server, Stomp).await;
    client.succeed(&send(INPUT, "stored")).await;
    [2, 3].into_iter().for_each(|id| nodes.pause(id));

    let frames = [send(INPUT, "not stored"), disconnect()].map(|it| client.encode(&it));
    client.send_raw(&frames.concat()).await;

    let (_, reason) = tokio::join!(server.stop(Stop::Terminate), client.farewell());
    assert!(reason.contains("shutting down"), "{reason:?}");
}
