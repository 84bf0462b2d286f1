//! A server is never open to the network by accident.

use tokio::net::TcpSocket;

use crate::harness::Setup;

/// Of a range that is kept for documentation. The guard comes before the bind, and whatever gets
/// past it ends there, so nothing ever listens beyond loopback.
const OUTSIDE: &str = "203.0.113.1:9092";

#[tokio::test]
async fn a_listener_beyond_loopback_needs_authentication_or_leave_to_have_none() {
    let bound = TcpSocket::new_v4().unwrap().bind(OUTSIDE.parse().unwrap());
    assert!(
        bound.is_err(),
        "this test needs a machine that cannot bind {OUTSIDE}"
    );
    let sound = Setup::new();
    for flag in ["listen", "rocketmq-listen", "http-listen", "cluster-listen"] {
        let exposed = sound.clone().set(flag, OUTSIDE);
        let protected = match flag {
            "cluster-listen" => exposed
                .clone()
                .with_file("cluster-secret-file", "s".repeat(32)),
            _ => exposed
                .clone()
                .with_auth()
                .set("auth", "password,access-key"),
        };
        // Encryption alone lets everybody in.
        for setup in [exposed.clone(), exposed.clone().with_any_tls()] {
            setup
                .refusal()
                .await
                .assert(2, &[flag, OUTSIDE, "--allow-anonymous"]);
        }
        for setup in [protected, exposed.set("allow-anonymous", "true")] {
            setup
                .refusal()
                .await
                .assert(1, &["cannot listen on", OUTSIDE]);
        }
    }
}

#[tokio::test]
async fn settings_that_would_protect_less_than_they_seem_to_are_refused() {
    let sound = Setup::new();
    let with_auth = || sound.clone().with_auth();
    for (setup, named) in [
        (
            with_auth().set("allow-anonymous", "true"),
            "allow-anonymous",
        ),
        (with_auth().set("auth", "none"), "admin-password-file"),
        (
            with_auth().set("cluster-listen", "127.0.0.1:9093"),
            "cluster-secret-file",
        ),
        (sound.clone().set("auth", "password"), "admin-password-file"),
        (
            sound.clone().set("cluster-encrypt", "true"),
            "cluster-secret-file",
        ),
    ] {
        setup.refusal().await.assert(2, &[named]);
        assert!(!setup.data_dir().exists(), "{named}");
    }
}

#[tokio::test]
async fn a_new_data_directory_is_closed_to_other_users() {
    use std::os::unix::fs::PermissionsExt;

    let setup = Setup::new();
    let directory = setup.home().join("new");
    let _server = setup
        .set("data-dir", directory.to_str().unwrap())
        .start()
        .await;
    assert_eq!(
        directory.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
}
