//! Logging in by SASL, and the limits on whoever has not.

use std::time::{Duration, Instant};

use bytes::Bytes;
use corewood_tools::{Login, Mechanism};
use corewood_wire::access::ScramHash;
use corewood_wire::kafka::api_versions::ApiVersionsRequest;
use corewood_wire::kafka::sasl::{
    PLAIN, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
};
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::scram::Prover;

use super::{ANN, start};
use crate::harness::secured::{ADMIN, password_of};
use crate::harness::{KIB, Server, Session, Setup, batch, eventually, policy, request, stuck};

const SCRAM_256: Mechanism = Mechanism::Scram(ScramHash::Sha256);
const SCRAM_512: Mechanism = Mechanism::Scram(ScramHash::Sha512);
const WRONG: Option<ErrorCode> = Some(ErrorCode::SASL_AUTHENTICATION_FAILED);

fn handshake(mechanism: &str) -> SaslHandshakeRequest {
    let mechanism = Str::copied(mechanism);
    SaslHandshakeRequest { mechanism }
}

fn plain_token(user: &str) -> String {
    format!("\0{user}\0{}", password_of(user))
}

async fn begin(server: &Server, version: i16, mechanism: &str) -> Session {
    let mut stranger = server.stranger().await;
    let answer = stranger.call_version(version, &handshake(mechanism)).await;
    assert_eq!(answer.error_code, ErrorCode::NONE);
    stranger
}

async fn say(session: &mut Session, token: impl Into<Bytes>) -> SaslAuthenticateResponse {
    let auth_bytes = token.into();
    session.call(&SaslAuthenticateRequest { auth_bytes }).await
}

/// The code with which a login is refused, if it is.
async fn refusal(
    server: &Server,
    mechanism: Mechanism,
    user: &str,
    password: &str,
) -> Option<ErrorCode> {
    let options = server.options(Some(Login::new(mechanism, user, password)));
    match server.try_connect(&options).await {
        Ok(mut session) => {
            session.node_id().await;
            None
        }
        Err(error) => Some(error.code().unwrap_or_else(|| panic!("{error}"))),
    }
}

#[tokio::test]
async fn each_mechanism_takes_the_right_password_and_no_other() {
    let (server, mut admin) = start(Setup::new()).await;
    // SCRAM has to escape some of these characters.
    let odd = "Zoë, =2C";
    for &hash in ScramHash::ALL {
        admin
            .alter_user(policy::set_password(odd, hash, &password_of(odd)))
            .await;
    }
    for mechanism in [Mechanism::Plain, SCRAM_256, SCRAM_512] {
        for user in [ADMIN, odd] {
            let right = password_of(user);
            assert_eq!(refusal(&server, mechanism, user, &right).await, None);
            for wrong in [&right[1..], &format!("{right} "), &password_of(ANN)] {
                assert_eq!(refusal(&server, mechanism, user, wrong).await, WRONG);
            }
        }
    }
    assert_eq!(
        refusal(&server, SCRAM_512, ANN, &password_of(ANN)).await,
        WRONG
    );
}

#[tokio::test]
async fn a_new_password_replaces_the_old_and_the_admins_stays_in_its_file() {
    let (server, mut admin) = start(Setup::new()).await;
    admin
        .alter_user(policy::set_password(ANN, ScramHash::Sha256, "new"))
        .await;
    let answer = admin
        .call(&policy::set_password(ADMIN, ScramHash::Sha256, "new"))
        .await;
    assert!(answer.results[0].error_code.is_error(), "{answer:?}");
    for mechanism in [Mechanism::Plain, SCRAM_256] {
        assert_eq!(refusal(&server, mechanism, ANN, "new").await, None);
        assert_eq!(
            refusal(&server, mechanism, ANN, &password_of(ANN)).await,
            WRONG
        );
        assert_eq!(refusal(&server, mechanism, ADMIN, "new").await, WRONG);
    }
}

#[tokio::test]
async fn a_mechanism_that_is_not_enabled_is_answered_with_those_that_are() {
    let server = Setup::new()
        .with_auth()
        .set("auth", "scram-sha-512")
        .start()
        .await;
    for mechanism in [PLAIN, "SCRAM-SHA-256", "GSSAPI", ""] {
        let mut stranger = server.stranger().await;
        let answer = stranger.call(&handshake(mechanism)).await;
        assert_eq!(answer.error_code, ErrorCode::UNSUPPORTED_SASL_MECHANISM);
        assert_eq!(answer.mechanisms, ["SCRAM-SHA-512"]);
        stranger.assert_closed(mechanism).await;
    }
    assert_eq!(
        refusal(&server, SCRAM_512, ADMIN, &password_of(ADMIN)).await,
        None
    );
}

/// Checks that a request, if it can still be sent, gets no answer.
async fn assert_not_in(mut session: Session, after: &str) {
    drop(session.connection.send(&request::metadata(&[])).await);
    session.assert_closed(after).await;
}

#[tokio::test]
async fn steps_out_of_order_let_nobody_in() {
    let (server, mut admin) = start(Setup::new()).await;
    admin.create_named("t", 1, &[]).await;
    let mut hasty = server.stranger().await;
    let answer = say(&mut hasty, plain_token(ADMIN)).await;
    assert_eq!(answer.error_code, ErrorCode::ILLEGAL_SASL_STATE);
    assert_not_in(hasty, "a password without a handshake").await;

    let mut fickle = begin(&server, 1, PLAIN).await;
    let answer = fickle.call(&handshake(SCRAM_256.name())).await;
    assert_eq!(answer.error_code, ErrorCode::ILLEGAL_SASL_STATE);
    assert_not_in(fickle, "two handshakes").await;

    let mut unproven = begin(&server, 1, SCRAM_256.name()).await;
    let (_, hello) = Prover::hello(ScramHash::Sha256, ADMIN, b"nonce");
    assert_eq!(say(&mut unproven, hello).await.error_code, ErrorCode::NONE);
    assert_not_in(unproven, "a name without a proof").await;

    let mut ann = server.log_in(ANN).await;
    let codes = [
        ann.call(&handshake(PLAIN)).await.error_code,
        say(&mut ann, plain_token(ADMIN)).await.error_code,
    ];
    assert_eq!(codes, [ErrorCode::ILLEGAL_SASL_STATE; 2]);
    assert_eq!(
        ann.describe("t").await.error_code,
        ErrorCode::TOPIC_AUTHORIZATION_FAILED
    );
}

#[tokio::test]
async fn a_bad_token_is_the_connections_last() {
    let (server, _) = start(Setup::new()).await;
    let tokens = [
        String::new(),
        format!("\0{ANN}\0"),
        format!("\0{ANN}\0wrong"),
        format!("{ADMIN}{}", plain_token(ANN)),
        format!("{}\0", plain_token(ANN)),
    ];
    for token in tokens {
        let mut stranger = begin(&server, 1, PLAIN).await;
        assert_eq!(
            Some(say(&mut stranger, token.clone()).await.error_code),
            WRONG
        );
        stranger.assert_closed(&format!("{token:?}")).await;
    }
}

#[tokio::test]
async fn a_proof_that_was_overheard_is_no_good_again() {
    let (server, _) = start(Setup::new()).await;
    let (prover, hello) = Prover::hello(ScramHash::Sha256, ANN, b"nonce");
    let mut ann = begin(&server, 1, SCRAM_256.name()).await;
    let challenge = say(&mut ann, hello.clone()).await.auth_bytes;
    let (_, proof) = prover
        .prove(&challenge, password_of(ANN).as_bytes())
        .unwrap();
    assert_eq!(
        say(&mut ann, proof.clone()).await.error_code,
        ErrorCode::NONE
    );

    let mut listener = begin(&server, 1, SCRAM_256.name()).await;
    say(&mut listener, hello).await;
    assert_eq!(Some(say(&mut listener, proof).await.error_code), WRONG);
}

#[tokio::test]
async fn after_a_handshake_of_version_0_the_tokens_are_bare_frames() {
    let (server, _) = start(Setup::new()).await;
    let exchange = async |session: &mut Session, token: &str| {
        session
            .connection
            .send_frame(token.as_bytes())
            .await
            .unwrap();
        session.connection.receive_frame().await.unwrap()
    };
    let mut plain = begin(&server, 0, PLAIN).await;
    assert_eq!(exchange(&mut plain, &plain_token(ANN)).await, "");
    plain.node_id().await;

    let mut scram = begin(&server, 0, SCRAM_256.name()).await;
    let (prover, hello) = Prover::hello(ScramHash::Sha256, ANN, b"nonce");
    let challenge = exchange(&mut scram, &hello).await;
    let (signature, proof) = prover
        .prove(&challenge, password_of(ANN).as_bytes())
        .unwrap();
    signature
        .check(&exchange(&mut scram, &proof).await)
        .unwrap();
    scram.node_id().await;

    let mut wrong = begin(&server, 0, PLAIN).await;
    wrong.connection.send_frame(b"\0ann\0wrong").await.unwrap();
    wrong.assert_closed("a wrong password").await;
}

#[tokio::test]
async fn an_unknown_user_is_answered_like_a_wrong_password() {
    let (server, _) = start(Setup::new()).await;
    // Gives the salt and the iterations, and the last answers of SCRAM and of PLAIN.
    let attempt = async |user: &str| {
        let mut scram = begin(&server, 1, SCRAM_256.name()).await;
        let (prover, hello) = Prover::hello(ScramHash::Sha256, user, b"nonce");
        let challenge = say(&mut scram, hello).await.auth_bytes;
        let (_, proof) = prover.prove(&challenge, b"wrong").unwrap();
        let (_, terms) = str::from_utf8(&challenge).unwrap().split_once(',').unwrap();
        let mut plain = begin(&server, 1, PLAIN).await;
        let answers = [
            say(&mut scram, proof).await,
            say(&mut plain, format!("\0{user}\0wrong")).await,
        ];
        (terms.to_owned(), answers)
    };
    let (known, unknown) = (attempt(ANN).await, attempt("nobody").await);
    assert_eq!(Some(known.1[0].error_code), WRONG);
    assert_eq!((known.0.len(), known.1), (unknown.0.len(), unknown.1));
    assert_eq!(
        attempt("nobody").await.0,
        unknown.0,
        "a real salt stays the same"
    );
    assert_ne!(attempt("no one").await.0, unknown.0, "real salts differ");
}

#[tokio::test]
async fn a_frame_may_be_large_only_after_the_login() {
    let (server, mut admin) = start(Setup::new()).await;
    let (mut within, mut over) = (server.stranger().await, server.stranger().await);
    within
        .connection
        .send_raw(&stuck::frame_start(4 * KIB)[..4])
        .await
        .unwrap();
    over.connection
        .send_raw(&stuck::frame_start(4 * KIB + 1)[..4])
        .await
        .unwrap();
    over.assert_closed("a byte over the limit").await;
    within.assert_silent().await;
    let topic = admin.create_topic(1).await;
    admin.append(&topic, 0, batch::sized(500 * KIB)).await;
}

#[tokio::test]
async fn a_stranger_is_closed_when_its_time_is_up_however_busy_it_is() {
    let server = Setup::new()
        .with_auth()
        .set("login-timeout", "1s")
        .start()
        .await;
    // On a machine that is busy enough, an honest login runs out of time too.
    let options = &server.setup().client;
    let mut admin = eventually("a login", async || server.try_connect(options).await.ok()).await;
    let began = Instant::now();
    let (silent, mut chatty) = (server.stranger().await, server.stranger().await);
    let chat = ApiVersionsRequest::default();
    eventually("the close", async || {
        chatty.connection.call(&chat).await.err()
    })
    .await;
    silent.assert_closed("the login timeout").await;
    assert!(began.elapsed() >= Duration::from_secs(1));
    admin.node_id().await;
}

#[tokio::test]
async fn strangers_make_way_for_a_user_and_a_user_for_nobody() {
    let (server, mut admin) = start(Setup::new().cores(1).set("connections-max", "32")).await;
    let mut strangers = Vec::new();
    for _ in 0..100 {
        let mut stranger = server.stranger().await;
        stranger.call(&ApiVersionsRequest::default()).await;
        strangers.push(stranger);
    }
    server.log_in(ANN).await.node_id().await;
    admin.node_id().await;
    strangers
        .remove(0)
        .assert_closed("many later strangers")
        .await;
}
