//! Spells out the records that a broker writes for itself.

use bytes::Bytes;
use corewood_wire::batch::{BatchHeader, Record};
use corewood_wire::kafka::EntryError;
use corewood_wire::kafka::offsets_log::{self, Entry, GroupMember, GroupValue, OffsetValue};
use corewood_wire::kafka::transactions_log::{self, STATUS_NAMES, TransactionValue};
use serde_json::{Value, json};

/// Gives `None` for a record that a producer wrote.
pub fn decode(topic: Option<&str>, header: &BatchHeader, record: &Record<'_>) -> Option<Value> {
    if header.is_control() {
        return Some(control(record));
    }
    let decode = match topic? {
        offsets_log::TOPIC => offsets_entry,
        transactions_log::TOPIC => transactions_entry,
        _ => return None,
    };
    let key = Bytes::copy_from_slice(record.key.unwrap_or_default());
    let decoded = decode(&key, record.value.map(Bytes::copy_from_slice).as_ref());
    Some(decoded.unwrap_or_else(|error| json!({"type": "unknown", "reason": error.to_string()})))
}

/// The key of a control record is a version and a type, each in 16 bits.
fn control(record: &Record<'_>) -> Value {
    match record.key {
        Some([_, _, 0, 0]) => json!({"type": "abort"}),
        Some([_, _, 0, 1]) => json!({"type": "commit"}),
        _ => json!({"type": "unknown", "reason": "it is a control record of another type"}),
    }
}

fn offsets_entry(key: &Bytes, value: Option<&Bytes>) -> Result<Value, EntryError> {
    Ok(match Entry::decode(key, value)? {
        Entry::Offset(key, value) => json!({
            "type": "offset",
            "group": &*key.group,
            "topic": &*key.topic,
            "partition": key.partition,
            "value": value.as_ref().map(offset),
        }),
        Entry::Group(key, value) => json!({
            "type": "group",
            "group": &*key.group,
            "value": value.as_ref().map(group),
        }),
        Entry::Team(key, value) => json!({
            "type": "group_epoch",
            "group": &*key.group,
            "value": value.map(|it| json!({"epoch": it.epoch})),
        }),
        Entry::Teammate(key, value) => json!({
            "type": "member",
            "group": &*key.group,
            "member_id": &*key.member_id,
            "value": value.map(|it| json!({
                "epoch": it.epoch,
                "instance_id": it.instance_id.as_deref(),
                "client_id": &*it.client_id,
                "host": &*it.client_host,
            })),
        }),
    })
}

fn transactions_entry(key: &Bytes, value: Option<&Bytes>) -> Result<Value, EntryError> {
    let transactions_log::Entry(key, value) = transactions_log::Entry::decode(key, value)?;
    Ok(json!({
        "type": "transaction",
        "transactional_id": &*key.transactional_id,
        "value": value.as_ref().map(transaction),
    }))
}

fn transaction(value: &TransactionValue) -> Value {
    let topics = value.topics.iter().flatten();
    let topics = topics.map(|it| json!({"topic": &*it.topic, "partitions": it.partitions}));
    json!({
        "producer_id": value.producer_id,
        "producer_epoch": value.producer_epoch,
        "state": usize::try_from(value.status).ok().and_then(|it| STATUS_NAMES.get(it)),
        "topics": Vec::from_iter(topics),
    })
}

fn offset(value: &OffsetValue) -> Value {
    json!({
        "offset": value.offset,
        "leader_epoch": value.leader_epoch,
        "metadata": &*value.metadata,
        "timestamp": value.commit_timestamp,
    })
}

fn group(value: &GroupValue) -> Value {
    json!({
        "protocol_type": &*value.protocol_type,
        "generation": value.generation,
        "protocol": value.protocol.as_deref(),
        "leader": value.leader.as_deref(),
        "members": Vec::from_iter(value.members.iter().map(member)),
    })
}

fn member(member: &GroupMember) -> Value {
    json!({
        "member_id": &*member.member_id,
        "instance_id": member.group_instance_id.as_deref(),
        "client_id": &*member.client_id,
        "host": &*member.client_host,
    })
}
