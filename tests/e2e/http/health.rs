//! What a load balancer and systemd are told.

use tokio::net::{TcpStream, UnixDatagram};
use tokio::time::timeout;

use crate::cluster::nodes::Nodes;
use crate::harness::web::Web;
use crate::harness::{DEADLINE, KIB, Setup, Stop};

/// The statuses of `/healthz`, `/readyz` and `/metrics`, once the node is in `state`.
async fn statuses(web: &Web, state: &str) -> [u16; 3] {
    let ready = web.await_state(state).await.status;
    [
        web.get("/healthz").await.status,
        ready,
        web.get("/metrics").await.status,
    ]
}

#[tokio::test]
async fn a_node_is_alive_all_along_and_ready_only_with_its_cluster() {
    let mut nodes = Nodes::plan(2).adjust_all(Setup::with_http);
    let (first, web) = (nodes.setup(1).spawn(), nodes.setup(1).web());
    assert_eq!(statuses(&web, "joining").await, [200, 503, 503]);
    nodes.start(&[2]).await;
    nodes.adopt(1, first).await;
    assert_eq!(statuses(&web, "serving").await, [200, 200, 200]);
    nodes.stop(2, Stop::Kill).await;
    assert_eq!(statuses(&web, "cut-off").await, [200, 503, 200]);
    nodes.start(&[2]).await;
    assert_eq!(statuses(&web, "serving").await, [200, 200, 200]);
}

/// All that is said up to the message that has `line`.
async fn hear(systemd: &UnixDatagram, line: &str) -> String {
    let (mut heard, mut message) = (String::new(), [0; KIB]);
    while !heard.lines().any(|it| it == line) {
        let bytes = timeout(DEADLINE, systemd.recv(&mut message)).await;
        let bytes = bytes.unwrap_or_else(|_| panic!("no {line} after {heard:?}"));
        heard += str::from_utf8(&message[..bytes.unwrap()]).unwrap();
        heard.push('\n');
    }
    heard
}

#[tokio::test]
async fn systemd_is_told_when_clients_can_connect_and_when_the_server_stops() {
    let nodes = Nodes::plan(2);
    let path = nodes.setup(1).home().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    let first = nodes
        .setup(1)
        .clone()
        .variable("NOTIFY_SOCKET", path.to_str().unwrap())
        .spawn();
    assert!(!hear(&systemd, "STATUS=joining").await.contains("READY"));

    let _second = nodes.setup(2).spawn();
    assert!(!hear(&systemd, "READY=1").await.contains("STOPPING"));
    TcpStream::connect(nodes.address(1)).await.unwrap();
    first.stop(Stop::Terminate).await;
    hear(&systemd, "STOPPING=1").await;
}
