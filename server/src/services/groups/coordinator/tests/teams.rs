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
use corewood_wire::kafka::offset_commit::{OffsetCommitRequest, OffsetCommitRequestTopic};
use fastrand::Rng;

use super::super::{Beat, Pending, Rules};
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
            rights: crate::services::access::Rights::Unlimited,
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

/// Lets `seconds` pass, with a heartbeat of each consumer in each.
fn pass(rig: &mut Rig, consumers: &mut [(usize, Consumer)], seconds: u64) {
    for _ in 0..seconds {
        let end = rig.now.instant + Duration::from_secs(1);
        while rig.advance(end) {}
        for (number, consumer) in consumers.iter_mut() {
            consumer.send(*number, consumer.epoch, rig);
            while rig.finish_write(true).is_some() {}
            consumer.receive();
        }
    }
}

#[test]
fn a_restart_among_many_topics_takes_neither_offsets_nor_partitions_from_a_pattern() {
    let mut rig = Rig::new(Rules {
        offset_retention: Duration::from_secs(5),
        ..RULES
    });
    (0..500).for_each(|number| rig.create_topic(&format!("a{number}")));
    rig.create_topic("v");
    let mut consumers = [3, 2, 4].map(|number| (number, Consumer::default()));
    for count in 1..=3 {
        pass(&mut rig, &mut consumers[..count], 4);
    }
    let commit = OffsetCommitRequest {
        group_id: "g".into(),
        member_id: "3.0".into(),
        generation_id_or_member_epoch: consumers[0].1.epoch,
        topics: vec![OffsetCommitRequestTopic {
            name: "v".into(),
            partitions: vec![Default::default()],
        }],
        ..Default::default()
    };
    drop(rig.drive(|it, world| it.commit(&commit, None, ErrorCode::UNKNOWN_MEMBER_ID, world)));
    pass(&mut rig, &mut consumers, 10);
    let before = consumers.each_ref().map(|it| it.1.reads.clone());

    rig.restart();
    pass(&mut rig, &mut consumers, 20);
    assert_eq!(consumers.map(|it| it.1.reads), before);
    assert_eq!(rig.coordinator.fetch("g", None, rig.world()).len(), 1);
}

#[test]
fn a_topic_that_comes_later_is_not_divided_past_the_memory() {
    let divided = |memory_bytes| {
        let mut rig = Rig::new(Rules {
            memory_bytes,
            ..RULES
        });
        let request = ConsumerGroupHeartbeatRequest {
            group_id: "g".into(),
            member_id: "m".into(),
            rebalance_timeout_ms: 1,
            subscribed_topic_regex: Some("a.*".into()),
            topic_partitions: Some(Vec::new()),
            ..Default::default()
        };
        (0..100).for_each(|number| rig.create_topic(&format!("a{number}")));
        let beat = Beat {
            request,
            client_id: "c".into(),
            client_host: "h".into(),
            rights: crate::services::access::Rights::Unlimited,
            is_shared: false,
        };
        drop(rig.drive(|it, world| it.beat(&beat, world)));
        pass(&mut rig, &mut [], 2);
        let described = rig
            .coordinator
            .describe_team("g", false, rig.world())
            .unwrap();
        described.members[0]
            .target_assignment
            .topic_partitions
            .len()
    };
    assert_eq!([64 << 10, 1 << 20].map(divided), [0, 100]);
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
