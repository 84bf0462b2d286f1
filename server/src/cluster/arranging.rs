//! From a client's wish about queues, exchanges and bindings to its command.
//!
//! What a wish means depends on what exists, and the caller has looked at that. If it has changed since,
//! the wish is [`Rejection::Outrun`], and the caller looks again.

use std::sync::Arc;

use corewood_wire::TopicId;

use super::metadata::Command;
use super::planning::Planner;
use super::topology::{Home, Queue, TopologyEdit, WEIGHT_MAX};
use super::{NewTopic, Rejection};

/// No default may delete or weaken anything. The largest batch has the largest message.
pub(super) const QUEUE_LOG_SETTINGS: [(&str, &str); 7] = [
    ("cleanup.policy", "delete"),
    ("flush.mode", "sync"),
    ("max.message.bytes", "18874368"),
    ("replication.mode", "sync"),
    ("retention.bytes", "-1"),
    ("retention.ms", "-1"),
    ("segment.bytes", "33554432"),
];

impl Planner<'_> {
    pub(super) fn arrange(&self, edit: TopologyEdit) -> Result<Command, Rejection> {
        let topology = self.metadata.topology();
        if !topology.admits(&edit) {
            return Err(Rejection::Outrun);
        } else if !topology.has_room_for(&edit) {
            return Err(Rejection::PolicyFull(
                WEIGHT_MAX >> 20,
                "MiB of queues, exchanges and bindings",
            ));
        }
        let creation = match &edit {
            TopologyEdit::AddQueue(queue) => match queue.home {
                Home::OwnLog(topic) => Some(Box::new(self.create_log_of(queue, topic)?)),
                Home::Topic(_) if queue.rules.needs_own_log() => {
                    let problem =
                        "its topic was there before, so it can have no priorities or length limit";
                    return Err(Rejection::InvalidSetting(format!(
                        "queue {:?}: {problem}",
                        queue.name
                    )));
                }
                Home::Topic(topic) => self.topic(topic).map(|_| None).or(Err(Rejection::Outrun))?,
                Home::Memory(..) => None,
            },
            _ => None,
        };
        Ok(Command::Arrange(edit, creation))
    }

    fn create_log_of(&self, queue: &Arc<Queue>, id: TopicId) -> Result<Command, Rejection> {
        let name = Queue::namesake(&queue.space, &queue.name).unwrap_or_else(|| queue.spare_name());
        let topic = NewTopic {
            partitions: Some(1),
            overrides: QUEUE_LOG_SETTINGS
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .into(),
            ..NewTopic::with_defaults(name)
        };
        match self.create(topic, id) {
            Err(Rejection::TopicExists(_)) => Err(Rejection::Outrun),
            planned => Ok(planned?.0),
        }
    }
}
