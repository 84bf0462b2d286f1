use super::*;
use crate::cluster::moves::{self, Election, Rebalance};
use crate::cluster::spread::Spread;

const TOPIC: TopicId = TopicId([1; 16]);
const LOG: LogId = LogId {
    topic: TOPIC,
    partition: 0,
};

fn ids(numbers: &[i32]) -> Vec<NodeId> {
    numbers.iter().copied().map(NodeId).collect()
}

impl Metadata {
    fn start(&mut self, node: i32, disk: u128, rack: Option<&str>) {
        let last = self.nodes.get(&NodeId(node));
        let registration = Registration {
            disk: DiskId(disk),
            incarnation: Incarnation(last.map_or(0, |it| it.registration.incarnation.0 + 1)),
            rack: rack.map(Into::into),
            holds_data: true,
            ..Registration::default()
        };
        self.apply(Command::Register(NodeId(node), registration))
            .unwrap();
    }

    fn with_nodes(count: i32) -> Self {
        let mut metadata = Self::default();
        (1..=count).for_each(|node| metadata.start(node, node as u128, None));
        metadata
    }

    fn create(&mut self, id: TopicId, replicas: Vec<Vec<NodeId>>) -> Result<(), Conflict> {
        self.apply(Command::CreateTopic {
            name: TopicName::new("t").unwrap(),
            overrides: Overrides::new(),
            is_mirrored: false,
            id,
            replicas,
        })
    }

    fn replicated() -> Self {
        let mut metadata = Self::with_nodes(4);
        metadata.create(TOPIC, vec![ids(&[1, 2, 3])]).unwrap();
        metadata
    }

    fn set(&mut self, node: i32, standing: Standing) {
        let run = self.nodes[&NodeId(node)].registration.incarnation;
        self.apply(Command::SetStanding(NodeId(node), run, standing))
            .unwrap();
    }

    fn amend(&mut self, amendment: Amendment) {
        self.apply(Command::Amend(vec![(LOG, amendment)])).unwrap();
    }

    fn join(&mut self, node: i32, run: u128) {
        self.amend(Amendment::InSync {
            version: self.only().version,
            leaving: Vec::new(),
            joining: vec![(NodeId(node), Incarnation(run))],
        });
    }

    fn only(&self) -> &Partition {
        &self.topics[&TOPIC].partitions[0]
    }

    fn leader(&self) -> Option<(i32, i32)> {
        Some((self.only().leader?.0, self.only().leader_epoch.0))
    }

    /// The replicas and the preferred leaderships of each node.
    fn loads(&self) -> Vec<(usize, usize)> {
        let load = |node: &NodeId| {
            let held = self
                .partitions()
                .filter(|it| it.1.destination().contains(node));
            let led = self
                .partitions()
                .filter(|it| it.1.destination()[0] == *node);
            (held.count(), led.count())
        };
        self.nodes.keys().map(load).collect()
    }
}

#[test]
fn the_first_of_two_creations_wins_and_may_be_repeated() {
    let mut metadata = Metadata::replicated();
    assert!(metadata.create(TopicId([2; 16]), vec![ids(&[1])]).is_err());
    assert!(metadata.create(TOPIC, vec![ids(&[1, 2, 3])]).is_ok());
    assert_eq!(metadata.partition_count(), 1);
}

#[test]
fn a_leader_that_restarts_leads_only_in_a_new_epoch() {
    let mut metadata = Metadata::with_nodes(1);
    metadata.create(TOPIC, vec![ids(&[1])]).unwrap();
    assert_eq!(metadata.leader(), Some((1, 0)));
    metadata.start(1, 1, None);
    assert_eq!(metadata.leader(), Some((1, 1)));
}

#[test]
fn only_a_replica_that_left_below_the_minimum_stays_eligible() {
    let mut metadata = Metadata::replicated();
    [3, 2, 1]
        .into_iter()
        .for_each(|it| metadata.set(it, Standing::Down));
    metadata.start(3, 3, None);
    assert_eq!(metadata.leader(), None);
    metadata.start(2, 2, None);
    assert_eq!(metadata.leader(), Some((2, 1)));
    assert_eq!(metadata.only().eligible, ids(&[1]));
}

#[test]
fn an_unclean_election_is_granted_only_if_it_will_take_effect() {
    let mut metadata = Metadata::replicated();
    [3, 2, 1]
        .into_iter()
        .for_each(|it| metadata.set(it, Standing::Down));
    metadata.start(3, 3, None);
    metadata.set(3, Standing::Stopping);
    let elect = |metadata: &Metadata, node: Option<i32>| {
        moves::elect(metadata, ("t", 0), Election::Unclean(node.map(NodeId)))
    };
    for node in [None, Some(2), Some(3), Some(4)] {
        let outcome = elect(&metadata, node);
        assert!(matches!(outcome, Err(Rejection::NoReplicaUp)), "{node:?}");
    }
    metadata.start(3, 3, None);
    let (_, amendment) = elect(&metadata, Some(3)).unwrap();
    metadata.amend(amendment);
    assert_eq!(metadata.only().leader, Some(NodeId(3)));
}

#[test]
fn a_wiped_replica_is_neither_elected_nor_admitted_by_a_late_proposal() {
    let mut metadata = Metadata::replicated();
    [3, 2]
        .into_iter()
        .for_each(|it| metadata.set(it, Standing::Down));
    metadata.start(2, 22, None);
    metadata.join(2, 0);
    assert_eq!(metadata.only().in_sync, ids(&[1]));
    metadata.set(1, Standing::Down);
    assert_eq!(metadata.leader(), None);
    metadata.start(3, 3, None);
    assert_eq!(
        metadata.only().last_resort(&metadata.nodes),
        Some(NodeId(3))
    );
}

#[test]
fn after_a_power_cut_the_last_resort_is_the_longest_log_even_if_no_candidate() {
    let mut metadata = Metadata::replicated();
    metadata.amend(Amendment::Haste {
        version: metadata.only().version,
        is_allowed: true,
    });
    metadata.start(1, 1, None);
    metadata.set(3, Standing::Down);
    metadata.start(2, 2, None);
    for (node, end) in [(1, 1000), (2, 900)] {
        metadata.amend(Amendment::Tip {
            version: metadata.only().version,
            replica: (NodeId(node), Incarnation(1)),
            tip: Tip {
                epoch: corewood_wire::LeaderEpoch(0),
                end: corewood_wire::Offset(end),
            },
        });
    }
    let partition = metadata.only();
    assert!(partition.leader.is_none() && !partition.is_candidate(NodeId(1)));
    assert_eq!(partition.last_resort(&metadata.nodes), Some(NodeId(1)));
}

#[test]
fn the_last_candidate_is_not_disqualified() {
    let mut metadata = Metadata::replicated();
    for node in ids(&[1, 2, 3]) {
        let version = metadata.only().version;
        metadata.amend(Amendment::Disqualify { version, node });
    }
    assert_eq!(metadata.only().in_sync, ids(&[3]));
}

#[test]
fn a_move_gives_up_its_old_replicas_last() {
    let mut metadata = Metadata::replicated();
    metadata.amend(Amendment::Move(ids(&[4, 2, 3])));
    assert_eq!(metadata.only().replicas, ids(&[4, 2, 3, 1]));
    metadata.join(4, 0);
    assert_eq!(metadata.leader(), Some((1, 0)));
    let version = metadata.only().version;
    metadata.amend(Amendment::Yield { version });
    assert_eq!(metadata.only().leader, Some(NodeId(4)));
    assert_eq!(metadata.only().replicas, ids(&[4, 2, 3]));
}

#[test]
fn a_successor_that_is_dropped_does_not_succeed() {
    let mut metadata = Metadata::replicated();
    metadata.amend(Amendment::Move(ids(&[2, 1, 3])));
    metadata.amend(Amendment::Prefer);
    assert_eq!(metadata.only().successor, Some(NodeId(2)));
    metadata.amend(Amendment::Move(ids(&[1, 3])));
    assert_eq!(metadata.only().successor, None);
}

#[test]
fn a_replica_that_is_dropped_and_added_again_meets_a_new_epoch() {
    let mut metadata = Metadata::replicated();
    metadata.amend(Amendment::Move(ids(&[1, 3, 2])));
    assert_eq!(metadata.leader(), Some((1, 0)));
    metadata.amend(Amendment::Move(ids(&[1, 2])));
    metadata.amend(Amendment::Move(ids(&[1, 2, 3])));
    assert_eq!(metadata.leader(), Some((1, 1)));
    assert_eq!(metadata.only().in_sync, ids(&[1, 2]));
}

#[test]
fn replicas_are_spread_evenly_and_over_racks() {
    let mut metadata = Metadata::default();
    (1..=6).for_each(|node| {
        metadata.start(
            node,
            node as u128,
            Some(["a", "b", "c"][(node as usize - 1) / 2]),
        )
    });
    let mut spread = Spread::new(&metadata);
    let replicas = Vec::from_iter((0..60).map(|_| spread.place(3)));
    for nodes in &replicas {
        assert_eq!(
            BTreeSet::from_iter(nodes.iter().map(|it| (it.0 - 1) / 2)).len(),
            3
        );
    }
    metadata.create(TOPIC, replicas).unwrap();
    assert_eq!(metadata.loads(), [(30, 10); 6]);
}

#[test]
fn the_partitions_of_a_failed_node_pass_to_several() {
    let mut metadata = Metadata::with_nodes(3);
    let mut spread = Spread::new(&metadata);
    let replicas = Vec::from_iter((0..60).map(|_| spread.place(3)));
    metadata.create(TOPIC, replicas).unwrap();
    metadata.set(1, Standing::Down);
    let led = metadata
        .partitions()
        .filter(|it| it.1.leader == Some(NodeId(2)));
    assert_eq!(led.count(), 30);
}

#[test]
fn a_rebalance_fills_a_new_node_and_then_has_nothing_to_do() {
    let mut metadata = Metadata::with_nodes(3);
    metadata.create(TOPIC, vec![ids(&[1, 2]); 24]).unwrap();
    metadata.start(4, 4, None);
    let all = Rebalance {
        topic: None,
        replicas: None,
    };
    let amendments = moves::rebalance(&metadata, &all).unwrap();
    metadata.apply(Command::Amend(amendments)).unwrap();
    assert_eq!(metadata.loads(), [(12, 6); 4]);
    assert_eq!(moves::rebalance(&metadata, &all).unwrap(), []);
}

#[test]
fn a_topic_hands_over_only_to_a_node_that_has_its_side_and_the_side_follows() {
    let mut metadata = Metadata::replicated();
    metadata.apply(Command::AddSide(TOPIC, Side::Held)).unwrap();
    let log = Side::Held.of(LOG);
    let side = |metadata: &Metadata| metadata.topics[&log.topic].partitions[0].clone();
    metadata.start(1, 1, None);
    assert_eq!(side(&metadata).leader, Some(NodeId(2)));

    metadata.join(1, 1);
    metadata.amend(Amendment::Prefer);
    assert_eq!(metadata.only().successor, None);
    let joined = Amendment::InSync {
        version: side(&metadata).version,
        leaving: Vec::new(),
        joining: vec![(NodeId(1), Incarnation(1))],
    };
    metadata.apply(Command::Amend(vec![(log, joined)])).unwrap();
    metadata.amend(Amendment::Prefer);
    assert_eq!(side(&metadata).successor, None);
    metadata.amend(Amendment::Yield {
        version: metadata.only().version,
    });
    assert_eq!(side(&metadata).successor, Some(NodeId(1)));

    metadata.amend(Amendment::Move(ids(&[4, 2])));
    assert_eq!(side(&metadata).destination(), ids(&[4, 2, 1, 3]));
    assert!(moves::due(&metadata).is_empty());
    metadata.apply(Command::DeleteTopic(TOPIC)).unwrap();
    assert_eq!(metadata.topics().count(), 0);
}

#[test]
fn a_leader_that_stops_picks_a_successor_that_has_the_sides() {
    let mut metadata = Metadata::replicated();
    metadata
        .apply(Command::AddSide(TOPIC, Side::Cursors))
        .unwrap();
    metadata.start(1, 1, None);
    metadata.join(1, 1);
    metadata.set(2, Standing::Stopping);
    assert_eq!(metadata.only().successor, Some(NodeId(3)));
}
