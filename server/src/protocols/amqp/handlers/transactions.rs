//! Confirm mode, and transactions. A channel can be in one of the two.
//!
//! A transaction keeps its messages and verdicts until its commit. The verdicts follow once the messages are
//! stored, so a failure between the two loses nothing.

use std::cell::RefMut;
use std::mem::take;

use corewood_wire::amqp::Method;

use super::publish::{self, Outgoing};
use super::{Call, consume};
use crate::protocols::amqp::channel::{Confirms, Mode};
use crate::protocols::amqp::exception::{Exception, Outcome};
use crate::services::stations::{Claim, Refusal, Share, Verdict};

pub(in super::super) struct Transaction {
    messages: Vec<Outgoing>,
    share: Share,
    /// Each with the delivery tags that it is for. None is empty.
    pub(super) verdicts: Vec<(Vec<(u64, Claim)>, Verdict)>,
    /// Of a message of the commit that is under way.
    pub refusal: Option<Refusal>,
}

impl Transaction {
    fn new(share: Share) -> Self {
        Self {
            messages: Vec::new(),
            verdicts: Vec::new(),
            refusal: None,
            share,
        }
    }

    pub(super) fn add(&mut self, outgoing: Outgoing) -> Outcome {
        if !self.share.has_room(outgoing.bytes()) {
            return Err(Exception::precondition(
                "the transaction is too large for the server's memory; commit more often",
            ));
        }
        self.share.add(outgoing.bytes());
        self.messages.push(outgoing);
        Ok(())
    }
}

impl<'a> Call<'a> {
    fn transaction(self) -> Outcome<RefMut<'a, Transaction>> {
        let found =
            RefMut::filter_map(
                self.session.channel(self.number),
                |channel| match &mut channel.mode {
                    Mode::Transaction(transaction) => Some(transaction),
                    _ => None,
                },
            );
        found.map_err(|_| Exception::precondition("channel is not transactional"))
    }

    /// Begins the next.
    fn end_transaction(self) -> Outcome<Transaction> {
        Ok(std::mem::replace(
            &mut *self.transaction()?,
            Transaction::new(self.session.broker.stations.share()),
        ))
    }
}

pub(super) fn select_confirms(Call { session, number }: Call<'_>) -> Outcome<Method<'static>> {
    match &mut session.channel(number).mode {
        Mode::Transaction(_) => {
            return Err(Exception::precondition(
                "cannot switch from tx to confirm mode",
            ));
        }
        mode @ Mode::Plain => *mode = Mode::Confirm(Confirms::default()),
        Mode::Confirm(_) => {}
    }
    Ok(Method::ConfirmSelectOk {})
}

pub(super) fn select(Call { session, number }: Call<'_>) -> Outcome<Method<'static>> {
    match &mut session.channel(number).mode {
        Mode::Confirm(_) => {
            return Err(Exception::precondition(
                "cannot switch from confirm to tx mode",
            ));
        }
        mode @ Mode::Plain => {
            *mode = Mode::Transaction(Transaction::new(session.broker.stations.share()))
        }
        Mode::Transaction(_) => {}
    }
    Ok(Method::TxSelectOk {})
}

pub(super) async fn commit(call @ Call { session, .. }: Call<'_>) -> Outcome<Method<'static>> {
    let partial = |refusal| {
        Exception::precondition(format!(
            "partial tx completion: a queue has answered that {refusal}"
        ))
    };
    let are_good = |it: &Transaction| {
        it.verdicts
            .iter()
            .flat_map(|it| &it.0)
            .all(|it| session.patron.is_good(it.1))
    };
    let check = || {
        are_good(&*call.transaction()?)
            .then_some(())
            .ok_or(Refusal::Interrupted)
            .map_err(partial)
    };
    check()?;
    // Its verdicts stay until they are passed on, so that a failure gives their messages back.
    let messages = take(&mut call.transaction()?.messages);
    for outgoing in messages {
        session.room_to_publish().await;
        publish::send(call, outgoing, None);
    }
    session.all_answered().await;
    let refusal = call.transaction()?.refusal.take();
    refusal.map(partial).map_or(Ok(()), Err)?;
    check()?;
    // What is there is from before this transaction.
    session.channel(call.number).unsynced.clear();
    for (settled, verdict) in call.end_transaction()?.verdicts {
        consume::pass_verdict(call, settled, verdict);
    }
    consume::sync(call).await.map_err(partial)?;
    Ok(Method::TxCommitOk {})
}

/// Its deliveries are unacked again.
pub(super) fn roll_back(call: Call<'_>) -> Outcome<Method<'static>> {
    let verdicts = call.end_transaction()?.verdicts;
    call.session
        .channel(call.number)
        .unacked
        .extend(verdicts.into_iter().flat_map(|it| it.0));
    Ok(Method::TxRollbackOk {})
}
