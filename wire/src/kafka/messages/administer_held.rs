//! AdministerHeld, which is Corewood's own: it lists and cancels the pending messages of a
//! partition, at its leader.
//!
//! They are in the order of their `due` times, and then of their ids. A message's id is the offset
//! that its producer was told.

use bytes::Bytes;

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Nullable, Str};
use crate::{Offset, Timestamp};

/// The most messages in one answer, and the most that one request may name.
pub const MESSAGES_MAX: usize = 1000;

messages! {
    struct AdministerHeldRequest {
        topic: Str [0..];
        partition: i32 [0..];
        /// Unless this is empty, the request cancels these and lists nothing.
        cancel: Vec<Place> [0..];
        /// The list begins after this, or else with the first.
        after: Nullable<Place> [0..];
        limit: i32 [0..];
        /// Unless this is empty, only these are listed.
        ids: Vec<Offset> [0..];
    }

    struct Place {
        due: Timestamp [0..];
        id: Offset [0..];
    }

    struct AdministerHeldResponse {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
        /// How many the partition has, unless the request cancels.
        pending: i64 [0..];
        /// Those of `cancel` that were pending, and now will never be released.
        cancelled: Vec<Place> [0..];
        messages: Vec<PendingMessage> [0..];
        /// The `after` of the next request, or null at the end. An answer may have this and no message.
        resume: Nullable<Place> [0..];
    }

    struct PendingMessage {
        place: Place [0..];
        key: Option<Bytes> [0.., nullable 0..];
        value: Option<Bytes> [0.., nullable 0..];
        headers: Vec<PendingHeader> [0..];
    }

    struct PendingHeader {
        key: Bytes [0..];
        value: Option<Bytes> [0.., nullable 0..];
    }
}
