//! Our errors, in Kafka's codes.

use corewood_storage::{LogError, ProducerError};
use corewood_wire::batch::BatchError;
use corewood_wire::kafka::{ErrorCode, Str};

use crate::cluster::{ChangeError, Rejection};
use crate::partitions::PartitionError;

/// A code, and for the responses that can carry one, the reason.
#[derive(Debug, Clone)]
pub(super) struct Refusal {
    pub code: ErrorCode,
    pub message: Option<Str>,
}

impl Refusal {
    pub(super) fn new(code: ErrorCode, message: impl Into<Str>) -> Self {
        let message = Some(message.into());
        Self { code, message }
    }

    pub(super) fn invalid(message: &'static str) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    pub(super) fn repeated_topic() -> Self {
        Self::invalid("the request names this topic more than once")
    }

    /// The code and message of an outcome, successful or not.
    pub(super) fn fields<T>(outcome: &Result<T, Self>) -> (ErrorCode, Option<Str>) {
        match outcome {
            Ok(_) => (ErrorCode::NONE, None),
            Err(refusal) => (refusal.code, refusal.message.clone()),
        }
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        let message = None;
        Self { code, message }
    }
}

impl From<BatchError> for Refusal {
    fn from(error: BatchError) -> Self {
        Self::new(error.error_code(), error.to_string())
    }
}

pub(super) fn partition_error_code(error: &PartitionError) -> ErrorCode {
    match error {
        PartitionError::Log(error) => log_error_code(error),
        PartitionError::NotLeader | PartitionError::Unloaded => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        PartitionError::UnreadableNote(_) | PartitionError::TooManyCursors => {
            ErrorCode::KAFKA_STORAGE_ERROR
        }
        PartitionError::NotEstablished => ErrorCode::OFFSET_NOT_AVAILABLE,
        PartitionError::TooFewReplicas => ErrorCode::NOT_ENOUGH_REPLICAS,
        PartitionError::TooFewAfterAppend => ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
        PartitionError::TimedOut => ErrorCode::REQUEST_TIMED_OUT,
        // Producers take this for success.
        PartitionError::Repeated => ErrorCode::DUPLICATE_SEQUENCE_NUMBER,
        PartitionError::RepeatedWithDelays => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
        // The producer sends it again, and then hears why from the coordinator.
        PartitionError::TransactionOver => ErrorCode::NOT_ENOUGH_REPLICAS,
    }
}

fn log_error_code(error: &LogError) -> ErrorCode {
    match error {
        LogError::Unknown => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        LogError::OffsetOutOfRange { .. } => ErrorCode::OFFSET_OUT_OF_RANGE,
        LogError::Producer(error) => match error {
            ProducerError::Fenced { .. } => ErrorCode::INVALID_PRODUCER_EPOCH,
            ProducerError::OutOfOrder { .. } => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
            // Every producer retries this one.
            ProducerError::Premature { .. } => ErrorCode::NOT_ENOUGH_REPLICAS,
            // On THROTTLING_QUOTA_EXCEEDED, librdkafka would give up and take a new epoch.
            ProducerError::TooMany { .. } | ProducerError::TooManyAborted { .. } => {
                ErrorCode::KAFKA_STORAGE_ERROR
            }
        },
        LogError::DiskFull
        | LogError::Busy
        | LogError::Misplaced { .. }
        | LogError::Unreadable(_)
        | LogError::Disk(_)
        | LogError::Damaged(_) => ErrorCode::KAFKA_STORAGE_ERROR,
    }
}

impl From<PartitionError> for Refusal {
    fn from(error: PartitionError) -> Self {
        Self::new(partition_error_code(&error), error.to_string())
    }
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        let code = match rejection {
            Rejection::InvalidName(_) | Rejection::Internal(_) => {
                ErrorCode::INVALID_TOPIC_EXCEPTION
            }
            Rejection::TopicExists(_) => ErrorCode::TOPIC_ALREADY_EXISTS,
            Rejection::UnknownTopic | Rejection::UnknownPartition => {
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            }
            Rejection::InvalidPartitions
            | Rejection::NotMorePartitions(_)
            | Rejection::Owned(_) => ErrorCode::INVALID_PARTITIONS,
            Rejection::TooManyPartitions(_)
            | Rejection::PolicyFull(..)
            | Rejection::TooManyEdits(_) => ErrorCode::POLICY_VIOLATION,
            Rejection::InvalidReplicationFactor(_) | Rejection::Resized => {
                ErrorCode::INVALID_REPLICATION_FACTOR
            }
            Rejection::InvalidAssignment(_) => ErrorCode::INVALID_REPLICA_ASSIGNMENT,
            Rejection::InvalidSetting(_) => ErrorCode::INVALID_CONFIG,
            Rejection::UnknownNode(_) => ErrorCode::BROKER_ID_NOT_REGISTERED,
            Rejection::InvalidMembership(_) | Rejection::Outrun => ErrorCode::INVALID_REQUEST,
            Rejection::ElectionNotNeeded => ErrorCode::ELECTION_NOT_NEEDED,
            Rejection::PreferredNotInSync => ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
            Rejection::NoReplicaUp => ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
            Rejection::NotMoving => ErrorCode::NO_REASSIGNMENT_IN_PROGRESS,
        };
        Self::new(code, rejection.to_string())
    }
}

impl From<ChangeError> for Refusal {
    fn from(error: ChangeError) -> Self {
        match error {
            ChangeError::Rejected(rejection) => rejection.into(),
            ChangeError::Disk(_) => Self::new(ErrorCode::KAFKA_STORAGE_ERROR, error.to_string()),
            ChangeError::NoController | ChangeError::Outdated => {
                Self::new(ErrorCode::REQUEST_TIMED_OUT, error.to_string())
            }
        }
    }
}
