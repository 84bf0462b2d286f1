//! `cwctl cluster`, and the port between nodes.

use std::net::TcpListener;
use std::process::Stdio;

use corewood_wire::kafka::elect_leaders::{ElectLeadersRequest, TopicPartitions};
use corewood_wire::kafka::list_partition_reassignments::ListPartitionReassignmentsRequest;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::nodes::Nodes;
use crate::cwctl::rig::{Running, column};
use crate::harness::{DEADLINE, KIB, MIB, Setup, Stop, batch, eventually, only, proc};

#[tokio::test]
async fn status_and_health_name_what_is_wrong() {
    let mut nodes = Nodes::started(3).await;
    nodes.create("t", "-p 2").await;
    nodes.stop(3, Stop::Kill).await;
    let is_noticed = |status: &serde_json::Value| {
        status["nodes"][2]["state"] == "down"
            && column(&status["unsettled"], "partition") == json!([0, 1])
    };
    nodes.await_json("cluster status", is_noticed).await;
    let problems = "node 3 is down\n2 partitions with a replica that is not in sync\n";
    nodes.await_problems(|it| it == problems).await;
    let table = nodes.cwctl("cluster status").await.success();
    assert!(
        table.contains("down") && table.contains("IN-SYNC"),
        "{table}"
    );
}

#[tokio::test]
async fn a_rebalance_gives_a_new_node_its_share() {
    let mut nodes = Nodes::started(2).await;
    nodes.create("t", "-p 6").await;
    nodes.write("t", 0..100).await;
    nodes.json(&format!("cluster add {}", nodes.peer(3))).await;
    nodes.prepare(3, &[1]);
    let nodes = nodes.start_all().await;
    let status = nodes.json("cluster rebalance").await;
    assert_eq!(column(&status["nodes"], "replicas"), json!([4, 4, 4]));
    let is_even = |it: &serde_json::Value| column(&it["nodes"], "leaders") == json!([2, 2, 2]);
    nodes.await_json("cluster status", is_even).await;
    nodes.assert_holds("t", 0..100).await;
}

#[tokio::test]
async fn a_throttled_move_is_listed_and_holds_up_no_write_and_can_be_cancelled() {
    let nodes = Nodes::plan(2).set_all("catch-up-rate", "64KiB");
    let nodes = nodes.start_all().await;
    let topic = nodes.create("t", "-r 1").await;
    let (from, to) = (
        topic.partitions[0].leader_id,
        3 - topic.partitions[0].leader_id,
    );
    let mut session = nodes.connect(from).await;
    // Minutes' worth.
    for _ in 0..20 {
        session.append(&topic, 0, batch::sized(900 * KIB)).await;
    }
    nodes.reassign("t", Some(&[to])).await;
    let has_begun = async || nodes.data_dir(to).join("t-0").exists().then_some(());
    eventually("the copying to begin", has_begun).await;
    for _ in 0..20 {
        session.append(&topic, 0, batch::of(&["meanwhile"])).await;
    }
    session.assert_silent().await;
    let listed = session
        .call(&ListPartitionReassignmentsRequest::default())
        .await;
    let listed = only(only(listed.topics).partitions);
    assert_eq!(
        (listed.adding_replicas, listed.removing_replicas),
        (vec![to], vec![from])
    );

    nodes.reassign("t", None).await;
    nodes.await_all("t", |it| it.replica_nodes == [from]).await;
    let is_gone = async || (!nodes.data_dir(to).join("t-0").exists()).then_some(());
    eventually("the part that was copied to go", is_gone).await;
}

#[tokio::test]
async fn a_stranger_or_a_newer_release_on_the_cluster_port_is_hung_up_on() {
    let nodes = Nodes::started(2).await;
    let address = nodes.peer(1).split_once('@').unwrap().1.to_owned();
    // These say whether a node has a secret and wants encryption, and have a nonce.
    const TERMS_BYTES: usize = 18;
    let admitted =
        |frame: &[u8]| [b"CWPEER\x00\x01\x00\x01", &[0; TERMS_BYTES][..], frame].concat();
    let greetings = [
        (b"GET / HTTP/1.1\r\n".to_vec(), 0),
        (b"CWPEER\x00\x02\x00\x03".to_vec(), 0),
        (admitted(b"\xff\xff\xff\xff"), TERMS_BYTES),
        (admitted(b"\x00\x00\x00\x02\xff\xff"), TERMS_BYTES),
    ];
    for (greeting, answer_bytes_max) in greetings {
        let mut socket = TcpStream::connect(&address).await.unwrap();
        let mut own = [0; 10];
        socket.read_exact(&mut own).await.unwrap();
        assert_eq!(&own, b"CWPEER\x00\x01\x00\x01");
        socket.write_all(&greeting).await.unwrap();
        let mut answer = Vec::new();
        // A reset will do for a close.
        drop(
            timeout(DEADLINE, socket.read_to_end(&mut answer))
                .await
                .unwrap(),
        );
        assert!(answer.len() <= answer_bytes_max, "{answer:?}");
    }
    nodes.await_health().await;
}

#[tokio::test]
async fn one_command_runs_three_nodes_until_it_is_interrupted() {
    let nodes = Nodes::plan(0);
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..19_000));
    let port = ports.find(|port| [0, 1, 2, 100, 101, 102].iter().all(|it| is_free(port + it)));
    let (port, directory) = (port.unwrap(), nodes.data_dir(0));
    let broker = format!("127.0.0.1:{}", port + 2);
    let cwctl = |line: &str| Running::start(&broker, line, Stdio::null(), None);
    let local = cwctl(&format!(
        "cluster local --port {port} --data-dir {}",
        directory.display()
    ));
    eventually("three healthy nodes", async || {
        let status = cwctl("--json cluster status").finish().await.stdout;
        let status: serde_json::Value = serde_json::from_str(&status).ok()?;
        (column(&status["nodes"], "votes") == json!([true, true, true])).then_some(())
    })
    .await;
    let stopped = local.stop(Signal::INT).await;
    stopped.assert(0, &["node 1: ", "node 2: ", "node 3: "]);
    assert!(is_free(port) && is_free(port + 2));
}

#[tokio::test]
async fn a_long_name_with_many_partitions_is_not_copied_for_each() {
    let server = Setup::new().start().await;
    let topic = TopicPartitions {
        topic: "t".repeat(30_000).into(),
        partitions: (0..20_000).collect(),
    };
    let request = ElectLeadersRequest {
        topic_partitions: Some(vec![topic]),
        ..Default::default()
    };
    let answer = server.connect().await.call(&request).await;
    assert_eq!(
        only(answer.replica_election_results).partition_result.len(),
        20_000
    );
    assert!(proc::resident_bytes_peak(server.pid()) < 200 * MIB);
}
