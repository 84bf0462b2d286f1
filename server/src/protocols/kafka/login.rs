//! Logging in: SaslHandshake, and then the messages of the mechanism that it has chosen.

use std::mem;

use bytes::{BufMut, Bytes};
use corewood_wire::kafka::sasl::{
    AUTHENTICATE_VERSION_MIN, SaslAuthenticateRequest, SaslAuthenticateResponse,
    SaslHandshakeRequest, SaslHandshakeResponse,
};
use corewood_wire::kafka::{ApiKey, DecodeError, ErrorCode, Frame, RequestHeader, Str};

use super::Broker;
use crate::services::access::{Exchange, LoginError, Step, Visitor};

/// Of a frame before a client has logged in, and of a mechanism's message at any time.
pub(super) const FRAME_BYTES_MAX: usize = 4 << 10;

#[derive(Debug, Default)]
pub(super) enum Login {
    #[default]
    Unbegun,
    /// The messages come in SaslAuthenticate requests.
    Wrapped(Exchange),
    /// They come as frames of their own.
    Bare(Exchange),
    Over,
}

/// Each ends the connection.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Refused(#[from] LoginError),
    #[error("the mechanism is not among those of the setting auth")]
    Mechanism,
    #[error("a SASL request has come out of turn")]
    OutOfTurn,
}

/// What to send, and then whether to go on.
pub(super) type Outcome = (Option<Frame>, Result<(), Failure>);

pub(super) fn covers(api_key: ApiKey) -> bool {
    matches!(api_key, ApiKey::SaslHandshake | ApiKey::SaslAuthenticate)
}

impl Failure {
    fn code(self) -> ErrorCode {
        match self {
            Self::Refused(_) => ErrorCode::SASL_AUTHENTICATION_FAILED,
            Self::Mechanism => ErrorCode::UNSUPPORTED_SASL_MECHANISM,
            Self::OutOfTurn => ErrorCode::ILLEGAL_SASL_STATE,
        }
    }
}

impl Login {
    pub(super) fn awaits_bare_message(&self) -> bool {
        matches!(self, Self::Bare(_))
    }

    /// Such a client is told of a failure only by the close.
    pub(super) async fn take_bare(
        &mut self,
        broker: &Broker,
        visitor: &mut Visitor,
        message: Bytes,
    ) -> Outcome {
        let outcome = self.step(broker, visitor, &message, Self::Bare).await;
        let frame = |reply: &String| {
            let mut bytes = (reply.len() as u32).to_be_bytes().to_vec();
            bytes.put(reply.as_bytes());
            Frame {
                bytes: bytes.into(),
                splices: Vec::new(),
            }
        };
        (outcome.as_ref().ok().map(frame), outcome.map(drop))
    }

    pub(super) async fn take(
        &mut self,
        broker: &Broker,
        visitor: &mut Visitor,
        header: &RequestHeader,
        body: Bytes,
    ) -> Result<Outcome, DecodeError> {
        let (frame, outcome) = if header.api_key == ApiKey::SaslHandshake {
            let request: SaslHandshakeRequest = header.decode_body(body)?;
            let outcome = self.choose(broker, &request.mechanism, header.version);
            let offered = broker
                .access
                .mechanisms()
                .filter(|_| !matches!(outcome, Err(Failure::OutOfTurn)));
            let response = SaslHandshakeResponse {
                error_code: outcome.err().map_or(ErrorCode::NONE, Failure::code),
                mechanisms: offered.map(|it| it.0.into()).collect(),
            };
            (
                header.encode_response::<SaslHandshakeRequest>(&response),
                outcome,
            )
        } else {
            let request: SaslAuthenticateRequest = header.decode_body(body)?;
            let outcome = self
                .step(broker, visitor, &request.auth_bytes, Self::Wrapped)
                .await;
            let failure = outcome.as_ref().err().copied();
            let response = SaslAuthenticateResponse {
                error_code: failure.map_or(ErrorCode::NONE, Failure::code),
                error_message: failure.map(|it| Str::from(format!("Authentication failed: {it}"))),
                auth_bytes: outcome.unwrap_or_default().into(),
                session_lifetime_ms: 0,
            };
            (
                header.encode_response::<SaslAuthenticateRequest>(&response),
                failure.map_or(Ok(()), Err),
            )
        };
        // As with Kafka, one that is let in anyway may go on after asking in vain.
        let is_harmless = matches!(outcome, Err(Failure::OutOfTurn)) && !visitor.is_stranger();
        Ok((Some(frame), if is_harmless { Ok(()) } else { outcome }))
    }

    fn choose(&mut self, broker: &Broker, mechanism: &str, version: i16) -> Result<(), Failure> {
        if !matches!(self, Self::Unbegun) || !broker.access.takes_passwords() {
            return Err(Failure::OutOfTurn);
        }
        let (_, exchange) = broker
            .access
            .mechanisms()
            .find(|it| it.0 == mechanism)
            .ok_or(Failure::Mechanism)?;
        *self = match version >= AUTHENTICATE_VERSION_MIN {
            true => Self::Wrapped(exchange),
            false => Self::Bare(exchange),
        };
        Ok(())
    }

    /// Gives the server's message.
    async fn step(
        &mut self,
        broker: &Broker,
        visitor: &mut Visitor,
        message: &[u8],
        form: fn(Exchange) -> Self,
    ) -> Result<String, Failure> {
        let (Self::Wrapped(exchange) | Self::Bare(exchange)) = mem::replace(self, Self::Over)
        else {
            return Err(Failure::OutOfTurn);
        };
        let policy = broker.partitions.catalog().policy.clone();
        let outcome = match message.len() {
            ..=FRAME_BYTES_MAX => broker.access.step(&policy, exchange, message).await,
            _ => Err(LoginError::Malformed),
        };
        match outcome {
            Ok(Step::More(exchange, reply)) => {
                *self = form(exchange);
                Ok(reply)
            }
            Ok(Step::Done(user, reply)) => {
                visitor.log_in(user);
                Ok(reply)
            }
            Err(error) => {
                broker.note_failed_login().await;
                Err(error.into())
            }
        }
    }
}
