//! From what an operator wishes of nodes and leaders to the command that grants it.

use std::collections::BTreeSet;
use std::sync::Arc;

use corewood_storage::LogId;

use super::metadata::{Command, Metadata};
use super::spread::Spread;
use super::{Amendment, NodeId, Partition, Rejection, Standing, Topic};
use crate::settings::Replicas;

/// Evening out goes over all partitions at most this often.
const ROUNDS_MAX: usize = 8;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Election {
    Preferred,
    /// Of the given replica, or else of the first that is up and has data.
    Unclean(Option<NodeId>),
}

#[derive(Debug, Clone)]
pub(crate) struct Reassignment {
    pub topic: Arc<str>,
    pub partition: i32,
    /// `None` cancels the move that is under way.
    pub to: Option<Vec<NodeId>>,
    /// Whether the number of replicas may change.
    pub may_resize: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Rebalance {
    /// `None` for all.
    pub topic: Option<String>,
    /// A new replication factor.
    pub replicas: Option<usize>,
}

fn find<'a>(
    metadata: &'a Metadata,
    (name, partition): (&str, i32),
) -> Result<(&'a Topic, LogId, &'a Partition), Rejection> {
    let topic = metadata.topic_named(name).ok_or(Rejection::UnknownTopic)?;
    let found = topic.partition(partition);
    let log = LogId {
        topic: topic.id,
        partition,
    };
    Ok((topic, log, found.ok_or(Rejection::UnknownPartition)?))
}

pub(super) fn check_assignment(metadata: &Metadata, nodes: &[NodeId]) -> Result<(), Rejection> {
    let takes_replicas = |id| {
        metadata
            .nodes()
            .get(id)
            .is_some_and(|it| it.takes_replicas())
    };
    let problem = if nodes.is_empty() {
        "each partition needs a replica"
    } else if BTreeSet::from_iter(nodes).len() < nodes.len() {
        "a node can have only one replica of a partition"
    } else if !nodes.iter().all(takes_replicas) {
        "each replica must be on a node of the cluster that holds data and is not draining"
    } else {
        return Ok(());
    };
    Err(Rejection::InvalidAssignment(problem))
}

fn check_enough(topic: &Topic, replicas: usize) -> Result<(), Rejection> {
    let problem = "that is fewer replicas than the topic's min.insync.replicas; lower that first";
    match replicas >= topic.replicas_min() {
        true => Ok(()),
        false => Err(Rejection::InvalidAssignment(problem)),
    }
}

pub(super) fn elect(
    metadata: &Metadata,
    partition: (&str, i32),
    election: Election,
) -> Result<(LogId, Amendment), Rejection> {
    let (topic, log, partition) = find(metadata, partition)?;
    let preferred = partition.replicas[0];
    let amendment = match election {
        Election::Preferred
            if partition.leader == Some(preferred) || topic.name.side().is_some() =>
        {
            Err(Rejection::ElectionNotNeeded)
        }
        Election::Preferred if metadata.could_take_over(log, preferred) => Ok(Amendment::Prefer),
        Election::Preferred => Err(Rejection::PreferredNotInSync),
        Election::Unclean(_) if partition.leader.is_some() => Err(Rejection::ElectionNotNeeded),
        Election::Unclean(chosen) => {
            let node = chosen.or(partition.last_resort(metadata.nodes()));
            node.filter(|&it| partition.has_replica_up(metadata.nodes(), it))
                .map(Amendment::ElectUncleanly)
                .ok_or(Rejection::NoReplicaUp)
        }
    };
    Ok((log, amendment?))
}

pub(super) fn reassign(
    metadata: &Metadata,
    wish: &Reassignment,
) -> Result<(LogId, Amendment), Rejection> {
    let (topic, log, partition) = find(metadata, (&wish.topic, wish.partition))?;
    if topic.name.side().is_some() {
        return Err(Rejection::InvalidAssignment(
            "this topic moves with the one that it serves",
        ));
    }
    let Some(to) = &wish.to else {
        let cancel = partition.moving.as_ref().map(|_| Amendment::CancelMove);
        return Ok((log, cancel.ok_or(Rejection::NotMoving)?));
    };
    check_assignment(metadata, to)?;
    check_enough(topic, to.len())?;
    if !wish.may_resize && to.len() != partition.destination().len() {
        return Err(Rejection::Resized);
    }
    Ok((log, Amendment::Move(to.to_vec())))
}

/// How many replicas the cluster gives a partition of `topic` that has `present`, unasked.
fn due_count(topic: &Topic, present: usize, nodes: usize) -> usize {
    match topic {
        _ if topic.is_mirrored => nodes,
        _ if topic.name.is_internal() => present.max(Replicas::USUAL).min(nodes),
        _ => present,
    }
}

/// The moves that empty the draining nodes, and that keep internal and mirrored topics on as many
/// nodes as they should be.
pub(super) fn due(metadata: &Metadata) -> Vec<(LogId, Amendment)> {
    let nodes = metadata.nodes();
    let takes_replicas = |id: &NodeId| nodes.get(id).is_some_and(|it| it.takes_replicas());
    let node_count = nodes.keys().filter(|id| takes_replicas(id)).count();
    let (mut spread, mut moves) = (None, Vec::new());
    for topic in metadata.main_topics() {
        for (log, partition) in topic.logs() {
            let present = partition.destination();
            let count = due_count(topic, present.len(), node_count);
            let is_right = count == present.len() && present.iter().all(takes_replicas);
            if !is_right && (1..=node_count).contains(&count) {
                let spread = spread.get_or_insert_with(|| Spread::new(metadata));
                moves.push((log, Amendment::Move(spread.resize(present, count))));
            }
        }
    }
    moves
}

pub(super) fn rebalance(
    metadata: &Metadata,
    wish: &Rebalance,
) -> Result<Vec<(LogId, Amendment)>, Rejection> {
    let mut spread = Spread::new(metadata);
    let nodes = spread.node_count();
    if wish.replicas.is_some_and(|it| !(1..=nodes).contains(&it)) {
        return Err(Rejection::InvalidReplicationFactor(nodes));
    }
    let topics = match &wish.topic {
        Some(name) => {
            let topic = metadata.main_topics().find(|it| *it.name == **name);
            vec![topic.ok_or(Rejection::UnknownTopic)?]
        }
        None => metadata.main_topics().collect(),
    };
    let mut plans = Vec::new();
    for topic in topics {
        for (log, partition) in topic.logs() {
            let present = partition.destination();
            let wanted = wish.replicas.filter(|_| !topic.name.is_internal());
            let count = due_count(topic, wanted.unwrap_or(present.len()), nodes).min(nodes);
            check_enough(topic, count)?;
            plans.push((log, present, spread.resize(present, count)));
        }
    }
    for _ in 0..ROUNDS_MAX {
        let moved = plans.iter_mut().map(|plan| spread.even_out(&mut plan.2));
        if moved.filter(|&has_moved| has_moved).count() == 0 {
            break;
        }
    }
    plans.retain(|(_, present, planned)| present != planned);
    let moves = plans.into_iter();
    Ok(Vec::from_iter(
        moves.map(|(log, _, planned)| (log, Amendment::Move(planned))),
    ))
}

pub(super) fn invite(
    metadata: &Metadata,
    node: NodeId,
    address: &str,
) -> Result<Command, Rejection> {
    match metadata.nodes().get(&node) {
        None => Ok(Command::Invite(node, address.to_owned())),
        Some(present) if present.is_draining => Ok(Command::Drain(node, false)),
        Some(_) => Err(Rejection::InvalidMembership(format!(
            "the cluster has a node {node} already; to replace it, start the new one with that id"
        ))),
    }
}

pub(super) fn drain(metadata: &Metadata, node: NodeId) -> Result<Command, Rejection> {
    let nodes = metadata.nodes();
    nodes.get(&node).ok_or(Rejection::UnknownNode(node))?;
    let others = nodes
        .iter()
        .filter(|it| *it.0 != node && it.1.takes_replicas());
    let others = others.count();
    let needs_more = |topic: &&Topic| {
        topic.partitions.iter().any(|partition| {
            let count = due_count(topic, partition.destination().len(), others);
            count > others || count < topic.replicas_min()
        })
    };
    let problem = match metadata.main_topics().find(needs_more) {
        _ if others == 0 => "no other node holds data; add one first".to_owned(),
        Some(topic) => format!(
            "topic {} needs more replicas than the {others} nodes that would be left; add a node, \
             or give it fewer",
            topic.name
        ),
        None => return Ok(Command::Drain(node, true)),
    };
    Err(Rejection::InvalidMembership(problem))
}

pub(super) fn remove(
    metadata: &Metadata,
    node: NodeId,
    voters: &BTreeSet<NodeId>,
) -> Result<Command, Rejection> {
    if !metadata.nodes().contains_key(&node) && !metadata.invited().contains_key(&node) {
        return Err(Rejection::UnknownNode(node));
    }
    let held = metadata
        .partitions()
        .filter(|it| it.1.replicas.contains(&node));
    let left = voters.iter().filter(|&&voter| voter != node);
    let is_up = |id: &&NodeId| {
        metadata
            .nodes()
            .get(id)
            .is_some_and(|it| it.standing == Standing::Up)
    };
    let lacks_majority = left.clone().filter(is_up).count() <= left.count() / 2;
    let problem = match held.count() {
        0 if lacks_majority => format!(
            "without node {node}, no majority of the voters would be up; start or remove those that \
             are down first"
        ),
        0 if metadata.data_nodes().any(|other| other != node) => return Ok(Command::Remove(node)),
        0 => format!("node {node} is the last that holds data"),
        count => format!("node {node} still has {count} replicas; drain it first"),
    };
    Err(Rejection::InvalidMembership(problem))
}
