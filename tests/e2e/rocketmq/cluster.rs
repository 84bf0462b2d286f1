//! Three nodes. A client cannot be told to go elsewhere, so each has to serve every queue.

use corewood_wire::rocketmq::bodies::{self, Consumers};
use corewood_wire::rocketmq::request::{MAX_OFFSET, MIN_OFFSET, UNLOCK};
use corewood_wire::rocketmq::result::{NOT_AVAILABLE, SUCCESS};

use super::LISTEN;
use super::asks::{self, COMMIT, Queue, T};
use super::client::Client;
use super::locks::hand_around;
use crate::cluster::nodes::Nodes;
use crate::harness::{Stop, eventually};

/// With a client of each node, in the order of their ids.
async fn start() -> (Nodes, Vec<Client>) {
    let nodes = Nodes::plan(3).set_all(LISTEN.0, LISTEN.1).start_all().await;
    let mut clients = Vec::new();
    for id in 1..=3 {
        clients.push(Client::open(&nodes.log(id), None).await);
    }
    (nodes, clients)
}

async fn await_members(clients: &mut [Client], expected: &[&str]) {
    for client in clients {
        eventually("the members to be listed", async || {
            let answer = client.call(&asks::list_consumers()).await;
            let listed: Consumers = bodies::decode(&answer.body).ok()?;
            (listed.clients == expected).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn any_node_serves_any_queue_and_knows_every_member() {
    let (nodes, mut clients) = start().await;
    nodes.create(T.0, "-p 3").await;
    for queue in [0, 1, 2].map(|it| Queue(T.0, it)) {
        for offset in 0..3 {
            let (body, reader) = (format!("{queue:?} {offset}"), (offset + 1) % 3);
            clients[reader].offset(queue, MIN_OFFSET).await;
            clients[reader]
                .post(&[queue.long_poll(offset as i64)])
                .await;
            let sent = clients[offset].succeed(&queue.send(&body)).await;
            assert_eq!(sent.number("queueOffset"), offset as i64);
            assert_eq!(clients[reader].receive().await.bodies(), [body]);
        }
        for client in &mut clients {
            assert_eq!(client.offset(queue, MAX_OFFSET).await, 3);
        }
        hand_around(&mut clients, queue, 4).await;
    }
    let half = clients[0].succeed(&T.send_half("half")).await;
    for client in &mut clients[1..] {
        client.succeed(&asks::verdict(&half, COMMIT)).await;
    }
    assert_eq!(clients[0].read_up_to(T, "half").await.len(), 4);

    for (client, name) in clients.iter_mut().zip(["c", "b", "a"]) {
        client.succeed(&asks::consumer_heartbeat(name)).await;
    }
    // A client sends its heartbeats to every node that it knows.
    let mut twin = Client::open(&nodes.log(2), None).await;
    twin.succeed(&asks::consumer_heartbeat("c")).await;
    await_members(&mut clients, &["a", "b", "c"]).await;
    drop(clients.pop());
    await_members(&mut clients, &["b", "c"]).await;
}

#[tokio::test]
async fn with_a_leader_dead_its_locks_hold_and_only_async_replication_acks_below_the_minimum() {
    let (mut nodes, mut clients) = start().await;
    let (strict, lax) = (Queue("strict", 0), Queue("lax", 0));
    let options = "-p 1 --set min.insync.replicas=3";
    nodes.create(strict.0, options).await;
    let options = format!("{options} --set replication.mode=async");
    nodes.create(lax.0, &options).await;
    let leader = nodes.create(T.0, "-p 1").await.partitions[0].leader_id;
    let mut doomed = clients.remove(leader as usize - 1);
    doomed.succeed(&strict.send("all there")).await;
    assert!(doomed.lock(T, "a").await);

    nodes.stop(leader, Stop::Kill).await;
    for client in &mut clients {
        assert!(!client.lock(T, "b").await);
    }
    clients[0].succeed(&T.locking(UNLOCK, "a")).await;
    assert!(clients[1].lock(T, "b").await);

    for topic in [strict.0, lax.0] {
        let has_gone_on = |leader_id| ![leader, -1].contains(&leader_id);
        nodes
            .await_all(topic, |it| {
                it.isr_nodes.len() == 2 && has_gone_on(it.leader_id)
            })
            .await;
    }
    for client in &mut clients {
        client.offset(lax, MAX_OFFSET).await;
        client.succeed(&lax.send("one short")).await;
    }
    let refusal = clients[0].call(&strict.send("one short")).await;
    assert_eq!(refusal.code, NOT_AVAILABLE, "{refusal:?}");
    assert!(refusal.remark.contains("in sync"), "{refusal:?}");
}

#[tokio::test]
async fn a_second_verdict_does_not_succeed_while_the_first_is_not_stored() {
    let (mut nodes, mut clients) = start().await;
    clients[0].succeed(&asks::create(T.0)).await;
    let half = clients[0].succeed(&T.send_half("half")).await;
    let leader = nodes.partitions(T.0).await[0].leader_id;
    (1..=3)
        .filter(|it| *it != leader)
        .for_each(|id| nodes.pause(id));

    let client = &mut clients[leader as usize - 1];
    client.post(&vec![asks::verdict(&half, COMMIT); 2]).await;
    assert_ne!(client.receive().await.code, SUCCESS);
}
