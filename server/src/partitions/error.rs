//! Why something cannot be done to a partition.

use corewood_storage::LogError;
use corewood_wire::Offset;

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum PartitionError {
    #[error(transparent)]
    Log(#[from] LogError),
    /// After an append, its outcome is unknown, as it is with the last two.
    #[error("this node does not lead the partition")]
    NotLeader,
    #[error("the new leader does not know yet how much of the log is committed")]
    NotEstablished,
    #[error("fewer replicas are in sync than min.insync.replicas")]
    TooFewReplicas,
    #[error("the batch is stored, but fewer replicas are in sync than min.insync.replicas")]
    TooFewAfterAppend,
    #[error("the other replicas have not answered in time")]
    TimedOut,
    /// It is as safe as was asked for.
    #[error("the batch was stored before, at an offset that is forgotten")]
    Repeated,
    #[error("the batch was sent before, and it is too late to tell whether its delays were stored")]
    RepeatedWithDelays,
    #[error("the transaction has ended")]
    TransactionOver,
    #[error("the partition's held messages or queues have not been loaded on this node")]
    Unloaded,
    #[error(
        "offset {0} of a side topic is damaged, or from a newer release; run that, or restore a backup"
    )]
    UnreadableNote(Offset),
    #[error("queues have used up their memory on this core; delete some, or give the server more")]
    TooManyCursors,
}
