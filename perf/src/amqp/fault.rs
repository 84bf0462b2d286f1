//! What can go wrong only in AMQP.

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the broker nacked a message; check the queue's limits, and see the broker's log")]
    Nacked,

    #[error(
        "the broker confirmed message {tag}, which was not waiting; report this as a bug in it"
    )]
    StrayConfirm { tag: u64 },

    #[error("the broker sent a delivery that is out of form; report this as a bug in it")]
    StrayDelivery,

    #[error("the broker cancelled a consumer; check that nobody has deleted its queue")]
    Cancelled,

    #[error("queue {queue} has no messages; publish some with `corewood-perf amqp produce`")]
    Empty { queue: String },

    #[error("queue {queue} has {found} messages already; consume them, or name another")]
    NotEmpty { queue: String, found: u64 },

    #[error(
        "queue {queue} should have {expected} messages after this run but has {found}; unless \
         another client used it, the broker lost or repeated messages"
    )]
    Count {
        queue: String,
        expected: u64,
        found: u64,
    },

    #[error(
        "{found} messages came where {expected} should have; unless another client used the \
         queues, the broker lost or repeated messages"
    )]
    Arrivals { expected: u64, found: u64 },

    #[error(
        "queue {queue} gave a publisher's message {found} where {expected} was next; unless \
         another client used it, the broker lost, repeated or reordered messages"
    )]
    Discontinuity {
        queue: String,
        expected: u64,
        found: u64,
    },

    #[error("queue {queue} gave a message that is not as `corewood-perf amqp produce` makes them")]
    Altered { queue: String },
}
