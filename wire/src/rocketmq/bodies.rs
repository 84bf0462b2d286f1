//! The bodies that are JSON. They have only the fields that mean something to us.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::DecodeError;

pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, DecodeError> {
    serde_json::from_slice(body).or(Err(DecodeError::Json))
}

/// Without any spaces, since the Go client takes addresses apart by hand.
pub fn encode(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("its keys are strings")
}

/// The Go client writes an empty list as null.
fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

macro_rules! bodies {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident = $key:literal: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct $name {
            $($(#[$field_doc])* #[serde(rename = $key, default, deserialize_with = "or_empty")] pub $field: $type,)*
        }
    )*};
}

/// Values of a subscription's `language`, and of a consumer's `model`, `manner` and `beginning`.
pub const TAG_LANGUAGE: &str = "TAG";
pub const SQL_LANGUAGE: &str = "SQL92";
pub const BROADCASTING: &str = "BROADCASTING";
pub const PUSH: &str = "CONSUME_PASSIVELY";
pub const FROM_LAST: &str = "CONSUME_FROM_LAST_OFFSET";
/// The key of a leader among a broker name's addresses.
pub const LEADER: &str = "0";
/// Bits of `permissions`.
pub const READ_AND_WRITE: i32 = 6;

bodies! {
    /// All the groups that a client is in.
    struct Heartbeat {
        client = "clientID": String,
        producers = "producerDataSet": Vec<Producer>,
        consumers = "consumerDataSet": Vec<Consumer>,
    }

    struct Producer {
        group = "groupName": String,
    }

    struct Consumer {
        group = "groupName": String,
        model = "messageModel": String,
        manner = "consumeType": String,
        beginning = "consumeFromWhere": String,
        subscriptions = "subscriptionDataSet": Vec<Subscription>,
    }

    struct Subscription {
        topic = "topic": String,
        expression = "subString": String,
        language = "expressionType": String,
        /// It grows with each change.
        version = "subVersion": i64,
    }

    struct FilterCheck {
        subscription = "subscriptionData": Subscription,
    }

    struct Consumers {
        clients = "consumerIdList": Vec<String>,
    }

    /// To lock them, or to unlock them.
    struct Locking {
        group = "consumerGroup": String,
        client = "clientId": String,
        queues = "mqSet": Vec<Queue>,
    }

    struct Locked {
        queues = "lockOKMQSet": Vec<Queue>,
    }

    struct Queue {
        topic = "topic": String,
        broker_name = "brokerName": String,
        id = "queueId": i32,
    }

    struct Route {
        brokers = "brokerDatas": Vec<Broker>,
        queues = "queueDatas": Vec<Queues>,
        filter_servers = "filterServerTable": BTreeMap<String, Vec<String>>,
    }

    struct Broker {
        cluster = "cluster": String,
        name = "brokerName": String,
        addresses = "brokerAddrs": BTreeMap<String, String>,
    }

    /// Those that one broker name has of the topic.
    struct Queues {
        broker_name = "brokerName": String,
        readable = "readQueueNums": i32,
        writable = "writeQueueNums": i32,
        permissions = "perm": i32,
        system_flag = "topicSysFlag": i32,
    }

    struct Topics {
        names = "topicList": Vec<String>,
    }
}
