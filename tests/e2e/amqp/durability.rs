//! What a durable queue keeps through a stop, a crash and the end of its topic, and what it frees.

use std::cell::Cell;
use std::fs;

use corewood_wire::amqp::{GREETING, Method};
use corewood_wire::kafka::ErrorCode;
use futures_util::future::join_all;
use tokio::io::AsyncWriteExt;

use super::asks::{self, numbered};
use super::client::Client;
use super::setup;
use crate::harness::configs::{Resource, unset};
use crate::harness::{KIB, MIB, Server, Stop, eventually, only};

/// Takes all that `queue` has. After a restart, that is marked as redelivered.
async fn leftovers(server: &Server, queue: &str) -> Vec<usize> {
    let (mut client, mut numbers) = (Client::of(server).await, Vec::new());
    let count = client.count(queue).await;
    client.succeed(asks::consume(queue, true)).await;
    while numbers.len() < count {
        let reply = client.receive().await;
        assert!(reply.delivery().1, "{} is not marked", reply.number());
        numbers.push(reply.number());
    }
    assert_eq!(client.count(queue).await, 0);
    numbers
}

/// Has had the messages 0 to 9 of a new queue, and has acked those with even numbers.
async fn half_done(server: &Server, queue: &str) -> Client {
    let mut client = Client::publisher(server).await;
    client.succeed(asks::durable(queue)).await;
    client.fill(queue, 0..10, 8).await;
    client.succeed(asks::consume(queue, false)).await;
    for number in 0..10 {
        assert_eq!(client.receive().await.number(), number);
    }
    client
        .send_raw(&Vec::from_iter(
            [1, 3, 5, 7, 9]
                .into_iter()
                .flat_map(|tag| asks::method(1, asks::ack(tag))),
        ))
        .await;
    client
}

#[tokio::test]
async fn a_shutdown_says_320_and_keeps_the_acks_and_the_durable_queues() {
    let server = setup().start().await;
    let mut stranger = Client::stranger(&server).await;
    stranger.send_raw(&GREETING).await;
    stranger.receive().await;
    let mut other = Client::of(&server).await;
    for method in [
        asks::temporary("passing"),
        asks::durable("q"),
        asks::bind("q", "amq.fanout", "", Default::default()),
    ] {
        other.succeed(method).await;
    }
    let mut worker = half_done(&server, "q").await;
    // By its answer the acks have been read, and hardly stored.
    worker.succeed(asks::prefetch(0)).await;
    let farewells = join_all([stranger, other, worker].map(Client::farewell));
    let (server, codes) = tokio::join!(server.restart(Stop::Terminate), farewells);
    assert_eq!(codes, [Some(320); 3]);

    let mut client = Client::of(&server).await;
    assert_eq!(client.attempt(asks::passive("passing")).await, 404);
    client.succeed(asks::consume("q", false)).await;
    assert_eq!(client.take(5).await, [1, 3, 5, 7, 9]);
    let bound = asks::message_with(asks::publish("amq.fanout", ""), &Default::default(), b"new");
    client.send_raw(&bound).await;
    assert_eq!(client.receive().await.delivery(), (6, false));
}

#[tokio::test]
async fn a_kill_loses_no_ack_that_a_close_or_a_commit_has_covered() {
    let mut server = setup().start().await;
    for (queue, channel, last) in [("a", 1, asks::CLOSE_CHANNEL), ("b", 0, asks::CLOSE)] {
        half_done(&server, queue)
            .await
            .succeed_on(channel, last)
            .await;
        server = server.restart(Stop::Kill).await;
        assert_eq!(
            leftovers(&server, queue).await,
            [1, 3, 5, 7, 9],
            "after {last:?}"
        );
    }
    Client::publisher(&server)
        .await
        .succeed(asks::durable("c"))
        .await;
    Client::publisher(&server).await.fill("c", 0..2, 8).await;
    let mut client = Client::of(&server).await;
    client.succeed(Method::TxSelect {}).await;
    for (tag, is_committed) in [(1, true), (2, false)] {
        client
            .succeed(Method::BasicGet {
                queue: "c",
                no_ack: false,
            })
            .await;
        client
            .send_raw(&asks::message("c", &numbered(10 + tag as usize, 8)))
            .await;
        client.send(asks::ack(tag)).await;
        client
            .succeed(if is_committed {
                Method::TxCommit {}
            } else {
                asks::prefetch(0)
            })
            .await;
    }
    assert_eq!(
        leftovers(&server.restart(Stop::Kill).await, "c").await,
        [1, 11]
    );
}

/// The queues are on both cores, as are the connections, and all end up on one.
#[tokio::test]
async fn a_kill_under_load_loses_no_confirmed_message_of_any_core() {
    const QUEUES: [&str; 4] = ["a", "b", "c", "d"];
    const CONFIRMS: usize = 3000;
    let server = setup().cores(2).start().await;
    let mut clients = join_all(QUEUES.map(|_| Client::publisher(&server))).await;
    for queue in QUEUES {
        clients[0].succeed(asks::durable(queue)).await;
        clients[0]
            .succeed(asks::bind(queue, "amq.fanout", "", Default::default()))
            .await;
    }
    let (confirmed, setup) = (QUEUES.map(|_| Cell::new(0)), server.setup().clone());
    let loads =
        clients
            .iter_mut()
            .zip(&confirmed)
            .enumerate()
            .map(async |(place, (client, confirmed))| {
                let send = async {
                    for number in (place..).step_by(QUEUES.len()) {
                        let frames = asks::message_with(
                            asks::publish("amq.fanout", ""),
                            &Default::default(),
                            &numbered(number, 100),
                        );
                        if client.writer.write_all(&frames).await.is_err() {
                            break;
                        }
                    }
                };
                let hear = async {
                    while let Some(reply) = client.reader.try_receive().await {
                        match reply.method() {
                            Method::BasicAck { tag, .. } => {
                                confirmed.set(confirmed.get().max(tag as usize))
                            }
                            other => assert!(other.name().ends_with("locked"), "{other:?}"),
                        }
                    }
                };
                tokio::join!(send, hear);
            });
    let kill = async {
        eventually("confirms", async || {
            confirmed
                .iter()
                .all(|it| it.get() >= CONFIRMS)
                .then_some(())
        })
        .await;
        server.stop(Stop::Kill).await;
    };
    tokio::join!(join_all(loads), kill);

    let server = setup.cores(1).start().await;
    for queue in QUEUES {
        let numbers = leftovers(&server, queue).await;
        for (place, confirmed) in confirmed.iter().enumerate() {
            let own = Vec::from_iter(
                numbers
                    .iter()
                    .filter(|it| *it % QUEUES.len() == place)
                    .map(|it| it / QUEUES.len()),
            );
            assert!(
                own.len() >= confirmed.get(),
                "{queue} has {} of {}",
                own.len(),
                confirmed.get()
            );
            assert!(
                own.iter().copied().eq(0..own.len()),
                "{queue} has a gap or another order"
            );
        }
    }
}

#[tokio::test]
async fn queues_of_either_core_serve_connections_of_both() {
    let server = setup().cores(2).start().await;
    let mut publishers = Vec::new();
    for _ in 0..4 {
        publishers.push(Client::publisher(&server).await);
    }
    for place in 0..4 {
        let queue = &*format!("q{place}");
        publishers[place]
            .succeed(if place < 2 {
                asks::temporary(queue)
            } else {
                asks::durable(queue)
            })
            .await;
        let mut consumers = [
            Client::consumer(&server, queue, 0).await,
            Client::consumer(&server, queue, 0).await,
        ];
        for (first, publisher) in (0..).step_by(100).zip(&mut publishers) {
            publisher.fill(queue, first..first + 100, 100).await;
        }
        for (first, consumer) in consumers.iter_mut().enumerate() {
            assert_eq!(
                consumer.take(200).await,
                Vec::from_iter((first..400).step_by(2))
            );
        }
    }
}

fn log_bytes(server: &Server, topic: &str) -> usize {
    let files = fs::read_dir(server.setup().data_dir().join(format!("{topic}-0")))
        .into_iter()
        .flatten()
        .flatten();
    let logs = files.filter(|it| it.path().extension().is_some_and(|it| it == "log"));
    logs.filter_map(|it| it.metadata().ok())
        .map(|it| it.len() as usize)
        .sum()
}

#[tokio::test]
async fn acks_free_the_disk_and_a_message_without_one_holds_up_no_others() {
    const COUNT: usize = 800;
    let server = setup().start().await;
    let mut publisher = Client::publisher(&server).await;
    for queue in ["done", "pinned"] {
        publisher.succeed(asks::durable(queue)).await;
        publisher.fill(queue, 0..COUNT, 100 * KIB).await;
        eventually("the segments", async || {
            (log_bytes(&server, queue) > 64 * MIB).then_some(())
        })
        .await;
    }
    assert_eq!(
        publisher
            .succeed(Method::BasicGet {
                queue: "pinned",
                no_ack: false
            })
            .await
            .number(),
        0
    );
    for (queue, first) in [("done", 0), ("pinned", 1)] {
        let mut consumer = Client::consumer(&server, queue, 50).await;
        assert_eq!(
            consumer.take(COUNT - first).await,
            Vec::from_iter(first..COUNT)
        );
        consumer.succeed(asks::CLOSE_CHANNEL).await;
    }
    for queue in ["done", "pinned"] {
        eventually("the disk to be freed", async || {
            (log_bytes(&server, queue) <= 33 * MIB).then_some(())
        })
        .await;
    }
    let server = server.restart(Stop::Kill).await;
    assert_eq!(
        [
            leftovers(&server, "done").await,
            leftovers(&server, "pinned").await
        ],
        [vec![], vec![0]]
    );
}

#[tokio::test]
async fn a_queue_ends_with_its_topic_and_its_own_topic_with_it() {
    let server = setup().start().await;
    let mut session = server.connect().await;
    session.create_named("read", 1, &[]).await;
    for queue in ["own", "read"] {
        let mut client = half_done(&server, queue).await;
        client
            .succeed(asks::bind(queue, "amq.fanout", "", Default::default()))
            .await;
        session.delete_topic(queue).await;
        assert_eq!(client.receive().await.method().name(), "BasicCancel");
        assert_eq!(
            client.attempt_raw(&asks::method(1, asks::ack(2))).await,
            200
        );
        assert_eq!(client.attempt(asks::passive(queue)).await, 404);

        client.succeed(asks::durable(queue)).await;
        let unbound = Method::BasicPublish {
            exchange: "amq.fanout",
            key: "",
            mandatory: true,
            immediate: false,
        };
        client
            .send_raw(&asks::message_with(unbound, &Default::default(), b""))
            .await;
        assert_eq!(client.receive().await.method().name(), "BasicReturn");
        assert_eq!(client.count(queue).await, 0);
        session.topic(queue).await;
        client
            .succeed(Method::QueueDelete {
                queue,
                if_unused: false,
                if_empty: true,
                no_wait: false,
            })
            .await;
        session.await_absence(queue).await;
    }
}

#[tokio::test]
async fn a_setting_that_is_taken_from_a_queues_log_does_not_leave_it_to_the_defaults() {
    let server = setup().cores(1).start().await;
    Client::of(&server).await.succeed(asks::durable("q")).await;
    let (mut session, log) = (server.connect().await, Resource::topic("q"));

    let replaced = session
        .call(&log.replace(&[("compression.type", "lz4")]))
        .await;
    assert_eq!(only(replaced.responses).error_code, ErrorCode::NONE);
    session.await_setting(log, "compression.type", "lz4").await;
    assert_eq!(session.setting(log, "retention.ms").await.0, "-1");

    session
        .edit(log, &[unset("retention.ms"), unset("compression.type")])
        .await;
    session
        .await_setting(log, "compression.type", "producer")
        .await;
    assert_eq!(session.setting(log, "retention.ms").await.0, "-1");
}
