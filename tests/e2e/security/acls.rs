//! How rules are matched, when they take effect, and what they keep hidden.

use corewood_tools::{Login, Mechanism};
use corewood_wire::TopicId;
use corewood_wire::access::Operation::{
    All, Alter, AlterConfigs, Create, Delete, Describe, DescribeConfigs, Read, Write,
};
use corewood_wire::access::{Operation, PatternKind, ScramHash, WILDCARD};
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::acls::{AclCreation, CreateAclsRequest};
use corewood_wire::kafka::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest;
use corewood_wire::kafka::init_producer_id::InitProducerIdRequest;
use corewood_wire::kafka::list_offsets::LATEST;
use corewood_wire::kafka::metadata::MetadataRequest;
use corewood_wire::kafka::share_fetch::acknowledge::ACCEPT;

use super::{ANN, start};
use crate::harness::configs::Resource;
use crate::harness::incremental::{self, Incremental};
use crate::harness::policy::{self, on_cluster, on_group, on_topic};
use crate::harness::relay::Relay;
use crate::harness::request::{self, UNTIL_WOKEN, creatable};
use crate::harness::secured::{self, ADMIN};
use crate::harness::{Session, Setup, Worker, batch, eventually, only};

const REFUSED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

fn prefixed(rule: AclCreation) -> AclCreation {
    AclCreation {
        resource_pattern_type: PatternKind::Prefixed.code(),
        ..rule
    }
}

async fn visible_topics(session: &mut Session) -> String {
    let all = MetadataRequest {
        topics: None,
        ..Default::default()
    };
    let topics = session.call(&all).await.topics.into_iter();
    let mut names = Vec::from_iter(topics.map(|it| it.name.unwrap().to_string()));
    names.retain(|it| !it.starts_with("__"));
    names.sort();
    names.join(" ")
}

#[tokio::test]
async fn rules_match_by_name_prefix_and_wildcard_and_a_denial_wins() {
    let (server, mut admin) = start(Setup::new()).await;
    for name in ["a", "ab", "abc", "b"] {
        admin.create_named(name, 1, &[]).await;
    }
    let allow = |name| on_topic(Describe, name).allowed(ANN);
    let deny = |name| on_topic(Describe, name).denied(ANN);
    let all = || allow(WILDCARD);
    let cases = [
        (vec![], ""),
        (vec![allow("ab")], "ab"),
        (vec![allow("AB"), allow("a*")], ""),
        (vec![prefixed(allow("ab"))], "ab abc"),
        (vec![all()], "a ab abc b"),
        (vec![all(), deny("ab")], "a abc b"),
        (vec![all(), prefixed(deny("ab"))], "a b"),
        (vec![allow("abc"), allow("b"), prefixed(deny("a"))], "b"),
        (vec![allow("a"), deny(WILDCARD)], ""),
        (vec![allow("a"), on_topic(All, "a").denied(ANN)], ""),
        (vec![on_topic(Describe, "b").allowed(WILDCARD)], "b"),
        (
            vec![all(), on_topic(Describe, "b").denied(WILDCARD)],
            "a ab abc",
        ),
        (vec![on_topic(Describe, "b").allowed("anne")], ""),
        (
            vec![
                on_group(All, WILDCARD).allowed(ANN),
                on_cluster(All).allowed(ANN),
            ],
            "",
        ),
    ];
    // One on each core.
    let mut sessions = [server.log_in(ANN).await, server.log_in(ANN).await];
    for (rules, visible) in cases {
        admin.revoke_all(ANN).await;
        admin.revoke_all(WILDCARD).await;
        admin.create_acls(rules.clone()).await;
        for session in &mut sessions {
            assert_eq!(visible_topics(session).await, visible, "{rules:?}");
        }
    }
}

#[tokio::test]
async fn an_allowance_implies_describing_and_a_denial_does_not() {
    let (server, mut admin) = start(Setup::new()).await;
    admin.create_named("t", 1, &[]).await;
    let mut ann = server.log_in(ANN).await;
    let cases: [(&[Operation], &[Operation], [bool; 2]); 11] = [
        (&[Read], &[], [true, false]),
        (&[Write], &[], [true, false]),
        (&[Delete], &[], [true, false]),
        (&[Alter], &[], [true, false]),
        (&[Create], &[], [false, false]),
        (&[DescribeConfigs], &[], [false, true]),
        (&[AlterConfigs], &[], [false, true]),
        (&[All], &[], [true, true]),
        (
            &[All],
            &[Read, Write, Delete, Alter, AlterConfigs],
            [true, true],
        ),
        (&[All], &[Describe], [false, true]),
        (&[Read, AlterConfigs], &[DescribeConfigs], [true, false]),
    ];
    for (allowed, denied, expected) in cases {
        let rights = |all: &[Operation]| Vec::from_iter(all.iter().map(|&it| on_topic(it, "t")));
        admin
            .set_rights(ANN, &rights(allowed), &rights(denied))
            .await;
        let settings = only(ann.call(&Resource::topic("t").describe(None)).await.results);
        let codes = [ann.describe("t").await.error_code, settings.error_code];
        assert_eq!(
            codes.map(|it| it != REFUSED),
            expected,
            "{allowed:?} but not {denied:?}"
        );
    }
}

#[tokio::test]
async fn the_operations_that_a_user_is_told_of_are_those_that_it_may_do() {
    let (server, mut admin) = start(Setup::new()).await;
    admin.create_named("t", 1, &[]).await;
    admin.set_rights(ANN, &[on_topic(Write, "t")], &[]).await;
    let mut asking = request::metadata(&["t"]);
    asking.include_topic_authorized_operations = true;
    let topic = only(server.log_in(ANN).await.call(&asking).await.topics);
    assert_eq!(
        topic.topic_authorized_operations,
        (1 << Write.code()) | (1 << Describe.code())
    );
}

#[tokio::test]
async fn a_rule_for_a_host_holds_only_for_connections_from_there() {
    let (server, mut admin) = start(Setup::new()).await;
    for name in ["allowed", "denied"] {
        admin.create_named(name, 1, &[]).await;
    }
    let from_afar = |rule| AclCreation {
        host: "127.0.0.2".into(),
        ..rule
    };
    let rules = [
        from_afar(on_topic(Describe, "allowed").allowed(ANN)),
        from_afar(on_topic(Describe, "denied").denied(ANN)),
        on_topic(Describe, "denied").allowed(ANN),
    ];
    admin.create_acls(rules).await;
    let relay = Relay::start("127.0.0.2", server.address()).await;
    let mut afar = Session::open(&relay.address, &server.options(Some(secured::login(ANN)))).await;
    assert_eq!(visible_topics(&mut afar).await, "allowed");
    assert_eq!(
        visible_topics(&mut server.log_in(ANN).await).await,
        "denied"
    );
}

#[tokio::test]
async fn no_rule_binds_a_super_user() {
    let (server, mut admin) = start(Setup::new().set("super-users", "root,ann")).await;
    admin.create_named("t", 1, &[]).await;
    admin.set_rights(WILDCARD, &[], &policy::everything()).await;
    for user in [ADMIN, ANN] {
        assert_eq!(visible_topics(&mut server.log_in(user).await).await, "t");
    }
}

#[tokio::test]
async fn one_request_is_served_for_some_topics_and_refused_for_others() {
    let (server, mut admin) = start(Setup::new()).await;
    let hers = admin.create_named("hers", 1, &[]).await;
    let theirs = admin.create_named("theirs", 1, &[]).await;
    admin.set_rights(ANN, &[on_topic(Write, "hers")], &[]).await;
    let mut produce = request::produce(&theirs, 0, batch::of(&["hello"]));
    produce
        .topic_data
        .extend(request::produce(&hers, 0, batch::of(&["hello"])).topic_data);
    let mut ann = server.log_in(ANN).await;
    for answer in ann.call(&produce).await.responses {
        let is_refused = only(answer.partition_responses).error_code == REFUSED;
        assert_eq!(is_refused, answer.topic_id == theirs.id);
    }
    // With no answer to carry the refusal, only a close can tell the client.
    produce.acks = 0;
    drop(ann.send(&produce).await);
    ann.assert_closed("a refused write without acks").await;
    assert_eq!(admin.read_values(&hers, 0).await[0], "hello");
    assert_eq!(admin.read_values(&theirs, 0).await, [""; 0]);
}

#[tokio::test]
async fn whoever_may_write_some_topic_gets_a_producer_id() {
    let (server, mut admin) = start(Setup::new()).await;
    let request = InitProducerIdRequest {
        transactional_id: None,
        ..Default::default()
    };
    let (mut ann, writing) = (server.log_in(ANN).await, [on_topic(Write, "t")]);
    admin.set_rights(ANN, &writing, &[]).await;
    ann.producer_id().await;
    for (allowed, denied) in [(&[on_topic(Read, "t")], &[][..]), (&writing, &writing)] {
        admin.set_rights(ANN, allowed, denied).await;
        assert_eq!(
            ann.call(&request).await.error_code,
            ErrorCode::CLUSTER_AUTHORIZATION_FAILED
        );
    }
}

#[tokio::test]
async fn a_revocation_holds_in_an_open_fetch_session() {
    let (server, mut admin) = start(Setup::new()).await;
    let (topic, reading) = (admin.create_named("t", 1, &[]).await, [on_topic(Read, "t")]);
    admin.set_rights(ANN, &reading, &[]).await;
    let mut ann = server.log_in(ANN).await;
    let mut fetcher = Incremental::open(&mut ann, &topic).await;
    admin.append(&topic, 0, batch::of(&["before"])).await;
    assert_eq!(fetcher.poll(&mut ann, &[]).await, ["0: before"]);
    assert_eq!(fetcher.poll(&mut ann, &[(0, 1)]).await, [""; 0]);

    admin.revoke_all(ANN).await;
    admin.append(&topic, 0, batch::of(&["after"])).await;
    let news = incremental::news(ann.call(&fetcher.next(&[], UNTIL_WOKEN)).await);
    assert_eq!(news, ["0: TOPIC_AUTHORIZATION_FAILED"]);
    assert_eq!(fetcher.poll(&mut ann, &[]).await, news);

    admin.set_rights(ANN, &reading, &[]).await;
    assert_eq!(fetcher.poll(&mut ann, &[]).await, ["0: after"]);
}

#[tokio::test]
async fn a_revocation_holds_for_a_message_that_a_worker_has_taken() {
    let (server, mut admin) = start(Setup::new()).await;
    let topic = admin.create_named("t", 1, &[]).await;
    admin.append(&topic, 0, batch::of(&["job"])).await;
    admin.configure_queue("q", &[]).await;
    let rights = [on_group(Read, "q"), on_topic(Read, "t")];
    admin.set_rights(ANN, &rights, &[]).await;
    let mut worker = Worker::new(server.log_in(ANN).await, "q", &topic);
    assert_eq!(worker.wait_for(1).await.len(), 1);

    admin.set_rights(ANN, &rights[..1], &[]).await;
    assert_eq!(worker.try_settle([0], ACCEPT).await, REFUSED);
    drop(worker);
    let mut other = Worker::new(admin, "q", &topic);
    assert_eq!(other.wait_for(1).await, [(0, "job".to_owned(), 2)]);
}

#[tokio::test]
async fn a_pattern_gives_a_member_no_topic_that_it_may_not_describe() {
    let (server, mut admin) = start(Setup::new().set("initial-rebalance-delay", "0s")).await;
    let hers = admin.create_named("t-hers", 1, &[]).await;
    admin.create_named("t-theirs", 1, &[]).await;
    admin
        .set_rights(ANN, &[on_group(Read, "g"), on_topic(Read, "t-hers")], &[])
        .await;
    let join = ConsumerGroupHeartbeatRequest {
        group_id: "g".into(),
        member_id: "m".into(),
        rebalance_timeout_ms: 300_000,
        subscribed_topic_regex: Some("t-.*".into()),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    let mut ann = server.log_in(ANN).await;
    let assigned = eventually("an assignment", async || {
        let assigned = ann.call(&join).await.assignment.0?.topic_partitions;
        Some(assigned).filter(|it| !it.is_empty())
    });
    assert_eq!(only(assigned.await).topic_id, hers.id);
}

#[tokio::test]
async fn a_hidden_topic_is_answered_like_one_that_does_not_exist() {
    let (server, mut admin) = start(Setup::new()).await;
    let topic = admin.create_named("t", 1, &[]).await;
    let mut ann = server.log_in(ANN).await;
    let mut ask = async || {
        let (produce, fetch) = (
            request::produce(&topic, 0, batch::of(&["x"])),
            request::fetch(&topic, 0, 0, UNTIL_WOKEN),
        );
        [
            format!("{:?}", ann.describe("t").await),
            format!("{:?}", ann.call_version(12, &produce).await),
            format!("{:?}", ann.call_version(12, &fetch).await),
            format!("{:?}", ann.list_offset(&topic, 0, LATEST).await),
            format!("{:?}", ann.list_offset(&topic, 7, LATEST).await),
            format!("{:?}", ann.try_create(creatable("t", 1, &[])).await),
            format!("{:?}", ann.call(&request::create_partitions("t", 1)).await),
            format!(
                "{:?}",
                ann.call(&request::delete_records(&topic, 0, 0)).await
            ),
            format!("{:?}", ann.call(&request::delete_topic("t")).await),
            format!("{:?}", ann.call(&Resource::topic("t").describe(None)).await),
            format!("{:?}", ann.call(&Resource::topic("t").replace(&[])).await),
        ]
    };
    let hidden = ask().await;
    admin.delete_topic("t").await;
    assert_eq!(hidden, ask().await);
    for answer in hidden {
        assert!(answer.contains("TOPIC_AUTHORIZATION_FAILED"), "{answer}");
    }
}

#[tokio::test]
async fn a_topics_id_does_not_give_away_its_name() {
    let (server, mut admin) = start(Setup::new()).await;
    let topic = admin.create_named("t", 1, &[]).await;
    let mut delete = request::delete_topic("t");
    (delete.topics[0].name, delete.topics[0].topic_id) = (None, topic.id);
    let mut ann = server.log_in(ANN).await;
    let answer = only(ann.call(&delete).await.responses);
    assert!(!format!("{answer:?}").contains("\"t\""), "{answer:?}");
    assert_eq!((answer.error_code, answer.name), (REFUSED, None));
    assert_eq!(ann.describe("t").await.topic_id, TopicId::default());
}

#[tokio::test]
async fn a_topic_is_created_on_first_use_only_for_whoever_may_create_it() {
    let (server, mut admin) = start(Setup::new()).await;
    let mut ann = server.log_in(ANN).await;
    let cases = [
        ("a", vec![on_topic(Write, "a")], REFUSED),
        ("b", vec![on_topic(Create, "b")], REFUSED),
        (
            "c",
            vec![on_topic(Write, "c"), on_topic(Create, "c")],
            ErrorCode::NONE,
        ),
        (
            "d",
            vec![on_topic(Write, "d"), on_cluster(Create)],
            ErrorCode::NONE,
        ),
    ];
    for (name, rights, code) in cases {
        admin.set_rights(ANN, &rights, &[]).await;
        let answer = only(ann.call(&request::metadata_creating(name)).await.topics);
        assert_eq!(answer.error_code, code, "{rights:?}");
    }
    assert_eq!(visible_topics(&mut admin).await, "c d");
}

#[tokio::test]
async fn a_new_topics_settings_are_shown_only_to_whoever_may_describe_them() {
    let (server, mut admin) = start(Setup::new()).await;
    admin
        .set_rights(
            ANN,
            &[on_cluster(Create), on_topic(DescribeConfigs, "open")],
            &[],
        )
        .await;
    let mut ann = server.log_in(ANN).await;
    for (name, code) in [("open", ErrorCode::NONE), ("closed", REFUSED)] {
        let created = ann.try_create(creatable(name, 1, &[])).await;
        assert_eq!(
            (created.error_code, created.topic_config_error_code),
            (ErrorCode::NONE, code)
        );
        assert_eq!(
            created.configs.unwrap_or_default().is_empty(),
            code == REFUSED
        );
    }
}

#[tokio::test]
async fn a_user_is_disconnected_when_its_last_password_goes() {
    let (server, mut admin) = start(Setup::new()).await;
    admin
        .alter_user(policy::set_password(ANN, ScramHash::Sha512, "other"))
        .await;
    let mut ann = server.log_in(ANN).await;
    admin
        .alter_user(policy::delete_password(ANN, ScramHash::Sha256))
        .await;
    ann.node_id().await;
    let mut idle = server
        .try_connect(&server.options(Some(Login::new(Mechanism::Plain, ANN, "other"))))
        .await
        .unwrap();

    admin
        .alter_user(policy::delete_password(ANN, ScramHash::Sha512))
        .await;
    drop(ann.connection.send(&request::metadata(&[])).await);
    ann.assert_closed("its user's deletion").await;
    let again = server
        .try_connect(&server.options(Some(secured::login(ANN))))
        .await;
    assert!(again.is_err());

    admin.create_user(ANN).await;
    drop(idle.connection.send(&request::metadata(&[])).await);
    idle.assert_closed("its name has gone to a new user").await;
}

#[tokio::test]
async fn without_auth_no_rule_or_user_is_taken_that_would_have_no_effect() {
    let server = Setup::new().start().await;
    let mut anybody = server.connect().await;
    let creations = vec![on_topic(All, WILDCARD).denied(WILDCARD)];
    let user = policy::set_password(ANN, ScramHash::Sha256, "any");
    let codes = [
        only(anybody.call(&CreateAclsRequest { creations }).await.results).error_code,
        anybody.call(&policy::describe_acls(ANN)).await.error_code,
        only(anybody.call(&policy::delete_acls(ANN)).await.filter_results).error_code,
        only(anybody.call(&user).await.results).error_code,
    ];
    assert_eq!(codes, [ErrorCode::SECURITY_DISABLED; 4]);
}
