//! Keeping named queues in step with the topics and nodes that have their messages.

use std::sync::Arc;

use super::topology::{Home, Queue, QueueId, Topology, TopologyEdit};
use super::{Command, Conflict, Metadata, Side, Standing};

impl Metadata {
    pub(in crate::cluster) fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The queues that have gone since this node last looked.
    pub(in crate::cluster) fn take_ended_queues(&mut self) -> Vec<QueueId> {
        std::mem::take(&mut self.ended_queues)
    }

    fn is_standing(&self, home: Home) -> bool {
        match home {
            Home::OwnLog(topic) | Home::Topic(topic) => self.topics.contains_key(&topic),
            Home::Memory(node, run, _) => {
                self.is_registered(node, run) && self.nodes[&node].standing != Standing::Down
            }
        }
    }

    /// `creation` makes the topic of a new queue.
    pub(super) fn arrange(
        &mut self,
        edit: TopologyEdit,
        creation: Option<Box<Command>>,
    ) -> Result<(), Conflict> {
        self.topology
            .admits(&edit)
            .then_some(())
            .ok_or(Conflict::Outdated)?;
        if let TopologyEdit::AddQueue(queue) = &edit {
            creation.map_or(Ok(()), |it| self.apply(*it))?;
            self.is_standing(queue.home)
                .then_some(())
                .ok_or(Conflict::Outdated)?;
            queue
                .home
                .log()
                .map_or(Ok(()), |it| self.add_side(it.topic, Side::Station))?;
        }
        for queue in self.topology.edit(edit) {
            self.ended_queues.push(queue.id);
            if let Home::OwnLog(topic) = queue.home {
                self.apply(Command::DeleteTopic(topic))?;
            }
        }
        Ok(())
    }

    /// Removes those of `queues` whose topic, or whose run of a node, is no more.
    pub(super) fn remove_homeless(&mut self, queues: Vec<Arc<Queue>>) {
        let ids = queues
            .iter()
            .filter(|it| !self.is_standing(it.home))
            .map(|it| it.id);
        // It is refused if there are none.
        let _ = self.arrange(TopologyEdit::RemoveQueues(ids.collect()), None);
    }

    pub(super) fn review_queues(&mut self) {
        self.remove_homeless(self.topology.queues().cloned().collect());
    }
}
