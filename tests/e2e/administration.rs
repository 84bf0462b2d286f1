//! Administration that a shared broker cannot be put through: its own settings, and restarts.

use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::configs::operation::{APPEND, SUBTRACT};
use corewood_wire::kafka::configs::{resource, source};
use corewood_wire::kafka::describe_log_dirs::DescribeLogDirsRequest;

use crate::harness::configs::{Resource, set, unset};
use crate::harness::request::{creatable, create_partitions};
use crate::harness::{KIB, Session, Setup, Stop, batch, only};

const THIS_BROKER: Resource<'_> = Resource(resource::BROKER, "1");
const ALL_BROKERS: Resource<'_> = Resource::ALL_BROKERS;

/// Every value of a setting with its source, from the one in force on.
async fn layers(session: &mut Session, resource: Resource<'_>, name: &str) -> Vec<(String, i8)> {
    let setting = only(session.settings(resource, Some(&[name])).await);
    let first = &setting.synonyms[0];
    assert_eq!(
        (&setting.value, setting.config_source),
        (&first.value, first.source)
    );
    let synonyms = setting.synonyms.into_iter();
    Vec::from_iter(synonyms.map(|it| (it.value.unwrap().to_string(), it.source)))
}

#[tokio::test]
async fn each_layer_governs_until_it_is_removed_and_outlasts_a_restart() {
    let setup = Setup::new().cores(2).set("batch-size-max", "4KiB");
    let mut server = setup.start().await;
    let mut session = server.connect().await;
    let topic = session.create_topic(2).await;
    let changeable = [
        (Resource::topic(&topic.name), "max.message.bytes", "1024"),
        (THIS_BROKER, "message.max.bytes", "2048"),
        (ALL_BROKERS, "message.max.bytes", "3072"),
    ];
    for (resource, name, value) in changeable {
        session.edit(resource, &[set(name, value)]).await;
    }
    let all = [
        ("1024", source::TOPIC),
        ("2048", source::DYNAMIC_BROKER),
        ("3072", source::DYNAMIC_DEFAULT_BROKER),
        ("4096", source::STATIC_BROKER),
        ("1048588", source::DEFAULT),
    ];
    let all = all.map(|(value, source)| (value.to_owned(), source));

    for removed in 0..=changeable.len() {
        for restarts in [false, true] {
            if restarts {
                server = server.restart(Stop::Kill).await;
            }
            // Connections and partitions are dealt to the cores in turn.
            for partition in 0..2 {
                session = server.connect().await;
                let (resource, name, _) = changeable[0];
                assert_eq!(layers(&mut session, resource, name).await, all[removed..]);
                let limit = (removed + 1) * KIB;
                session
                    .append(&topic, partition, batch::sized(limit - 100))
                    .await;
                let refused = session
                    .produce(&topic, partition, batch::sized(limit))
                    .await;
                assert_eq!(refused.error_code, ErrorCode::MESSAGE_TOO_LARGE);
            }
        }
        let of_broker = layers(&mut session, THIS_BROKER, "message.max.bytes").await;
        assert_eq!(of_broker, all[removed.max(1)..]);
        if let Some(&(resource, name, _)) = changeable.get(removed) {
            session.edit(resource, &[unset(name)]).await;
        }
    }
}

#[tokio::test]
async fn a_new_topic_follows_the_defaults_without_making_them_its_own() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let defaults = [set("log.retention.ms", "5"), set("log.roll.ms", "6")];
    session.edit(ALL_BROKERS, &defaults).await;
    let created = session.try_create(creatable("new", 1, &[])).await;
    let mut settings = created.configs.unwrap();
    settings.retain(|it| it.config_source == source::DYNAMIC_DEFAULT_BROKER);
    let names = Vec::from_iter(settings.iter().map(|it| &*it.name));
    assert_eq!(names, ["retention.ms", "segment.ms"]);

    let replace = ALL_BROKERS.replace(&[("log.roll.ms", "7")]);
    let answer = only(session.call(&replace).await.responses);
    assert_eq!(answer.error_code, ErrorCode::NONE);
    let left = only(session.settings(ALL_BROKERS, None).await);
    assert_eq!(
        (&*left.name, left.value.as_deref()),
        ("log.roll.ms", Some("7"))
    );
    let topic = Resource::topic("new");
    assert_eq!(session.setting(topic, "segment.ms").await.0, "7");
    assert_eq!(
        session.setting(topic, "retention.ms").await.1,
        source::DEFAULT
    );
}

#[tokio::test]
async fn a_list_starts_from_the_layers_beneath_it() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let name = session.create_topic(1).await.name;
    let (topic, policy) = (Resource::topic(&name), "log.cleanup.policy");
    session
        .edit(THIS_BROKER, &[(policy, SUBTRACT, "delete")])
        .await;
    session
        .edit(ALL_BROKERS, &[(policy, APPEND, "compact")])
        .await;
    session
        .edit(topic, &[("cleanup.policy", APPEND, "compact")])
        .await;
    let layers = layers(&mut session, topic, "cleanup.policy").await;
    let values = Vec::from_iter(layers.iter().map(|layer| &layer.0));
    assert_eq!(values, ["compact", "", "delete,compact", "delete"]);
}

#[tokio::test]
async fn a_broker_setting_that_cannot_take_effect_is_refused() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let given = [("max.compaction.lag.ms", "1000")];
    session.create_named("hasty", 1, &given).await;
    for resource in [THIS_BROKER, ALL_BROKERS] {
        for (name, value, cause) in [
            ("log.retention.ms", "soon", "log.retention.ms"),
            ("log.cleaner.min.compaction.lag.ms", "1001", "hasty"),
            ("retention.ms", "1", "log.retention.ms"),
            ("num.partitions", "2", "num.partitions"),
        ] {
            let request = resource.edit(&[set("log.roll.ms", "5"), set(name, value)]);
            let answer = only(session.call(&request).await.responses);
            assert_eq!(answer.error_code, ErrorCode::INVALID_REQUEST, "{name}");
            let message = answer.error_message.unwrap();
            assert!(message.contains(cause), "{message}");
        }
        let mut trial = resource.edit(&[set("log.roll.ms", "5")]);
        trial.validate_only = true;
        let answer = only(session.call(&trial).await.responses);
        assert_eq!(answer.error_code, ErrorCode::NONE);
    }
    for other in [
        Resource(resource::BROKER, "2"),
        Resource(resource::BROKER_LOGGER, "1"),
        Resource(resource::CLIENT_METRICS, "readers"),
    ] {
        let code = session.try_edit(other, &[set("log.roll.ms", "5")]).await;
        assert_eq!(code, ErrorCode::INVALID_REQUEST, "{other:?}");
    }
    let (_, source) = session.setting(THIS_BROKER, "log.roll.ms").await;
    assert_eq!(source, source::DEFAULT);
}

#[tokio::test]
async fn a_deleted_topic_takes_its_settings_along() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let topic = Resource::topic("twice");
    session.create_named("twice", 1, &[]).await;
    session.edit(topic, &[set("segment.ms", "5")]).await;
    session.delete_topic("twice").await;
    session.create_named("twice", 1, &[]).await;
    assert_eq!(
        session.setting(topic, "segment.ms").await.1,
        source::DEFAULT
    );
}

#[tokio::test]
async fn new_partitions_serve_at_once_on_every_core_and_after_a_restart() {
    for stop in [Stop::Kill, Stop::Terminate] {
        let server = Setup::new().cores(2).start().await;
        let mut sessions = [server.connect().await, server.connect().await];
        let topic = sessions[0].create_topic(1).await;
        let grow = create_partitions(&topic.name, 4);
        let result = only(sessions[0].call(&grow).await.results);
        assert_eq!(result.error_code, ErrorCode::NONE);
        for session in sessions.iter_mut().rev() {
            // The last stays empty.
            for partition in 0..3 {
                session.append(&topic, partition, batch::of(&["x"])).await;
            }
        }

        let server = server.restart(stop).await;
        let mut session = server.connect().await;
        assert_eq!(session.describe(&topic.name).await.partitions.len(), 4);
        let all = DescribeLogDirsRequest { topics: None };
        let directory = only(session.call(&all).await.results);
        assert_eq!(
            directory.log_dir,
            server.setup().data_dir().to_str().unwrap()
        );
        let described = only(directory.topics).partitions;
        for (partition, records) in (0..).zip([2, 2, 2, 0]) {
            let log = session.read_log(&topic, partition).await;
            assert_eq!(batch::values(&log).len(), records);
            assert_eq!(
                described[partition as usize].partition_size,
                log.len() as i64
            );
        }
        session.append(&topic, 3, batch::of(&["x"])).await;
    }
}

#[tokio::test]
async fn new_partitions_count_against_the_limits() {
    let server = Setup::new().set("partitions-max", "10").start().await;
    let mut session = server.connect().await;
    let topic = session.create_topic(6).await;
    for (count, expected) in [
        (i32::MAX, ErrorCode::INVALID_PARTITIONS),
        (11, ErrorCode::POLICY_VIOLATION),
        (10, ErrorCode::NONE),
    ] {
        let request = create_partitions(&topic.name, count);
        assert_eq!(
            only(session.call(&request).await.results).error_code,
            expected
        );
    }
    let refused = session.try_create(creatable("more", 1, &[])).await;
    assert_eq!(refused.error_code, ErrorCode::POLICY_VIOLATION);
    session.delete_topic(&topic.name).await;
    session.create_topic(10).await;
}
