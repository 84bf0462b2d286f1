//! The task for the coordinator of a transaction that the server runs for a client.

use std::time::{Duration, Instant};

use corewood_storage::LogId;
use corewood_wire::ProducerIdentity;
use corewood_wire::batch::Decision;
use corewood_wire::kafka::{ErrorCode, Str};
use serde::{Deserialize, Serialize};

use super::{Fault, Kind, Relay, Task};
use crate::services::transactions::{Connection, Wish};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Step {
    /// With the timeout of its transactions. Whatever the id has open is aborted.
    Begin(Duration),
    End(ProducerIdentity, Decision),
}

/// Gives the producer of the next transaction.
#[derive(Serialize, Deserialize)]
pub(crate) struct Conduct {
    pub id: String,
    pub step: Step,
}

fn fault(code: ErrorCode) -> Fault {
    let text = format!("the transaction's coordinator has answered {code}");
    match code.is_retriable() || code == ErrorCode::CONCURRENT_TRANSACTIONS {
        true => Fault::Unavailable(text),
        false => Fault::Refused(text),
    }
}

impl Task for Conduct {
    const KIND: Kind = Kind::Conduct;
    type Answer = ProducerIdentity;

    async fn log(&self, relay: &Relay) -> Result<LogId, Fault> {
        relay
            .transactions
            .host
            .log_of(&self.id)
            .await
            .map_err(fault)
    }

    async fn run(&self, relay: &Relay) -> Result<ProducerIdentity, Fault> {
        let wish = match self.step {
            Step::Begin(timeout) => Wish::Begin {
                timeout,
                held: None,
            },
            Step::End(producer, decision) => Wish::End {
                renews: true,
                from: Connection(Instant::now()),
                producer,
                decision,
            },
        };
        Ok(relay
            .transactions
            .wish(&Str::copied(&self.id), wish)
            .await
            .map_err(fault)?
            .producer)
    }
}
