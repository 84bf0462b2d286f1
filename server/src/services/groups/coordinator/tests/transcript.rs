//! How a scenario shows answers, records and groups.

use corewood_wire::kafka::describe_groups::DescribedGroup;
use corewood_wire::kafka::join_group::JoinGroupResponse;
use corewood_wire::kafka::offset_fetch::OffsetFetchResponseTopics;
use corewood_wire::kafka::offsets_log::Entry;
use corewood_wire::kafka::{ErrorCode, Str};

use super::rig::{Answer, records};

/// The rig's unique ids count from 1, so this is all that they start with.
const ZEROS: &str = "-00000000-0000-0000-0000-0000000000";

fn id(member_id: &Str) -> String {
    member_id.replace(ZEROS, "#")
}

fn code(code: ErrorCode) -> &'static str {
    match code {
        ErrorCode::NONE => "ok",
        _ => code.name().unwrap(),
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

fn holding(member_id: &Str, assignment: &[u8]) -> String {
    let assignment = assignment.escape_ascii();
    format!("{} {assignment}", id(member_id)).trim().to_owned()
}

fn joined(it: &JoinGroupResponse) -> String {
    let mut line = format!(
        "is {} in generation {} with {}, led by {}",
        id(&it.member_id),
        it.generation_id,
        it.protocol_name.as_ref().unwrap(),
        id(&it.leader),
    );
    if !it.members.is_empty() {
        line += &format!(
            ", sees {}",
            list(it.members.iter().map(|it| id(&it.member_id)))
        );
    }
    if it.skip_assignment {
        line += ", skips assignment";
    }
    line
}

pub fn answer(answer: &Answer) -> String {
    match answer {
        Answer::Join(it) if it.error_code.is_error() => format!("join: {}", code(it.error_code)),
        Answer::Join(it) => joined(it),
        Answer::Sync(it) if it.error_code.is_error() => format!("sync: {}", code(it.error_code)),
        Answer::Sync(it) => format!("is assigned \"{}\"", it.assignment.escape_ascii()),
        Answer::Heartbeat(it) => format!("heartbeat: {}", code(*it)),
        Answer::Leave(it) => {
            let outcome = it.members.first().map_or(it.error_code, |it| it.error_code);
            format!("leave: {}", code(outcome))
        }
        Answer::Commit(it) => {
            let codes = it.topics.iter().map(|it| code(it.partitions[0].error_code));
            format!("commit: {}", Vec::from_iter(codes).join(", "))
        }
        Answer::OffsetDelete(it) => {
            let own = it.topics.first().map(|it| it.partitions[0].error_code);
            format!("forget: {}", code(own.unwrap_or(it.error_code)))
        }
        Answer::Delete(it) => format!("delete: {}", code(*it)),
    }
}

pub fn batch(batch: &[u8]) -> String {
    let show = |entry| match entry {
        Entry::Offset(key, None) => format!("no {}/{}", key.topic, key.partition),
        Entry::Offset(key, Some(it)) => format!("{}/{}={}", key.topic, key.partition, it.offset),
        Entry::Team(..) | Entry::Teammate(..) => unreachable!("the scenarios have no teams"),
        Entry::Group(_, None) => "no group".to_owned(),
        Entry::Group(_, Some(it)) => {
            let members = it.members.iter();
            let members = members.map(|it| holding(&it.member_id, &it.assignment));
            format!("generation {} {}", it.generation, list(members))
        }
    };
    let records = records(batch).into_iter();
    let entries = records.map(|(key, value)| Entry::decode(&key, value.as_ref()).unwrap());
    Vec::from_iter(entries.map(show)).join(", ")
}

pub fn group(group: Option<DescribedGroup>) -> String {
    let Some(group) = group else {
        return "no group".to_owned();
    };
    let members = group.members.iter();
    let members = members.map(|it| holding(&it.member_id, &it.member_assignment));
    format!("{} {}", group.group_state, list(members))
}

pub fn offsets(topics: &[OffsetFetchResponseTopics]) -> String {
    list(topics.iter().flat_map(|topic| {
        let partitions = topic.partitions.iter();
        partitions.map(|it| {
            format!(
                "{}/{}={}",
                topic.name, it.partition_index, it.committed_offset
            )
        })
    }))
}
