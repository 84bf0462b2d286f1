//! How queues show in `cwctl` and in the status page's API. The metrics and the page itself are
//! read by real programs, in `tests/interop/`.

use corewood_wire::access::Operation::Describe;
use corewood_wire::kafka::list_named_queues::ListNamedQueuesRequest;
use serde_json::{Value, json};

use super::client::{Client, HELLO, Hello};
use super::{asks, setup};
use crate::cwctl::rig::{Rig, column};
use crate::harness::Server;
use crate::harness::policy::on_topic;
use crate::harness::secured::ADMIN;
use crate::security::{ANN, start};

const VHOSTS: &str = "/,other,third";

async fn declare_in(server: &Server, vhost: &str, user: &str, queue: &str) {
    let hello = Hello {
        vhost,
        user,
        ..HELLO
    };
    let mut client = Client::open(server, hello).await;
    client.succeed(asks::temporary(queue)).await;
}

async fn rig() -> Rig {
    Rig::start_with(&[("amqp-listen", "127.0.0.1:0"), ("amqp-vhosts", VHOSTS)]).await
}

fn words(text: &str) -> Vec<String> {
    let squeezed = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    text.lines().map(squeezed).collect()
}

#[tokio::test]
async fn cwctl_lists_them_after_the_share_groups() {
    let rig = rig().await;
    let mut publisher = Client::publisher(&rig.server).await;
    publisher.succeed(asks::durable("tasks")).await;
    publisher.fill("tasks", 0..5, 100).await;
    let mut consumer = Client::consumer(&rig.server, "tasks", 2).await;
    consumer.receive().await;
    declare_in(&rig.server, "other", HELLO.user, "a\x1b[2J").await;
    rig.output("queue seek shared -t tasks --to start").await;

    let tasks = json!({
        "name": "tasks", "vhost": "/", "state": "Running", "topic": "tasks", "node": 1,
        "ready": 3, "unacked": 2, "consumers": 1,
    });
    let in_memory = json!({
        "name": "a\x1b[2J", "vhost": "other", "state": "Running", "topic": null, "node": 1,
        "ready": 0, "unacked": 0, "consumers": 0,
    });
    let expected = json!([{ "name": "shared", "state": "Empty" }, tasks, in_memory]);
    rig.await_json("queue list", |it| *it == expected).await;
    let lines = [
        "NAME STATE",
        "shared Empty",
        "",
        "QUEUE VHOST STATE READY UNACKED CONSUMERS NODE TOPIC",
        "tasks / Running 3 2 1 1 tasks",
        r"a\u{1b}[2J other Running 0 0 0 1 -",
    ];
    assert_eq!(words(&rig.output("queue list").await), lines);
    assert_eq!(rig.json("queue describe tasks").await, tasks);
    let described = words(&rig.output("queue describe tasks").await);
    assert!(described.contains(&"UNACKED 2".to_owned()), "{described:?}");
}

#[tokio::test]
async fn cwctl_changes_nothing_under_their_names() {
    let rig = rig().await;
    rig.output("topic create t").await;
    for (vhost, queue) in [("/", "q"), ("other", "r")] {
        declare_in(&rig.server, vhost, HELLO.user, queue).await;
        for command in [
            "alter --set share.record.lock.duration.ms=600000",
            "alter --unset share.record.lock.duration.ms",
            "seek --to start",
            "seek --topic t --to start",
            "seek --topic t --to start --dry-run",
            "delete",
            "redrive",
            "redrive --topic t",
        ] {
            let outcome = rig.run(&format!("queue {command} {queue}")).await;
            outcome.assert(1, &["is an AMQP queue"]);
        }
    }
    let listed = rig.json("queue list").await;
    assert_eq!(column(&listed, "vhost"), json!(["/", "other"]));
    assert_eq!(rig.json("group list").await, json!([]));
}

#[tokio::test]
async fn cwctl_changes_a_share_group_of_the_same_name_whose_settings_then_hide_nothing() {
    let rig = rig().await;
    rig.output("topic create t").await;
    rig.output("queue seek q -t t --to start").await;
    declare_in(&rig.server, "/", HELLO.user, "q").await;
    for line in [
        "queue alter q --set share.record.lock.duration.ms=600000",
        "queue seek q -t t --to end",
        "queue redrive q -t t",
        "queue delete q",
    ] {
        rig.output(line).await;
    }
    for line in ["queue describe q", "queue describe q --all"] {
        assert_eq!(rig.json(line).await["vhost"], "/");
    }
}

#[tokio::test]
async fn describe_prefers_a_share_group_and_then_the_default_vhost() {
    let rig = rig().await;
    let vhost_of = async |line| rig.json(line).await["vhost"].clone();
    declare_in(&rig.server, "other", HELLO.user, "q").await;
    assert_eq!(vhost_of("queue describe q").await, "other");
    let missing = rig.run("queue describe q --vhost third").await;
    missing.assert(1, &["does not exist"]);

    declare_in(&rig.server, "third", HELLO.user, "q").await;
    rig.run("queue describe q").await.assert(1, &["--vhost"]);
    assert_eq!(vhost_of("queue describe q --vhost third").await, "third");

    declare_in(&rig.server, "/", HELLO.user, "q").await;
    assert_eq!(vhost_of("queue describe q").await, "/");

    rig.output("topic create t").await;
    rig.output("queue seek r -t t --to start").await;
    declare_in(&rig.server, "/", HELLO.user, "r").await;
    assert_eq!(vhost_of("queue describe r").await, Value::Null);
    assert_eq!(vhost_of("queue describe r --vhost /").await, "/");
}

#[tokio::test]
async fn lists_have_only_the_queues_that_the_user_may_describe() {
    let (server, mut admin) = start(setup().set("amqp-vhosts", VHOSTS).with_http()).await;
    for vhost in ["/", "other"] {
        declare_in(&server, vhost, ADMIN, "q").await;
    }
    let web = server.setup().web().as_user(ANN);
    for (topic, vhosts) in [
        ("q", json!(["/"])),
        ("other/q", json!(["other"])),
        ("r", json!([])),
    ] {
        admin
            .set_rights(ANN, &[on_topic(Describe, topic)], &[])
            .await;
        let request = ListNamedQueuesRequest { name: None };
        let listed = server.log_in(ANN).await.call(&request).await.queues;
        assert_eq!(Value::from_iter(listed.iter().map(|it| &*it.vhost)), vhosts);
        // The prefix is of the queue's own name, and not of that in ACLs.
        for (prefix, expected) in [("q", vhosts), ("other", json!([]))] {
            let answer = web.get(&format!("/api/queues?prefix={prefix}")).await;
            assert_eq!(column(&answer.json()["amqp"], "vhost"), expected);
        }
    }
}
