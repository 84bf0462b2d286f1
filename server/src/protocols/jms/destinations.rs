//! The queues and bindings that stand for destinations and subscriptions.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use corewood_wire::access::Operation;
use corewood_wire::message::{NAME_BYTES_MAX, TableBuf, Value};
use corewood_wire::selector::Selector;
use tokio::time::{Instant, sleep};

use super::{Address, Cause, Client, Fault, Kind, Outcome, Wish};
use crate::cluster::topology::{Binding, Destination, Queue, QueueRules, TopologyEdit};
use crate::runtime::random_bytes;
use crate::services::stations::SHARED_DEAD_LETTERS;

const PRIORITY_MAX: u8 = 9;
const OWNER: &str = "user";
const SUBSCRIPTIONS: &str = "subscription://";
/// How long something that is in use is waited for, and how often it is tried. A client that has failed over
/// may be here before its last connection has ended.
const SUCCESSION: (Duration, Duration) = (Duration::from_secs(3), Duration::from_millis(50));

/// Tries `attempt` until it no longer gives `None` for something that is in use.
pub(super) async fn once_free<T>(
    mut attempt: impl AsyncFnMut() -> Outcome<Option<T>>,
) -> Outcome<Option<T>> {
    let deadline = Instant::now() + SUCCESSION.0;
    loop {
        match attempt().await? {
            None if Instant::now() < deadline => sleep(SUCCESSION.1).await,
            outcome => return Ok(outcome),
        }
    }
}

fn implicit_rules() -> QueueRules {
    QueueRules {
        priority_max: PRIORITY_MAX,
        is_implicit: true,
        ..QueueRules::default()
    }
}

fn vanished(name: &str) -> Fault {
    Fault::new(
        Cause::Destination,
        format!("the queue {name:?} has just been deleted; try again"),
    )
}

impl<R> Client<R> {
    /// It takes no right, since any client may need it.
    pub(super) async fn ensure_dead_letters(&self) -> Outcome {
        self.ensure_queue(
            SHARED_DEAD_LETTERS,
            &QueueRules {
                is_durable: true,
                ..implicit_rules()
            },
        )
        .await?;
        Ok(())
    }

    async fn ensure_durable(&self, name: &str) -> Outcome<Arc<Queue>> {
        self.ensure_dead_letters().await?;
        let rules = QueueRules {
            is_durable: true,
            dead_letter_exchange: Some("".into()),
            ..implicit_rules()
        };
        self.ensure_queue(name, &rules)
            .await?
            .ok_or_else(|| vanished(name))
    }

    /// A temporary destination takes no right, so a queue that only has such a name is none.
    fn queue_at(&self, address: &Address<'_>) -> Option<Arc<Queue>> {
        self.queue(&address.text())
            .filter(|it| it.rules.owner.is_some() || !address.kind.is_temporary())
    }

    /// The queue of one destination that is no topic, for a client that has the `right` to it.
    pub(super) async fn queue_of(
        &self,
        address: &Address<'_>,
        right: Operation,
    ) -> Outcome<Arc<Queue>> {
        self.require(right, address)?;
        match self.queue_at(address) {
            Some(queue)
                if right == Operation::Read
                    && queue.rules.owner.is_some_and(|it| it != self.id) =>
            {
                Err(address.invalid("belongs to another connection"))
            }
            Some(queue) => Ok(queue),
            None if address.kind.is_temporary() => {
                Err(address.invalid("does not exist, or has been deleted"))
            }
            None => {
                if !self.is_undeclared_topic(&address.name) {
                    self.require(Operation::Create, address)?;
                }
                Box::pin(self.ensure_durable(&address.name)).await
            }
        }
    }

    /// Checks that the client could send to `address`. If it `is_resuming` after a failover, the owner of a
    /// temporary destination may have yet to make that again.
    pub(in crate::protocols) async fn open_destination(
        &self,
        address: &Address<'_>,
        is_resuming: bool,
    ) -> Outcome {
        for address in address.list()? {
            match address.kind {
                _ if address.is_pattern() => {
                    return Err(address.invalid("has a wildcard, and so is only for consumers"));
                }
                Kind::Topic => self.require(Operation::Write, &address)?,
                Kind::TemporaryQueue | Kind::TemporaryTopic if is_resuming => {}
                _ => _ = self.queue_of(&address, Operation::Write).await?,
            }
        }
        Ok(())
    }

    /// A temporary topic has a queue that gets no messages, and only shows that it is there.
    pub(in crate::protocols) async fn create_destination(&self, address: &Address<'_>) -> Outcome {
        for address in address.list()? {
            if !address.kind.is_temporary() {
                self.open_destination(&address, false).await?;
                continue;
            }
            let rules = QueueRules {
                owner: Some(self.id),
                ..implicit_rules()
            };
            let made = once_free(async || {
                Ok(self
                    .ensure_queue(&address.text(), &rules)
                    .await?
                    .filter(|it| it.rules.owner == rules.owner))
            });
            made.await?
                .ok_or_else(|| address.invalid("belongs to another connection"))?;
        }
        Ok(())
    }

    async fn delete_unused(&self, queue: &Queue) -> Outcome {
        self.delete_queue(queue.id, true, false)
            .await?
            .map(drop)
            .map_err(|refusal| Fault::refused(&queue.name, &refusal))
    }

    pub(in crate::protocols) async fn delete_destination(&self, address: &Address<'_>) -> Outcome {
        for address in address.list()? {
            self.require(Operation::Delete, &address)?;
            match self
                .queue_at(&address)
                .filter(|_| address.kind != Kind::Topic)
            {
                Some(queue) if queue.rules.owner.is_some_and(|it| it != self.id) => {
                    return Err(address.invalid("belongs to another connection"));
                }
                Some(queue) => self.delete_unused(&queue).await?,
                None => {}
            }
        }
        Ok(())
    }

    fn subscription_queue(&self, name: &str) -> Outcome<String> {
        let client = self
            .client_id
            .borrow()
            .clone()
            .ok_or_else(|| Fault::other("a durable subscription needs a client id"))?;
        let queue = format!(
            "{SUBSCRIPTIONS}{}/{name}",
            client.replace('%', "%25").replace('/', "%2F")
        );
        (queue.len() <= NAME_BYTES_MAX)
            .then_some(queue)
            .ok_or_else(|| {
                Fault::other("the client id and the subscription's name are too long together")
            })
    }

    /// Says whose a subscription is, and what it has asked for. The selector of its bindings may name a connection.
    /// It is stored, and one that differs ends the subscription, so its form never changes.
    fn signature(&self, wish: &Wish<'_>) -> TableBuf {
        TableBuf::from_iter([
            ("no-local", Value::Boolean(wish.own_prefix.is_some())),
            (
                "selector",
                Value::text(wish.selector.unwrap_or_default().trim()),
            ),
            (OWNER, Value::text(self.visitor.borrow().user())),
        ])
    }

    /// Those of a durable subscription, unless that is another user's.
    fn own_bindings(&self, queue: &str) -> Outcome<BTreeSet<Arc<Binding>>> {
        let bindings = self
            .broker
            .partitions
            .catalog()
            .topology
            .bindings_to(&self.space, &Destination::Queue(queue.into()));
        let is_own = |it: &Arc<Binding>| {
            it.arguments.as_table().get(OWNER).and_then(Value::as_text)
                == Some(self.visitor.borrow().user())
        };
        if !bindings.iter().all(is_own) {
            self.require(Operation::Delete, &Address::parse(queue))?;
        }
        Ok(bindings.into_iter().collect())
    }

    pub(super) fn subscription_name(&self, durable: Option<&str>) -> Outcome<String> {
        match durable {
            Some(name) => self.subscription_queue(name),
            None => Ok(format!(
                "{SUBSCRIPTIONS}{:032x}",
                u128::from_ne_bytes(random_bytes())
            )),
        }
    }

    /// The queue of a subscription to `topics`. A durable one that had other topics or another selector begins afresh.
    pub(super) async fn subscription(
        &self,
        name: &str,
        topics: &[&Address<'_>],
        selector: Option<Selector>,
        wish @ &Wish { durable, .. }: &Wish<'_>,
    ) -> Outcome<Arc<Queue>> {
        let mut wanted = BTreeSet::new();
        for topic in topics {
            match topic.kind {
                Kind::Topic => self.require(Operation::Read, topic)?,
                _ => _ = self.queue_of(topic, Operation::Read).await?,
            }
            let (source, key, destination) = (
                topic.route().0.into(),
                topic.binding_key()?.into(),
                Destination::Queue(name.into()),
            );
            wanted.insert(Arc::new(Binding {
                arguments: self.signature(wish),
                selector: selector.clone(),
                source,
                key,
                destination,
            }));
        }
        // It has only some of its bindings if its making was cut short.
        let mut stale = Vec::from_iter(self.own_bindings(name)?.difference(&wanted).cloned());
        let is_wanted = |old: &Arc<Binding>| {
            wanted.iter().any(|it| {
                (&it.source, &it.key, &it.arguments) == (&old.source, &old.key, &old.arguments)
            })
        };
        if let Some(old) = self.queue(name).filter(|_| !stale.iter().all(is_wanted)) {
            self.delete_unused(&old).await?;
            stale.clear();
        }
        let queue = match durable {
            Some(_) => self.ensure_durable(name).await?,
            None => self
                .ensure_queue(
                    name,
                    &QueueRules {
                        owner: Some(self.id),
                        auto_delete: true,
                        ..implicit_rules()
                    },
                )
                .await?
                .ok_or_else(|| vanished(name))?,
        };
        // In this order, so that no message falls between the two.
        let changes = wanted
            .into_iter()
            .map(|it| (it, true))
            .chain(stale.into_iter().map(|it| (it, false)));
        for (binding, is_wanted) in changes {
            let edit = if is_wanted {
                TopologyEdit::Bind
            } else {
                TopologyEdit::Unbind
            };
            let is_there = || {
                self.broker
                    .partitions
                    .catalog()
                    .topology
                    .has_binding(&self.space, &binding)
            };
            self.arrange(|| {
                Ok::<_, Fault>(
                    (is_there() != is_wanted).then(|| edit(self.space.clone(), binding.clone())),
                )
            })
            .await?;
        }
        Ok(queue)
    }

    /// Deletes a durable subscription.
    pub(in crate::protocols) async fn unsubscribe(&self, name: &str) -> Outcome {
        let missing = || {
            Fault::new(
                Cause::Destination,
                format!("no durable subscription exists for: {name}"),
            )
        };
        let queue = self
            .queue(&self.subscription_queue(name)?)
            .ok_or_else(missing)?;
        self.own_bindings(&queue.name)?;
        self.delete_unused(&queue).await
    }

    /// All temporary destinations that there are, unless that is more than `count_max`.
    pub(in crate::protocols) fn temporary_destinations(&self, count_max: usize) -> Vec<Arc<Queue>> {
        let topology = &self.broker.partitions.catalog().topology;
        let all = [Kind::TemporaryQueue, Kind::TemporaryTopic]
            .into_iter()
            .flat_map(|it| topology.queues_from(&self.space, it.scheme()));
        Some(Vec::from_iter(all.take(count_max + 1).cloned()))
            .filter(|it| it.len() <= count_max)
            .unwrap_or_default()
    }
}
