//! What goes over a **line**, between one patron and one station. Each direction keeps its order.
//!
//! All of it goes between nodes, so no field changes and new kinds go at the end.

use corewood_wire::message::Message;
use corewood_wire::selector::Selector;
use corewood_wire::{Offset, ProducerIdentity, Timestamp};
use serde::{Deserialize, Serialize};

use crate::runtime::CoreId;

/// Names a line within the station's node: the core that has its other end, and a number of that core's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LineId(pub CoreId, pub u64);

/// Names what is to be answered, within its line.
pub(super) type Ticket = u64;

/// Names a consumer, within its patron.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ConsumerId(pub u64);

/// Where a message is in its queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Slot {
    pub lane: u32,
    pub offset: Offset,
}

/// What a consumer asks for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Terms {
    /// How many it may hold, or 0 for any number.
    pub prefetch: u32,
    /// A message is done with once it has been sent.
    pub never_acks: bool,
    pub is_exclusive: bool,
    /// One gets nothing while another with a higher one has room.
    pub priority: i64,
    /// It gets only the messages that match this.
    pub selector: Option<Selector>,
    /// While there are such, only the most senior of them gets messages.
    pub stands_alone: bool,
    /// It gets only what it asks for by [`Ask::Pull`], until it is given a prefetch count.
    pub pulls: bool,
    /// It gets copies, and counts as no consumer.
    pub browses: bool,
}

/// What a patron says of messages that it holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Verdict {
    Accept,
    /// It goes back to its place.
    Requeue,
    /// It dies.
    Reject,
    /// As [`Self::Requeue`], for one that no client has seen.
    GiveBack,
    /// As [`Self::Reject`], but a queue that has no dead letters of its own sends it to the shared queue for those.
    Poison,
    /// The client has found that its time is over.
    Expire,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Order {
    Open,
    /// With when it is due, if it is delayed.
    Publish(Ticket, Message, Option<Timestamp>),
    Ask(Ticket, Ask),
    Settle(Vec<Slot>, Verdict),
    Prefetch(ConsumerId, u32),
    /// Deliveries of this weight have left the patron's memory.
    Passed(usize),
    /// Its consumers end, and what it holds goes back.
    Close,
}

/// What a transaction does in one queue.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(super) id: String,
    pub(super) producer: ProducerIdentity,
    pub(super) messages: Vec<Message>,
    pub(super) accepted: Vec<Slot>,
}

/// Those that look at the messages see all that was published before them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Ask {
    /// With whether that counts as a use.
    Count(bool),
    Subscribe(ConsumerId, Terms),
    Cancel(ConsumerId),
    Get {
        never_acks: bool,
    },
    Purge,
    /// The queue stops, and is deleted.
    Retire {
        if_unused: bool,
        if_empty: bool,
    },
    /// It is answered when all earlier verdicts are stored, but for those that wait for their dead letters.
    Sync,
    /// It is answered when that is stored, and will be done if the transaction commits.
    Prepare(Box<Part>),
    /// It is answered when the queue has acted on the end of that transaction.
    Conclusion(ProducerIdentity),
    /// For so many messages, which come as deliveries. If there are fewer, it is over after so many milliseconds.
    Pull(ConsumerId, u32, u64),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Answer {
    pub counts: Counts,
    pub delivery: Option<Delivery>,
}

/// How a queue stands after what it was asked. For a purge, before.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub ready: u64,
    pub unacked: u64,
    pub consumers: u64,
    /// It is about to be deleted.
    pub is_retired: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Delivery {
    pub slot: Slot,
    /// If not, it is a copy or is done with already.
    pub is_held: bool,
    pub message: Message,
    /// How often it is known to have come back.
    pub returns: u32,
    /// Unless this is set, nobody has had it before.
    pub is_redelivered: bool,
}

/// What a message that is on its way counts as.
pub(crate) fn weight(message: &Message) -> usize {
    message.size() + 256
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("it has been deleted")]
    Gone,
    #[error("its leader has not been reached in time")]
    Unreached,
    #[error("it is at its length limit")]
    TooLong,
    #[error("the memory for queues is used up; consume faster, make it durable or raise memory")]
    NoMemory,
    /// The message may be there all the same.
    #[error("{0}")]
    NotStored(String),
    #[error("it is in exclusive use")]
    Exclusive,
    #[error("it is in use")]
    InUse,
    #[error("it is not empty")]
    NotEmpty,
    #[error("its leader has changed")]
    Interrupted,
    /// It would be refused again.
    #[error("{0}")]
    Unfit(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Event {
    Opened,
    Published(Ticket, Result<(), Refusal>),
    Answer(Ticket, Result<Answer, Refusal>),
    Delivery(ConsumerId, Delivery),
    /// The station is not there, or no longer. What was not answered may have been done or not.
    Closed,
    /// A pull is over, and has not had all that it asked for.
    Dry(ConsumerId),
    /// As `Closed`, but with the queue itself. The patron's core may not know of that yet.
    Deleted,
}

impl Terms {
    pub(crate) fn set_prefetch(&mut self, count: u32) {
        (self.prefetch, self.pulls) = (count, false);
    }
}
