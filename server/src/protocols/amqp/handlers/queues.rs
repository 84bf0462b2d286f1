//! Declaring, finding, purging and deleting queues.

use std::sync::Arc;

use base64::Engine;
use corewood_wire::TopicId;
use corewood_wire::access::Operation;
use corewood_wire::amqp::{Code, Method};

use super::exchanges::{RESERVED_PREFIX, reserved};
use super::{ATTEMPTS_MAX, Call};
use crate::cluster::ChangeError;
use crate::cluster::topology::{Home, Queue, QueueId, QueueRules, TopologyEdit};
use crate::protocols::amqp::arguments;
use crate::protocols::amqp::exception::{Exception, Outcome};
use crate::runtime::random_bytes;
use crate::services::stations::{Ask, Counts, Parcel, Refusal};

/// What a client consumes to get direct replies. The queue that it then has is named by this and a secret.
pub(super) const REPLIES: &str = "amq.rabbitmq.reply-to";

/// Whoever knows such a name may publish to it.
pub(in super::super) fn is_for_replies(name: &str) -> bool {
    name.starts_with(REPLIES)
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

    fn queue(self, name: &str) -> Option<Arc<Queue>> {
        self.session
            .broker
            .partitions
            .catalog()
            .topology
            .queue_named(&self.session.accord.space, name)
            .cloned()
    }

    /// It is refused if it is another connection's.
    pub(super) fn usable_queue(self, name: &str) -> Outcome<Option<Arc<Queue>>> {
        match self.queue(name) {
            Some(queue) if queue.rules.owner.is_some_and(|it| it != self.session.id) => {
                Err(self.locked(name))
            }
            found => Ok(found),
        }
    }

    /// The topic that has the name of a queue, and whether another queue has that.
    fn namesake(self, name: &str) -> Option<(TopicId, bool)> {
        let catalog = self.session.broker.partitions.catalog();
        let id = catalog
            .by_name(&Queue::namesake(&self.session.accord.space, name)?)?
            .topic
            .id;
        Some((id, catalog.topology.queue_on(id).is_some()))
    }

    pub(super) fn is_undeclared_topic(self, name: &str) -> bool {
        self.queue(name).is_none() && self.namesake(name).is_some_and(|it| !it.1)
    }

    /// The one that `given` names, for a client that has the `right` to it.
    pub(super) async fn find_queue(self, given: &str, right: Operation) -> Outcome<Arc<Queue>> {
        let name = self.queue_name(given)?;
        self.session.require(right, "queue", &name)?;
        adopt(self, &name).await?;
        self.usable_queue(&name)?
            .ok_or_else(|| self.no_queue(&name))
    }

    pub(super) async fn ask(self, queue: &Queue, ask: Ask) -> Outcome<(Counts, Option<Parcel>)> {
        let answer = self.session.patron.ask(queue.id, ask).await;
        answer.map_err(|refusal| {
            Exception::refused(self.session.describe("queue", &queue.name), &refusal)
        })
    }

    fn plan_queue(self, name: &Arc<str>, rules: &QueueRules) -> Outcome<TopologyEdit> {
        let (session, what) = (self.session, self.session.describe("queue", name));
        let home = match self.namesake(name) {
            _ if !rules.needs_log() => session.broker.stations.home_here(),
            None => Home::OwnLog(TopicId(random_bytes())),
            Some((_, true)) => {
                return Err(Exception::precondition(format!(
                    "{what} has the name of another queue's topic; choose another"
                )));
            }
            Some(_) if rules.needs_own_log() => {
                return Err(Exception::precondition(format!(
                    "{what} is a topic that was there before, and so can have no priorities or length limit"
                )));
            }
            Some((topic, false)) => Home::Topic(topic),
        };
        let id = QueueId(u128::from_ne_bytes(random_bytes()));
        if rules.owner.is_some() {
            // Before it exists, since the connection may end at any moment.
            let (own, catalog) = (
                &mut *session.own_queues.borrow_mut(),
                session.broker.partitions.catalog(),
            );
            // Some delete themselves. This is seldom enough to cost the same for each.
            if own.len() % 1024 == 1023 {
                own.retain(|&id| catalog.topology.queue(id).is_some());
            }
            own.insert(id);
        }
        Ok(TopologyEdit::AddQueue(Arc::new(Queue {
            space: session.accord.space.clone(),
            name: name.clone(),
            rules: rules.clone(),
            id,
            home,
        })))
    }

    /// Creates it, unless there is one of that name.
    pub(super) async fn ensure_queue(
        self,
        name: &Arc<str>,
        rules: &QueueRules,
    ) -> Outcome<Option<Arc<Queue>>> {
        self.arrange(|| {
            self.queue(name)
                .is_none()
                .then(|| self.plan_queue(name, rules))
                .transpose()
        })
        .await?;
        Ok(self.queue(name))
    }
}

/// Makes a queue of the topic that has `name`, if that is none yet.
pub(super) async fn adopt(call: Call<'_>, name: &str) -> Outcome {
    let rules = QueueRules {
        is_durable: true,
        ..QueueRules::default()
    };
    call.arrange(|| {
        call.is_undeclared_topic(name)
            .then(|| call.plan_queue(&name.into(), &rules))
            .transpose()
    })
    .await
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
    let (name, counts) = if is_for_replies(given) {
        let is_there = given == REPLIES || call.queue(given).is_some();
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
        }
        if given.starts_with(RESERVED_PREFIX) && call.queue(given).is_none() {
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
        let Some(queue) = call.ensure_queue(name, rules).await? else {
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
        match call
            .ask(
                &queue,
                Ask::Retire {
                    if_unused,
                    if_empty,
                },
            )
            .await
        {
            Ok((counts, _)) => messages = narrow(counts.ready),
            Err(exception) if exception.code == Code::NotFound => {}
            Err(exception) => return Err(exception),
        }
        session.broker.stations.delete(vec![queue.id]).await?;
        session.own_queues.borrow_mut().remove(&queue.id);
    }
    Ok(Method::QueueDeleteOk { messages })
}
