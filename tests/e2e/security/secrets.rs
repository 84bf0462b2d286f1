//! No password, secret or key is ever shown, whatever the log's level and whatever goes wrong.

use std::fs;

use corewood_tools::{Login, Mechanism};
use corewood_wire::access::ScramHash;
use corewood_wire::kafka::configs::resource;

use super::{ANN, start};
use crate::cluster::nodes::Nodes;
use crate::harness::configs::Resource;
use crate::harness::secured::{ADMIN, password_of};
use crate::harness::{Setup, Stop};

/// Every password and secret of these tests begins so.
const STEM: &str = "sesame";
const CLUSTER_SECRET: &str = "sesame-of-the-cluster-0123456789abcdef";

/// Looks for `secret` as text, and as `Debug` shows bytes.
#[track_caller]
fn assert_lacks(text: &str, secret: &str) {
    let numbers = format!("{:?}", secret.as_bytes());
    for form in [secret, numbers.trim_matches(['[', ']'])] {
        assert!(!text.contains(form), "{form:?} is shown:\n{text}");
    }
}

/// A piece of the private part of a key in PEM.
fn heart_of(key: &str) -> &str {
    &key.lines().nth(1).unwrap()[50..]
}

#[tokio::test]
async fn no_login_leaves_a_secret_in_the_log_the_metrics_or_an_answer() {
    let nodes = Nodes::plan(1)
        .set(1, "listen", "127.0.0.1:0")
        .set(1, "log-level", "trace");
    let setup = nodes.setup(1).clone().with_any_tls().with_http();
    let (server, _) = start(setup.with_file("cluster-secret-file", CLUSTER_SECRET)).await;
    let (web, password) = (server.setup().web(), password_of(ANN));
    let (mut shown, mut tokens) = (String::new(), Vec::new());
    for (user, password) in [(ANN, &*password), (ADMIN, &password), (&password, ANN)] {
        for mechanism in [Mechanism::Plain, Mechanism::Scram(ScramHash::Sha256)] {
            let options = server.options(Some(Login::new(mechanism, user, password)));
            let outcome = server.try_connect(&options).await;
            assert_eq!(outcome.is_ok(), user == ANN);
            shown += &format!("{:?}", outcome.err());
        }
        let web = web.with_password(user, password);
        shown += &format!("{:?}", web.get("/metrics").await);
        tokens.push(web.authorization.unwrap().replace("Basic ", ""));
    }
    // A client that skips the handshake sends its password where a request should be.
    let mut confused = server.stranger().await;
    let token = format!("\0{ANN}\0{password}");
    confused
        .connection
        .send_frame(token.as_bytes())
        .await
        .unwrap();
    confused.assert_closed("a bare token").await;

    let mut admin = server.connect().await;
    let broker = Resource(resource::BROKER, "1");
    shown += &format!("{:?}", admin.settings(broker, None).await);
    for path in ["/metrics", "/api/overview"] {
        let reply = web.as_user(ADMIN).get(path).await;
        assert_eq!(reply.status, 200);
        shown += &reply.body;
    }
    let key = fs::read_to_string(server.setup().flag("tls-key")).unwrap();
    shown += &server.stop(Stop::Terminate).await.log;
    assert!(
        shown.contains("DEBUG"),
        "the level has had no effect:\n{shown}"
    );
    for secret in tokens
        .iter()
        .map(String::as_str)
        .chain([STEM, heart_of(&key)])
    {
        assert_lacks(&shown, secret);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_named_and_not_quoted() {
    let sound = Setup::new()
        .set("log-level", "trace")
        .set("cluster-listen", "127.0.0.1:9093");
    let sound = sound
        .with_auth()
        .with_any_tls()
        .with_file("cluster-secret-file", CLUSTER_SECRET);
    let key = fs::read_to_string(sound.flag("tls-key")).unwrap();
    let cases: [(&str, Vec<u8>); 11] = [
        ("admin-password-file", "sesame\nsesame again".into()),
        ("admin-password-file", b"sesame\xff".into()),
        ("admin-password-file", "\n".into()),
        ("cluster-secret-file", "sesame".into()),
        (
            "cluster-secret-file",
            format!("{CLUSTER_SECRET}\nsesame").into(),
        ),
        ("tls-key", key[..key.len() - 30].into()),
        ("tls-key", key.replace('\n', " ").into()),
        ("tls-cert", key.clone().into()),
        ("config", "admin-password = \"sesame\"".into()),
        ("config", "admin-password = sesame".into()),
        ("config", CLUSTER_SECRET.into()),
    ];
    let path = sound.home().join("unusable");
    for (flag, contents) in cases {
        fs::write(&path, contents).unwrap();
        let exit = sound
            .clone()
            .set(flag, path.to_str().unwrap())
            .refusal()
            .await;
        exit.assert(2, &["unusable"]);
        assert_lacks(&exit.log, STEM);
        assert_lacks(&exit.log, heart_of(&key));
    }
}
