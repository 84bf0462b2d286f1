//! Frames that are malformed, too large, out of turn or late. Each ends its own connection and no other.

use std::time::{Duration, Instant};

use corewood_wire::openwire::VERSIONS;
use futures_util::future::join_all;

use super::Protocol::{OpenWire, Stomp};
use super::asks::{News, send, subscribe};
use super::client::Client;
use super::{BOTH, Protocol, openwire, setup, stomp};
use crate::harness::secured::{ADMIN, password_of};
use crate::harness::{KIB, MIB, Server};

const QUEUE: &str = "/queue/q";

/// A consumer that is there before the trouble. It has to be served afterwards, and to have got nothing from it.
struct Bystander(Client);

impl Bystander {
    async fn of(server: &Server, protocol: Protocol) -> Self {
        let mut client = Client::of(server, protocol).await;
        client.succeed(&subscribe(QUEUE)).await;
        Self(client)
    }

    async fn check(mut self) {
        self.0.succeed(&send(QUEUE, "sound")).await;
        assert_eq!(self.0.receive().await, b"sound");
    }
}

fn counted(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}

/// The beginning of a frame that is to have at least so many bytes.
fn announcement(protocol: Protocol, bytes: usize) -> Vec<u8> {
    match protocol {
        OpenWire => [&(bytes as u32).to_be_bytes()[..], &[24]].concat(),
        Stomp => format!("SEND\ndestination:{QUEUE}\ncontent-length:{bytes}\n\n").into(),
    }
}

#[tokio::test]
async fn a_malformed_frame_of_stomp_is_told_its_fault() {
    let server = setup().start().await;
    let bystander = Bystander::of(&server, Stomp).await;
    let sending = |rest: &[u8]| [b"SEND\ndestination:/queue/q\n", rest, b"\0"].concat();
    let cases = [
        (b"SHOUT\n\n\0".into(), "SHOUT"),
        (sending(b""), "NUL"),
        (sending(b"no colon\n\n"), "colon"),
        (sending(b"a:\xff\n\n"), "UTF-8"),
        (sending(b"content-length:-1\n\n"), "content-length"),
        (sending(b"content-length:1\n\nab"), "content-length"),
        (sending(&b"a:b\n".repeat(1000)), "1000 headers"),
        (sending(&[b'a'; 64 * KIB]), "65536 bytes"),
    ];
    let spoil = async |(frame, phrase): (Vec<u8>, &str)| {
        let mut client = Client::of(&server, Stomp).await;
        let after = client.encode(&send(QUEUE, "after"));
        client.send_raw(&[frame, after].concat()).await;
        let reason = client.farewell().await;
        assert!(
            reason.contains(phrase),
            "expected {phrase:?}, got {reason:?}"
        );
    };
    join_all(cases.map(spoil)).await;
    bystander.check().await;
}

#[tokio::test]
async fn a_malformed_frame_of_openwire_ends_its_connection() {
    let server = setup().start().await;
    let bystander = Bystander::of(&server, OpenWire).await;
    let cases: [&[u8]; 7] = [
        &[],
        &[200],
        // A keep-alive that is too short, and one that is too long.
        &[10, 0, 0],
        &[10, 0, 0, 0, 0, 0, 0],
        // A session's id that is of another type, that is not text, and that runs past the end.
        &[4, 0, 0, 0, 0, 0, 1, 4],
        b"\x04\0\0\0\0\0\x01\x79\x01\0\x01\xff\0\0\0\0\0\0\0\x01",
        b"\x04\0\0\0\0\0\x01\x79\x01\xff\xffa",
    ];
    let spoil = async |frame: &[u8]| {
        let mut client = Client::of(&server, OpenWire).await;
        let after = client.encode(&send(QUEUE, "after"));
        client.send_raw(&[counted(frame), after].concat()).await;
        client.farewell().await;
    };
    join_all(cases.map(spoil)).await;
    bystander.check().await;
}

#[tokio::test]
async fn a_stranger_has_to_log_in_first_with_a_small_frame_of_a_known_version() {
    // So that no case is ended by a timeout.
    let server = setup()
        .with_auth()
        .set("login-timeout", "10m")
        .set("stall-timeout", "10m")
        .start()
        .await;
    let (bystander, mut farewells) = (Bystander::of(&server, Stomp).await, Vec::new());
    for protocol in BOTH {
        let mut client = Client::stranger(&server, protocol).await;
        let (greeting, old, large) = match protocol {
            OpenWire => (
                openwire::greeting(*VERSIONS.end(), 0),
                openwire::greeting(VERSIONS.start() - 1, 0),
                announcement(OpenWire, 8 * KIB + 1),
            ),
            Stomp => (
                vec![],
                b"CONNECT\naccept-version:0.9\n\n\0".into(),
                vec![b'C'; 8 * KIB + 1],
            ),
        };
        let mut padded = |bytes| {
            client.client_id = "c".repeat(bytes);
            client.hello(ADMIN, &password_of(ADMIN), 0)
        };
        let (long, fitting) = (padded(8 * KIB), padded(7 * KIB));
        let cases = [
            b"GET / HTTP/1.1\r\n\r\n\0".into(),
            old,
            [&*greeting, &large].concat(),
            [greeting, client.encode(&send(QUEUE, "early"))].concat(),
            long,
        ];
        for frames in cases {
            let mut other = Client::stranger(&server, protocol).await;
            other.send_raw(&frames).await;
            farewells.push(other.farewell());
        }
        client.send_raw(&fitting).await;
        client.verdict().await.unwrap();
    }
    join_all(farewells).await;
    bystander.check().await;
}

#[tokio::test]
async fn a_frame_that_is_too_large_is_not_waited_for() {
    const LIMIT: usize = MIB + 128 * KIB;
    let server = setup()
        .set("request-size-max", "2MiB")
        .set("stall-timeout", "10m")
        .start()
        .await;
    let bystander = Bystander::of(&server, OpenWire).await;
    let endless = [&b"SEND\ndestination:/queue/q\n\n"[..], &vec![b'a'; LIMIT]].concat();
    let announced =
        BOTH.map(|it| [LIMIT + 1, u32::MAX as usize].map(|bytes| (it, announcement(it, bytes))));
    let spoil = async |(protocol, bytes): (Protocol, Vec<u8>)| {
        let mut client = Client::of(&server, protocol).await;
        client.send_raw(&bytes).await;
        client.farewell().await;
    };
    join_all(
        announced
            .into_iter()
            .flatten()
            .chain([(Stomp, endless)])
            .map(spoil),
    )
    .await;
    bystander.check().await;
}

#[tokio::test]
async fn frames_may_come_a_byte_at_a_time_and_with_beats_between_them() {
    let server = setup().start().await;
    for (protocol, beat) in [(OpenWire, openwire::BEAT), (Stomp, b"\r\n")] {
        let (mut client, queue) = (
            Client::stranger(&server, protocol).await,
            format!("/queue/{protocol:?}"),
        );
        let hello = client.hello(ADMIN, "", 0);
        for frame in [
            hello,
            client.encode(&send(&queue, "a\0b")),
            client.encode(&subscribe(&queue)),
        ] {
            for byte in frame.iter().chain(beat) {
                client.send_raw(&[*byte]).await;
            }
            client.verdict().await.unwrap();
        }
        assert_eq!(client.receive().await, b"a\0b");
    }
}

#[tokio::test]
async fn one_that_stops_in_its_login_or_in_a_frame_is_closed() {
    let setup = setup().with_auth().set("login-timeout", "2s");
    let server = setup.set("stall-timeout", "2s").start().await;
    let (mut patient, mut stopped) = (Vec::new(), Vec::new());
    for protocol in BOTH {
        patient.push(Client::of(&server, protocol).await);
        for count in [0, 3, 100] {
            let mut client = Client::stranger(&server, protocol).await;
            let hello = client.hello(ADMIN, &password_of(ADMIN).repeat(20), 0);
            client.send_raw(&hello[..count]).await;
            stopped.push(client);
        }
        let mut client = Client::of(&server, protocol).await;
        client.send_raw(&announcement(protocol, 100)).await;
        stopped.push(client);
    }
    // Heart-beats are no login.
    let mut beating = Client::stranger(&server, Stomp).await;
    let beat = async {
        while !matches!(
            tokio::time::timeout(Duration::from_millis(100), beating.news()).await,
            Ok(None)
        ) {
            beating.send_raw(stomp::BEAT).await;
        }
    };
    let (beaten, _) = tokio::join!(
        tokio::time::timeout(crate::harness::DEADLINE, beat),
        join_all(stopped.into_iter().map(Client::farewell)),
    );
    beaten.expect("heart-beats keep a stranger connected");
    for mut client in patient {
        client.succeed(&send(QUEUE, "still here")).await;
    }
}

#[tokio::test]
async fn heart_beats_go_both_ways_and_a_silent_client_is_closed() {
    const BEAT_MS: i64 = 2000;
    let server = setup().start().await;
    let check = async |(protocol, beat): (Protocol, &[u8])| {
        let mut unbeaten = Client::of(&server, protocol).await;
        let mut lively = Client::open(&server, protocol, ADMIN, BEAT_MS).await;
        let began = Instant::now();
        let silent = Client::open(&server, protocol, ADMIN, BEAT_MS).await;
        let keep_beating = async {
            loop {
                lively.send_raw(beat).await;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            () = keep_beating => {}
            _ = silent.farewell() => {}
        }
        assert!(
            began.elapsed().as_millis() >= BEAT_MS as u128,
            "{protocol:?} has not had its time"
        );
        // STOMP's first may be the line's end after a frame.
        for _ in 0..2 {
            while lively.news().await.expect("the server has hung up") != News::Beat {}
            lively.send_raw(beat).await;
        }
        // It has asked for none, so it need send none.
        unbeaten.succeed(&send(QUEUE, "still here")).await;
    };
    join_all([(OpenWire, openwire::BEAT), (Stomp, stomp::BEAT)].map(check)).await;
}
