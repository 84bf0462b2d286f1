//! What all commands need in order to reach a topic's partitions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use corewood_tools::{Client, NewTopic, Options, Topic};
use corewood_wire::kafka::ErrorCode;
use corewood_wire::{Offset, Timestamp};
use tokio::task::JoinSet;

use crate::cli::Common;
use crate::error::Error;

/// How long a broker may make no progress. One on a single CPU can need much of this to open the
/// logs of a new topic with thousands of partitions.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// For how long the end that consumers see may trail what was counted, as it does with acks below
/// `all`, and how often it is looked at meanwhile.
const CATCH_UP_TIME: Duration = Duration::from_secs(10);
const CATCH_UP_PAUSE: Duration = Duration::from_millis(20);

/// Keeps a request within what brokers accept.
const PARTITIONS_PER_LOOKUP_MAX: usize = 10_000;

pub fn options(common: &Common) -> Result<Options, Error> {
    Ok(Options {
        client_id: env!("CARGO_PKG_NAME").into(),
        request_timeout: PATIENCE,
        retry_window: PATIENCE,
        ..common.security.options()?
    })
}

pub async fn connect(common: &Common) -> Result<Client, Error> {
    Ok(Client::connect(&common.broker, options(common)?).await?)
}

pub fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn now() -> Timestamp {
    Timestamp(since_epoch().as_millis() as i64)
}

pub async fn find_or_create(client: &mut Client, topic: &NewTopic) -> Result<Topic, Error> {
    match client.topic(&topic.name).await {
        Err(error) if error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
            Ok(client.create_topic(topic).await?)
        }
        found => Ok(found?),
    }
}

/// The topic's partitions, by the address of their leader.
pub fn partitions_by_leader(topic: &Topic) -> Result<BTreeMap<&str, Vec<i32>>, Error> {
    let mut leaders = BTreeMap::<_, Vec<_>>::new();
    for partition in &topic.partitions {
        let address = topic.leader_address(partition.index)?;
        leaders.entry(address).or_default().push(partition.index);
    }
    Ok(leaders)
}

/// The offset at `time` in each partition, by index.
pub async fn offsets(
    client: &mut Client,
    topic: &Topic,
    time: Timestamp,
) -> Result<Vec<Offset>, Error> {
    let mut offsets = Vec::new();
    for partitions in topic.indexes().chunks(PARTITIONS_PER_LOOKUP_MAX) {
        for outcome in client
            .list_offsets(topic, partitions, time)
            .await?
            .into_values()
        {
            offsets.push(outcome?);
        }
    }
    Ok(offsets)
}

/// Splits `items` evenly into at most `shares_max` shares, none of them empty.
pub fn deal<T>(items: Vec<T>, shares_max: usize) -> Vec<Vec<T>> {
    let mut shares = Vec::new();
    shares.resize_with(shares_max.min(items.len()), Vec::new);
    for (position, item) in items.into_iter().enumerate() {
        shares[position % shares_max].push(item);
    }
    shares
}

/// Drives every connection to its end on this thread. The first to fail cancels the others.
pub async fn drive_all(
    connections: impl IntoIterator<Item = impl Future<Output = Result<(), Error>> + 'static>,
) -> Result<(), Error> {
    let mut tasks = JoinSet::new();
    for connection in connections {
        tasks.spawn_local(connection);
    }
    while let Some(outcome) = tasks.join_next().await {
        outcome.expect("a connection's task neither panics nor is cancelled")?;
    }
    Ok(())
}

/// A count of the broker's that is not the one that the run has made.
pub struct Mismatch {
    /// So it may yet come right.
    pub is_too_low: bool,
    pub error: Error,
}

/// Has `compare` look again while a count trails, for as long as one may.
pub async fn await_counts(
    mut compare: impl AsyncFnMut() -> Result<Option<Mismatch>, Error>,
) -> Result<(), Error> {
    let deadline = Instant::now() + CATCH_UP_TIME;
    while let Some(Mismatch { is_too_low, error }) = compare().await? {
        if !is_too_low || Instant::now() >= deadline {
            return Err(error);
        }
        tokio::time::sleep(CATCH_UP_PAUSE).await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use corewood_tools::Partition;
    use corewood_wire::{LeaderEpoch, TopicId};

    use super::*;

    fn topic(leaders: &[Option<&str>]) -> Topic {
        let partitions = leaders.iter().zip(0..).map(|(leader, index)| Partition {
            index,
            leader_id: 1,
            leader_epoch: LeaderEpoch(0),
            leader_address: leader.map(str::to_owned),
        });
        Topic {
            name: "perf".into(),
            id: TopicId::NONE,
            partitions: partitions.collect(),
        }
    }

    #[test]
    fn partitions_go_to_their_leaders() {
        let topic = topic(&[Some("a:1"), Some("b:1"), Some("a:1")]);
        let expected = BTreeMap::from([("a:1", vec![0, 2]), ("b:1", vec![1])]);
        assert_eq!(partitions_by_leader(&topic).unwrap(), expected);
    }

    #[test]
    fn a_partition_without_a_leader_is_not_left_out() {
        let error = partitions_by_leader(&topic(&[Some("a:1"), None])).unwrap_err();
        assert!(error.to_string().contains("leader of perf-1"), "{error}");
    }

    #[test]
    fn every_partition_is_dealt_once_and_no_share_is_empty() {
        assert_eq!(deal(vec![0, 1, 2, 3, 4], 2), [vec![0, 2, 4], vec![1, 3]]);
        assert_eq!(deal(vec![0, 1], 4), [[0], [1]]);
        assert!(deal(Vec::<i32>::new(), 4).is_empty());
    }
}
