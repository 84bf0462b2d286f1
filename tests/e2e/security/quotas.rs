//! Byte rates. A busy machine only makes things slower, so times are checked only from below.

use std::time::{Duration, Instant};

use corewood_tools::{FetchLimits, Options, Topic};
use corewood_wire::access::Operation::All;
use corewood_wire::kafka::Str;
use corewood_wire::kafka::client_quotas::{
    CLIENT_ID, CONSUMER_BYTE_RATE, PRODUCER_BYTE_RATE, USER,
};

use super::{ANN, start};
use crate::harness::policy::{Entity, on_topic};
use crate::harness::request::{self, AT_ONCE};
use crate::harness::{Server, Session, Setup, batch, secured};

/// In bytes a second.
pub const RATE: usize = 200_000;
/// This is more than a second's burst, so it is throttled however long the client has rested.
const OVER_THE_BURST: usize = RATE + RATE / 20;
const PIECE: usize = RATE / 10;
const FOR_ANN: Entity<'_> = &[(USER, Some(ANN))];

async fn scene() -> (Server, Session, Topic) {
    let (server, mut admin) = start(Setup::new()).await;
    let topic = admin.create_named("t", 1, &[]).await;
    admin.set_rights("*", &[on_topic(All, "t")], &[]).await;
    (server, admin, topic)
}

async fn connect(server: &Server, user: Option<&str>, client: &str) -> Session {
    let options = Options {
        client_id: Str::copied(client),
        ..server.options(user.map(secured::login))
    };
    server.try_connect(&options).await.unwrap()
}

/// Gives the throttle time. The batch is stored in any case.
async fn produce(session: &mut Session, topic: &Topic, bytes: usize) -> i32 {
    let answer = session
        .call(&request::produce(topic, 0, batch::sized(bytes)))
        .await;
    let throttle_time_ms = answer.throttle_time_ms;
    assert!(!request::produced(answer).error_code.is_error());
    throttle_time_ms
}

pub async fn is_throttled(session: &mut Session, topic: &Topic) -> bool {
    produce(session, topic, OVER_THE_BURST).await > 0
}

/// Fetches the first batch, and gives its size and the throttle time.
async fn fetch(session: &mut Session, topic: &Topic) -> (usize, i32) {
    let limits = FetchLimits {
        bytes_max: 1,
        ..AT_ONCE
    };
    let answer = session.call(&request::fetch(topic, 0, 0, limits)).await;
    let throttle_time_ms = answer.throttle_time_ms;
    (
        request::records(&request::fetched(answer)).len(),
        throttle_time_ms,
    )
}

/// The first second is the burst, and each connection's last piece is paid for afterwards.
#[track_caller]
fn assert_paced(began: Instant, pieces: usize, connections: usize) {
    let owed = (pieces - connections) * PIECE - RATE;
    let least = Duration::from_secs_f64(owed as f64 / RATE as f64);
    assert!(
        began.elapsed() >= least,
        "{:?} is less than {least:?}",
        began.elapsed()
    );
}

#[tokio::test]
async fn a_client_is_told_of_its_throttle_and_held_to_it() {
    let (server, mut admin, topic) = scene().await;
    admin
        .set_quota(FOR_ANN, PRODUCER_BYTE_RATE, Some(RATE))
        .await;
    let (mut ann, began) = (server.log_in(ANN).await, Instant::now());
    let throttle_time_ms = produce(&mut ann, &topic, RATE + RATE / 2).await;
    assert!((500..510).contains(&throttle_time_ms), "{throttle_time_ms}");
    assert!(!is_throttled(&mut admin, &topic).await);
    // Whatever it asks next has to wait, but reading has a quota of its own.
    assert_eq!(fetch(&mut ann, &topic).await.1, 0);
    assert!(began.elapsed() >= Duration::from_millis(500));

    admin.set_quota(FOR_ANN, PRODUCER_BYTE_RATE, None).await;
    assert!(!is_throttled(&mut ann, &topic).await);
    admin
        .set_quota(FOR_ANN, CONSUMER_BYTE_RATE, Some(RATE))
        .await;
    assert!(fetch(&mut ann, &topic).await.1 >= 500);
    assert_eq!(fetch(&mut admin, &topic).await.1, 0);
}

#[tokio::test]
async fn a_users_connections_on_all_cores_share_one_rate() {
    let (server, mut admin, topic) = scene().await;
    admin
        .set_quota(FOR_ANN, PRODUCER_BYTE_RATE, Some(RATE))
        .await;
    let sessions = [
        connect(&server, Some(ANN), "one").await,
        connect(&server, Some(ANN), "other").await,
    ];
    let began = Instant::now();
    // Each alone would stay within the burst.
    let writers = sessions.map(async |mut session| {
        for _ in 0..9 {
            produce(&mut session, &topic, PIECE).await;
        }
    });
    futures_util::future::join_all(writers).await;
    assert_paced(began, 18, 2);
}

#[tokio::test]
async fn a_new_connection_for_each_request_gains_nothing() {
    let (server, mut admin, topic) = scene().await;
    for key in [PRODUCER_BYTE_RATE, CONSUMER_BYTE_RATE] {
        admin.set_quota(FOR_ANN, key, Some(RATE)).await;
    }
    let began = Instant::now();
    for _ in 0..17 {
        produce(&mut server.log_in(ANN).await, &topic, PIECE).await;
    }
    assert_paced(began, 17, 1);
    let began = Instant::now();
    for _ in 0..17 {
        assert!(fetch(&mut server.log_in(ANN).await, &topic).await.0 > PIECE);
    }
    assert_paced(began, 17, 1);
}

#[tokio::test]
async fn requests_that_are_sent_without_waiting_are_held_to_the_rate_too() {
    let (server, mut admin, topic) = scene().await;
    admin
        .set_quota(FOR_ANN, PRODUCER_BYTE_RATE, Some(RATE))
        .await;
    let (mut ann, began) = (server.log_in(ANN).await, Instant::now());
    let mut produce = request::produce(&topic, 0, batch::sized(PIECE));
    produce.acks = 0;
    for _ in 0..17 {
        drop(ann.send(&produce).await);
    }
    ann.node_id().await;
    assert_paced(began, 17, 1);
}

#[tokio::test]
async fn the_most_specific_quota_applies() {
    let (server, mut admin, topic) = scene().await;
    let (user, client) = ((USER, Some(ANN)), (CLIENT_ID, Some("app")));
    let (any_user, any_client) = ((USER, None), (CLIENT_ID, None));
    // In Kafka's order, from the last choice to the first. Every other one is too high to feel.
    let entities: [Entity<'_>; 8] = [
        &[any_client],
        &[client],
        &[any_user],
        &[any_user, any_client],
        &[any_user, client],
        &[user],
        &[user, any_client],
        &[user, client],
    ];
    let rates = [RATE, 1000 * RATE].into_iter().cycle();
    let mut ann = connect(&server, Some(ANN), "app").await;
    for (entity, rate) in entities.into_iter().zip(rates) {
        admin
            .set_quota(entity, PRODUCER_BYTE_RATE, Some(rate))
            .await;
        assert_eq!(
            is_throttled(&mut ann, &topic).await,
            rate == RATE,
            "{entity:?}"
        );
    }
    assert!(is_throttled(&mut connect(&server, Some(ANN), "other").await, &topic).await);
}

#[tokio::test]
async fn without_auth_a_quota_holds_for_a_clients_name() {
    let server = Setup::new().start().await;
    let mut other = connect(&server, None, "other").await;
    let topic = other.create_topic(1).await;
    other
        .set_quota(&[(CLIENT_ID, Some("app"))], PRODUCER_BYTE_RATE, Some(RATE))
        .await;
    assert!(is_throttled(&mut connect(&server, None, "app").await, &topic).await);
    assert!(!is_throttled(&mut other, &topic).await);
}
