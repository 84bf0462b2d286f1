//! Clients that want more memory than a small server has, beside one that behaves.
//!
//! Run them with `--nocapture` to see the peak sizes.

use std::cell::RefCell;

use corewood_wire::amqp::Method;
use futures_util::future::{join_all, select_all};
use tokio::io::AsyncWriteExt;

use super::asks::{self, announcement, numbered, raw};
use super::client::Client;
use super::setup;
use crate::harness::{KIB, MIB, Server, Stop, eventually, proc};

/// On one core, so a part is 2 MiB.
const MEMORY: usize = 64 * MIB;
/// For what the budget leaves out: the program, its stacks and the allocator's slack.
const MEMORY_MARGIN: usize = 32 * MIB;
const BODY_BYTES_MAX: usize = 4 * MIB;

/// With the durable queue `q`. No timeout is short enough to help it.
async fn small_server() -> (Server, Client) {
    let server = setup()
        .cores(1)
        .set("memory", &MEMORY.to_string())
        .set("stall-timeout", "10m")
        .start()
        .await;
    let mut publisher = Client::publisher(&server).await;
    publisher.succeed(asks::durable("q")).await;
    (server, publisher)
}

/// Passes messages through a new queue of each kind.
async fn behave(server: &Server) {
    let mut publisher = Client::publisher(server).await;
    for (declare, queue) in [
        (asks::durable as fn(_) -> _, "kept"),
        (asks::temporary, "passing"),
    ] {
        publisher.succeed(declare(queue)).await;
        let mut consumer = Client::consumer(server, queue, 10).await;
        let (_, numbers) = tokio::join!(publisher.fill(queue, 0..50, KIB), consumer.take(50));
        assert_eq!(numbers, Vec::from_iter(0..50));
        consumer.succeed(asks::CLOSE_CHANNEL).await;
    }
}

async fn assert_within_budget(server: Server) {
    let peak = proc::resident_bytes_peak(server.pid());
    println!("peak of {} MiB", peak / MIB);
    assert!(peak < MEMORY + MEMORY_MARGIN, "peak of {} MiB", peak / MIB);
    server.stop(Stop::Terminate).await;
}

fn sorted(mut numbers: Vec<usize>) -> Vec<usize> {
    numbers.sort_unstable();
    numbers
}

#[tokio::test]
async fn a_consumer_that_never_reads_is_sent_little_and_its_messages_come_back() {
    const COUNT: usize = 2000;
    let (server, mut publisher) = small_server().await;
    let deaf = Client::consumer(&server, "q", 0).await;
    publisher.fill("q", 0..COUNT, 64 * KIB).await;
    behave(&server).await;
    // The sockets take a few MiB.
    let mut other = Client::consumer(&server, "q", 10).await;
    let mut numbers = other.take(COUNT - 300).await;
    drop(deaf);
    numbers.extend(other.take(300).await);
    assert_eq!(sorted(numbers), Vec::from_iter(0..COUNT));
    assert_within_budget(server).await;
}

#[tokio::test]
async fn many_that_never_read_the_largest_messages_do_not_add_up() {
    const COUNT: usize = 40;
    let (server, mut publisher) = small_server().await;
    publisher.fill("q", 0..COUNT, BODY_BYTES_MAX).await;
    let mut deaf = Vec::new();
    for _ in 0..COUNT {
        let mut client = Client::of(&server).await;
        client.send(asks::consume("q", false)).await;
        deaf.push(client);
    }
    behave(&server).await;
    let mut counts = [usize::MAX; 30];
    eventually("the deliveries to stop", async || {
        counts.rotate_left(1);
        counts[0] = publisher.count("q").await;
        counts.iter().all(|it| *it == counts[0]).then_some(())
    })
    .await;
    drop(deaf);
    publisher.await_count("q", COUNT).await;
    assert_within_budget(server).await;
}

#[tokio::test]
async fn a_consumer_that_never_acks_gets_its_share_of_the_memory_and_more_when_it_does() {
    const COUNT: usize = 20_000;
    // Half of three parts, at 256 bytes each.
    const UNACKED_MAX: usize = 3 * MIB / 256;
    let (server, mut publisher) = small_server().await;
    publisher.fill("q", 0..COUNT, 8).await;
    let mut hoarder = Client::consumer(&server, "q", 0).await;
    for number in 0..UNACKED_MAX * 3 / 4 {
        assert_eq!(hoarder.receive().await.number(), number);
    }
    behave(&server).await;
    assert!(publisher.count("q").await >= COUNT - UNACKED_MAX);
    hoarder
        .send(Method::BasicAck {
            tag: UNACKED_MAX as u64 * 3 / 4,
            multiple: true,
        })
        .await;
    let rest = UNACKED_MAX * 3 / 4..COUNT;
    assert_eq!(hoarder.take(rest.len()).await, Vec::from_iter(rest));
    assert_within_budget(server).await;
}

#[tokio::test]
async fn a_flood_into_a_temporary_queue_is_blocked_and_then_refused() {
    const BYTES: usize = 100 * KIB;
    let (server, mut flooder) = small_server().await;
    flooder.succeed(asks::temporary("flooded")).await;
    let flood = async {
        for number in 0.. {
            flooder
                .writer
                .write_all(&asks::message("flooded", &numbered(number, BYTES)))
                .await
                .unwrap();
        }
    };
    let hear = async {
        let (mut confirmed, mut names) = (0, Vec::new());
        while names.last() != Some(&"ConnectionUnblocked") {
            match flooder.reader.receive().await.method() {
                Method::BasicAck { tag, .. } => confirmed = tag as usize,
                Method::ConnectionBlocked { .. } => {
                    names.push("ConnectionBlocked");
                    behave(&server).await;
                }
                other => names.push(other.name()),
            }
        }
        names.dedup();
        assert_eq!(
            names,
            ["ConnectionBlocked", "BasicNack", "ConnectionUnblocked"]
        );
        confirmed
    };
    let confirmed = tokio::select! {
        () = flood => unreachable!(),
        confirmed = hear => confirmed,
    };
    assert!(
        (2 * MIB..=3 * MIB).contains(&(confirmed * BYTES)),
        "{confirmed} are confirmed"
    );
    drop(flooder);
    assert_eq!(
        Client::consumer(&server, "flooded", 1)
            .await
            .take(confirmed)
            .await,
        Vec::from_iter(0..confirmed)
    );
    assert_within_budget(server).await;
}

/// Each of `clients` publishes `each`, all at once, while two others consume.
async fn crowd(clients: usize, each: usize, bytes: usize) {
    let (server, _publisher) = small_server().await;
    let mut publishers = join_all((0..clients).map(|_| Client::publisher(&server))).await;
    let mut consumers = [
        Client::consumer(&server, "q", 0).await,
        Client::consumer(&server, "q", 0).await,
    ];
    let fills = (0..)
        .step_by(each)
        .zip(&mut publishers)
        .map(|(first, it)| it.fill("q", first..first + each, bytes));
    let numbers = RefCell::new(Vec::new());
    let takes = consumers.iter_mut().map(|consumer| {
        Box::pin(async {
            while numbers.borrow().len() < clients * each {
                let taken = consumer.take(1).await;
                numbers.borrow_mut().extend(taken);
            }
        })
    });
    tokio::join!(join_all(fills), select_all(takes), behave(&server));
    assert_eq!(sorted(numbers.take()), Vec::from_iter(0..clients * each));
    drop(consumers);
    assert_within_budget(server).await;
}

#[tokio::test]
async fn the_largest_messages_pass_from_many_connections_at_once() {
    crowd(12, 3, BODY_BYTES_MAX).await;
}

/// Their headers and their bodies need the same part of the memory.
#[tokio::test]
async fn small_messages_pass_from_more_connections_than_the_memory_has_room_for() {
    crowd(150, 10, 30_000).await;
}

/// Stock clients send so when threads share a connection.
#[tokio::test]
async fn the_channels_of_a_connection_do_not_wait_for_each_others_memory() {
    const BYTES: usize = 900 * KIB;
    let (server, mut client) = small_server().await;
    let channels = 2..6;
    for channel in channels.clone() {
        client.succeed_on(channel, Method::ChannelOpen {}).await;
    }
    let mut frames = Vec::from_iter(channels.clone().flat_map(|it| announcement(it, "q", BYTES)));
    let bodies = Vec::from_iter(channels.map(|it| (it, numbered(it.into(), BYTES))));
    for start in (0..BYTES).step_by(100 * KIB) {
        frames.extend(
            bodies
                .iter()
                .flat_map(|(channel, body)| raw(3, *channel, &body[start..][..100 * KIB])),
        );
    }
    assert_eq!(client.attempt_raw(&frames).await, 200);
    assert_eq!(
        Client::consumer(&server, "q", 0).await.take(4).await,
        [2, 3, 4, 5]
    );
    assert_within_budget(server).await;
}

#[tokio::test]
async fn more_unfinished_messages_than_the_memory_has_room_for_end_their_connection() {
    let (server, mut client) = small_server().await;
    for channel in 2..6 {
        client.succeed_on(channel, Method::ChannelOpen {}).await;
    }
    let frames = Vec::from_iter((2..6).flat_map(|it| announcement(it, "q", BODY_BYTES_MAX)));
    client.send_raw(&frames).await;
    assert_eq!(client.farewell().await, Some(506));
    Client::publisher(&server)
        .await
        .fill("q", 0..2, BODY_BYTES_MAX)
        .await;
    assert_within_budget(server).await;
}
