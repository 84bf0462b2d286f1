//! Logins and rights.

use corewood_wire::access::Operation::{All, Create, Delete, Describe, Read, Write};
use corewood_wire::access::ScramHash;
use corewood_wire::amqp::Method;
use corewood_wire::message::{ArrayBuf, Table, TableBuf, Value};

use super::asks::{self, method, publish};
use super::client::{Client, HELLO, Hello};
use super::setup;
use crate::harness::policy::{Right, delete_password, on_topic, set_password};
use crate::harness::secured::password_of;
use crate::harness::{Server, Session, Stop};

const USER: &str = "shop";
const AS_USER: Hello<'static> = Hello {
    user: USER,
    ..HELLO
};

/// With one core, a change of the policy holds on every connection once it is answered.
async fn start() -> (Server, Session) {
    let setup = setup()
        .cores(1)
        .with_auth()
        .set("amqp-vhosts", "/,other")
        .set("log-level", "debug");
    let server = setup.start().await;
    let mut operator = server.connect().await;
    operator.create_user(USER).await;
    (server, operator)
}

/// Frames, and all the rights that they need. Each leaves what the next ones need.
fn rows() -> Vec<(Vec<u8>, Vec<Right>)> {
    let none = Table::default();
    let naming = |pairs: &[(&str, &str)]| {
        TableBuf::from_iter(pairs.iter().map(|it| (it.0, Value::text(it.1))))
    };
    let alternate = naming(&[("alternate-exchange", "x")]);
    let by_exchange = naming(&[("x-dead-letter-exchange", "x")]);
    let by_name = naming(&[
        ("x-dead-letter-exchange", ""),
        ("x-dead-letter-routing-key", "q"),
    ]);
    let by_any_name = naming(&[("x-dead-letter-exchange", "")]);
    let (destination, source, key, no_wait) = ("y", "x", "", false);
    let methods = [
        (asks::fanout("x", false, none), vec![(Create, "x")]),
        (asks::fanout("x", true, none), vec![(Describe, "x")]),
        (
            asks::fanout("y", false, alternate.as_table()),
            vec![(Create, "y"), (Read, "y"), (Write, "x")],
        ),
        (asks::durable("q"), vec![(Create, "q")]),
        (asks::passive("q"), vec![(Describe, "q")]),
        (
            asks::declare_with("a", false, false, by_exchange.as_table()),
            vec![(Create, "a"), (Read, "a"), (Write, "x")],
        ),
        (
            asks::declare_with("b", false, false, by_name.as_table()),
            vec![(Create, "b"), (Read, "b"), (Write, "q")],
        ),
        (
            asks::declare_with("c", false, false, by_any_name.as_table()),
            vec![(Create, "c"), (Read, "c"), (Write, "amq.default")],
        ),
        (
            asks::bind("q", "x", "", none),
            vec![(Read, "x"), (Write, "q")],
        ),
        (
            Method::ExchangeBind {
                destination,
                source,
                key,
                no_wait,
                arguments: none,
            },
            vec![(Read, "x"), (Write, "y")],
        ),
        (asks::consume("a", true), vec![(Read, "a")]),
    ];
    let copies = ArrayBuf::from_iter([Value::text("b")]);
    let [open, blind] = ["CC", "BCC"].map(|name| TableBuf::from_iter([(name, copies.as_value())]));
    let messages = [
        (publish("x", ""), &naming(&[]), vec![(Write, "x")]),
        (publish("", "q"), &naming(&[]), vec![(Write, "q")]),
        (publish("", "q"), &open, vec![(Write, "q"), (Write, "b")]),
        (publish("", "q"), &blind, vec![(Write, "q"), (Write, "b")]),
        (publish("", "topic"), &naming(&[]), vec![(Write, "topic")]),
    ];
    let later = [
        (
            Method::BasicGet {
                queue: "q",
                no_ack: true,
            },
            vec![(Read, "q")],
        ),
        (
            Method::BasicGet {
                queue: "topic",
                no_ack: true,
            },
            vec![(Read, "topic")],
        ),
        (
            Method::QueuePurge {
                queue: "q",
                no_wait,
            },
            vec![(Read, "q")],
        ),
        (
            Method::QueueUnbind {
                queue: "q",
                exchange: "x",
                key,
                arguments: none,
            },
            vec![(Read, "x"), (Write, "q")],
        ),
        (
            Method::ExchangeUnbind {
                destination,
                source,
                key,
                no_wait,
                arguments: none,
            },
            vec![(Read, "x"), (Write, "y")],
        ),
        (
            Method::QueueDelete {
                queue: "q",
                if_unused: false,
                if_empty: false,
                no_wait,
            },
            vec![(Delete, "q")],
        ),
        (
            Method::ExchangeDelete {
                exchange: "x",
                if_unused: false,
                no_wait,
            },
            vec![(Delete, "x")],
        ),
    ];
    let messages = messages.map(|(publish, headers, rights)| {
        // A message has no answer of its own.
        (
            [
                asks::message_with(publish, &asks::with_headers(headers), b""),
                method(1, asks::prefetch(0)),
            ]
            .concat(),
            rights,
        )
    });
    let framed = |(ask, rights)| (method(1, ask), rights);
    let rows = methods
        .into_iter()
        .map(framed)
        .chain(messages)
        .chain(later.into_iter().map(framed));
    rows.map(|(frames, rights)| {
        (
            frames,
            rights.into_iter().map(|it| on_topic(it.0, it.1)).collect(),
        )
    })
    .collect()
}

/// What a method could have changed: what there is, and what that has.
async fn state(admin: &mut Client) -> Vec<String> {
    let mut state = Vec::new();
    for queue in ["q", "a", "b", "c", "topic"] {
        let code = admin.attempt(asks::passive(queue)).await;
        state.push(if code == 200 {
            format!("{:?}", admin.succeed(asks::passive(queue)).await.method())
        } else {
            code.to_string()
        });
    }
    for exchange in ["x", "y"] {
        state.push(
            admin
                .attempt(asks::fanout(exchange, true, Table::default()))
                .await
                .to_string(),
        );
    }
    state
}

#[tokio::test]
async fn every_method_needs_just_its_rights() {
    let (server, mut operator) = start().await;
    operator.create_named("topic", 1, &[]).await;
    let (mut admin, mut user) = (
        Client::of(&server).await,
        Client::open(&server, AS_USER).await,
    );
    for (frames, rights) in rows() {
        let before = state(&mut admin).await;
        for lacking in &rights {
            let mut rest = vec![
                on_topic(All, "other"),
                on_topic(All, &format!("other/{}", lacking.2)),
            ];
            rest.extend(rights.iter().filter(|&it| it != lacking).cloned());
            // Any of these brings the right to describe.
            let others = [Create, Delete, Describe, Read, Write]
                .into_iter()
                .filter(|it| ![*it, Describe].contains(&lacking.0));
            rest.extend(others.map(|it| on_topic(it, &lacking.2)));
            operator.set_rights(USER, &rest, &[]).await;
            user.send_raw(&frames).await;
            assert_eq!(user.verdict().await, 403, "{rights:?} without {lacking:?}");
        }
        assert_eq!(
            state(&mut admin).await,
            before,
            "it has had an effect without {rights:?}"
        );
        operator.set_rights(USER, &rights, &[]).await;
        user.send_raw(&frames).await;
        assert_eq!(user.verdict().await, 200, "with {rights:?}");
        // A message is stored by then.
        user.succeed_on(0, asks::CLOSE).await;
        user = Client::open(&server, AS_USER).await;
    }
}

#[tokio::test]
async fn rights_in_another_virtual_host_have_its_name() {
    let (server, mut operator) = start().await;
    let mut user = Client::open(
        &server,
        Hello {
            vhost: "other",
            ..AS_USER
        },
    )
    .await;
    for (name, code) in [("q", 403), ("other/q", 200)] {
        operator.set_rights(USER, &[on_topic(All, name)], &[]).await;
        assert_eq!(user.attempt(asks::durable("q")).await, code);
    }
    assert_eq!(
        Client::of(&server).await.attempt(asks::passive("q")).await,
        404
    );
}

#[tokio::test]
async fn an_open_connection_loses_its_consumer_with_its_right_and_ends_with_its_user() {
    let (server, mut operator) = start().await;
    let mut admin = Client::publisher(&server).await;
    admin.succeed(asks::durable("q")).await;
    operator.set_rights(USER, &[on_topic(Read, "q")], &[]).await;
    let mut user = Client::open(&server, AS_USER).await;
    user.succeed(asks::consume("q", false)).await;
    operator.revoke_all(USER).await;
    admin.fill("q", 0..1, 8).await;
    assert_eq!(user.receive().await.method().name(), "BasicCancel");
    admin.await_count("q", 1).await;

    operator
        .alter_user(delete_password(USER, ScramHash::Sha256))
        .await;
    assert_eq!(user.farewell().await, Some(320));
    operator
        .alter_user(set_password(USER, ScramHash::Sha256, "another"))
        .await;
    for user in [USER, "nobody", "guest"] {
        let mut client = Client::stranger(&server).await;
        client
            .send_raw(&Hello { user, ..HELLO }.steps().concat())
            .await;
        assert_eq!(client.farewell().await, Some(403));
    }
    drop(admin);
    let log = server.stop(Stop::Terminate).await.log;
    assert!(!log.contains(&password_of(USER)) && !log.contains(&password_of(HELLO.user)));
}
