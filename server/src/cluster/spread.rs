//! Choosing nodes for replicas: over as many racks as possible, and then evenly.

use std::collections::BTreeMap;

use super::NodeId;
use super::metadata::{Metadata, Standing};

#[derive(Debug, Default)]
struct Load<'a> {
    rack: Option<&'a str>,
    is_down: bool,
    replicas: usize,
    /// The partitions of which it is the preferred leader.
    leads: usize,
    /// Those among them that are of the topic being placed.
    new_leads: usize,
}

/// The nodes that take replicas, and what each has or is about to get.
#[derive(Debug)]
pub(super) struct Spread<'a> {
    loads: BTreeMap<NodeId, Load<'a>>,
    placed: usize,
}

impl<'a> Spread<'a> {
    pub(super) fn new(metadata: &'a Metadata) -> Self {
        let nodes = metadata.nodes().iter().filter(|it| it.1.takes_replicas());
        let loads = nodes.map(|(&id, node)| {
            let load = Load {
                rack: node.registration.rack.as_deref(),
                is_down: node.standing != Standing::Up,
                ..Load::default()
            };
            (id, load)
        });
        let mut spread = Self {
            loads: loads.collect(),
            placed: 0,
        };
        if spread.node_count() > 1 {
            for partition in metadata.main_topics().flat_map(|it| &it.partitions) {
                spread.add(partition.destination());
            }
        }
        spread
    }

    pub(super) fn node_count(&self) -> usize {
        self.loads.len()
    }

    fn add(&mut self, replicas: &[NodeId]) {
        for (rank, node) in replicas.iter().enumerate() {
            if let Some(load) = self.loads.get_mut(node) {
                load.replicas += 1;
                load.leads += usize::from(rank == 0);
            }
        }
        self.placed += 1;
    }

    fn subtract(&mut self, replicas: &[NodeId]) {
        for (rank, node) in replicas.iter().enumerate() {
            if let Some(load) = self.loads.get_mut(node) {
                load.replicas = load.replicas.saturating_sub(1);
                load.leads = load.leads.saturating_sub(usize::from(rank == 0));
            }
        }
    }

    /// How many of `replicas` are in the rack of `node`.
    fn neighbours(&self, node: NodeId, replicas: &[NodeId]) -> usize {
        let rack = |node: &NodeId| self.loads.get(node).and_then(|load| load.rack);
        let others = replicas.iter().filter(|&&other| other != node);
        others
            .filter(|other| rack(other).is_some() && rack(other) == rack(&node))
            .count()
    }

    /// The best node to join `replicas`. Equals take turns.
    fn next(&self, replicas: &[NodeId]) -> Option<NodeId> {
        let count = self.node_count();
        let leader = replicas.first().and_then(|it| self.loads.get(it));
        let turn = leader.map_or(0, |load| load.leads);
        let free = self.loads.iter().filter(|it| !replicas.contains(it.0));
        let free_count = free.clone().count().max(1);
        let best = free.enumerate().min_by_key(|&(index, (&node, load))| {
            let neighbours = self.neighbours(node, replicas);
            let place = (index + turn + self.placed * count) % free_count;
            (neighbours, load.is_down, load.replicas, place)
        });
        best.map(|(_, (&node, _))| node)
    }

    fn fill(&mut self, mut replicas: Vec<NodeId>, count: usize) -> Vec<NodeId> {
        while replicas.len() < count
            && let Some(node) = self.next(&replicas)
        {
            replicas.push(node);
        }
        self.add(&replicas);
        replicas
    }

    /// The replicas of one more partition of a topic.
    pub(super) fn place(&mut self, count: usize) -> Vec<NodeId> {
        let key = |load: &Load<'_>| (load.is_down, load.new_leads, load.leads, load.replicas);
        let leader = self.loads.iter_mut().min_by_key(|it| key(it.1));
        let (&leader, load) = leader.expect("some node takes replicas");
        load.new_leads += 1;
        let turn = load.leads;
        let mut replicas = self.fill(vec![leader], count);
        // So that the partitions of a node that fails do not all pass to the same one.
        let followers = &mut replicas[1..];
        followers.sort_unstable();
        followers.rotate_left(turn % followers.len().max(1));
        replicas
    }

    /// The same `replicas` as far as possible, but `count` of them, and none on a draining node.
    pub(super) fn resize(&mut self, replicas: &[NodeId], count: usize) -> Vec<NodeId> {
        self.subtract(replicas);
        let mut kept = replicas.to_vec();
        kept.retain(|node| self.loads.contains_key(node));
        while kept.len() > count {
            let burden = |&index: &usize| {
                let (node, load) = (kept[index], &self.loads[&kept[index]]);
                (load.is_down, self.neighbours(node, &kept), load.replicas)
            };
            let worst = (0..kept.len()).max_by_key(burden);
            kept.remove(worst.expect("it has some"));
        }
        self.fill(kept, count)
    }

    /// Moves each of `replicas` for which there is a better node. Gives whether any has moved.
    pub(super) fn even_out(&mut self, replicas: &mut [NodeId]) -> bool {
        let before = replicas.to_vec();
        self.subtract(replicas);
        for index in (0..replicas.len()).rev() {
            let mut others = replicas.to_vec();
            let present = others.remove(index);
            let cost = |node| (self.neighbours(node, &others), self.loads[&node].replicas);
            if let Some(best) = self.next(&others)
                && !self.loads[&best].is_down
                && cost(best) < cost(present)
            {
                replicas[index] = best;
            }
        }
        let leads = |&index: &usize| self.loads[&replicas[index]].leads;
        let leader = (0..replicas.len()).min_by_key(leads).unwrap_or(0);
        replicas.swap(0, leader);
        self.add(replicas);
        *replicas != before
    }
}
