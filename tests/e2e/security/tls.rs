//! TLS: who is let in, certificates that change, and records on their way through it.

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use corewood_tools::{Error, FetchLimits, Options, Topic};
use corewood_wire::access::Operation::Describe;
use corewood_wire::batch::BatchBuilder;
use corewood_wire::kafka::fetch::FetchRequest;
use corewood_wire::kafka::{ApiKey, ErrorCode, RequestHeader};
use rustix::net::sockopt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Duration, sleep, timeout};

use super::ANN;
use crate::harness::batch::position;
use crate::harness::pki::Pki;
use crate::harness::policy::on_topic;
use crate::harness::request::{self, AT_ONCE, UNTIL_WOKEN};
use crate::harness::secured::{self, ADMIN, trusting};
use crate::harness::{DEADLINE, KIB, Server, Session, Setup, Stop, batch, dial, eventually};

fn showing(server: &Server, trusted: &Pki, identity: Option<(PathBuf, PathBuf)>) -> Options {
    let identity = identity.as_ref().map(|it| (&*it.0, &*it.1));
    Options {
        tls: Some(trusting(trusted, identity)),
        ..server.options(None)
    }
}

#[tokio::test]
async fn a_server_with_a_certificate_takes_nothing_in_the_clear() {
    let server = Setup::new().with_any_tls().start().await;
    let clear = server.try_connect(&Options::default()).await;
    assert!(
        matches!(clear, Err(Error::TlsRequired { .. } | Error::Closed { .. })),
        "{clear:?}"
    );
    server.connect().await.node_id().await;
}

#[tokio::test]
async fn a_handshake_that_stops_half_way_is_closed_even_without_auth() {
    let server = Setup::new()
        .with_any_tls()
        .set("login-timeout", "200ms")
        .start()
        .await;
    let hello = dial::client_hello(server.setup().tls_config().unwrap());
    for bytes in [0, hello.len() / 2, hello.len()] {
        let mut socket = TcpStream::connect(server.address()).await.unwrap();
        drop(socket.write_all(&hello[..bytes]).await);
        let closed = timeout(DEADLINE, socket.read_to_end(&mut Vec::new())).await;
        assert!(closed.is_ok(), "still open after {bytes} bytes");
    }
}

#[tokio::test]
async fn a_client_is_the_user_whom_its_certificate_names() {
    let setup = Setup::new().set("super-users", "root");
    let (pki, foreign) = (Pki::new(setup.home()), Pki::new(setup.home()));
    let server = setup
        .with_client_certificates(&pki, "certificate")
        .start()
        .await;
    let connect = async |identity| server.try_connect(&showing(&server, &pki, identity)).await;
    let mut root = connect(Some(pki.issue("root"))).await.unwrap();
    root.create_named("t", 1, &[]).await;
    let mut ann = connect(Some(pki.issue(ANN))).await.unwrap();
    assert_eq!(
        ann.describe("t").await.error_code,
        ErrorCode::TOPIC_AUTHORIZATION_FAILED
    );
    root.set_rights(ANN, &[on_topic(Describe, "t")], &[]).await;
    assert_eq!(ann.describe("t").await.error_code, ErrorCode::NONE);

    for identity in [
        None,
        Some(foreign.issue("root")),
        Some(pki.issue("ann/CN=root")),
    ] {
        let refused = connect(identity).await;
        assert!(
            matches!(refused, Err(Error::Tls { .. } | Error::Closed { .. })),
            "{refused:?}"
        );
    }
}

#[tokio::test]
async fn where_both_are_taken_a_password_goes_before_a_certificate() {
    let setup = Setup::new().with_auth().set("super-users", "root");
    let pki = Pki::new(setup.home());
    let server = setup
        .with_client_certificates(&pki, "password,certificate")
        .start()
        .await;
    let mut admin = server.connect().await;
    admin.create_named("t", 1, &[]).await;
    admin.create_user(ANN).await;
    let certified = showing(&server, &pki, Some(pki.issue("root")));
    // The admin is whoever has its password, and nobody else.
    let namesake = showing(&server, &pki, Some(pki.issue(ADMIN)));
    let both = Options {
        login: Some(secured::login(ANN)),
        ..certified.clone()
    };
    let refused = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
    for (options, code) in [
        (certified, ErrorCode::NONE),
        (both, refused),
        (namesake, refused),
    ] {
        let mut session = server.try_connect(&options).await.unwrap();
        assert_eq!(session.describe("t").await.error_code, code);
    }
    let mut neither = server.stranger().await;
    drop(neither.send(&request::metadata(&[])).await);
    neither.assert_closed("a request with no login").await;
}

/// In one step, so that the server never reads half of it. Waits for the log to say `verdict` anew.
async fn replace(server: &Server, flag: &str, contents: &[u8], verdict: &str) {
    let path = Path::new(server.setup().flag(flag));
    let count = || server.log().matches(verdict).count();
    let before = count();
    fs::write(path.with_extension("new"), contents).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
    eventually(verdict, async || (count() > before).then_some(())).await;
}

#[tokio::test]
async fn new_certificates_take_over_without_a_restart_once_they_are_sound() {
    let setup = Setup::new().with_http();
    let (old, new) = (Pki::new(setup.home()), Pki::new(setup.home()));
    let server = setup.with_tls(&old).start().await;
    let mut early = server.connect().await;
    // Which of the two authorities each listener's certificate is from.
    let assert_from = async |expected: [bool; 2]| {
        for (pki, is_from) in [&old, &new].into_iter().zip(expected) {
            let mut web = server.setup().web();
            web.tls = Some(dial::tls_config(&pki.authority(), None));
            let kafka = server.try_connect(&showing(&server, pki, None)).await;
            assert_eq!(
                [kafka.is_ok(), web.try_get("/healthz").await.is_ok()],
                [is_from; 2]
            );
        }
    };
    let (certificate, key) = new.issue("server");
    let (certificate, key) = (fs::read(certificate).unwrap(), fs::read(key).unwrap());
    for unsound in [&certificate[..100], &certificate] {
        replace(&server, "tls-cert", unsound, "stay in force").await;
        assert_from([true, false]).await;
    }
    replace(&server, "tls-key", &key, "have been reloaded").await;
    assert_from([false, true]).await;
    early.node_id().await;
}

#[tokio::test]
async fn an_authority_that_is_taken_out_of_its_file_lets_nobody_else_in() {
    let setup = Setup::new().set("super-users", "root");
    let (old, new) = (Pki::new(setup.home()), Pki::new(setup.home()));
    let setup = setup.with_client_certificates(&old, "certificate");
    let server = setup
        .with_file("tls-client-ca", fs::read(old.authority()).unwrap())
        .start()
        .await;
    let clients = [&old, &new].map(|it| showing(&server, &old, Some(it.issue("root"))));
    let admitted = async || {
        [
            server.try_connect(&clients[0]).await.is_ok(),
            server.try_connect(&clients[1]).await.is_ok(),
        ]
    };
    assert_eq!(admitted().await, [true, false]);
    replace(
        &server,
        "tls-client-ca",
        &fs::read(new.authority()).unwrap(),
        "have been reloaded",
    )
    .await;
    assert_eq!(admitted().await, [false, true]);
}

/// Appends batches of many sizes, with bytes that never repeat, and gives them as they are stored.
async fn fill(session: &mut Session, topic: &Topic, count: usize) -> Vec<u8> {
    let (mut log, mut random) = (Vec::new(), fastrand::Rng::with_seed(count as u64));
    for bytes in [1, 999_999, 16 * KIB, 65 * KIB + 1, 700_001]
        .into_iter()
        .cycle()
        .take(count)
    {
        let mut value = vec![0; bytes];
        random.fill(&mut value);
        let batch = BatchBuilder::new()
            .push(batch::now(), None, Some(&value))
            .finish();
        let offset = session.append(topic, 0, batch.clone()).await;
        log.extend(offset.0.to_be_bytes());
        log.extend(&batch[position::LENGTH..position::LEADER_EPOCH]);
        log.extend(topic.partitions[0].leader_epoch.0.to_be_bytes());
        log.extend(&batch[position::MAGIC..]);
    }
    log
}

#[tokio::test]
async fn history_and_the_tail_come_through_byte_for_byte() {
    let server = Setup::new().with_any_tls().start().await;
    let mut session = server.connect().await;
    let topic = session
        .create_named("t", 1, &[("segment.bytes", "4194304")])
        .await;
    let mut log = fill(&mut session, &topic, 40).await;
    assert!(session.read_log(&topic, 0).await == log);

    let server = server.restart(Stop::Terminate).await;
    let mut sessions = [server.connect().await, server.connect().await];
    let topic = sessions[0].topic("t").await;
    let waiting = sessions[1]
        .send(&request::fetch(&topic, 0, 40, UNTIL_WOKEN))
        .await;
    let tail = fill(&mut sessions[0], &topic, 10).await;
    let woken = request::records(&request::fetched(sessions[1].receive(waiting).await));
    assert!(!woken.is_empty() && tail.starts_with(&woken));
    log.extend(tail);
    for session in &mut sessions {
        assert!(session.read_log(&topic, 0).await == log);
    }
}

/// Fetches all of `topic` through a small window, and now and then stops reading.
async fn read_slowly(server: &Server, topic: &Topic) -> Bytes {
    let socket = TcpSocket::new_v4().unwrap();
    sockopt::set_socket_recv_buffer_size(&socket, 128 * KIB).unwrap();
    let tcp = socket
        .connect(server.address().parse().unwrap())
        .await
        .unwrap();
    let mut stream = dial::secure(tcp, server.setup().tls_config())
        .await
        .unwrap();
    let header = RequestHeader {
        api_key: ApiKey::Fetch,
        version: 12,
        correlation_id: 0,
        client_id: None,
    };
    let everything = FetchLimits {
        bytes_max: i32::MAX,
        ..AT_ONCE
    };
    let fetch = header.encode_request(&request::fetch(topic, 0, 0, everything));
    stream.write_all(&fetch.bytes).await.unwrap();
    let mut frame = vec![0; stream.read_u32().await.unwrap() as usize];
    for piece in frame.chunks_mut(3_000_001) {
        // Long enough for the server to take a blocked response out of its cache.
        sleep(Duration::from_millis(400)).await;
        stream.read_exact(piece).await.unwrap();
    }
    let response = header.decode_response::<FetchRequest>(frame.into());
    request::records(&request::fetched(response.unwrap()))
}

#[tokio::test]
async fn a_slow_reader_gets_every_byte() {
    let server = Setup::new()
        .with_any_tls()
        .set("memory", "1GiB")
        .start()
        .await;
    let mut session = server.connect().await;
    let topic = session.create_topic(1).await;
    let log = fill(&mut session, &topic, 20).await;
    let cached = timeout(DEADLINE, read_slowly(&server, &topic)).await;
    assert!(cached.unwrap() == log);
    let server = server.restart(Stop::Terminate).await;
    let from_disk = timeout(DEADLINE, read_slowly(&server, &topic)).await;
    assert!(from_disk.unwrap() == log);
}
