//! What a cluster without a majority does to declarations.

use corewood_wire::amqp::Method;
use corewood_wire::message::Table;

use super::asks;
use super::client::Client;
use crate::cluster::nodes::Nodes;
use crate::harness::eventually;

const NOT_FOUND: u16 = 404;
const RESOURCE_ERROR: u16 = 506;

#[tokio::test]
async fn an_exclusive_queue_that_is_created_after_its_connection_has_gone_is_deleted() {
    let nodes = Nodes::plan(3).set_all("amqp-listen", "127.0.0.1:0");
    let mut nodes = nodes.start_all().await;
    let status = nodes.json("cluster status").await;
    let controller = status["controller"].as_i64().unwrap() as i32;
    let mut client = Client::of(nodes.server(controller)).await;
    let others = [controller % 3 + 1, (controller + 1) % 3 + 1];
    others.into_iter().for_each(|it| nodes.pause(it));
    let exclusive = Method::QueueDeclare {
        queue: "mine",
        passive: false,
        durable: false,
        exclusive: true,
        auto_delete: false,
        no_wait: false,
        arguments: Table::default(),
    };
    client.send(exclusive).await;
    assert_eq!(client.farewell().await, Some(RESOURCE_ERROR));

    others.into_iter().for_each(|it| nodes.resume(it));
    nodes.await_health().await;
    let mut client = Client::of(nodes.server(controller)).await;
    // So the fate of the earlier change is known.
    client.succeed(asks::temporary("later")).await;
    eventually("the queue to be gone", async || {
        (client.attempt(asks::passive("mine")).await == NOT_FOUND).then_some(())
    })
    .await;
}
