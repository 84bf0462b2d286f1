//! A producer that behaves as the stock ones do: one request at a time, sent again until it is
//! answered, and on a new connection if it has timed out.

use std::time::{Duration, Instant};

use corewood_storage::LogId;
use corewood_wire::batch::Decision;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::{ProducerIdentity, TopicId};
use fastrand::Rng;

use super::super::{Connection, Wish};

pub const PARTITIONS: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(20);

pub fn log(partition: usize) -> LogId {
    LogId {
        topic: TopicId([1; 16]),
        partition: partition as i32,
    }
}

/// What the producer of one transaction has asked for, and whether it was told yes.
#[derive(Debug, Default)]
pub struct Account {
    pub asked: Option<Decision>,
    pub is_confirmed: bool,
}

#[derive(Debug, Clone)]
pub enum Request {
    Wish(Wish),
    Produce {
        producer: ProducerIdentity,
        partition: usize,
        transaction: usize,
        may_add: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Task {
    Begin,
    Enrol(usize),
    Produce(usize),
    End(Decision),
    Nothing,
}

#[derive(Debug)]
pub struct Producer {
    pub id: &'static str,
    /// Whether it has a new epoch for each transaction.
    pub renews: bool,
    /// Numbers its requests. Only the answer to the latest counts.
    pub call: u64,
    pub is_waiting: bool,
    connection: Connection,
    identity: ProducerIdentity,
    transaction: usize,
    task: Task,
}

impl Producer {
    pub fn new(id: &'static str, renews: bool, now: Instant) -> Self {
        Self {
            id,
            renews,
            call: 0,
            is_waiting: false,
            connection: Connection(now),
            identity: ProducerIdentity::NONE,
            transaction: 0,
            task: Task::Begin,
        }
    }

    pub fn is_fenced(&self) -> bool {
        self.task == Task::Nothing
    }

    pub fn send(&mut self, now: Instant, accounts: &mut [Account]) -> Option<Request> {
        if std::mem::replace(&mut self.is_waiting, true) {
            self.connection = Connection(now);
        }
        self.call += 1;
        let (producer, from) = (self.identity, self.connection);
        Some(Request::Wish(match self.task {
            Task::Begin => Wish::Begin {
                timeout: TIMEOUT,
                held: None,
            },
            Task::Enrol(partition) => Wish::Enrol {
                logs: vec![log(partition)],
                may_add: true,
                from: Some(from),
                producer,
            },
            Task::Produce(partition) => {
                let (transaction, may_add) = (self.transaction, self.renews);
                return Some(Request::Produce {
                    producer,
                    partition,
                    transaction,
                    may_add,
                });
            }
            Task::End(decision) => {
                accounts[self.transaction].asked = Some(decision);
                Wish::End {
                    producer,
                    decision,
                    renews: self.renews,
                    from,
                }
            }
            Task::Nothing => return None,
        }))
    }

    fn write_somewhere(&self, random: &mut Rng) -> Task {
        let task = if self.renews {
            Task::Produce
        } else {
            Task::Enrol
        };
        task(random.usize(..PARTITIONS))
    }

    /// Gives up on a write that has no answer, as after its delivery timeout.
    pub fn lose_patience(&mut self) {
        if matches!(self.task, Task::Produce(_)) {
            (self.task, self.call) = (Task::End(Decision::Abort), self.call + 1);
        }
    }

    pub fn receive(
        &mut self,
        answer: Result<ProducerIdentity, ErrorCode>,
        accounts: &mut Vec<Account>,
        random: &mut Rng,
    ) {
        (self.is_waiting, self.call) = (false, self.call + 1);
        self.task = match (answer, self.task) {
            (Err(code), task)
                if code.is_retriable() || code == ErrorCode::CONCURRENT_TRANSACTIONS =>
            {
                task
            }
            (Err(_), _) => Task::Nothing,
            (Ok(_), Task::Enrol(partition)) => Task::Produce(partition),
            (Ok(_), Task::Produce(_)) => match random.u8(..6) {
                0 => Task::End(Decision::Abort),
                1 | 2 => Task::End(Decision::Commit),
                _ => self.write_somewhere(random),
            },
            (Ok(identity), task) => {
                if matches!(task, Task::End(_)) {
                    accounts[self.transaction].is_confirmed = true;
                }
                (self.identity, self.transaction) = (identity, accounts.len());
                accounts.push(Account::default());
                self.write_somewhere(random)
            }
        };
    }
}
