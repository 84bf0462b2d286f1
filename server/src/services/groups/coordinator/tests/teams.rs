//! Members of a team come, go and lose answers, while writes fail and the coordinator restarts. No
//! partition may ever have two readers, and in the end each has one.

use std::collections::BTreeSet;
use std::time::Duration;

use corewood_wire::TopicId;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, JOIN, LEAVE, STEP_OUT,
    TopicPartitions,
};
use fastrand::Rng;

use super::super::{Beat, Pending};
use super::RULES;
use super::rig::Rig;

#[derive(Default)]
struct Consumer {
    /// Counts its lives.
    life: u32,
    epoch: i32,
    reads: BTreeSet<(TopicId, i32)>,
    /// It has to repeat everything, since it has missed an answer.
    is_in_doubt: bool,
    pending: Option<Pending<ConsumerGroupHeartbeatResponse>>,
}

impl Consumer {
    fn send(&mut self, number: usize, epoch: i32, rig: &mut Rig) {
        let is_full = self.pending.is_some() || self.is_in_doubt || epoch == JOIN;
        let list = |&(topic_id, index): &(TopicId, i32)| TopicPartitions {
            topic_id,
            partitions: vec![index],
        };
        let request = ConsumerGroupHeartbeatRequest {
            group_id: "g".into(),
            member_id: format!("{number}.{}", self.life).into(),
            member_epoch: epoch,
            instance_id: (number == 0).then(|| "static".into()),
            rebalance_timeout_ms: if is_full { 300_000 } else { -1 },
            subscribed_topic_names: is_full.then(|| vec!["t".into()]),
            subscribed_topic_regex: (is_full && number > 1).then(|| "[u-v]".into()),
            topic_partitions: Some(self.reads.iter().map(list).collect()),
            ..Default::default()
        };
        let beat = Beat {
            request,
            client_id: "c".into(),
            client_host: "h".into(),
            is_shared: false,
        };
        self.pending = Some(rig.drive(|it, world| it.beat(&beat, world)));
    }

    fn receive(&mut self) {
        let Some(Ok(answer)) = self.pending.as_mut().map(|it| it.try_recv()) else {
            return;
        };
        (self.pending, self.is_in_doubt) = (None, answer.error_code.is_error());
        match answer.error_code {
            ErrorCode::NONE => self.epoch = answer.member_epoch,
            ErrorCode::COORDINATOR_NOT_AVAILABLE | ErrorCode::UNRELEASED_INSTANCE_ID => {}
            ErrorCode::FENCED_MEMBER_EPOCH => (self.epoch, self.reads) = (JOIN, BTreeSet::new()),
            code => panic!("{code}: {:?}", answer.error_message),
        }
        if let Some(assignment) = answer.assignment.0 {
            let topics = assignment.topic_partitions.iter();
            self.reads = topics
                .flat_map(|it| it.partitions.iter().map(|&index| (it.topic_id, index)))
                .collect();
        }
    }
}

/// How many partitions are being read.
fn count_read(consumers: &[Consumer], seed: u64) -> usize {
    let all = Vec::from_iter(consumers.iter().flat_map(|it| &it.reads));
    assert_eq!(BTreeSet::from_iter(&all).len(), all.len(), "seed {seed}");
    all.len()
}

#[test]
fn no_partition_has_two_readers_and_in_the_end_each_has_one() {
    for seed in 0..300 {
        let (mut rig, mut random) = (Rig::new(RULES), Rng::with_seed(seed));
        let mut consumers: [Consumer; 4] = Default::default();
        for _ in 0..400 {
            let number = random.usize(..consumers.len());
            let consumer = &mut consumers[number];
            match random.u8(..100) {
                0 => rig.restart(),
                1 => rig.create_topic("v"),
                2 => rig.delete_topic("v"),
                3..6 => drop(rig.finish_write(false)),
                6..9 if consumer.epoch > 0 => {
                    consumer.reads.clear();
                    consumer.send(number, if number == 0 { STEP_OUT } else { LEAVE }, &mut rig);
                    *consumer = Consumer {
                        life: consumer.life + 1,
                        ..Consumer::default()
                    };
                }
                6..40 if consumer.pending.is_none() || random.u8(..8) == 0 => {
                    consumer.send(number, consumer.epoch, &mut rig);
                }
                40..70 => drop(rig.finish_write(true)),
                _ => consumer.receive(),
            }
            count_read(&consumers, seed);
        }
        rig.create_topic("v");
        for _ in 0..20 {
            let end = rig.now.instant + Duration::from_secs(5);
            while rig.advance(end) {}
            for number in 0..consumers.len() {
                let consumer = &mut consumers[number];
                consumer.send(number, consumer.epoch, &mut rig);
                while rig.finish_write(true).is_some() {}
                consumer.receive();
                count_read(&consumers, seed);
            }
        }
        assert_eq!(count_read(&consumers, seed), 12, "seed {seed}");
        let described = rig
            .coordinator
            .describe_team("g", false, rig.world())
            .unwrap();
        assert_eq!(
            (&*described.group_state, described.members.len()),
            ("Stable", 4),
            "seed {seed}"
        );
    }
}
