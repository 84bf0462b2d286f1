//! Changing the topology.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Binding, Destination, Exchange, Map, Queue, QueueId, Space, Topology};

pub(crate) const WEIGHT_MAX: usize = 32 << 20;
/// What anything weighs beside its names and arguments.
const ENTRY_WEIGHT: usize = 256;

/// Each but the first two begins with its space. They are stored, so new ones go at the end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum TopologyEdit {
    AddQueue(Arc<Queue>),
    RemoveQueues(Vec<QueueId>),
    AddExchange(Arc<str>, Arc<str>, Exchange),
    RemoveExchange(Arc<str>, Arc<str>),
    Bind(Arc<str>, Arc<Binding>),
    Unbind(Arc<str>, Arc<Binding>),
}

fn weigh<'a>(names: impl IntoIterator<Item = &'a Arc<str>>) -> usize {
    ENTRY_WEIGHT + names.into_iter().map(|it| it.len()).sum::<usize>()
}

impl Queue {
    fn weight(&self) -> usize {
        let rules = &self.rules;
        weigh(
            [&self.space, &self.name]
                .into_iter()
                .chain(&rules.dead_letter_exchange)
                .chain(&rules.dead_letter_key),
        )
    }
}

impl Exchange {
    fn weight(&self, name: &Arc<str>) -> usize {
        weigh(self.alternate.iter().chain([name]))
    }
}

impl Binding {
    fn weight(&self) -> usize {
        let (Destination::Queue(name) | Destination::Exchange(name)) = &self.destination;
        weigh([&self.source, &self.key, name])
            + self.arguments.as_table().as_bytes().len()
            + self.selector.as_ref().map_or(0, |it| it.bytes())
    }
}

impl TopologyEdit {
    fn weight(&self) -> usize {
        match self {
            Self::AddQueue(queue) => queue.weight(),
            Self::AddExchange(_, name, exchange) => exchange.weight(name),
            Self::Bind(_, binding) => binding.weight(),
            _ => 0,
        }
    }
}

fn entry<'a, K: Ord + Clone, V: Clone + Default>(map: &'a mut Map<K, V>, key: &K) -> &'a mut V {
    if !map.contains_key(key) {
        map.insert_mut(key.clone(), V::default());
    }
    map.get_mut(key).expect("it is there now")
}

impl Topology {
    /// Whether `edit` would change anything, and has all that it refers to.
    pub(in crate::cluster) fn admits(&self, edit: &TopologyEdit) -> bool {
        match edit {
            TopologyEdit::AddQueue(queue) => {
                self.queue_named(&queue.space, &queue.name).is_none()
                    && queue
                        .home
                        .log()
                        .is_none_or(|it| self.queue_on(it.topic).is_none())
            }
            TopologyEdit::RemoveQueues(ids) => ids.iter().any(|id| self.by_id.contains_key(id)),
            TopologyEdit::AddExchange(space, name, _) => self.exchange(space, name).is_none(),
            TopologyEdit::RemoveExchange(space, name) => self
                .spaces
                .get(space)
                .is_some_and(|it| it.exchanges.contains_key(name)),
            TopologyEdit::Bind(space, binding) => {
                let has_destination = match &binding.destination {
                    Destination::Queue(name) => self.queue_named(space, name).is_some(),
                    Destination::Exchange(name) => self.exchange(space, name).is_some(),
                };
                has_destination
                    && self.exchange(space, &binding.source).is_some()
                    && !self.has_binding(space, binding)
            }
            TopologyEdit::Unbind(space, binding) => self.has_binding(space, binding),
        }
    }

    pub(in crate::cluster) fn has_room_for(&self, edit: &TopologyEdit) -> bool {
        edit.weight() == 0 || self.weight + edit.weight() <= WEIGHT_MAX
    }

    /// Makes an edit that it admits, and gives the queues that are gone by that.
    pub(in crate::cluster) fn edit(&mut self, edit: TopologyEdit) -> Vec<Arc<Queue>> {
        self.version += 1;
        self.weight += edit.weight();
        match edit {
            TopologyEdit::AddQueue(queue) => {
                if let Some(log) = queue.home.log() {
                    self.by_topic.insert_mut(log.topic, queue.id);
                }
                entry(&mut self.spaces, &queue.space)
                    .queues
                    .insert_mut(queue.name.clone(), queue.clone());
                self.by_id.insert_mut(queue.id, queue);
            }
            TopologyEdit::RemoveQueues(ids) => {
                return ids
                    .into_iter()
                    .filter_map(|id| self.remove_queue(id))
                    .collect();
            }
            TopologyEdit::AddExchange(space, name, exchange) => {
                entry(&mut self.spaces, &space)
                    .exchanges
                    .insert_mut(name, exchange);
            }
            TopologyEdit::RemoveExchange(space, name) => {
                let (space, mut bindings) = (entry(&mut self.spaces, &space), Vec::new());
                self.weight -= space.remove_exchange(&name, &mut bindings) + space.unbind(bindings);
            }
            TopologyEdit::Bind(space, binding) => {
                let space = entry(&mut self.spaces, &space);
                entry(entry(&mut space.outbound, &binding.source), &binding.key)
                    .insert_mut(binding.clone());
                entry(&mut space.inbound, &binding.destination).insert_mut(binding.clone());
            }
            TopologyEdit::Unbind(space, binding) => {
                self.weight -= entry(&mut self.spaces, &space).unbind(vec![binding])
            }
        }
        Vec::new()
    }

    fn remove_queue(&mut self, id: QueueId) -> Option<Arc<Queue>> {
        let queue = self.by_id.get(&id)?.clone();
        self.by_id.remove_mut(&id);
        if let Some(log) = queue.home.log() {
            self.by_topic.remove_mut(&log.topic);
        }
        let space = entry(&mut self.spaces, &queue.space);
        space.queues.remove_mut(&queue.name);
        let bindings = space
            .bindings_to(&Destination::Queue(queue.name.clone()))
            .collect();
        self.weight -= queue.weight() + space.unbind(bindings);
        Some(queue)
    }
}

impl Space {
    pub(super) fn bindings_to(
        &self,
        destination: &Destination,
    ) -> impl Iterator<Item = Arc<Binding>> + use<'_> {
        self.inbound.get(destination).into_iter().flatten().cloned()
    }

    /// Gives its weight, and leaves its bindings to the caller in `loose`.
    fn remove_exchange(&mut self, name: &Arc<str>, loose: &mut Vec<Arc<Binding>>) -> usize {
        let weight = self.exchanges.get(name).map_or(0, |it| it.weight(name));
        self.exchanges.remove_mut(name);
        loose.extend(
            self.outbound
                .get(name)
                .into_iter()
                .flat_map(Map::values)
                .flatten()
                .cloned(),
        );
        loose.extend(self.bindings_to(&Destination::Exchange(name.clone())));
        weight
    }

    /// Gives the weight of all that goes, with the exchanges that delete themselves.
    fn unbind(&mut self, mut bindings: Vec<Arc<Binding>>) -> usize {
        let mut weight = 0;
        while let Some(binding) = bindings.pop() {
            let Binding {
                source,
                key,
                destination,
                ..
            } = &*binding;
            if !self
                .inbound
                .get_mut(destination)
                .is_some_and(|it| it.remove_mut(&binding))
            {
                continue;
            }
            weight += binding.weight();
            if self.inbound[destination].is_empty() {
                self.inbound.remove_mut(destination);
            }
            let keys = entry(&mut self.outbound, source);
            entry(keys, key).remove_mut(&binding);
            if keys[key].is_empty() {
                keys.remove_mut(key);
            }
            if keys.is_empty() {
                self.outbound.remove_mut(source);
                if self.exchanges.get(source).is_some_and(|it| it.auto_delete) {
                    weight += self.remove_exchange(source, &mut bindings);
                }
            }
        }
        weight
    }
}
