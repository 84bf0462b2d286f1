//! Kafka's record batch, version 2: the one form that records have on the wire, in memory, on disk
//! and between replicas.
//!
//! | To | Use |
//! |---|---|
//! | step through stored bytes | [`BatchHeader`], [`Batch`], [`batches`] |
//! | admit a producer's batch | [`Validator`] |
//! | read records | [`Batch::records`] |
//! | drop records | [`Batch::retain`] |
//! | make a batch | [`BatchBuilder`] |
//! | end a transaction | [`Decision`] |
//!
//! ```
//! use corewood_wire::Timestamp;
//! use corewood_wire::batch::{Batch, BatchBuilder, Compression, Decompressor};
//!
//! let bytes = BatchBuilder::new()
//!     .compression(Compression::Lz4)
//!     .push(Timestamp(1_000), None, Some(b"hello"))
//!     .finish();
//!
//! let mut decompressor = Decompressor::new(1 << 20);
//! for record in Batch::parse(&bytes)?.records(&mut decompressor)? {
//!     assert_eq!(record?.value, Some(&b"hello"[..]));
//! }
//! # Ok::<(), corewood_wire::batch::BatchError>(())
//! ```

mod builder;
mod checksum;
mod compression;
mod error;
mod header;
mod marker;
mod record;
mod rewrite;
mod validator;
mod view;

pub(crate) use builder::write_nullable;
pub use builder::{BatchBuilder, placeholder};
pub use compression::{Compression, Decompressor};
pub use error::BatchError;
pub use header::{BatchHeader, HEADER_BYTES};
pub use marker::Decision;
pub(crate) use record::Content;
pub use record::{Record, RecordHeader, RecordHeaders, RecordIter};
pub use validator::{Rules, ValidBatch, Validator};
pub use view::{Batch, Batches, batches};
