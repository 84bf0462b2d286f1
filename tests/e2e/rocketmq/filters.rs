//! SQL92 filters, as each kind of client tells of them.

use corewood_wire::rocketmq::bodies::{self, Consumer, FilterCheck, Heartbeat, Subscription};
use corewood_wire::rocketmq::request::CHECK_FILTER;
use corewood_wire::rocketmq::result::{BAD_FILTER, NO_SUBSCRIPTION, NOTHING_MATCHED};

use super::asks::{self, Ask, GROUP, T};
use super::client::Client;
use super::setup;
use crate::harness::{KIB, Server};

const DEAR: &str = "price > 9 AND TAGS = 'a=b'";

fn subscription(language: &str, expression: &str) -> Subscription {
    Subscription {
        topic: T.0.into(),
        expression: expression.into(),
        language: language.into(),
        version: 7,
    }
}

fn heartbeat(language: &str, expression: &str) -> Ask {
    asks::beat(&Heartbeat {
        client: "c".into(),
        consumers: vec![Consumer {
            group: GROUP.into(),
            subscriptions: vec![subscription(language, expression)],
            ..Consumer::default()
        }],
        producers: Vec::new(),
    })
}

fn java_pull(language: &str, version: i64) -> Ask {
    let pull = T.pull(0).with("maxMsgBytes", 256 * KIB);
    pull.with("expressionType", language)
        .with("subVersion", version)
}

fn go_pull() -> Ask {
    java_pull("TAG", 0).without("maxMsgBytes")
}

fn carrying(pull: Ask, expression: &str) -> Ask {
    pull.with("sysFlag", 4).with("subscription", expression)
}

async fn stocked(server: &Server) -> Client {
    let mut client = Client::with_topic(server).await;
    for (price, tag) in [("9", "a=b"), ("10", "a=b"), ("much", "a=b"), ("11", "c")] {
        client
            .succeed(&T.send_with(price, &[("price", price), ("TAGS", tag)]))
            .await;
    }
    client
}

#[tokio::test]
async fn a_pull_gets_nothing_until_its_filter_is_known_and_then_what_passes() {
    let server = setup().start().await;
    let mut client = stocked(&server).await;
    let whole = carrying(java_pull("SQL92", 7), DEAR);
    assert_eq!(client.succeed(&whole).await.bodies(), ["10"]);

    let pulls = [java_pull("SQL92", 7), go_pull(), carrying(go_pull(), DEAR)];
    for pull in &pulls {
        assert_eq!(client.call(pull).await.code, NO_SUBSCRIPTION, "{pull:?}");
    }
    client.succeed(&heartbeat("SQL92", DEAR)).await;
    for pull in &pulls {
        let answer = client.succeed(pull).await;
        assert_eq!(answer.bodies(), ["10"], "{pull:?}");
        assert_eq!(answer.number("nextBeginOffset"), 4);
    }
    for newer in [java_pull("SQL92", 8), carrying(go_pull(), "price < 10")] {
        assert_eq!(client.call(&newer).await.code, NO_SUBSCRIPTION, "{newer:?}");
    }
}

#[tokio::test]
async fn tags_need_no_heartbeat_unless_they_could_be_sql() {
    let server = setup().start().await;
    let mut client = stocked(&server).await;
    for (pull, count) in [
        (java_pull("TAG", 7), 4),
        (carrying(java_pull("TAG", 0), "a=b"), 3),
        (carrying(go_pull(), "c"), 1),
        (carrying(go_pull(), "a=b || c"), 4),
    ] {
        assert_eq!(
            client.succeed(&pull).await.bodies().len(),
            count,
            "{pull:?}"
        );
    }
    let doubtful = carrying(go_pull(), "a=b");
    assert_eq!(client.call(&doubtful).await.code, NO_SUBSCRIPTION);
    client.succeed(&heartbeat("TAG", "a=b")).await;
    assert_eq!(client.succeed(&doubtful).await.bodies().len(), 3);
}

#[tokio::test]
async fn a_wrong_filter_is_refused_with_its_mistake_however_it_comes() {
    let server = setup().start().await;
    let mut client = stocked(&server).await;
    let check = |text: &str| {
        let subscription = subscription("SQL92", text);
        Ask::new(CHECK_FILTER).with_body(&bodies::encode(&FilterCheck { subscription }))
    };
    client.succeed(&check(DEAR)).await;
    for (text, phrase) in [
        ("price >".into(), "character 8"),
        ("(".repeat(33), "32 deep"),
        ("a".repeat(4 * KIB + 1), "4096 bytes"),
    ] {
        client.succeed(&heartbeat("SQL92", &text)).await;
        let whole = carrying(java_pull("SQL92", 8), &text);
        for ask in [check(&text), whole, go_pull(), carrying(go_pull(), &text)] {
            let answer = client.call(&ask).await;
            assert!(
                answer.code == BAD_FILTER && answer.remark.contains(phrase),
                "{answer:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_costly_filter_takes_several_pulls_and_misses_nothing() {
    let server = setup().start().await;
    let (mut client, long) = (Client::with_topic(&server).await, "x".repeat(30 * KIB));
    for text in [&long, &long, "wanted"] {
        client.succeed(&T.send_with("body", &[("a", text)])).await;
    }
    let costly = "a LIKE '%x_y%' OR ".repeat(200) + "a = 'wanted'";
    let pull = |offset| carrying(java_pull("SQL92", 7), &costly).with("queueOffset", offset);
    for offset in 0..2 {
        let answer = client.call(&pull(offset)).await;
        assert_eq!(
            (answer.code, answer.number("nextBeginOffset")),
            (NOTHING_MATCHED, offset + 1)
        );
    }
    assert_eq!(client.succeed(&pull(2)).await.bodies(), ["body"]);
}
