//! Signatures and rights.

use corewood_wire::access::Operation::{All, Create, Delete, Describe, Read, Write};
use corewood_wire::access::ScramHash;
use corewood_wire::kafka::administer_keys::AdministerKeysRequest;
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::rocketmq::bodies::{self, Topics};
use corewood_wire::rocketmq::request::*;
use corewood_wire::rocketmq::result::{NO_PERMISSION, SUCCESS};
use futures_util::future::join_all;

use super::asks::{self, Ask, GROUP, ROLL_BACK, T, batch_of};
use super::client::{Answer, Client};
use super::setup;
use crate::harness::policy::{Right, delete_password, on_group, on_topic};
use crate::harness::secured::{ADMIN, password_of};
use crate::harness::{Server, Session, Stop};

const USER: &str = "shop";
const KEY: &str = "first-secret-5d2a";

struct Scene {
    server: Server,
    operator: Session,
    admin: Client,
    /// [`USER`], who has no rights at first.
    user: Client,
}

impl Scene {
    /// With one core, a change of the policy holds on every connection once it is answered.
    async fn start(flag: &'static str, value: &str) -> Self {
        let setup = setup().cores(1).with_auth().set(flag, value);
        let server = setup.set("auth", "password,access-key").start().await;
        let mut scene = Self {
            operator: server.connect().await,
            admin: Client::open(&server.log(), Some((ADMIN, &password_of(ADMIN)))).await,
            user: Client::open(&server.log(), Some((USER, KEY))).await,
            server,
        };
        scene.operator.create_named(T.0, 1, &[]).await;
        scene.operator.create_user(USER).await;
        scene.set_key(KEY).await;
        scene
    }

    async fn set_key(&mut self, key: &'static str) {
        let request = AdministerKeysRequest {
            user: Str::copied(USER),
            secret_key: Some(key.into()),
        };
        let answer = self.operator.call(&request).await;
        assert_eq!(answer.error_code, ErrorCode::NONE, "{answer:?}");
    }

    async fn allow(&mut self, rights: &[Right]) {
        self.operator.set_rights(USER, rights, &[]).await;
    }

    /// What a request could have changed.
    async fn state(&mut self) -> Vec<Answer> {
        let mut answers = Vec::new();
        for code in [MAX_OFFSET, QUERY_OFFSET, LIST_CONSUMERS, LIST_TOPICS] {
            answers.push(self.admin.insist(&T.ask(code)).await);
        }
        answers
    }
}

/// A request with `code`, and all the rights that it needs.
fn row(code: i16, half: &Answer) -> (Ask, Vec<Right>) {
    let (topic, group) = (|it| vec![on_topic(it, T.0)], on_group(Read, GROUP));
    let consuming = vec![on_topic(Read, T.0), group.clone()];
    let (named, own) = (T.ask(code), format!("topic-{code}"));
    match code {
        SEND => (T.send("a"), topic(Write)),
        SEND_V2 => (T.send_short(code, b"a"), topic(Write)),
        SEND_BATCH => (T.send_short(code, &batch_of(&[("a", "")])), topic(Write)),
        END_TRANSACTION => (asks::verdict(half, ROLL_BACK), topic(Write)),
        PULL | LITE_PULL => (named.with("queueOffset", 0), consuming),
        QUERY_OFFSET => (named, consuming),
        UPDATE_OFFSET => (T.commit(1), consuming),
        LOCK | UNLOCK => (T.locking(code, "c"), consuming),
        SEND_BACK => {
            let ask = Ask::new(code).with("group", GROUP).with("originTopic", T.0);
            (ask.with("offset", 0).with("delayLevel", -1), consuming)
        }
        SEARCH_OFFSET => (named.with("timestamp", 0), topic(Describe)),
        MAX_OFFSET | MIN_OFFSET | ROUTE => (named, topic(Describe)),
        HEARTBEAT => (asks::consumer_heartbeat("c"), vec![group]),
        LIST_CONSUMERS => (named, vec![group]),
        CREATE_TOPIC => (asks::create(&own), vec![on_topic(Create, &own)]),
        DELETE_TOPIC | FORGET_TOPIC => (named.with("topic", &own), vec![on_topic(Delete, &own)]),
        UNREGISTER => (named.with("clientID", "c"), Vec::new()),
        LIST_TOPICS => (named, Vec::new()),
        _ => panic!("request {code} has no row; say which rights it needs"),
    }
}

#[tokio::test]
async fn every_request_needs_a_signature_and_just_its_rights() {
    let mut scene = Scene::start("auto-create-topics", "false").await;
    let before = [T.send("a"), T.commit(0), asks::consumer_heartbeat("admin")];
    let doomed = [DELETE_TOPIC, FORGET_TOPIC].map(|it| asks::create(&format!("topic-{it}")));
    for ask in before.iter().chain(&doomed) {
        scene.admin.succeed(ask).await;
    }
    let half = scene.admin.succeed(&T.send_half("half")).await;
    let mut strangers = Vec::new();
    for keys in [None, Some((USER, "wrong")), Some(("nobody", KEY))] {
        strangers.push(Client::open(&scene.server.log(), keys).await);
    }

    for &(code, _) in ALL {
        let ((ask, rights), state) = (row(code, &half), scene.state().await);
        assert_eq!(ask.code, code);
        for lacking in &rights {
            let mut rest = vec![on_topic(All, "other"), on_group(All, "other")];
            rest.extend(rights.iter().filter(|&it| it != lacking).cloned());
            // It comes with most rights, and must not stand in for any.
            rest.extend(
                (lacking.0 != Describe).then(|| Right(Describe, lacking.1, lacking.2.clone())),
            );
            scene.allow(&rest).await;
            let answer = scene.user.call(&ask).await;
            assert_eq!(answer.code, NO_PERMISSION, "{code} without {lacking:?}");
            assert!(answer.remark.contains(&format!("{:?}", lacking.2)));
        }
        scene.allow(&rights).await;
        // All at once, since such a refusal is slow on purpose.
        let calls = strangers.iter_mut().map(|it| it.call(&ask));
        for answer in join_all(calls).await {
            assert_eq!(answer.code, NO_PERMISSION, "{code}");
        }
        assert_eq!(scene.state().await, state, "{code} has had an effect");
        scene.user.succeed(&ask).await;
    }

    scene.allow(&[on_topic(Describe, T.0)]).await;
    let listed = scene.user.succeed(&Ask::new(LIST_TOPICS)).await;
    assert_eq!(bodies::decode::<Topics>(&listed.body).unwrap().names, [T.0]);
    // It needs no right because it does nothing for one who is not in the group.
    let state = scene.state().await;
    let eviction = T.ask(UNREGISTER).with("clientID", "admin");
    scene.user.succeed(&eviction).await;
    assert_eq!(scene.state().await, state);
}

#[tokio::test]
async fn an_open_connection_loses_a_changed_key_or_a_deleted_user_and_no_key_is_logged() {
    const NEW_KEY: &str = "second-secret-90be";
    let (mut scene, send) = (Scene::start("log-level", "trace").await, T.send("a"));
    scene.allow(&[on_topic(Write, T.0)]).await;
    scene.user.succeed(&send).await;
    scene.set_key(NEW_KEY).await;
    assert_eq!(scene.user.call(&send).await.code, NO_PERMISSION);

    // A connection that has had a signed request is not logged in by that.
    let mut client = Client::of(&scene.server).await;
    let signed = send.command().signed(USER, NEW_KEY.as_bytes());
    let sound = signed.encode();
    let mut altered = sound.clone();
    *altered.last_mut().unwrap() ^= 1;
    for (frame, code) in [
        (&sound, SUCCESS),
        (&altered, NO_PERMISSION),
        (&sound, SUCCESS),
    ] {
        client.connection.send_raw(frame).await.unwrap();
        assert_eq!(client.receive().await.code, code);
        assert_eq!(client.call(&send).await.code, NO_PERMISSION);
    }

    let mut client = Client::open(&scene.server.log(), Some((USER, NEW_KEY))).await;
    client.succeed(&send).await;
    let deletion = delete_password(USER, ScramHash::Sha256);
    scene.operator.alter_user(deletion).await;
    assert_eq!(client.call(&send).await.code, NO_PERMISSION);
    scene.operator.create_user(USER).await;
    let answer = client.call(&send).await;
    assert_eq!(answer.code, NO_PERMISSION, "a namesake has the old key");

    let log = scene.server.stop(Stop::Terminate).await.log;
    for secret in [KEY, NEW_KEY, &password_of(ADMIN)] {
        let numbers = format!("{:?}", secret.as_bytes());
        assert!(!log.contains(secret) && !log.contains(numbers.trim_matches(['[', ']'])));
    }
}

#[tokio::test]
async fn a_check_goes_only_to_a_producer_that_may_write_the_topic() {
    let mut scene = Scene::start("rocketmq-check-interval", "50ms").await;
    scene.allow(&[on_topic(Read, T.0)]).await;
    scene.user.succeed(&asks::producer_heartbeat("c")).await;
    scene.admin.succeed(&T.send_half("private")).await;
    // The producers of a group are asked in turn.
    for _ in 0..3 {
        assert_eq!(scene.admin.receive().await.code, CHECK_TRANSACTION);
    }
    scene.user.succeed(&Ask::new(LIST_TOPICS)).await;
    assert!(!scene.user.connection.has_frame());

    scene.allow(&[on_topic(Write, T.0)]).await;
    assert_eq!(scene.user.receive().await.bodies(), ["private"]);
}
