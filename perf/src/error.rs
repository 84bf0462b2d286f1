//! Why a run gives no figures.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use corewood_wire::Offset;
use corewood_wire::batch::BatchError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Client(#[from] corewood_tools::Error),

    #[error(transparent)]
    RocketMq(#[from] crate::rocketmq::Fault),

    #[error(transparent)]
    Amqp(#[from] crate::amqp::Fault),

    #[error(transparent)]
    OpenWire(#[from] crate::openwire::Fault),

    #[error("a request would hold {bytes} bytes; lower --batch-size or --partitions-per-request")]
    RequestSize { bytes: u64 },

    #[error("the broker answered for {answered} partitions where {asked} were written to")]
    AnswerCount { asked: usize, answered: usize },

    #[error("the broker answered for partition {partition}, which was not in the request")]
    StrayAnswer { partition: i32 },

    #[error(
        "partition {partition} should end at offset {expected} after this run but ends at {found}; \
         unless another client wrote to it, the broker lost or repeated records"
    )]
    EndOffset {
        partition: i32,
        expected: Offset,
        found: Offset,
    },

    #[error(
        "the offsets that the broker acknowledged in partition {partition} overlap or leave gaps; \
         unless another client wrote to it, the broker misreported them"
    )]
    AckedOffsets { partition: i32 },

    #[error("partition {partition} holds other records at offset {offset} than were written there")]
    Altered { partition: i32, offset: Offset },

    #[error(
        "only {found} of {expected} acknowledged records could be read back; if the topic's \
         retention has deleted the rest, raise it or pass --no-read-back"
    )]
    ReadBack { expected: u64, found: u64 },

    #[error("consumers on the tail need the offsets from acks; use --acks 1 or --acks all")]
    TailWithoutAcks,

    #[error("interrupted")]
    Interrupted,

    #[error("topic {topic} has no records to read; write some with `corewood-perf produce`")]
    Empty { topic: String },

    #[error("partition {partition} has a damaged batch at offset {offset}: {cause}")]
    Damaged {
        partition: i32,
        offset: Offset,
        cause: BatchError,
    },

    #[error(
        "partition {partition} gave a batch at offset {found} where {expected} was next; unless \
         the topic is compacted, the broker skipped or repeated records"
    )]
    Discontinuity {
        partition: i32,
        expected: Offset,
        found: Offset,
    },

    #[error("{address} gave no records for {waited:?}, though it had listed more; see its log")]
    Stalled { address: String, waited: Duration },

    #[error(transparent)]
    Unfit(#[from] corewood_tools::Unfit),

    #[error(
        "topic {topic} does not have delayed.delivery.enable=true, or this user may not read its \
         settings; name a new one with --topic"
    )]
    DelaysOff { topic: String },

    #[error("the last message would be due over a year ahead; raise --rate or shorten --lead")]
    ScheduleTooLong,

    #[error(
        "the first message was due before reading could begin, with {sent} of {messages} sent; \
         allow a longer --lead, and use a new topic, as those stay pending"
    )]
    LeadTooShort { sent: u64, messages: u32 },

    #[error(
        "message {number} was released {early_ms} ms early, unless the broker's clock is ahead of \
         this machine's"
    )]
    Early { number: u32, early_ms: i64 },

    #[error("message {number} was released twice")]
    ReleasedTwice { number: u32 },

    #[error(
        "{missing} of the messages that were due have not come, of which number {first} is the \
         first; see the broker's log"
    )]
    Unreleased { missing: usize, first: usize },

    #[error("cannot read the CPU time of process {pid}: {cause}")]
    CpuTime { pid: u32, cause: io::Error },

    #[error("cannot start the runtime: {0}")]
    Runtime(io::Error),

    #[error("cannot write the manual into {directory:?}: {cause}")]
    Manual {
        directory: PathBuf,
        cause: io::Error,
    },

    #[error("cannot print the result: {0}")]
    Output(io::Error),
}
