//! Nodes that know each other by a secret, and the policy that they share.

use corewood_tools::{Connection, Options};
use corewood_wire::access::Operation::{Describe, Write};
use corewood_wire::access::ScramHash;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::client_quotas::{DescribeClientQuotasRequest, PRODUCER_BYTE_RATE, USER};

use super::quotas::{RATE, is_throttled};
use super::{ANN, start};
use crate::cluster::nodes::Nodes;
use crate::harness::policy::{self, on_topic};
use crate::harness::relay::Relay;
use crate::harness::secured::login;
use crate::harness::{Session, Setup, Stop, batch, eventually, request};

const SECRET: &str = "the secret that all these nodes share";
const OTHER_SECRET: &str = "a secret that only one of the nodes has";
const PAYLOAD: &str = "for your eyes only";
const GONE: &str = "bob";

/// Gives node `id` a file of its own.
fn with_secret(nodes: Nodes, id: i32, secret: &str) -> Nodes {
    let path = nodes.setup(id).home().join(format!("secret-{id}"));
    std::fs::write(&path, secret).unwrap();
    nodes.set(id, "cluster-secret-file", path.to_str().unwrap())
}

fn sharing_a_secret(count: i32) -> Nodes {
    (1..=count).fold(Nodes::plan(count), |nodes, id| {
        with_secret(nodes, id, SECRET)
    })
}

async fn make_policy(admin: &mut Session) {
    let created = admin.try_create(request::creatable("t", 1, &[])).await;
    assert_eq!(created.error_code, ErrorCode::NONE);
    admin.create_user(GONE).await;
    admin
        .alter_user(policy::delete_password(GONE, ScramHash::Sha256))
        .await;
    admin
        .set_rights(ANN, &[on_topic(Describe, "revoked")], &[])
        .await;
    admin.set_rights(ANN, &[on_topic(Write, "t")], &[]).await;
    admin
        .set_quota(&[(USER, Some(ANN))], PRODUCER_BYTE_RATE, Some(RATE))
        .await;
}

/// Waits for the last of [`make_policy`]'s changes, and checks the others. Gives Ann's session.
async fn assert_policy(address: &str, options: &Options) -> Session {
    let mut admin = Session::open(address, options).await;
    eventually("the quota", async || {
        admin
            .call(&DescribeClientQuotasRequest::default())
            .await
            .entries?
            .pop()
    })
    .await;
    let of = |user| Options {
        login: Some(login(user)),
        ..options.clone()
    };
    let gone = Connection::connect(address, &of(GONE)).await.unwrap_err();
    assert_eq!(gone.code(), Some(ErrorCode::SASL_AUTHENTICATION_FAILED));
    let mut ann = Session::open(address, &of(ANN)).await;
    let codes = [
        ann.describe("t").await.error_code,
        ann.describe("revoked").await.error_code,
    ];
    assert_eq!(
        codes,
        [ErrorCode::NONE, ErrorCode::TOPIC_AUTHORIZATION_FAILED]
    );
    ann
}

#[tokio::test]
async fn users_rules_and_quotas_survive_a_kill() {
    let (mut server, mut admin) = start(Setup::new()).await;
    make_policy(&mut admin).await;
    for how in [Stop::Kill, Stop::Terminate] {
        server = server.restart(how).await;
        let mut ann = assert_policy(server.address(), &server.setup().client).await;
        let topic = ann.topic("t").await;
        assert!(is_throttled(&mut ann, &topic).await);
    }
}

#[tokio::test]
async fn users_rules_and_quotas_reach_every_node_and_one_that_has_lost_its_disk() {
    let mut nodes = sharing_a_secret(3)
        .set_all("cluster-encrypt", "true")
        .adjust_all(Setup::with_auth);
    nodes.start(&[1, 2, 3]).await;
    let options = nodes.setup(1).client.clone();
    let mut admin = Session::open(&nodes.address(2), &options).await;
    admin.create_user(ANN).await;
    make_policy(&mut admin).await;
    for id in 1..=3 {
        assert_policy(&nodes.address(id), &options).await;
    }
    nodes.kill_all().await;
    nodes.wipe(3);
    nodes.start(&[1, 2, 3]).await;
    for id in 1..=3 {
        assert_policy(&nodes.address(id), &options).await;
    }
}

/// Starts nodes that reach each other only through relays, and has all of them store [`PAYLOAD`].
async fn replicate_through_relays(nodes: Nodes, count: i32) -> (Nodes, Vec<Relay>) {
    let (mut relays, mut peers) = (Vec::new(), Vec::new());
    for id in 1..=count {
        let relay = Relay::start("127.0.0.1", nodes.setup(id).flag("cluster-listen")).await;
        peers.push(format!("{id}@{}", relay.address));
        relays.push(relay);
    }
    let nodes = nodes.set_all("peers", &peers.join(",")).start_all().await;
    let topic = nodes
        .create("classified", &format!("-p 1 --replicas {count}"))
        .await;
    nodes
        .await_all("classified", |it| it.isr_nodes.len() == count as usize)
        .await;
    let mut leader = nodes.connect(topic.partitions[0].leader_id).await;
    leader
        .append(&topic, 0, batch::of(&[&PAYLOAD.repeat(10_000)]))
        .await;
    (nodes, relays)
}

#[tokio::test]
async fn without_encryption_a_relay_sees_the_records_but_not_the_secret() {
    let (_nodes, relays) = replicate_through_relays(sharing_a_secret(2), 2).await;
    for (text, is_seen) in [(PAYLOAD, true), ("classified", true), (SECRET, false)] {
        assert_eq!(relays.iter().any(|it| it.has_seen(text)), is_seen, "{text}");
    }
}

#[tokio::test]
async fn an_encrypted_cluster_replicates_and_fails_over_and_a_relay_sees_nothing() {
    let nodes = sharing_a_secret(3).set_all("cluster-encrypt", "true");
    let (mut nodes, relays) = replicate_through_relays(nodes, 3).await;
    let old = nodes.partitions("classified").await[0].leader_id;
    nodes.stop(old, Stop::Kill).await;
    nodes
        .await_all("classified", |it| ![old, -1].contains(&it.leader_id))
        .await;
    let read = nodes.cwctl("consume classified --exit").await.success();
    assert!(read.trim_end() == PAYLOAD.repeat(10_000));
    nodes.write("classified", 0..10).await;

    assert!(relays.iter().map(Relay::bytes).sum::<usize>() > read.len());
    for text in [PAYLOAD, "classified", SECRET] {
        assert!(!relays.iter().any(|it| it.has_seen(text)), "{text}");
    }
}

#[tokio::test]
async fn a_node_with_another_secret_or_none_is_refused_and_says_why() {
    let mut nodes = with_secret(Nodes::plan(1), 1, SECRET)
        .set(1, "log-level", "trace")
        .start_all()
        .await;
    nodes.json(&format!("cluster add {}", nodes.peer(2))).await;
    nodes.prepare(2, &[1, 2]);
    let without = nodes.setup(2).clone().set("log-level", "trace");
    let with_other = without
        .clone()
        .with_file("cluster-secret-file", OTHER_SECRET);
    for (setup, reason) in [
        (without, "only one of the two has a secret"),
        (with_other, "another secret"),
    ] {
        let refused = setup.spawn();
        let is_told = |log: String| {
            log.lines()
                .any(|it| it.contains("WARN") && it.contains(reason))
        };
        eventually(reason, async || is_told(refused.log()).then_some(())).await;
        assert_eq!(
            nodes.json("cluster status").await["nodes"][1]["state"],
            "invited"
        );
        let logs = refused.stop(Stop::Terminate).await.log + &nodes.log(1);
        assert!(!logs.contains(SECRET) && !logs.contains(OTHER_SECRET));
    }
    // It calls with the first, and would answer to the second too.
    with_secret(nodes, 2, &format!("{SECRET}\n{OTHER_SECRET}\n"))
        .start_all()
        .await;
}
