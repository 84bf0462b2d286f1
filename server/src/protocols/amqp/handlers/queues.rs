//! Declaring, finding, purging and deleting queues.

use std::sync::Arc;

use base64::Engine;

use corewood_wire::access::Operation;
use corewood_wire::amqp::{Code, Method};

use super::Call;
use super::exchanges::{RESERVED_PREFIX, reserved};
use crate::cluster::ChangeError;
use crate::cluster::topology::{Queue, QueueRules};
use crate::protocols::amqp::arguments;
use crate::protocols::amqp::exception::{Exception, Outcome};
use crate::protocols::amqp::session::Session;
use crate::protocols::push::ATTEMPTS_MAX;
use crate::runtime::random_bytes;
use crate::services::stations::{Ask, Counts, Parcel, Refusal};

/// What a client consumes to get direct replies. The queue that it then has is named by this and a secret.
pub(super) const REPLIES: &str = "amq.rabbitmq.reply-to";

/// Whoever knows such a name may publish to it. A topic that happens to have one is no such queue.
pub(in super::super) fn is_for_replies(session: &Session, name: &str) -> bool {
    name.starts_with(REPLIES)
        && session
            .queue(name)
            .is_none_or(|it| it.rules.owner.is_some())
}

pub(super) fn unique_name(prefix: &str) -> Arc<str> {
    format!(
        "{prefix}{}",
        base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(random_bytes())
    )
    .into()
}

pub(super) fn narrow(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

impl Call<'_> {
    pub(super) fn queue_name(self, given: &str) -> Outcome<Arc<str>> {
        let name = if given.is_empty() {
            self.session.channel(self.number).last_queue.clone()
        } else {
            Some(given.into())
        };
        name.ok_or_else(|| Exception::not_found("previously declared queue"))
    }

    pub(super) fn no_queue(self, name: &str) -> Exception {
        Exception::not_found(self.session.describe("queue", name))
    }

    fn locked(self, name: &str) -> Exception {
        let what = self.session.describe("queue", name);
        Exception::new(
            Code::ResourceLocked,
            format!(
                "cannot obtain exclusive access to locked {what}: it is another connection's, or differs in being exclusive"
            ),
        )
    }

    /// It is refused if it is another connection's.
    pub(super) fn usable_queue(self, name: &str) -> Outcome<Option<Arc<Queue>>> {
        match self.session.queue(name) {
            Some(queue) if queue.rules.owner.is_some_and(|it| it != self.session.id) => {
                Err(self.locked(name))
            }
            found => Ok(found),
        }
    }

    /// The one that `given` names, for a client that has the `right` to it.
    pub(super) async fn find_queue(self, given: &str, right: Operation) -> Outcome<Arc<Queue>> {
        let name = self.queue_name(given)?;
        self.session.require(right, "queue", &name)?;
        self.session.adopt(&name).await?;
        self.usable_queue(&name)?
            .ok_or_else(|| self.no_queue(&name))
    }

    pub(super) async fn ask(self, queue: &Queue, ask: Ask) -> Outcome<(Counts, Option<Parcel>)> {
        let answer = self.session.patron.ask(queue.id, ask).await;
        answer.map_err(|refusal| {
            Exception::refused(self.session.describe("queue", &queue.name), &refusal)
        })
    }
}

pub(super) async fn declare(
    call @ Call { session, number }: Call<'_>,
    method: Method<'_>,
) -> Outcome {
    let Method::QueueDeclare {
        queue: given,
        passive,
        durable,
        exclusive,
        auto_delete,
        no_wait,
        arguments,
    } = method
    else {
        unreachable!("it is called for that method");
    };
    let (name, counts) = if is_for_replies(session, given) {
        let is_there = given == REPLIES || session.queue(given).is_some();
        is_there
            .then(|| {
                (
                    given.into(),
                    Counts {
                        consumers: 1,
                        ..Counts::default()
                    },
                )
            })
            .ok_or_else(|| call.no_queue(given))?
    } else if passive {
        let queue = call.find_queue(given, Operation::Describe).await?;
        (
            queue.name.clone(),
            call.ask(&queue, Ask::Count(true)).await?.0,
        )
    } else {
        let name = if given.is_empty() {
            unique_name("amq.gen-")
        } else {
            given.into()
        };
        session.require(Operation::Create, "queue", &name)?;
        let what = session.describe("queue", &name);
        let flags = QueueRules {
            is_durable: durable && !exclusive,
            owner: exclusive.then_some(session.id),
            auto_delete,
            ..QueueRules::default()
        };
        let rules = arguments::queue_rules(flags, arguments, &what)?;
        if let Some(exchange) = &rules.dead_letter_exchange {
            call.require_outlet(("queue", &name), exchange, rules.dead_letter_key.as_deref())?;
            if let ("", Some(key)) = (&**exchange, &rules.dead_letter_key) {
                session.adopt(key).await?;
            }
        }
        if given.starts_with(RESERVED_PREFIX) && session.queue(given).is_none() {
            return Err(reserved(&what));
        }
        let counts = create(call, &name, &rules, &what).await?;
        (name, counts)
    };
    call.reply(
        no_wait,
        Method::QueueDeclareOk {
            queue: &name,
            messages: narrow(counts.ready),
            consumers: narrow(counts.consumers),
        },
    );
    session.channel(number).last_queue = Some(name);
    Ok(())
}

/// One that is just being deleted is made again.
async fn create(
    call: Call<'_>,
    name: &Arc<str>,
    rules: &QueueRules,
    what: &str,
) -> Outcome<Counts> {
    for _ in 0..ATTEMPTS_MAX {
        let Some(queue) = call.session.ensure_queue(name, rules).await? else {
            continue;
        };
        if queue.rules.owner != rules.owner {
            return Err(call.locked(name));
        }
        arguments::require_same_queue(&queue.rules, rules, what)?;
        match call.session.patron.ask(queue.id, Ask::Count(true)).await {
            Err(Refusal::Gone) => {}
            answer => {
                return answer
                    .map(|it| it.0)
                    .map_err(|refusal| Exception::refused(what, &refusal));
            }
        }
    }
    Err(ChangeError::Outdated.into())
}

pub(super) async fn purge(call: Call<'_>, given: &str) -> Outcome<Method<'static>> {
    let (counts, _) = call
        .ask(&*call.find_queue(given, Operation::Read).await?, Ask::Purge)
        .await?;
    Ok(Method::QueuePurgeOk {
        messages: narrow(counts.ready),
    })
}

/// It need not be there.
pub(super) async fn delete(
    call @ Call { session, .. }: Call<'_>,
    given: &str,
    if_unused: bool,
    if_empty: bool,
) -> Outcome<Method<'static>> {
    let (name, mut messages) = (call.queue_name(given)?, 0);
    session.require(Operation::Delete, "queue", &name)?;
    if let Some(queue) = call.usable_queue(&name)? {
        let deleted = session.delete_queue(queue.id, if_unused, if_empty).await?;
        messages =
            narrow(deleted.map_err(|refusal| {
                Exception::refused(session.describe("queue", &name), &refusal)
            })?);
    }
    Ok(Method::QueueDeleteOk { messages })
}
