//! AdministerKeys, which is Corewood's own: it sets the secret key with which a user signs requests
//! in protocols that have no login. No request gives a key back.

use bytes::Bytes;

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};

messages! {
    struct AdministerKeysRequest {
        /// It has to have a password.
        user: Str [0..];
        /// Null takes it away.
        secret_key: Option<Bytes> [0.., nullable 0..];
    }

    struct AdministerKeysResponse {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
    }
}
