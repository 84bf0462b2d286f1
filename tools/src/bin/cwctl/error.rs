//! Why a command failed, and what to do next.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use corewood_storage::offline::OfflineError;
use corewood_storage::{DiskError, OpenError};
use corewood_tools::{SecurityFlags, TopicPartition};
use corewood_wire::Offset;
use corewood_wire::access::{Operation, ResourceKind};
use corewood_wire::kafka::{ErrorCode, Str};

use crate::escape::escape;
use crate::produce::{Fault, Tally};
use crate::report::{count, note, write_error};

const BAD_USAGE: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Arguments(clap::Error),

    /// Bad usage that the parser cannot see.
    #[error("{0}")]
    Usage(&'static str),

    #[error(transparent)]
    Client(#[from] corewood_tools::Error),

    #[error("topic {topic} does not exist; `cwctl topic list` shows those that do")]
    NoTopic { topic: String },

    #[error(
        "topic {topic} does not exist, and the broker creates none on first use; make it with \
         `cwctl topic create`"
    )]
    NotCreated { topic: String },

    #[error("topic {topic} has no partition {index}; choose from 0 to {}", count - 1)]
    NoPartition { topic: Str, index: i32, count: i64 },

    #[error("topic {topic} has {count} partitions, and none can be removed; ask for more")]
    FewerPartitions { topic: String, count: i32 },

    #[error(
        "{partition} ends at offset {}, before {wanted}, so nothing was trimmed; use `--to end` to \
         delete all of its records",
        offsets.end
    )]
    TrimPastEnd {
        partition: TopicPartition,
        wanted: Offset,
        offsets: Range<Offset>,
    },

    #[error(
        "topic {topic} cannot be trimmed; add delete to its cleanup.policy with `cwctl topic alter`"
    )]
    NotTrimmable { topic: Str },

    #[error("group {group} has members, which would undo a seek; stop its consumers first")]
    GroupActive { group: String },

    #[error("group {group} has no offsets yet; check its name, or name a topic with --topic")]
    NoOffsets { group: String },

    #[error(
        "group {group} moved on without this consumer, so its last records will be read again; \
         `cwctl group describe` shows where the group stands"
    )]
    Uncommitted { group: String },

    #[error(
        "the coordinator of group {group} did not answer in time, so the last records may be read \
         again; check that the broker is running"
    )]
    CommitUnanswered { group: String },

    #[error("{queue} is a queue, not a consumer group; use `cwctl queue` for it")]
    NotGroup { queue: String },

    #[error("{group} is a consumer group, not a queue; use `cwctl group` for it")]
    NotQueue { group: String },

    #[error("queue {queue} does not exist; `cwctl queue list` shows those that do")]
    NoQueue { queue: String },

    #[error(
        "{queue} is an AMQP queue, which cwctl only shows; change it with an AMQP or JMS client"
    )]
    NamedQueue { queue: String },

    #[error("several virtual hosts have a queue {queue}; choose one with --vhost")]
    SeveralQueues { queue: String },

    #[error("queue {queue} has workers, which `cwctl queue describe` shows; stop them first")]
    QueueActive { queue: String },

    #[error("queue {queue} has no offsets yet; check its name, or name a topic with --topic")]
    NoQueueOffsets { queue: String },

    #[error("{0}; `cwctl queue describe --all` shows a queue's settings")]
    QueueSetting(corewood_tools::Error),

    #[error(
        "queue {queue} has no errors.deadletterqueue.topic.name; check its name, or say where its \
         letters are with --topic"
    )]
    NoLettersTopic { queue: String },

    /// Each has been named, with its reason.
    #[error(
        "{} could not be redriven, and will not be tried again; `cwctl consume {topic} --json` \
         still shows them",
        count(*letters, "letter")
    )]
    LettersSkipped { letters: u64, topic: String },

    #[error("interrupted before the last letter; run it again to go on from there")]
    RedriveInterrupted,

    #[error(
        "not pending in {partition}: {ids}; each was released or cancelled before, or is no id \
         that `cwctl queue pending` shows"
    )]
    NotPending {
        partition: TopicPartition,
        ids: String,
    },

    #[error(
        "topic {topic} would deliver the records at once, so none was sent; enable delays with \
         `cwctl topic alter {topic} --set delayed.delivery.enable=true`"
    )]
    DelaysOff { topic: String },

    #[error(
        "topic {topic} does not exist; make it, with delays enabled, with \
         `cwctl topic create {topic} --set delayed.delivery.enable=true`"
    )]
    NoTopicForDelays { topic: String },

    #[error(
        "cannot tell whether topic {topic} would hold the records, so none was sent; this user \
         needs the right describe-configs on it"
    )]
    DelaysUnknown { topic: String },

    #[error("user {user} does not exist; `cwctl user list` shows those who do")]
    NoUser { user: String },

    #[error("user {user} exists already; `cwctl user passwd` changes the password")]
    UserExists { user: String },

    #[error("cannot ask for the password: {0}; give --new-password-file")]
    Terminal(io::Error),

    #[error("a password cannot be empty, or begin or end with a space; nothing was changed")]
    BlankPassword,

    #[error("the two passwords differ; nothing was changed")]
    PasswordsDiffer,

    #[error("interrupted before the password was known to be set")]
    PasswordInterrupted,

    #[error(
        "a {} has no operation {}; choose from all, {}",
        kind.name(),
        operation.name(),
        Vec::from_iter(kind.operations().iter().map(|it| it.name())).join(", ")
    )]
    WrongOperation {
        kind: ResourceKind,
        operation: Operation,
    },

    #[error(
        "no rule matches, so none was removed; `cwctl acl list` shows them, and one for a prefix \
         needs --prefix"
    )]
    NoRules,

    #[error("cannot read {}: {cause}; name a file of lines, or pipe them in", path.display())]
    Input { path: PathBuf, cause: io::Error },

    #[error("line {number}: {fault}")]
    Line { number: u64, fault: Fault },

    #[error("interrupted before the end of the input")]
    Interrupted,

    #[error(
        "cannot open {path:?}: {cause}; give a .log file, a partition's directory or a data \
         directory"
    )]
    NoPath { path: PathBuf, cause: io::Error },

    #[error(transparent)]
    Offline(#[from] OfflineError),

    /// The faults themselves have been shown.
    #[error("found {}; {advice}", count(*faults, "fault"))]
    Damaged { faults: u64, advice: String },

    #[error(
        "the data directory belongs to user {owner}, and the server could not write the files of \
         another; run the repair as that user, such as with `sudo -u '#{owner}'`"
    )]
    NotOwner { owner: u32 },

    #[error("the cluster is not healthy; `cwctl cluster status` shows its nodes and partitions")]
    Unhealthy,

    #[error("cannot promote {path:?}: {cause}; give the data directory of a stopped node")]
    Promotion { path: PathBuf, cause: io::Error },

    #[error("cannot run the server: {0}; `corewood` has to be in the same directory as cwctl")]
    NoServer(io::Error),

    #[error("a node has failed, for the reason that it gives above")]
    NodeFailed,

    /// `produce` got part of the way.
    #[error("{cause}")]
    Stopped { cause: Box<Error>, tally: Tally },

    /// The failures of things that were each tried, whatever became of the others.
    #[error("{} failures", .0.len())]
    Several(Vec<Error>),

    #[error("cannot write the manual into {path:?}: {cause}")]
    Manual { path: PathBuf, cause: io::Error },

    #[error("cannot write to standard output: {0}")]
    Output(io::Error),

    #[error("cannot start: {0}")]
    Runtime(io::Error),
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        Self::Offline(error.into())
    }
}

impl From<DiskError> for Error {
    fn from(error: DiskError) -> Self {
        Self::Offline(error.into())
    }
}

impl Error {
    /// Succeeds if there are no `failures`.
    pub fn unless_empty(failures: Vec<Self>) -> Result<(), Self> {
        match failures.is_empty() {
            true => Ok(()),
            false => Err(Self::Several(failures)),
        }
    }

    /// For an operation on a whole topic, of which "unknown" can only mean the topic.
    pub fn on_topic(topic: &str, error: corewood_tools::Error) -> Self {
        match error.code() {
            Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Self::NoTopic {
                topic: topic.to_owned(),
            },
            _ => error.into(),
        }
    }

    /// Tells the user, and gives the exit status.
    pub fn report(self) -> ExitCode {
        match self {
            Self::Arguments(error) => {
                for line in error.to_string().lines() {
                    write_error(&escape(line));
                }
                return ExitCode::from(BAD_USAGE);
            }
            Self::Usage(_)
            | Self::WrongOperation { .. }
            | Self::Client(corewood_tools::Error::Usage(_)) => {
                note(self);
                return ExitCode::from(BAD_USAGE);
            }
            Self::Several(failures) => {
                for failure in failures {
                    failure.report();
                }
            }
            Self::Stopped { cause, tally } => {
                cause.report();
                note(tally.sentence());
            }
            Self::Client(error) => {
                note(&error);
                if let Some(hint) = SecurityFlags::hint(&error).or(hint(&error)) {
                    note(hint);
                }
            }
            error => note(error),
        }
        ExitCode::FAILURE
    }
}

/// What the client's own advice comes to in this tool's words.
fn hint(error: &corewood_tools::Error) -> Option<&'static str> {
    if matches!(error, corewood_tools::Error::Connect { .. }) {
        return Some("name the broker with --broker or CWCTL_BROKER");
    }
    if error.lacks_right() {
        return Some("`cwctl acl list USER --effective` shows an administrator what a user may do");
    }
    match error.code()? {
        ErrorCode::TOPIC_ALREADY_EXISTS => Some("--if-not-exists accepts a topic that is there"),
        ErrorCode::INVALID_CONFIG => Some("`cwctl topic describe --all` shows a topic's settings"),
        ErrorCode::KAFKA_STORAGE_ERROR => {
            Some("the server's log says whether its disk is full or the partition needs repair")
        }
        ErrorCode::GROUP_ID_NOT_FOUND => Some("`cwctl group list` shows the groups"),
        ErrorCode::NON_EMPTY_GROUP | ErrorCode::INCONSISTENT_GROUP_PROTOCOL => {
            Some("`cwctl group describe` shows the group's members")
        }
        _ => None,
    }
}
