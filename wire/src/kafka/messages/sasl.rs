//! SaslHandshake, which chooses a mechanism, and SaslAuthenticate, which carries its messages.

use bytes::Bytes;

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};

pub const PLAIN: &str = "PLAIN";
/// After an earlier version of the handshake, the mechanism's messages are frames of their own.
pub const AUTHENTICATE_VERSION_MIN: i16 = 1;

messages! {
    struct SaslHandshakeRequest {
        mechanism: Str [0..];
    }

    struct SaslHandshakeResponse {
        error_code: ErrorCode [0..];
        mechanisms: Vec<Str> [0..];
    }

    struct SaslAuthenticateRequest {
        auth_bytes: Bytes [0..];
    }

    struct SaslAuthenticateResponse {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..] = Some(Str::default());
        auth_bytes: Bytes [0..];
        /// Zero if the client need never log in again.
        session_lifetime_ms: i64 [1..];
    }
}
