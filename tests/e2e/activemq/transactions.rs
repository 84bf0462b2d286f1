//! A commit does all that its client has asked for, or nothing.

use std::time::{Duration, Instant};

use corewood_wire::openwire::Message;

use super::Protocol::{OpenWire, Stomp};
use super::asks::{BROWSER, Delivery, begin, commit, consume, send, subscribe, unsubscribe};
use super::client::Client;
use super::{BOTH, Protocol, setup};
use crate::harness::Server;

const INPUT: &str = "/queue/input";
const OUTPUT: &str = "/queue/output";

/// `spoiler` makes a frame, which goes into a transaction that has a sound send and a sound ack. It is given a
/// message that has been acked for good.
async fn check_spoiled(
    server: &Server,
    protocol: Protocol,
    spoiler: impl FnOnce(&mut Client, Delivery) -> Vec<u8>,
) {
    let mut client = Client::of(server, protocol).await;
    client.succeed(&send(INPUT, "acked")).await;
    client.succeed(&send(INPUT, "held")).await;
    client.succeed(&consume(INPUT)).await;
    let (acked, held) = (client.delivery().await, client.delivery().await);
    client.succeed(&acked.ack()).await;

    client.succeed(&begin()).await;
    client.succeed(&send(OUTPUT, "sent").transacted()).await;
    client.succeed(&held.ack().transacted()).await;
    let frame = spoiler(&mut client, acked);
    client.send_raw(&frame).await;
    // Stock clients do not wait for this answer, so only that of the commit counts.
    let answer = client.verdict().await;
    let verdict = client.attempt(&commit()).await;
    assert!(verdict.is_err(), "{protocol:?} commits after {answer:?}");
    drop(client);

    let mut heir = Client::of(server, protocol).await;
    let consumer = heir.subscribe(&consume(INPUT)).await;
    let again = heir.delivery().await;
    assert_eq!(again.body, b"held", "{protocol:?}");
    heir.succeed(&again.ack()).await;
    heir.succeed(&unsubscribe(consumer)).await;
    assert_eq!(heir.drain(OUTPUT).await, [""; 0], "{protocol:?}");
}

#[tokio::test]
async fn an_ack_of_what_no_consumer_holds_fails_the_commit() {
    let server = setup().start().await;
    let changes: [fn(&mut Delivery); 3] = [
        |_| {},
        |it| it.consumer = 1000,
        |it| (it.id, it.tag) = ("ID:unknown:1:1:1".into(), 1),
    ];
    for protocol in BOTH {
        for change in changes {
            check_spoiled(&server, protocol, |client, mut delivery| {
                change(&mut delivery);
                client.encode(&delivery.ack().transacted())
            })
            .await;
        }
    }
}

#[tokio::test]
async fn a_refused_send_fails_the_commit() {
    let server = setup().start().await;
    let sound = send(OUTPUT, "refused").transacted();
    for protocol in BOTH {
        let reserved = sound.clone().with("corewood-priority", 9);
        check_spoiled(&server, protocol, |client, _| client.encode(&reserved)).await;
    }
    check_spoiled(&server, OpenWire, |client, _| {
        let mut blob = client.encode(&sound);
        blob[4] = Message::BLOB;
        // Its own fields: no URL, no type, and not for the broker to delete.
        blob.extend([0; 3]);
        let length = blob.len() as u32 - 4;
        blob[..4].copy_from_slice(&length.to_be_bytes());
        blob
    })
    .await;
}

#[tokio::test]
async fn the_acks_of_a_browser_take_nothing_and_fail_no_commit() {
    let server = setup().start().await;
    let mut client = Client::of(&server, OpenWire).await;
    for body in ["first", "second"] {
        client.succeed(&send(INPUT, body)).await;
    }
    client.succeed(&begin()).await;
    client.succeed(&send(OUTPUT, "sent").transacted()).await;
    let browser = client
        .subscribe(&subscribe(INPUT).with(BROWSER, true))
        .await;
    let (first, second) = (client.delivery().await, client.delivery().await);
    assert_eq!(client.dispatch().await, None);
    for delivery in [&second, &first, &second] {
        client.succeed(&delivery.ack().transacted()).await;
    }
    client.succeed(&unsubscribe(browser)).await;
    client.succeed(&commit()).await;

    assert_eq!(client.drain(OUTPUT).await, ["sent"]);
    assert_eq!(client.drain(INPUT).await, ["first", "second"]);
}

#[tokio::test]
async fn a_commit_whose_connection_ends_is_done_whole_or_not_at_all_and_holds_no_queue_up() {
    /// How long a queue waits for a commit that has been abandoned.
    const HOLD_UP: Duration = Duration::from_secs(10);
    let server = setup().start().await;
    let (mut watcher, outputs) = (Client::of(&server, Stomp).await, [OUTPUT, "/queue/copy"]);
    for queue in outputs {
        watcher.succeed(&subscribe(queue)).await;
    }
    for (round, protocol) in BOTH.into_iter().cycle().take(12).enumerate() {
        let mut client = Client::of(&server, protocol).await;
        client.succeed(&send(INPUT, "input")).await;
        client.succeed(&consume(INPUT)).await;
        let held = client.delivery().await;
        let standby = watcher.subscribe(&subscribe(INPUT)).await;

        // The answers to these are written while the commit is under way, which is how the server learns of the end.
        let mut asks = vec![begin(), held.ack().transacted()];
        asks.extend(outputs.map(|it| send(it, "output").transacted()));
        asks.extend([send("/queue/noise", ""), commit()]);
        let frames = Vec::from_iter(asks.iter().flat_map(|it| client.encode(it)));
        client.send_raw(&frames).await;
        let began = Instant::now();
        match round / 2 % 2 {
            0 => drop(client),
            _ => client.reset(),
        }

        if watcher.receive().await != b"input" {
            assert_eq!(watcher.receive().await, b"output", "{protocol:?}");
        }
        for queue in [INPUT].into_iter().chain(outputs) {
            watcher.succeed(&send(queue, "last")).await;
            assert_eq!(watcher.receive().await, b"last", "{protocol:?} {queue}");
        }
        assert!(began.elapsed() < HOLD_UP, "{protocol:?}");
        watcher.succeed(&unsubscribe(standby)).await;
    }
}
