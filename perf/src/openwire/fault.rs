//! What can go wrong only in OpenWire.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("queue {queue} has messages already; consume them, or name another")]
    NotEmpty { queue: String },

    #[error(
        "{found} messages came where {expected} should have; unless another client used the \
         queue, the broker lost the rest"
    )]
    Missing { expected: u64, found: u64 },

    #[error(
        "the queue had more than the {expected} messages that were expected; unless another \
         client used it, the broker repeated messages or lost acks"
    )]
    Surplus { expected: u64 },

    #[error("a producer's message {number} came twice; report this as a bug in the broker")]
    Repeated { number: u64 },

    #[error(
        "a producer's message {number} did not come, though later ones did; unless another client \
         used the queue, the broker lost it"
    )]
    Gap { number: u64 },

    #[error("a message is not as `corewood-perf openwire produce` makes them")]
    Altered,
}
