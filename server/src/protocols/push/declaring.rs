//! Finding and making a client's queues.

use std::sync::Arc;

use corewood_wire::TopicId;

use super::Caller;
use crate::cluster::topology::{Home, Queue, QueueId, QueueRules, TopologyEdit};
use crate::cluster::{ChangeError, Rejection};
use crate::runtime::random_bytes;
use crate::services::stations::{Ask, Refusal};

/// How often a change is tried when others come between.
pub(in crate::protocols) const ATTEMPTS_MAX: usize = 16;

impl<T> Caller<T> {
    pub(in crate::protocols) fn queue(&self, name: &str) -> Option<Arc<Queue>> {
        self.broker
            .partitions
            .catalog()
            .topology
            .queue_named(&self.space, name)
            .cloned()
    }

    /// The topic that has the name of a queue, and whether another queue has that.
    fn namesake(&self, name: &str) -> Option<(TopicId, bool)> {
        let catalog = self.broker.partitions.catalog();
        let id = catalog
            .by_name(&Queue::namesake(&self.space, name)?)?
            .topic
            .id;
        Some((id, catalog.topology.queue_on(id).is_some()))
    }

    pub(in crate::protocols) fn is_undeclared_topic(&self, name: &str) -> bool {
        self.queue(name).is_none() && self.namesake(name).is_some_and(|it| !it.1)
    }

    /// Makes the edits that `plan` gives, until it finds nothing more to do.
    pub(in crate::protocols) async fn arrange<E: From<ChangeError>>(
        &self,
        mut plan: impl FnMut() -> Result<Option<TopologyEdit>, E>,
    ) -> Result<(), E> {
        for _ in 0..ATTEMPTS_MAX {
            let Some(edit) = plan()? else {
                return Ok(());
            };
            // The connection may end during the wait.
            let was_open = self.has_open_change.replace(true);
            let outcome = self.broker.controller.arrange(edit).await;
            let is_settled = matches!(outcome, Ok(()) | Err(ChangeError::Rejected(_)));
            self.has_open_change.set(was_open || !is_settled);
            match outcome {
                Err(ChangeError::Rejected(Rejection::Outrun)) => {}
                outcome => return Ok(outcome?),
            }
        }
        Err(ChangeError::Outdated.into())
    }

    fn plan_queue(&self, name: &str, mut rules: QueueRules) -> Result<TopologyEdit, ChangeError> {
        let home = match self.namesake(name) {
            _ if !rules.needs_log() => self.broker.stations.home_here(),
            None => Home::OwnLog(TopicId(random_bytes())),
            Some((_, true)) => {
                return Err(Rejection::InvalidSetting(format!(
                    "{name:?} is the topic of another queue; choose another name"
                ))
                .into());
            }
            Some((topic, false)) => Home::Topic(topic),
        };
        if rules.is_implicit && matches!(home, Home::Topic(_)) {
            rules.priority_max = 0;
        }
        let id = QueueId(u128::from_ne_bytes(random_bytes()));
        if rules.owner.is_some() {
            // Before it exists, since the connection may end at any moment.
            let (own, catalog) = (
                &mut *self.own_queues.borrow_mut(),
                self.broker.partitions.catalog(),
            );
            // Some are deleted before that. This is seldom enough to cost the same for each.
            if own.len() % 1024 == 1023 {
                own.retain(|&id| catalog.topology.queue(id).is_some());
            }
            own.insert(id);
        }
        Ok(TopologyEdit::AddQueue(Arc::new(Queue {
            space: self.space.clone(),
            name: name.into(),
            id,
            home,
            rules,
        })))
    }

    /// Creates it, unless there is one of that name. It may be gone again at once.
    pub(in crate::protocols) async fn ensure_queue(
        &self,
        name: &str,
        rules: &QueueRules,
    ) -> Result<Option<Arc<Queue>>, ChangeError> {
        self.arrange(|| {
            self.queue(name)
                .is_none()
                .then(|| self.plan_queue(name, rules.clone()))
                .transpose()
        })
        .await?;
        Ok(self.queue(name))
    }

    /// Makes a queue of the topic that has `name`, if that is none yet.
    pub(in crate::protocols) async fn adopt(&self, name: &str) -> Result<(), ChangeError> {
        let rules = || QueueRules {
            is_durable: true,
            ..QueueRules::default()
        };
        self.arrange(|| {
            self.is_undeclared_topic(name)
                .then(|| self.plan_queue(name, rules()))
                .transpose()
        })
        .await
    }

    /// Gives how many messages it had, unless its station objects. It need not be there any more.
    pub(in crate::protocols) async fn delete_queue(
        &self,
        id: QueueId,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<Result<u64, Refusal>, ChangeError> {
        let count = match self
            .patron
            .ask(
                id,
                Ask::Retire {
                    if_unused,
                    if_empty,
                },
            )
            .await
        {
            Ok((counts, _)) => counts.ready,
            Err(Refusal::Gone) => 0,
            Err(refusal) => return Ok(Err(refusal)),
        };
        self.broker.stations.delete(vec![id]).await?;
        self.own_queues.borrow_mut().remove(&id);
        Ok(Ok(count))
    }

    pub(super) async fn delete_own_queues(&self) {
        let queues = Vec::from_iter(self.own_queues.take());
        let stations = &self.broker.stations;
        stations.abandon(queues, self.has_open_change.get()).await;
    }
}
