//! The records of `__consumer_offsets`, in Kafka's layouts, so that its formatters can read them.
//!
//! Those of a **team**, a group whose partitions the server assigns, are our own, and they skip them.
//!
//! A key starts with its kind and a value with its version, each in 16 bits. A record without a
//! value takes back the earlier ones of its key.

use bytes::Bytes;

use super::codec::{Layout, Reader, messages};
use super::versioned::{decode_value, encode, encode_in};
use super::{EntryError, Str};
use crate::{LeaderEpoch, Offset, Timestamp, TopicId};

pub const TOPIC: &str = "__consumer_offsets";

const OFFSET_KIND: i16 = 1;
const GROUP_KIND: i16 = 2;
const TEAM_KIND: i16 = 1000;
const TEAMMATE_KIND: i16 = 1001;
const TEAM_VALUE: Layout = Layout {
    version: 0,
    flexible: true,
};
const OFFSET_VALUE: Layout = Layout {
    version: 4,
    flexible: true,
};
const GROUP_VALUE: Layout = Layout {
    version: 3,
    flexible: false,
};

messages! {
    struct OffsetKey {
        group: Str [0..];
        topic: Str [0..];
        partition: i32 [0..];
    }

    struct OffsetValue {
        offset: Offset [0..];
        leader_epoch: LeaderEpoch [3..] = LeaderEpoch::NONE;
        metadata: Str [0..];
        commit_timestamp: Timestamp [0..];
        topic_id: TopicId [4.., tag 0];
        /// Kafka has this only in a version without the topic id. Its readers skip our tag.
        expire_timestamp: Timestamp [4.., tag 1000] = Timestamp::NONE;
    }

    struct GroupKey {
        group: Str [0..];
    }

    struct GroupValue {
        protocol_type: Str [0..];
        generation: i32 [0..];
        protocol: Option<Str> [0.., nullable 0..];
        leader: Option<Str> [0.., nullable 0..];
        state_timestamp: Timestamp [2..] = Timestamp::NONE;
        members: Vec<GroupMember> [0..];
    }

    struct GroupMember {
        member_id: Str [0..];
        group_instance_id: Option<Str> [3.., nullable 3..];
        client_id: Str [0..];
        client_host: Str [0..];
        rebalance_timeout_ms: i32 [1..];
        session_timeout_ms: i32 [0..];
        subscription: Bytes [0..];
        assignment: Bytes [0..];
    }

    struct TeamValue {
        epoch: i32 [0..];
        /// When it last gained its first member or lost its last.
        state_timestamp: Timestamp [0..];
        /// Whether it is a share group, whose members all have every partition.
        is_shared: bool [0.., tag 0];
    }

    struct TeammateKey {
        group: Str [0..];
        member_id: Str [0..];
    }

    struct TeammateValue {
        instance_id: Option<Str> [0.., nullable 0..];
        rack_id: Option<Str> [0.., nullable 0..];
        client_id: Str [0..];
        client_host: Str [0..];
        rebalance_timeout_ms: i32 [0..];
        topics: Vec<Str> [0..];
        pattern: Option<Str> [0.., nullable 0..];
        assignor: Option<Str> [0.., nullable 0..];
        epoch: i32 [0..];
        previous_epoch: i32 [0..];
        holdings: Vec<Holding> [0..];
    }

    struct Holding {
        topic_id: TopicId [0..];
        partitions: Vec<i32> [0..];
        /// The member's epoch when it got them.
        since: i32 [0..];
        /// Whether it has been told to give them up.
        is_revoked: bool [0..];
    }
}

/// What one record says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    Offset(OffsetKey, Option<OffsetValue>),
    Group(GroupKey, Option<GroupValue>),
    Team(GroupKey, Option<TeamValue>),
    Teammate(TeammateKey, Option<Box<TeammateValue>>),
}

impl Entry {
    pub fn group(&self) -> &Str {
        match self {
            Self::Offset(key, _) => &key.group,
            Self::Group(key, _) | Self::Team(key, _) => &key.group,
            Self::Teammate(key, _) => &key.group,
        }
    }

    /// The record's key and value.
    pub fn encode(&self) -> (Bytes, Option<Bytes>) {
        match self {
            Self::Offset(key, value) => (
                encode(OFFSET_KIND, key),
                value.as_ref().map(|value| encode_in(OFFSET_VALUE, value)),
            ),
            Self::Group(key, value) => (
                encode(GROUP_KIND, key),
                value.as_ref().map(|value| encode_in(GROUP_VALUE, value)),
            ),
            Self::Team(key, value) => (
                encode(TEAM_KIND, key),
                value.as_ref().map(|value| encode_in(TEAM_VALUE, value)),
            ),
            Self::Teammate(key, value) => (
                encode(TEAMMATE_KIND, key),
                value.as_deref().map(|value| encode_in(TEAM_VALUE, value)),
            ),
        }
    }

    /// The entry's strings and bytes are slices of `key` and `value`.
    pub fn decode(key: &Bytes, value: Option<&Bytes>) -> Result<Self, EntryError> {
        let mut key = Reader::new(key, Layout::HEADER);
        match key.field("the kind", false)? {
            OFFSET_KIND => Ok(Self::Offset(
                key.field("the key", false)?,
                decode_value(OFFSET_VALUE, value)?,
            )),
            GROUP_KIND => Ok(Self::Group(
                key.field("the key", false)?,
                decode_value(GROUP_VALUE, value)?,
            )),
            TEAM_KIND => Ok(Self::Team(
                key.field("the key", false)?,
                decode_value(TEAM_VALUE, value)?,
            )),
            TEAMMATE_KIND => Ok(Self::Teammate(
                key.field("the key", false)?,
                decode_value(TEAM_VALUE, value)?.map(Box::new),
            )),
            found => Err(EntryError::Unknown { part: "key", found }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::codec::ELEMENTS_MAX;
    use crate::kafka::tests::Source;

    #[test]
    fn entries_read_back_as_they_were_written() {
        let mut source = Source::full(4);
        for entry in [
            Entry::Offset(source.message(), Some(source.message())),
            Entry::Offset(source.message(), None),
            Entry::Group(source.message(), Some(source.message())),
            Entry::Group(source.message(), None),
            Entry::Team(source.message(), Some(source.message())),
            Entry::Teammate(source.message(), Some(Box::new(source.message()))),
        ] {
            let (key, value) = entry.encode();
            assert_eq!(Entry::decode(&key, value.as_ref()), Ok(entry));
        }
    }

    #[test]
    fn an_entry_may_have_more_elements_than_a_request() {
        let member = TeammateValue {
            topics: vec![Str::default(); ELEMENTS_MAX + 1],
            ..TeammateValue::default()
        };
        let entry = Entry::Teammate(TeammateKey::default(), Some(Box::new(member)));
        let (key, value) = entry.encode();
        assert!(Entry::decode(&key, value.as_ref()) == Ok(entry));
    }

    #[test]
    fn a_commit_has_the_layout_that_kafka_reads() {
        let key = OffsetKey {
            group: "g".into(),
            topic: "t".into(),
            partition: 2,
        };
        let value = OffsetValue {
            offset: Offset(5),
            leader_epoch: LeaderEpoch(6),
            metadata: "m".into(),
            commit_timestamp: Timestamp(7),
            topic_id: TopicId([9; 16]),
            expire_timestamp: Timestamp::NONE,
        };
        let (key, value) = Entry::Offset(key, Some(value)).encode();
        assert_eq!(key, b"\0\x01\0\x01g\0\x01t\0\0\0\x02"[..]);
        let fields = b"\0\x04\0\0\0\0\0\0\0\x05\0\0\0\x06\x02m\0\0\0\0\0\0\0\x07";
        assert_eq!(value.unwrap(), [fields, &[1, 0, 16][..], &[9; 16]].concat());
    }

    #[test]
    fn a_newer_kind_or_version_is_refused() {
        let unknown = |part, found| Err(EntryError::Unknown { part, found });
        let (newer, group) = (Bytes::from("\0\x05"), Bytes::from("\0\x02\0\x01g"));
        assert_eq!(Entry::decode(&newer, None), unknown("key", 5));
        assert_eq!(Entry::decode(&group, Some(&newer)), unknown("value", 5));
    }
}
