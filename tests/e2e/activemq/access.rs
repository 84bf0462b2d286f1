//! Logins and rights.

use corewood_wire::access::Operation::{self, All, Create, Delete, Describe, Read, Write};
use corewood_wire::amqp::Method;

use super::Protocol::{OpenWire, Stomp};
use super::asks::{Ask, BROWSER, DURABLE, Verb, begin, commit, send, subscribe};
use super::client::Client;
use super::{BOTH, Protocol, setup};
use crate::amqp;
use crate::harness::policy::on_topic;
use crate::harness::secured::{ADMIN, password_of};
use crate::harness::{Server, Session, Stop};

const USER: &str = "shop";
/// Of the reason for a refusal.
const DENIED: &str = "not authorized";

/// With one core, a change of the policy holds on every connection once it is answered.
async fn start() -> (Server, Session) {
    let server = setup()
        .cores(1)
        .with_auth()
        .set("amqp-listen", "127.0.0.1:0")
        .set("log-level", "debug")
        .start()
        .await;
    let mut operator = server.connect().await;
    operator.create_user(USER).await;
    (server, operator)
}

async fn allow(operator: &mut Session, rights: &[(Operation, &str)]) {
    let rights = Vec::from_iter(rights.iter().map(|it| on_topic(it.0, it.1)));
    operator.set_rights(USER, &rights, &[]).await;
}

/// Asks, and all the rights that they need. Each leaves what the next ones need.
fn rows(protocol: Protocol) -> Vec<(Ask, Vec<(Operation, &'static str)>)> {
    let mut rows = vec![
        (send("/queue/a", "1"), vec![(Create, "a"), (Write, "a")]),
        (send("/queue/a", "2"), vec![(Write, "a")]),
        (subscribe("/queue/b"), vec![(Create, "b"), (Read, "b")]),
        (subscribe("/queue/b"), vec![(Read, "b")]),
        (subscribe("/queue/b").with(BROWSER, true), vec![(Read, "b")]),
        (
            send("/queue/a,/queue/b", "3"),
            vec![(Write, "a"), (Write, "b")],
        ),
        (
            send("/queue/a", "4").with("AMQ_SCHEDULED_DELAY", 86_400_000),
            vec![(Write, "a")],
        ),
        (send("/topic/t.u", ""), vec![(Write, "topic://t.u")]),
        (subscribe("/topic/t.u"), vec![(Read, "topic://t.u")]),
        (
            subscribe("/topic/t.u").with(DURABLE, "s"),
            vec![(Read, "topic://t.u")],
        ),
        (subscribe("/topic/t.>"), vec![(Read, "topic://t.>")]),
        (
            subscribe("/topic/v,/topic/w"),
            vec![(Read, "topic://v"), (Read, "topic://w")],
        ),
        (send("/queue/c", ""), vec![(Create, "c"), (Write, "c")]),
    ];
    rows.push(match protocol {
        OpenWire => (Ask::new(Verb::Delete, "/queue/c"), vec![(Delete, "c")]),
        Stomp => (subscribe("/temp-queue/own"), vec![]),
    });
    rows
}

#[tokio::test]
async fn every_operation_needs_just_its_rights() {
    for protocol in BOTH {
        let (server, mut operator) = start().await;
        for (ask, rights) in rows(protocol) {
            let mut user = Client::open(&server, protocol, USER, 0).await;
            for lacking in &rights {
                let others = [Create, Delete, Describe, Read, Write].map(|it| (it, lacking.1));
                let mut rest = Vec::from_iter(
                    rights
                        .iter()
                        .copied()
                        .chain(others)
                        .filter(|it| it != lacking),
                );
                // A queue and a JMS topic of one name have nothing to do with each other.
                rest.extend([(All, "t.u"), (All, "topic://a"), (All, "topic://b")]);
                allow(&mut operator, &rest).await;
                user.fail(&ask, DENIED).await;
            }
            allow(&mut operator, &rights).await;
            user.succeed(&ask).await;
        }
        let mut admin = Client::of(&server, protocol).await;
        admin.succeed(&send("/queue/a", "last")).await;
        admin.succeed(&subscribe("/queue/a")).await;
        for body in ["1", "2", "3", "last"] {
            assert_eq!(admin.receive().await, body.as_bytes(), "{protocol:?}");
        }
    }
}

#[tokio::test]
async fn a_transaction_is_no_way_around_a_right_and_a_wildcard_gets_only_what_may_be_read() {
    for protocol in BOTH {
        let (server, mut operator) = start().await;
        let mut admin = Client::of(&server, protocol).await;
        admin.succeed(&send("/queue/q.hidden", "hidden")).await;
        admin.succeed(&send("/queue/q.open", "open")).await;
        allow(&mut operator, &[(Read, "q.open")]).await;

        let mut user = Client::open(&server, protocol, USER, 0).await;
        user.succeed(&begin()).await;
        user.fail(&send("/queue/q.open", "smuggled").transacted(), DENIED)
            .await;
        // Whether that fails too or commits nothing, the queue shows.
        drop(user.attempt(&commit()).await);
        user.succeed(&subscribe("/queue/q.*")).await;
        assert_eq!(user.receive().await, b"open");
        admin.succeed(&send("/queue/q.open", "last")).await;
        assert_eq!(user.receive().await, b"last");
        admin.succeed(&subscribe("/queue/q.hidden")).await;
        assert_eq!(admin.receive().await, b"hidden");
    }
}

#[tokio::test]
async fn a_wrong_login_is_told_nothing_and_no_password_is_logged() {
    const WRONG: &str = "not-the-password";
    let (server, _) = start().await;
    for protocol in BOTH {
        let mut reasons = Vec::new();
        for (user, password) in [(USER, WRONG), ("nobody", WRONG), (ADMIN, "")] {
            let mut client = Client::stranger(&server, protocol).await;
            let frames = [
                client.hello(user, password, 0),
                client.encode(&send("/queue/q", "early")),
            ];
            client.send_raw(&frames.concat()).await;
            reasons.push(client.farewell().await.replace(user, ""));
        }
        assert!(
            !reasons[0].is_empty() && reasons[0] == reasons[1],
            "{reasons:?}"
        );
        Client::open(&server, protocol, USER, 0).await;
    }
    let log = server.stop(Stop::Terminate).await.log;
    assert!(!log.contains(WRONG) && !log.contains(&password_of(USER)));
}

#[tokio::test]
async fn a_queue_that_only_has_the_name_of_a_temporary_one_is_not_open_to_all() {
    let (server, _) = start().await;
    let (mut admin, queue) = (amqp::client::Client::of(&server).await, "temp-queue://x");
    admin.succeed(amqp::asks::durable(queue)).await;

    let mut user = Client::open(&server, OpenWire, USER, 0).await;
    for ask in [send("/temp-queue/x", ""), subscribe("/temp-queue/x")] {
        user.fail(&ask, "does not exist").await;
    }
    user.succeed(&Ask::new(Verb::Delete, "/temp-queue/x")).await;
    assert_eq!(admin.count(queue).await, 0);
}

#[tokio::test]
async fn a_wildcard_needs_no_right_to_a_queue_that_has_been_deleted() {
    let (server, mut operator) = start().await;
    let mut admin = Client::of(&server, OpenWire).await;
    for queue in ["/queue/w.gone", "/queue/w.kept"] {
        admin.succeed(&Ask::new(Verb::Create, queue)).await;
    }
    allow(&mut operator, &[(Read, "w.gone"), (Read, "w.kept")]).await;
    let mut user = Client::open(&server, OpenWire, USER, 0).await;
    user.succeed(&subscribe("/queue/w.*")).await;

    let delete = Method::QueueDelete {
        queue: "w.gone",
        if_unused: false,
        if_empty: false,
        no_wait: false,
    };
    amqp::client::Client::of(&server)
        .await
        .succeed(delete)
        .await;
    admin.succeed(&send("/queue/w.kept", "before")).await;
    assert_eq!(user.receive().await, b"before");

    // In one step, so that it never lacks the other right.
    operator
        .create_acls([on_topic(Read, "w.gone").denied(USER)])
        .await;
    admin.succeed(&send("/queue/w.kept", "after")).await;
    assert_eq!(user.receive().await, b"after");
}
