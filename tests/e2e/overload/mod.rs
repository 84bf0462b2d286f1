//! Every kind of flood at once, on a server with little memory, beside a client that behaves.
//!
//! Run them with `--nocapture` to see the peak sizes.

mod flood;
mod pests;

use corewood_tools::{Connection, Error, Topic};
use corewood_wire::batch::BatchBuilder;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::sync::Mutex;

use self::flood::Flood;
use crate::harness::cgroup::MemoryCap;
use crate::harness::relay::Relay;
use crate::harness::request::{self, UNTIL_WOKEN};
use crate::harness::web::Web;
use crate::harness::{KIB, MIB, Server, Session, Setup, Stop, batch, eventually, proc};

const MEMORY: usize = 128 * MIB;
/// For what the budget leaves out: the program, its stacks and the allocator's slack.
const MEMORY_MARGIN: usize = 32 * MIB;
/// The cap counts the kernel's memory for the sockets, and pages that it has yet to write.
const KERNEL_MARGIN: usize = 48 * MIB;
const WAVES: usize = 10;
/// For the sockets of one flood, and those of the tests that run beside it.
const DESCRIPTORS: u64 = 8192;

/// One flood at a time.
static TURN: Mutex<()> = Mutex::const_new(());

fn raise_descriptor_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    assert!(
        limit.maximum.is_none_or(|it| it >= DESCRIPTORS),
        "this test needs ulimit -Hn {DESCRIPTORS}"
    );
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
}

/// Has more in partition 0 than a socket can buffer. In JSON, partition 1 has too.
async fn full_topic(session: &mut Session) -> Topic {
    let topic = session.create_named("full", 2, &[]).await;
    for _ in 0..16 {
        session.append(&topic, 0, batch::sized(1_000_000)).await;
    }
    let (mut builder, unprintable) = (BatchBuilder::new(), [1; 4 * KIB]);
    for _ in 0..100 {
        builder.push(batch::now(), Some(&unprintable), Some(&unprintable));
    }
    session.append(&topic, 1, builder.finish()).await;
    topic
}

/// Writes and reads a small and a large batch, on both cores.
async fn round_trips(session: &mut Session, topic: &Topic) {
    for (partition, bytes) in [(0, 10), (1, 200 * KIB)] {
        let offset = session.append(topic, partition, batch::sized(bytes)).await;
        let fetch = request::fetch(topic, partition, offset.0, UNTIL_WOKEN);
        let records = request::records(&request::fetched(session.call(&fetch).await));
        assert_eq!(batch::base_offsets(&records)[0], offset);
    }
}

/// A newcomer is a stranger too at first, and may be turned away while a wave arrives. Like any
/// client it then tries again. Once it is in, nothing may fail.
async fn behave(server: &Server, regular: &mut Session, web: &Web, topic: &Topic) {
    let options = &server.setup().client;
    let newcomer = async {
        let session = eventually("a connection", async || {
            server.try_connect(options).await.ok()
        });
        round_trips(&mut session.await, topic).await;
    };
    let monitor = async {
        for path in ["/readyz", "/metrics"] {
            let reply = eventually(path, async || web.try_get(path).await.ok()).await;
            assert_eq!(reply.status, 200, "{path}: {reply:?}");
        }
    };
    tokio::join!(round_trips(regular, topic), newcomer, monitor);
}

async fn withstand(secure: fn(Setup) -> Setup) {
    let _turn = TURN.lock().await;
    raise_descriptor_limit();
    // No timeout is short enough to help the server.
    let setup = Setup::new()
        .set("memory", &MEMORY.to_string())
        .set("rocketmq-listen", "127.0.0.1:0")
        .set("stall-timeout", "10m");
    let setup = secure(setup.set("login-timeout", "10m").with_http());
    let cap = MemoryCap::new(MEMORY + MEMORY_MARGIN + KERNEL_MARGIN);
    let server = cap
        .iter()
        .fold(setup, |setup, cap| cap.around(setup))
        .start()
        .await;
    let mut regular = server.connect().await;
    let topic = regular.create_topic(2).await;
    let mut flood = Flood::new(&server, &full_topic(&mut regular).await);
    let web = flood.web();
    for _ in 0..WAVES {
        flood.swell();
        tokio::join!(flood.arrival(), behave(&server, &mut regular, &web, &topic));
    }
    flood.await_bombs().await;
    behave(&server, &mut regular, &web, &topic).await;

    let peak = proc::resident_bytes_peak(server.pid());
    let capped = cap.as_ref().map(|it| it.bytes_peak() / MIB);
    println!(
        "peaks in MiB: {} resident, {capped:?} under the cap; {}",
        peak / MIB,
        flood.census()
    );
    assert!(peak < MEMORY + MEMORY_MARGIN, "peak of {} MiB", peak / MIB);
    flood.end().await;
    server.stop(Stop::Terminate).await;
}

#[tokio::test]
async fn a_flooded_server_stays_within_its_budget_and_keeps_serving() {
    withstand(|setup| setup).await;
}

#[tokio::test]
async fn a_flooded_server_with_tls_and_auth_does_so_too() {
    withstand(|setup| {
        setup
            .with_auth()
            .set("auth", "password,access-key")
            .with_any_tls()
    })
    .await;
}

#[tokio::test]
async fn an_address_with_too_many_connections_shuts_out_only_itself() {
    let server = Setup::new()
        .set("connections-per-address-max", "2")
        .start()
        .await;
    let greedy = Relay::start("127.0.0.2", server.address()).await;
    let options = &server.setup().client;
    let connect = async || Connection::connect(&greedy.address, options).await;
    let (_staying, leaving) = (connect().await.unwrap(), connect().await.unwrap());
    let refused = connect().await;
    assert!(matches!(refused, Err(Error::Closed { .. })), "{refused:?}");
    server.connect().await.node_id().await;
    drop(leaving);
    eventually("room for the address", async || connect().await.ok()).await;
}
