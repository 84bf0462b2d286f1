//! `cwctl user secret-key`, and `cwctl group` on a group of RocketMQ's clients.

use corewood_tools::rocketmq::{Connection, request};
use corewood_tools::{Login, Mechanism, Options};
use corewood_wire::rocketmq::bodies::{self, Consumer, Heartbeat};
use corewood_wire::rocketmq::request::{HEARTBEAT, LIST_TOPICS, UPDATE_OFFSET};
use corewood_wire::rocketmq::{Command, result};
use serde_json::{Value, json};

use super::login::{ADMIN, guarded};
use super::rig::{Rig, column, numbers};
use crate::harness::eventually;

const ANY_PORT: &str = "127.0.0.1:0";

async fn connect(rig: &Rig, login: Option<Login>) -> Connection {
    let address = eventually("the RocketMQ listener", async || {
        let log = rig.server.log();
        let (_, rest) = log.split_once("serving RocketMQ on ")?;
        Some(rest.split_once('\n')?.0.to_owned())
    });
    let options = Options {
        login,
        ..Options::default()
    };
    Connection::connect(&address.await, &options).await.unwrap()
}

async fn code(connection: &mut Connection, command: Command<'_>) -> i16 {
    let frame = connection.call(command).await.unwrap();
    frame.decode().unwrap().code
}

/// Whether the server takes a request that the user `shop` has signed with `key`.
async fn is_accepted(rig: &Rig, key: &str) -> bool {
    let mut connection = connect(rig, Some(Login::new(Mechanism::Plain, "shop", key))).await;
    let code = code(&mut connection, request(LIST_TOPICS)).await;
    assert!([result::SUCCESS, result::NO_PERMISSION].contains(&code));
    code == result::SUCCESS
}

#[tokio::test]
async fn a_secret_key_is_made_replaced_and_removed() {
    let setup = guarded("password,access-key").set("rocketmq-listen", ANY_PORT);
    let server = setup.start().await;
    let rig = Rig { server };
    let admin = async |line: &str, input: &str| rig.feed_with(&ADMIN, line, input).await;
    let json = async |flags: &str, input: &str| {
        let outcome = admin(&format!("user secret-key shop --json{flags}"), input).await;
        serde_json::from_str::<Value>(&outcome.success()).unwrap()
    };
    let early = admin("user secret-key shop", "").await;
    early.assert(1, &["shop does not exist"]);
    assert_eq!(early.stdout, "");
    let line = "user create shop --new-password-file -";
    admin(line, "password").await.success();
    assert!(!is_accepted(&rig, "password").await);

    let first = admin("user secret-key shop", "").await.success();
    assert!(is_accepted(&rig, first.trim_end()).await);
    let made = json("", "").await;
    assert!(is_accepted(&rig, made[0]["secret_key"].as_str().unwrap()).await);
    assert!(!is_accepted(&rig, first.trim_end()).await);

    let expected = json!([{"name": "shop", "result": "set", "secret_key": null}]);
    assert_eq!(
        json(" --secret-key-file -", "a long kéy\r\n").await,
        expected
    );
    let empty = admin("user secret-key shop --secret-key-file -", "\n").await;
    empty.assert(1, &["as a secret key", "empty"]);
    let short = admin("user secret-key shop --secret-key-file -", "key").await;
    short.assert(1, &["from 8 to 255 bytes"]);
    let both = admin("user secret-key shop --secret-key-file - --remove", "key").await;
    both.assert(2, &["--remove"]);
    let shop = [("CWCTL_USER", "shop"), ("CWCTL_PASSWORD", "password")];
    let own = rig.feed_with(&shop, "user secret-key shop", "").await;
    own.assert(1, &["CLUSTER_AUTHORIZATION_FAILED"]);
    assert!(is_accepted(&rig, "a long kéy").await);

    assert_eq!(
        column(&json(" --remove", "").await, "result"),
        json!(["removed"])
    );
    assert!(!is_accepted(&rig, "a long kéy").await);
}

#[tokio::test]
async fn a_group_shows_its_members_and_lag_but_no_assignment() {
    let rig = Rig::start_with(&[("rocketmq-listen", ANY_PORT)]).await;
    rig.feed("produce t", numbers(0..10)).await.success();
    let body = &bodies::encode(&Heartbeat {
        client: "worker@1".into(),
        consumers: vec![Consumer {
            group: "g".into(),
            model: "CLUSTERING".into(),
            ..Consumer::default()
        }],
        producers: Vec::new(),
    });
    let heartbeat = Command {
        body,
        ..request(HEARTBEAT)
    };
    let commit = request(UPDATE_OFFSET)
        .with("consumerGroup", "g")
        .with("topic", "t")
        .with("bname", "t@00000")
        .with("queueId", 0)
        .with("commitOffset", 3);
    let mut member = connect(&rig, None).await;
    for command in [heartbeat, commit] {
        assert_eq!(code(&mut member, command).await, result::SUCCESS);
    }

    let is_whole = |group: &Value| group["lag"] == 7 && group["members"] != json!([]);
    let group = rig.await_json("group describe g", is_whole).await;
    assert_eq!(group["protocol_type"], "rocketmq");
    assert_eq!(column(&group["partitions"], "member_id"), json!([null]));
    assert_eq!(column(&group["members"], "client_id"), json!(["worker@1"]));
    assert_eq!(column(&group["members"], "partition_count"), json!([null]));
    let listed = json!([{"name": "g", "state": "Stable", "protocol_type": "rocketmq"}]);
    assert_eq!(rig.json("group list").await, listed);
}
