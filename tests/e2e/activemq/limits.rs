//! The limits in `docs/activemq.md` at their edges, and what it says is refused. Those of frames are in `frames`.

use std::time::Duration;

use corewood_wire::openwire::{Command, Message, TransactionId, TransactionInfo, XaTransactionId};
use tokio::time::sleep;

use super::Protocol::{OpenWire, Stomp};
use super::asks::{Ask, RETROACTIVE, SELECTOR, begin, commit, send, subscribe, unsubscribe};
use super::client::Client;
use super::{BOTH, openwire, setup};
use crate::cwctl::rig::{self, Rig};
use crate::harness::{KIB, MIB, batch, proc};

const TOPIC: &str = "/topic/t";

/// For a day from now.
fn scheduled(body_bytes: usize, repeats: i64) -> Ask {
    let ask = send("/queue/later", vec![0; body_bytes]).with("AMQ_SCHEDULED_DELAY", 86_400_000);
    ask.with("AMQ_SCHEDULED_PERIOD", 1000)
        .with("AMQ_SCHEDULED_REPEAT", repeats)
}

#[tokio::test]
async fn a_body_has_16_mib_or_half_of_a_request() {
    for (request_limit, limit) in [("100MiB", 16 * MIB), ("2MiB", MIB)] {
        let server = setup().set("request-size-max", request_limit).start().await;
        for protocol in BOTH {
            let (mut client, queue) = (
                Client::of(&server, protocol).await,
                format!("/queue/{protocol:?}"),
            );
            client
                .fail(&send(&queue, vec![1; limit + 1]), "bytes")
                .await;
            client.succeed(&send(&queue, vec![2; limit])).await;
            client.succeed(&subscribe(&queue)).await;
            assert!(client.receive().await == vec![2; limit]);
        }
    }
}

#[tokio::test]
async fn properties_names_lists_selectors_and_copies_are_taken_up_to_their_limits() {
    let server = setup().start().await;
    let valued = |bytes| send(TOPIC, "").with("a", "v".repeat(bytes));
    let named = |bytes| send(TOPIC, "").with(&"n".repeat(bytes), 1);
    let long = |kind, bytes| format!("/{kind}/{}", "d".repeat(bytes));
    let list = |count| Vec::from_iter((0..count).map(|it| format!("/topic/{it}"))).join(",");
    let selecting = |text: String| subscribe("/topic/other").with(SELECTOR, text);
    let nested = |depth| selecting(format!("{}a{}", "(".repeat(depth), ")".repeat(depth)));
    let edges = [
        (valued(63 * KIB), valued(64 * KIB + 1), "bytes"),
        (valued(63 * KIB), valued(200 * KIB), "bytes"),
        (named(255), named(256), "255"),
        (
            send(&long("queue", 255), ""),
            send(&long("queue", 256), ""),
            "255",
        ),
        (
            subscribe(&long("topic", 255 - "topic://".len())),
            subscribe(&long("topic", 256 - "topic://".len())),
            "255",
        ),
        (send(&list(64), ""), send(&list(65), ""), "64"),
        (subscribe(&list(64)), subscribe(&list(65)), "64"),
        (
            selecting("a".repeat(4 * KIB)),
            selecting("a".repeat(4 * KIB + 1)),
            "4096",
        ),
        (nested(32), nested(33), "32 deep"),
        (scheduled(1, 999), scheduled(1, 1000), "copies"),
        (scheduled(MIB, 14), scheduled(MIB, 16), "copies"),
    ];
    for protocol in BOTH {
        let mut client = Client::of(&server, protocol).await;
        for (within, beyond, phrase) in &edges {
            // A refusal may end its connection.
            Client::of(&server, protocol)
                .await
                .fail(beyond, phrase)
                .await;
            client.succeed(within).await;
        }
    }
}

#[tokio::test]
async fn what_is_not_supported_is_refused_by_name() {
    let server = setup().start().await;
    let refusals = [
        (
            send("/queue/q", "").with("AMQ_SCHEDULED_CRON", "* * * * *"),
            "CRON",
        ),
        (scheduled(1, -1), "REPEAT"),
        (
            send("/queue/q", "").with("corewood-priority", 9),
            "corewood-",
        ),
        (subscribe("/queue/q").with(SELECTOR, "XPATH '/a'"), "XPATH"),
        (subscribe(TOPIC).with(RETROACTIVE, true), "retroactive"),
        (subscribe("/topic/ActiveMQ.Advisory.Connection"), "dvisor"),
        (
            send("/topic/ActiveMQ.Scheduler.Management", ""),
            "scheduled",
        ),
    ];
    for protocol in BOTH {
        let mut client = Client::of(&server, protocol).await;
        for (ask, phrase) in &refusals {
            client.fail(ask, phrase).await;
        }
        client.succeed(&begin()).await;
        client
            .fail(&scheduled(1, 0).transacted(), "transaction")
            .await;
    }
    let transformed = send("/queue/q", "{}").with("transformation", "jms-map-json");
    Client::of(&server, Stomp)
        .await
        .fail(&transformed, "transformation")
        .await;

    let mut client = Client::of(&server, OpenWire).await;
    let xa = openwire::frame(Command::TransactionInfo(TransactionInfo {
        head: openwire::asking(100),
        transaction: Some(TransactionId::Xa(XaTransactionId::default())),
        ..Default::default()
    }));
    let mut blob = client.encode(&send("/queue/q", ""));
    blob[4] = Message::BLOB;
    for (frame, phrase) in [(xa, "XA"), (blob, "blob")] {
        client.send_raw(&frame).await;
        let reason = client.verdict().await.unwrap_err();
        assert!(reason.contains(phrase), "{reason}");
    }
    client.succeed(&send("/queue/q", "sound")).await;
    client.succeed(&subscribe("/queue/q")).await;
    assert_eq!(client.receive().await, b"sound");
}

#[tokio::test]
async fn a_transaction_that_sends_too_much_to_one_queue_sends_nothing_to_any() {
    let server = setup().cores(1).set("memory", "1GiB").start().await;
    let settings = [("max.message.bytes", "2000")];
    server
        .connect()
        .await
        .create_named("small", 1, &settings)
        .await;
    for protocol in BOTH {
        let witness = format!("/queue/{protocol:?}");
        for (queue, bytes, counts) in [
            ("/queue/large", MIB, [19, 16]),
            ("/queue/small", 500, [4, 2]),
        ] {
            for (count, fits) in counts.into_iter().zip([false, true]) {
                let mut client = Client::of(&server, protocol).await;
                client.succeed(&begin()).await;
                client.succeed(&send(&witness, [count]).transacted()).await;
                for _ in 0..count {
                    client
                        .succeed(&send(queue, vec![0; bytes]).transacted())
                        .await;
                }
                let verdict = client.attempt(&commit()).await;
                assert_eq!(
                    verdict.is_ok(),
                    fits,
                    "{protocol:?}, {count} to {queue}: {verdict:?}"
                );
            }
        }
        let mut client = Client::of(&server, protocol).await;
        client.succeed(&subscribe(&witness)).await;
        assert_eq!(
            [client.receive().await, client.receive().await],
            [[16], [2]]
        );
    }
}

#[tokio::test]
async fn a_message_behind_more_than_a_selector_can_pass_over_comes_once_those_are_taken() {
    // A queue then has 6 MiB, which is for fewer than 25,000.
    const PASSED: usize = 30_000;
    let server = setup().cores(1).set("memory", "128MiB").start().await;
    let mut session = server.connect().await;
    let topic = session.create_named("q", 1, &[]).await;
    let mut choosy = Client::of(&server, Stomp).await;
    for (count, body) in [(1000, "near"), (PASSED - 1000, "far")] {
        for _ in 0..count / 1000 {
            session.append(&topic, 0, batch::of(&["other"; 1000])).await;
        }
        choosy
            .succeed(&send("/queue/q", body).with("wanted", "yes"))
            .await;
    }
    choosy
        .succeed(&subscribe("/queue/q").with(SELECTOR, "wanted = 'yes'"))
        .await;
    assert_eq!(choosy.receive().await, b"near");
    choosy.succeed(&send("/queue/elsewhere", "")).await;
    assert!(choosy.inbox.is_empty());

    let mut other = Client::of(&server, Stomp).await;
    other
        .succeed(&subscribe("/queue/q").with(SELECTOR, "wanted IS NULL"))
        .await;
    for _ in 0..PASSED {
        assert_eq!(other.receive().await, b"other");
    }
    assert_eq!(choosy.receive().await, b"far");
}

#[tokio::test]
async fn a_subscription_that_fails_leaves_no_queue_behind() {
    rig::build();
    let server = setup().cores(1).set("memory", "64MiB").start().await;
    let mut client = Client::of(&server, OpenWire).await;
    client.succeed(&subscribe(TOPIC)).await;
    // A consumer of a wildcard without queues takes one share of the sessions' memory, and a subscriber two.
    let filler = subscribe("/queue/none.*");
    let first = client.subscribe(&filler).await;
    while client.attempt(&filler).await.is_ok() {}
    client.succeed(&unsubscribe(first)).await;

    client.fail(&subscribe(TOPIC), "memory").await;

    let rig = Rig { server };
    let listed = rig.json("queue list").await.to_string();
    assert_eq!(listed.matches("subscription://").count(), 1, "{listed}");
}

/// Of a frame of STOMP without a length.
fn large_start() -> Vec<u8> {
    let head = format!("SEND\ndestination:{TOPIC}\nreceipt:1\n\n");
    [head.as_bytes(), &vec![b'x'; 600 * KIB]].concat()
}

#[tokio::test]
async fn frames_that_wait_behind_a_long_upload_keep_no_ordinary_one_waiting() {
    const STEP: Duration = Duration::from_millis(300);
    let server = setup().cores(1).set("memory", "64MiB").start().await;
    let mut uploader = Client::of(&server, Stomp).await;
    uploader.send_raw(&large_start()).await;
    let upload = async {
        for _ in 0..40 {
            uploader.send_raw(&vec![b'x'; 64 * KIB]).await;
            sleep(STEP).await;
        }
    };
    let others = async {
        let mut waiting = Vec::new();
        for _ in 0..4 {
            let mut client = Client::of(&server, Stomp).await;
            sleep(STEP).await;
            client.send_raw(&large_start()).await;
            waiting.push(client);
        }
        sleep(STEP).await;
        let mut ordinary = Client::of(&server, Stomp).await;
        ordinary.succeed(&send(TOPIC, vec![0; 100 * KIB])).await;
    };
    tokio::select! {
        () = upload => panic!("the ordinary frame has waited for the whole upload"),
        () = others => {}
    }
}

#[tokio::test]
async fn frames_without_a_length_stay_within_the_budget_while_they_wait_for_more() {
    const SENDERS: usize = 200;
    let server = setup().cores(1).set("memory", "64MiB").start().await;
    let frame = large_start();
    let mut senders = Vec::new();
    for _ in 0..SENDERS {
        senders.push(Client::of(&server, Stomp).await);
    }
    // The first has the memory for a large frame, and keeps the others waiting.
    for sender in &mut senders {
        sender.send_raw(&frame).await;
    }
    // Nothing shows that the server has read all that it is going to.
    sleep(Duration::from_secs(1)).await;
    drop(senders);

    let mut last = Client::of(&server, Stomp).await;
    last.send_raw(&[&frame[..], b"\0"].concat()).await;
    assert_eq!(last.verdict().await, Ok(()));
    let peak = proc::resident_bytes_peak(server.pid());
    assert!(peak < 64 * MIB, "peak of {} MiB", peak / MIB);
}
