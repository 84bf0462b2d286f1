//! The Kafka protocol, for both servers and clients.
//!
//! A server reads a frame with [`RequestHeader::decode`] and [`RequestHeader::decode_body`], and
//! answers with [`RequestHeader::encode_response`]. A client does the reverse:
//!
//! ```
//! use corewood_wire::kafka::metadata::MetadataRequest;
//! use corewood_wire::kafka::{ApiKey, LENGTH_PREFIX_BYTES, RequestHeader};
//!
//! let header = RequestHeader {
//!     api_key: ApiKey::Metadata,
//!     version: 12,
//!     correlation_id: 7,
//!     client_id: Some("example".into()),
//! };
//! let request = MetadataRequest { topics: None, ..Default::default() };
//! let mut frame = header.encode_request(&request).bytes.slice(LENGTH_PREFIX_BYTES..);
//!
//! let received = RequestHeader::decode(&mut frame)?;
//! assert_eq!(received.decode_body::<MetadataRequest>(frame)?, request);
//! # Ok::<(), corewood_wire::kafka::DecodeError>(())
//! ```
//!
//! One struct serves every version of a message. A field that a version lacks is left out when
//! encoding and has its default after decoding. Names and defaults are those of Kafka's schemas, in
//! which a nullable field defaults to empty, not null, unless it says otherwise.
//!
//! To add an API, declare its messages in a file under `messages/` and give it a row in
//! `api_key.rs`. The tests take their list from that table.

mod api_key;
mod codec;
mod error;
mod error_code;
mod frame;
mod header;
mod messages;
pub mod offsets_log;
mod string;
#[cfg(test)]
mod tests;
pub mod transactions_log;
pub mod versioned;

pub use api_key::{ApiKey, Request};
pub use codec::{Double, Message, Nullable};
pub use error::{DecodeError, EntryError};
pub use error_code::ErrorCode;
pub use frame::{Frame, LENGTH_PREFIX_BYTES, Records, Splice};
pub use header::RequestHeader;
pub use messages::*;
pub use string::Str;
