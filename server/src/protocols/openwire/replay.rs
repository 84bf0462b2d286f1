//! What a client sets up again after a failover.
//!
//! It repeats the sends of a transaction that is open, but never its acks. It means to roll back one that had
//! received anything, yet decides so only after it has closed its old socket, and a commit can slip through
//! meanwhile. That would store the sends and leave what was received in its queue.

use std::collections::BTreeSet;

use corewood_wire::openwire::{Command, Member, RemoveInfo, TransactionInfo};

use crate::protocols::jms::TransactionId;

#[derive(Default)]
pub(super) struct Replay {
    is_under_way: bool,
    /// The open transactions that may have lost acks.
    suspects: BTreeSet<TransactionId>,
}

impl Replay {
    pub(super) fn is_under_way(&self) -> bool {
        self.is_under_way
    }

    /// Nothing marks a replay's end, so it lasts until a command that is never part of one.
    pub(super) fn follow(&mut self, command: &Command<'_>) {
        self.is_under_way = match command {
            Command::ConnectionInfo(info) => info.is_reconnect,
            Command::DestinationInfo(_)
            | Command::SessionInfo(_)
            | Command::ProducerInfo(_)
            | Command::ConsumerInfo(_)
            | Command::RemoveInfo(RemoveInfo {
                member: Some(Member::Producer(_)),
                ..
            })
            | Command::TransactionInfo(TransactionInfo {
                step: TransactionInfo::BEGIN | TransactionInfo::ROLLBACK,
                ..
            }) => self.is_under_way,
            Command::Message(message) => self.is_under_way && message.transaction.is_some(),
            _ => false,
        };
    }

    /// A transaction has been begun, and the connection has consumers.
    pub(super) fn suspect(&mut self, id: TransactionId) {
        if self.is_under_way {
            self.suspects.insert(id);
        }
    }

    /// For one that ends, one whose session has no consumer, and one that acks: a client sends all acks of a
    /// transaction together, and checks for a failover after them. Gives whether it was suspected.
    pub(super) fn release(&mut self, id: TransactionId) -> bool {
        self.suspects.remove(&id)
    }
}
