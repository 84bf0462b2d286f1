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

    #[must_use]
    pub(in crate::protocols) fn fatal(self) -> Self {
        Self {
            is_fatal: true,
            ..self
        }
    }

    /// By the queue `name`.
    pub(super) fn refused(name: &str, refusal: &Refusal) -> Self {
        let cause = match refusal {
            Refusal::Gone => Cause::Destination,
            Refusal::Exclusive | Refusal::InUse | Refusal::Unfit(_) => Cause::Other,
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
