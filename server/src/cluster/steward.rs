//! The commands that the controller gives of its own accord. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use super::liveness::Liveness;
use super::metadata::{Command, Metadata};
use super::{Amendment, Incarnation, Node, NodeId, Standing, Topic, moves};

/// Between two looks at every partition.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Steward {
    /// How long a node must have been up before its leaderships return to it.
    return_delay: Duration,
    up_since: BTreeMap<NodeId, (Incarnation, Duration)>,
    next_survey: Duration,
}

/// The standing that a node's pulse calls for, if it is a new one.
fn verdict(id: NodeId, node: &Node, liveness: &Liveness, now: Duration) -> Option<Standing> {
    let incarnation = node.registration.incarnation;
    let standing = match liveness.pulse(id, now) {
        None if liveness.is_gone(id, now) => Standing::Down,
        None => node.standing,
        Some(pulse) if !pulse.is_healthy || pulse.incarnation != incarnation => Standing::Down,
        Some(pulse) if pulse.is_stopping || node.standing == Standing::Stopping => node.standing,
        Some(_) => Standing::Up,
    };
    (standing != node.standing).then_some(standing)
}

impl Steward {
    pub(crate) fn new(return_delay: Duration) -> Self {
        Self {
            up_since: BTreeMap::new(),
            next_survey: Duration::ZERO,
            return_delay,
        }
    }

    /// The next thing to do. It is asked again once that has been applied, or has failed.
    pub(crate) fn due(
        &mut self,
        metadata: &Metadata,
        liveness: &Liveness,
        now: Duration,
    ) -> Option<Command> {
        let nodes = metadata.nodes();
        // Nobody could take over from a lone node.
        if nodes.len() == 1 && nodes.values().all(|node| node.standing == Standing::Up) {
            return None;
        }
        self.up_since.retain(|id, (incarnation, _)| {
            nodes.get(id).is_some_and(|it| it.is_up_as(*incarnation))
        });
        for (&id, node) in nodes {
            let incarnation = node.registration.incarnation;
            if let Some(standing) = verdict(id, node, liveness, now) {
                return Some(Command::SetStanding(id, incarnation, standing));
            } else if node.standing == Standing::Up {
                self.up_since.entry(id).or_insert((incarnation, now));
            }
        }
        if now < self.next_survey {
            return None;
        }
        self.next_survey = now + SURVEY_INTERVAL;
        let mut amendments = moves::due(metadata);
        for (log, partition) in metadata.main_topics().flat_map(Topic::logs) {
            let preferred = partition.replicas[0];
            let has_proved_steady = |it: &(_, Duration)| now - it.1 >= self.return_delay;
            if partition.leader != Some(preferred)
                && partition.successor.is_none()
                && metadata.could_take_over(log, preferred)
                && self.up_since.get(&preferred).is_some_and(has_proved_steady)
            {
                amendments.push((log, Amendment::Prefer));
            }
        }
        (!amendments.is_empty()).then_some(Command::Amend(amendments))
    }
}
