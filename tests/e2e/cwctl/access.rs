//! `cwctl user`, `cwctl acl` and `cwctl quota`.

use serde_json::{Value, json};

use super::login::{ADMIN, guarded};
use super::rig::{Outcome, Rig, column};

const SHOP: [(&str, &str); 2] = [("CWCTL_USER", "shop"), ("CWCTL_PASSWORD", "first")];

/// A server with the user of [`SHOP`].
async fn start() -> Rig {
    let server = guarded("password").start().await;
    let rig = Rig { server };
    let line = "user create shop --new-password-file -";
    rig.feed_with(&ADMIN, line, "first\n").await.success();
    rig
}

async fn admin(rig: &Rig, line: &str) -> Outcome {
    rig.feed_with(&ADMIN, line, "").await
}

async fn admin_json(rig: &Rig, line: &str) -> Value {
    serde_json::from_str(&admin(rig, &format!("{line} --json")).await.success()).unwrap()
}

/// The operations of the rules that an `acl` command prints.
async fn operations(rig: &Rig, line: &str) -> Value {
    column(&admin_json(rig, &format!("acl {line}")).await, "operation")
}

#[tokio::test]
async fn a_user_is_created_given_another_password_and_deleted() {
    let rig = start().await;
    let expected = json!([{"name": "shop", "mechanisms": ["SCRAM-SHA-256", "SCRAM-SHA-512"]}]);
    assert_eq!(admin_json(&rig, "user list").await, expected);
    std::fs::write(rig.server.setup().home().join("new"), "\u{feff}second\r\n").unwrap();
    let again = admin(&rig, "user create shop --new-password-file new").await;
    again.assert(1, &["cwctl user passwd"]);
    let mistyped = admin(&rig, "user passwd shoq --new-password-file new").await;
    mistyped.assert(1, &["shoq does not exist"]);
    let listing = rig.feed_with(&SHOP, "user list", "").await;
    listing.assert(1, &["CLUSTER_AUTHORIZATION_FAILED"]);

    let altered = admin_json(&rig, "user passwd User:shop --new-password-file new").await;
    assert_eq!(altered, json!([{"name": "shop", "result": "altered"}]));
    for mechanism in ["plain", "scram-sha-256", "scram-sha-512"] {
        let line = format!("topic list --mechanism {mechanism}");
        rig.feed_with(&SHOP, &line, "")
            .await
            .assert(1, &["SASL_AUTHENTICATION_FAILED"]);
        rig.feed_with(&SHOP, &format!("{line} --password-file new"), "")
            .await
            .success();
    }

    admin(&rig, "user delete nobody")
        .await
        .assert(1, &["nobody"]);
    let deleted = admin_json(&rig, "user delete shop nobody --if-exists").await;
    assert_eq!(column(&deleted, "result"), json!(["deleted", "absent"]));
    assert_eq!(admin_json(&rig, "user list").await, json!([]));
}

#[tokio::test]
async fn the_shorthands_are_enough_to_produce_and_to_consume() {
    let rig = start().await;
    admin(&rig, "topic create orders -p 1").await.success();
    let produce = async |line| rig.feed_with(&SHOP, line, "one\n").await;
    let consume = async || rig.feed_with(&SHOP, "consume orders -g g -e", "").await;
    produce("produce orders")
        .await
        .assert(1, &["TOPIC_AUTHORIZATION_FAILED"]);

    let added = operations(&rig, "allow shop --producer --topic ord --prefix").await;
    assert_eq!(added, json!(["create", "describe", "write"]));
    produce("produce orders").await.success();
    produce("produce orders --delay 1h")
        .await
        .assert(1, &["describe-configs"]);
    consume().await.assert(1, &["AUTHORIZATION_FAILED"]);

    let added = operations(
        &rig,
        "allow --principal User:shop --consumer -t orders -g g",
    )
    .await;
    assert_eq!(added, json!(["read", "describe", "read"]));
    assert_eq!(consume().await.success(), "one\n");

    admin(&rig, "acl allow shop -o describe-configs -t orders")
        .await
        .success();
    let described = rig
        .feed_with(&SHOP, "topic describe orders --json", "")
        .await;
    assert!(described.success().contains(r#""size_bytes":null"#));

    admin(&rig, "acl deny * -o write -t * --host 127.0.0.1")
        .await
        .success();
    produce("produce orders")
        .await
        .assert(1, &["AUTHORIZATION_FAILED"]);
}

#[tokio::test]
async fn rules_are_listed_and_removed_by_the_same_filters() {
    let rig = start().await;
    for line in [
        "allow a b -o read,write -t orders",
        "allow a -o delete -t ord --prefix",
        "deny * -o all -t * --host 10.0.0.7",
        "allow b -o describe --cluster",
    ] {
        admin(&rig, &format!("acl {line}")).await.success();
    }
    let denial = json!([{
        "principal": "User:*", "permission": "deny", "operation": "all",
        "resource": "topic", "name": "*", "pattern": "literal", "host": "10.0.0.7",
    }]);
    assert_eq!(admin_json(&rig, "acl list --permission deny").await, denial);
    for (filter, expected) in [
        ("a -t orders", json!(["read", "write"])),
        (
            "a -t orders --effective",
            json!(["all", "delete", "read", "write"]),
        ),
        ("--prefix", json!(["delete"])),
        ("--cluster", json!(["describe"])),
        ("-o write", json!(["write", "write"])),
    ] {
        assert_eq!(operations(&rig, &format!("list {filter}")).await, expected);
    }

    admin(&rig, "acl remove a -t ord")
        .await
        .assert(1, &["--prefix"]);
    for (filter, expected) in [
        ("a -t ord --if-exists", json!([])),
        ("a -t orders -o write", json!(["write"])),
        ("b", json!(["describe", "read", "write"])),
        ("--all", json!(["all", "delete", "read"])),
    ] {
        assert_eq!(
            operations(&rig, &format!("remove {filter}")).await,
            expected
        );
    }
    assert_eq!(operations(&rig, "list").await, json!([]));
}

#[tokio::test]
async fn quotas_are_set_listed_and_unset() {
    let rig = Rig::start().await;
    rig.output("quota set shop --producer-rate 10MB --consumer-rate 1MiB")
        .await;
    rig.output("quota set --default-user --client-id app --consumer-rate 500")
        .await;
    let expected = json!([{
        "user": null, "default_user": true, "client_id": "app", "default_client_id": false,
        "producer_byte_rate": null, "consumer_byte_rate": 500,
    }]);
    assert_eq!(rig.json("quota list --client-id app").await, expected);
    let table = rig.output("quota list").await;
    assert!(
        table.contains("(default)") && table.contains("10.0 MB/s"),
        "{table}"
    );

    rig.output("quota unset shop --producer-rate").await;
    rig.output("quota unset --default-user --client-id app")
        .await;
    let left = rig.json("quota list").await;
    assert_eq!(column(&left, "producer_byte_rate"), json!([null]));
    assert_eq!(column(&left, "consumer_byte_rate"), json!([1 << 20]));
}
