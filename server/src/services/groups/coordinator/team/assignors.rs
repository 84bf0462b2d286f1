//! The ways to divide partitions among members.

use std::collections::{BTreeMap, BTreeSet};

use corewood_wire::TopicId;

use super::Partition;

/// With unequal subscriptions one move can call for another. This many rounds come near enough.
const ROUNDS_MAX: usize = 8;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Assignor {
    /// Evenly over all topics, and moving as few as it can.
    #[default]
    Uniform,
    /// Each topic in ranges, so that topics of one size are divided alike and can be joined.
    Range,
}

/// One member's part in an assignment.
#[derive(Debug, Clone, Default)]
pub(super) struct Bid {
    /// Each with its number of partitions.
    pub topics: BTreeMap<TopicId, i32>,
    /// The old one, and afterwards the new.
    pub target: BTreeSet<Partition>,
}

impl Bid {
    pub(super) fn take_all(&mut self) {
        let partitions = |(&topic, &count)| (0..count).map(move |index| (topic, index));
        self.target = self.topics.iter().flat_map(partitions).collect();
    }
}

/// Each topic, with its number of partitions and the indexes of its subscribers.
type Demand = BTreeMap<TopicId, (i32, Vec<usize>)>;

impl Assignor {
    pub(super) const ALL: [Self; 2] = [Self::Uniform, Self::Range];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    /// The one that most members ask for.
    pub(super) fn elect(votes: impl Iterator<Item = Option<Self>>) -> Self {
        let lead: isize = votes
            .flatten()
            .map(|it| if it == Self::Range { 1 } else { -1 })
            .sum();
        if lead > 0 { Self::Range } else { Self::Uniform }
    }

    pub(super) fn assign(self, bids: &mut [Bid]) {
        let mut demand = Demand::new();
        for (index, bid) in bids.iter().enumerate() {
            for (&topic, &count) in &bid.topics {
                demand
                    .entry(topic)
                    .or_insert((count, Vec::new()))
                    .1
                    .push(index);
            }
        }
        match self {
            Self::Uniform => uniform(&demand, bids),
            Self::Range => range(&demand, bids),
        }
    }
}

fn range(demand: &Demand, bids: &mut [Bid]) {
    bids.iter_mut().for_each(|bid| bid.target.clear());
    for (&topic, (count, subscribers)) in demand {
        let mut rest = 0..*count;
        for (served, &member) in subscribers.iter().enumerate() {
            let share = rest.len().div_ceil(subscribers.len() - served);
            bids[member]
                .target
                .extend(rest.by_ref().take(share).map(|index| (topic, index)));
        }
    }
}

fn uniform(demand: &Demand, bids: &mut [Bid]) {
    let mut kept = BTreeSet::new();
    for Bid { topics, target } in bids.iter_mut() {
        let exists =
            |(topic, index): &Partition| topics.get(topic).is_some_and(|count| index < count);
        target.retain(|partition| exists(partition) && kept.insert(*partition));
    }
    let by_load = |subscribers: &[usize], bids: &[Bid]| {
        BTreeSet::from_iter(
            subscribers
                .iter()
                .map(|&member| (bids[member].target.len(), member)),
        )
    };
    for (&topic, (count, subscribers)) in demand {
        let mut line = by_load(subscribers, bids);
        for partition in (0..*count)
            .map(|index| (topic, index))
            .filter(|it| !kept.contains(it))
        {
            let (load, member) = line.pop_first().expect("a topic has a subscriber");
            bids[member].target.insert(partition);
            line.insert((load + 1, member));
        }
    }
    // Nobody is taken below the mean at first, or it would have to be given another's in return.
    let mean = bids.iter().map(|bid| bid.target.len()).sum::<usize>() / bids.len().max(1);
    for round in 0..ROUNDS_MAX {
        let (floor, mut moves) = (if round == 0 { mean } else { 0 }, 0);
        for (&topic, (_, subscribers)) in demand {
            moves += level(topic, by_load(subscribers, bids), floor, bids);
        }
        if moves == 0 && round > 0 {
            break;
        }
    }
}

/// Moves partitions of `topic` from its most loaded subscribers to its least, and counts them.
fn level(
    topic: TopicId,
    mut line: BTreeSet<(usize, usize)>,
    floor: usize,
    bids: &mut [Bid],
) -> usize {
    let mut moves = 0;
    while let Some((high, giver)) = line.pop_last()
        && let Some(&(low, taker)) = line.first()
        && high > floor.max(low + 1)
    {
        let own = bids[giver]
            .target
            .range((topic, 0)..=(topic, i32::MAX))
            .next_back();
        if let Some(partition) = own.copied() {
            bids[giver].target.remove(&partition);
            bids[taker].target.insert(partition);
            line.pop_first();
            line.extend([(high - 1, giver), (low + 1, taker)]);
            moves += 1;
        }
    }
    moves
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bid(counts: &[i32]) -> Bid {
        let topics = (0..)
            .zip(counts)
            .map(|(id, &count)| (TopicId([id; 16]), count));
        Bid {
            topics: topics.filter(|it| it.1 > 0).collect(),
            target: BTreeSet::new(),
        }
    }

    fn loads(bids: &[Bid]) -> Vec<usize> {
        bids.iter().map(|bid| bid.target.len()).collect()
    }

    #[test]
    fn uniform_stays_even_and_takes_nothing_from_others_when_one_leaves() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let counts = Vec::from_iter((0..random.usize(1..5)).map(|_| random.i32(1..20)));
            let mut bids = Vec::new();
            for _ in 0..20 {
                let leaves = bids.len() > 1 && random.u8(..3) == 0;
                match leaves {
                    true => drop(bids.remove(random.usize(..bids.len()))),
                    false => bids.push(bid(&counts)),
                }
                let before = bids.clone();
                Assignor::Uniform.assign(&mut bids);

                let (loads, total) = (loads(&bids), counts.iter().sum::<i32>() as usize);
                let all = BTreeSet::from_iter(bids.iter().flat_map(|bid| &bid.target));
                assert_eq!(
                    (all.len(), loads.iter().sum()),
                    (total, total),
                    "seed {seed}"
                );
                assert!(
                    loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1,
                    "seed {seed}"
                );
                let keeps = |(old, new): (&Bid, &Bid)| old.target.is_subset(&new.target);
                assert!(
                    !leaves || before.iter().zip(&bids).all(keeps),
                    "seed {seed}"
                );
            }
        }
    }

    #[test]
    fn uniform_leaves_a_shared_topic_to_those_who_have_no_other() {
        let mut bids = [bid(&[4, 6]), bid(&[4, 0])];
        Assignor::Uniform.assign(&mut bids);
        assert_eq!(loads(&bids), [6, 4]);
    }

    #[test]
    fn range_divides_topics_of_one_size_alike() {
        let mut bids = [bid(&[5, 5]), bid(&[5, 5])];
        Assignor::Range.assign(&mut bids);
        let indexes = Vec::from_iter(bids[1].target.iter().map(|it| it.1));
        assert_eq!(indexes, [3, 4, 3, 4]);
    }
}
