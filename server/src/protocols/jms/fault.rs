//! What a client is told has gone wrong.

use corewood_wire::selector::SelectorError;

use crate::cluster::ChangeError;
use crate::protocols::push;
use crate::services::stations::Refusal;

pub(in crate::protocols) type Outcome<T = ()> = Result<T, Fault>;
pub(in crate::protocols) type Ending = push::Ending<Fault>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::protocols) enum Cause {
    Security,
    Destination,
    Selector,
    Resources,
    /// By another connection.
    InUse,
    RolledBack,
    /// The client has to begin afresh, as after the failure of a master.
    Interrupted,
    Other,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{text}")]
pub(in crate::protocols) struct Fault {
    pub cause: Cause,
    text: String,
    /// The connection cannot go on.
    pub is_fatal: bool,
}

impl Fault {
    pub(in crate::protocols) fn new(cause: Cause, text: impl ToString) -> Self {
        Self {
            is_fatal: cause == Cause::Interrupted,
            text: text.to_string(),
            cause,
        }
    }

    pub(in crate::protocols) fn other(text: impl ToString) -> Self {
        Self::new(Cause::Other, text)
    }

    pub(in crate::protocols) fn unsupported(what: &str) -> Self {
        Self::other(format!("Corewood does not support {what}"))
    }

    /// The client has to connect again, since it would go on redelivering that by itself.
    pub(in crate::protocols) fn not_held() -> Self {
        Self::other("a message that it has acked is no longer with its consumer").fatal()
    }

    #[must_use]
    pub(in crate::protocols) fn fatal(self) -> Self {
        Self {
            is_fatal: true,
            ..self
        }
    }

    /// For what a client sets up again after a failover. It heeds no answer to that, so where another attempt may
    /// succeed, it has to connect once more.
    #[must_use]
    pub(in crate::protocols) fn on_resuming(self) -> Self {
        match self.cause {
            Cause::Resources | Cause::InUse => Self::new(Cause::Interrupted, self.text),
            _ => self,
        }
    }

    /// By the queue `name`.
    pub(super) fn refused(name: &str, refusal: &Refusal) -> Self {
        let cause = match refusal {
            Refusal::Gone => Cause::Destination,
            Refusal::Exclusive | Refusal::InUse => Cause::InUse,
            Refusal::Unfit(_) => Cause::Other,
            _ => Cause::Resources,
        };
        Self::new(cause, format!("{name}: {refusal}"))
    }
}

impl From<ChangeError> for Fault {
    fn from(error: ChangeError) -> Self {
        Self::new(Cause::Resources, error)
    }
}

impl From<SelectorError> for Fault {
    fn from(error: SelectorError) -> Self {
        Self::new(Cause::Selector, error)
    }
}

impl From<Fault> for Ending {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
