//! Logging in with a password, by SASL.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use corewood_wire::access::ScramHash;
use corewood_wire::kafka::sasl::{
    AUTHENTICATE_VERSION_MIN, PLAIN, SaslAuthenticateRequest, SaslHandshakeRequest,
    SaslHandshakeResponse,
};
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::rocketmq::Command;
use corewood_wire::scram::Prover;
use ring::rand::{SystemRandom, generate};

use crate::error::check;
use crate::{Connection, Error};

/// A way to show that one has a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mechanism {
    /// Sends the password itself, so it wants TLS.
    Plain,
    Scram(ScramHash),
}

/// A user and a password. Its `Debug` text leaves the password out.
#[derive(Clone)]
pub struct Login {
    mechanism: Mechanism,
    user: Arc<str>,
    password: Arc<str>,
}

impl Mechanism {
    /// As SASL spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => PLAIN,
            Self::Scram(hash) => hash.name(),
        }
    }
}

impl Login {
    pub fn new(mechanism: Mechanism, user: &str, password: &str) -> Self {
        Self {
            mechanism,
            user: user.into(),
            password: password.into(),
        }
    }

    pub(crate) async fn perform(&self, connection: &mut Connection) -> Result<(), Error> {
        self.choose_mechanism(connection).await?;
        match self.mechanism {
            Mechanism::Plain => {
                let message = self.plain_message();
                self.exchange(connection, message).await.map(drop)
            }
            Mechanism::Scram(hash) => self.prove(connection, hash).await,
        }
    }

    pub(crate) fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    /// The user and the password.
    pub(crate) fn credentials(&self) -> (&str, &str) {
        (&self.user, &self.password)
    }

    pub(crate) fn plain_message(&self) -> String {
        format!("\0{}\0{}", self.user, self.password)
    }

    /// RocketMQ has no login, and takes a signature on each request instead.
    pub(crate) fn sign<'a>(&self, command: Command<'a>) -> Command<'a> {
        command.signed(&self.user, self.password.as_bytes())
    }

    async fn choose_mechanism(&self, connection: &mut Connection) -> Result<(), Error> {
        let name = self.mechanism.name();
        let response = handshake(connection, name).await?;
        let offer = match response.mechanisms.is_empty() {
            true => "it takes no passwords".to_owned(),
            false => format!("it offers {}", list(&response.mechanisms)),
        };
        let action = format_args!("log in to {} by {name}", connection.address());
        check(response.error_code, Some(&offer), action)
    }

    async fn prove(&self, connection: &mut Connection, hash: ScramHash) -> Result<(), Error> {
        let address = connection.address().to_owned();
        let unproven = |cause| Error::Unproven {
            address: address.clone(),
            cause,
        };
        let (prover, hello) = Prover::hello(hash, &self.user, &entropy());
        let challenge = self.exchange(connection, hello).await?;
        let proven = prover.prove(&challenge, self.password.as_bytes());
        let (signature, proof) = proven.map_err(unproven)?;
        let verdict = self.exchange(connection, proof).await?;
        signature.check(&verdict).map_err(unproven)
    }

    async fn exchange(&self, connection: &mut Connection, message: String) -> Result<Bytes, Error> {
        let auth_bytes = message.into();
        let request = SaslAuthenticateRequest { auth_bytes };
        let response = connection.call(&request).await?;
        let action = format_args!("log in to {}", connection.address());
        let message = response.error_message.as_deref();
        check(response.error_code, message, action)?;
        Ok(response.auth_bytes)
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Login");
        fields.field("mechanism", &self.mechanism);
        fields.field("user", &self.user).finish_non_exhaustive()
    }
}

/// Gives the mechanisms by which the broker takes logins, if it does. A broker lists them only when
/// it refuses another, and then hangs up.
pub(crate) async fn offered_mechanisms(mut connection: Connection) -> Option<String> {
    let response = handshake(&mut connection, "NONE").await.ok()?;
    let takes_logins = response.error_code == ErrorCode::UNSUPPORTED_SASL_MECHANISM
        && !response.mechanisms.is_empty();
    takes_logins.then(|| list(&response.mechanisms))
}

async fn handshake(
    connection: &mut Connection,
    mechanism: &'static str,
) -> Result<SaslHandshakeResponse, Error> {
    let mechanism = mechanism.into();
    let request = SaslHandshakeRequest { mechanism };
    let version = AUTHENTICATE_VERSION_MIN;
    connection.call_version(version, &request).await
}

fn list(mechanisms: &[Str]) -> String {
    Vec::from_iter(mechanisms.iter().map(Str::as_str)).join(", ")
}

/// For a nonce or a salt.
pub(crate) fn entropy() -> [u8; 32] {
    let random = generate(&SystemRandom::new());
    random.expect("the kernel gives random bytes").expose()
}
