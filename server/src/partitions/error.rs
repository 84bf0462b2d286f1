//! Why something cannot be done to a partition.

use corewood_storage::LogError;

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
    #[error("the transaction has ended")]
    TransactionOver,
}
