use corewood_wire::{LeaderEpoch, Offset};

use super::*;

const ID: i32 = 7;

const NONE: [i32; 0] = [];

fn key(name: &'static str) -> TopicKey {
    TopicKey::Name(name.into())
}

fn wanted(name: &'static str, offsets: impl IntoIterator<Item = (i32, i64)>) -> Vec<Wanted> {
    let topic = Rc::new(key(name));
    let one = |(partition, offset)| Wanted {
        topic: topic.clone(),
        partition,
        leader_epoch: LeaderEpoch::NONE,
        offset: Offset(offset),
        bytes_max: 1,
    };
    offsets.into_iter().map(one).collect()
}

fn bounds(start: i64, end: i64) -> Bounds {
    Bounds {
        start: Offset(start),
        end: Offset(end),
    }
}

fn empty(_: i32) -> Finding {
    Finding::Nothing(bounds(0, 0))
}

fn due(session: &Session) -> Vec<i32> {
    session.due().1.iter().map(|it| it.partition).collect()
}

/// Reads the due partitions with `read`, and gives those that the response lists.
fn fetch(session: &mut Session, mut read: impl FnMut(i32) -> Finding) -> Vec<i32> {
    let (tags, wanted) = session.due();
    let mut listed = Vec::new();
    for (tag, Wanted { partition, .. }) in tags.into_iter().zip(wanted) {
        let finding = read(partition);
        listed.extend(session.report(tag, finding).then_some(partition));
        session.settle(tag, finding);
    }
    listed
}

/// A session of empty partitions after its first fetch, and their tags.
fn quiet_session(partitions: i32) -> (Session, Vec<Tag>) {
    let mut session = Session::new(ID, false);
    session.want(&wanted("t", (0..partitions).map(|index| (index, 0))));
    let (tags, _) = session.due();
    assert_eq!(fetch(&mut session, empty), Vec::from_iter(0..partitions));
    (session, tags)
}

#[test]
fn only_the_next_request_is_admitted() {
    let mut session = Session::new(ID, true);
    for epoch in 1..3 {
        for (id, epoch, has_ids, code) in [
            (ID + 1, epoch, true, ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
            (ID, epoch - 1, true, ErrorCode::INVALID_FETCH_SESSION_EPOCH),
            (ID, epoch + 1, true, ErrorCode::INVALID_FETCH_SESSION_EPOCH),
            (ID, epoch, false, ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR),
        ] {
            assert_eq!(session.admit(id, epoch, has_ids), Err(code));
        }
        assert_eq!(session.admit(ID, epoch, true), Ok(()));
    }
}

#[test]
fn the_epoch_wraps_to_1() {
    let mut session = Session::new(ID, true);
    session.epoch = i32::MAX;
    assert_eq!(session.admit(ID, i32::MAX, true), Ok(()));
    assert_eq!(session.admit(ID, 1, true), Ok(()));
}

#[test]
fn only_what_changed_or_was_named_is_due() {
    let (mut session, tags) = quiet_session(10_000);
    assert_eq!(due(&session), NONE);
    session.note_changes(vec![tags[9], tags[3], tags[9]]);
    session.want(&wanted("t", [(5, 0)]));
    assert_eq!(due(&session), [3, 5, 9]);
    assert_eq!(fetch(&mut session, empty), NONE);
    assert_eq!(due(&session), NONE);
}

#[test]
fn records_are_sent_until_the_client_moves_past_them() {
    let (mut session, tags) = quiet_session(2);
    session.note_changes(vec![tags[1]]);
    for _ in 0..2 {
        assert_eq!(fetch(&mut session, |_| Finding::Records(bounds(0, 4))), [1]);
    }
    session.want(&wanted("t", [(1, 4)]));
    assert_eq!(
        fetch(&mut session, |_| Finding::Nothing(bounds(0, 4))),
        NONE
    );
    assert_eq!(due(&session), NONE);
}

#[test]
fn new_bounds_are_listed_once_and_do_not_settle_before_that() {
    let mut session = Session::new(ID, false);
    session.want(&wanted("t", [(0, 9)]));
    let (tags, _) = session.due();
    for start in [0, 5] {
        let finding = Finding::Nothing(bounds(start, 9));
        session.note_changes(tags.clone());
        assert!(!session.settle(tags[0], finding));
        assert_eq!(fetch(&mut session, |_| finding), [0]);
        assert_eq!(due(&session), NONE);
    }
}

#[test]
fn a_failure_is_listed_every_time_and_so_is_its_end() {
    let (mut session, tags) = quiet_session(2);
    session.note_changes(vec![tags[0]]);
    for _ in 0..2 {
        assert_eq!(fetch(&mut session, |_| Finding::Failure), [0]);
    }
    assert_eq!(fetch(&mut session, empty), [0]);
    assert_eq!(due(&session), NONE);
}

#[test]
fn partitions_take_turns_when_there_is_room_for_one() {
    let (mut session, tags) = quiet_session(4);
    session.note_changes(tags[..3].to_vec());
    let mut served = Vec::new();
    for round in 0..8 {
        // It has waited longest, so it goes before those that have a backlog.
        if round == 4 {
            session.note_changes(vec![tags[3]]);
        }
        fetch(&mut session, |partition| {
            if served.len() > round {
                return Finding::Nothing(bounds(0, 9));
            }
            served.push(partition);
            Finding::Records(bounds(0, 9))
        });
    }
    assert_eq!(served, [0, 1, 2, 0, 3, 1, 2, 0]);
}

#[test]
fn a_forgotten_partition_is_ignored_and_returns_as_a_new_one() {
    let (mut session, tags) = quiet_session(3);
    session.note_changes(vec![tags[1]]);
    let forgotten = [(key("t"), vec![1, 1, 99]), (key("other"), vec![0])];
    assert_eq!(session.forget(&forgotten), [tags[1]]);
    session.note_changes(vec![tags[1]]);
    assert_eq!(due(&session), NONE);

    session.want(&wanted("t", [(1, 0)]));
    assert_eq!(fetch(&mut session, empty), [1]);
}

#[test]
fn memory_is_counted_once_for_a_partition_and_is_given_back() {
    let all = [wanted("a", [(0, 0), (1, 0)]), wanted("longer", [(0, 0)])].concat();
    let mut session = Session::new(ID, false);
    for _ in 0..2 {
        session.want(&all);
        assert_eq!(session.bytes(), bytes_for(&all));
    }
    session.forget(&[(key("a"), vec![0, 1]), (key("longer"), vec![0])]);
    assert!(session.is_empty() && session.topics.is_empty() && session.due.is_empty());
    assert_eq!(session.bytes(), bytes_for(&[]));
}
