//! Sends each request to the broker that can serve it.
//!
//! This file keeps the connections and the routes. The operations are in the modules below it.

mod acls;
mod admin;
mod backoff;
mod commits;
mod data;
mod groups;
mod held;
mod partitions;
mod queues;
mod quotas;
mod settings;
mod topic;
mod users;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use corewood_wire::kafka::metadata::{MetadataRequest, MetadataRequestTopic, MetadataResponse};
use corewood_wire::kafka::{ApiKey, ErrorCode, Request, Str};

pub use self::acls::{Acl, AclFilter};
pub use self::admin::NewTopic;
pub(crate) use self::backoff::Backoff;
pub use self::data::{Acks, FetchLimits, Fetched, ListedOffset, Produced};
pub(crate) use self::groups::assigned_partitions;
pub use self::groups::{Group, GroupMember};
pub use self::held::Held;
pub use self::partitions::Outcomes;
pub use self::queues::{Backlog, QUEUE_TYPE};
pub use self::settings::{Setting, SettingSource};
pub(crate) use self::topic::by_topic;
pub use self::topic::{Offsets, Partition, Topic, TopicPartition};
pub use self::users::User;
use crate::error::check;
use crate::security::offered_mechanisms;
use crate::{Connection, Error, Options};

/// A client of a whole cluster, which does one thing at a time.
///
/// It repeats a request only if the broker answered that it is not ready or does not lead. When a
/// connection fails, the caller is told, since only it can know whether repeating is safe; the next
/// operation connects again.
#[derive(Debug)]
pub struct Client {
    bootstrap: String,
    options: Options,
    /// By address. One in use is taken out, and put back only once it is in step again, so an
    /// operation that fails or is cancelled cannot leave a stray response for the next.
    idle: HashMap<String, Connection>,
    /// Addresses by node id, from the latest metadata.
    brokers: BTreeMap<i32, String>,
    /// Each is forgotten when an operation on it fails.
    topics: HashMap<Str, Topic>,
    /// Addresses by group. Each is forgotten when an operation on the group fails.
    coordinators: HashMap<Str, String>,
    /// Whether we are known to be let in: we have logged in, or have had an answer.
    is_admitted: bool,
}

impl Client {
    /// Connects to the broker at `HOST:PORT`, from which the others are learned.
    pub async fn connect(bootstrap: &str, options: Options) -> Result<Self, Error> {
        let connection = Connection::connect(bootstrap, &options).await?;
        Ok(Self {
            bootstrap: bootstrap.to_owned(),
            is_admitted: options.login.is_some(),
            options,
            idle: HashMap::from([(bootstrap.to_owned(), connection)]),
            brokers: BTreeMap::new(),
            topics: HashMap::new(),
            coordinators: HashMap::new(),
        })
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Repeats `operation`, which has to be safe to repeat, while brokers are out of reach.
    pub async fn persist<T>(
        &mut self,
        mut operation: impl AsyncFnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut backoff = self.backoff();
        loop {
            match operation(self).await {
                Ok(value) => return Ok(value),
                Err(error) => backoff.outlast(error, &[]).await?,
            }
        }
    }

    /// Sends `request` to the bootstrap broker or, if that cannot be reached, to any other.
    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, Error> {
        let bootstrap = self.bootstrap.clone();
        let unreachable = match self.call_at(&bootstrap, request).await {
            Err(error @ Error::Connect { .. }) => error,
            outcome => return outcome,
        };
        let mut others: Vec<_> = self.brokers.values().cloned().collect();
        others.retain(|address| *address != bootstrap);
        for address in others {
            match self.call_at(&address, request).await {
                Err(Error::Connect { .. }) => {}
                outcome => return outcome,
            }
        }
        Err(unreachable)
    }

    /// Describes the brokers and `topics`, or every topic for `None`. Creates nothing, and leaves
    /// each topic's error code in the response.
    pub async fn metadata(&mut self, topics: Option<&[&str]>) -> Result<MetadataResponse, Error> {
        let by_name = |name: &&str| MetadataRequestTopic {
            name: Some(Str::copied(name)),
            ..Default::default()
        };
        let request = MetadataRequest {
            topics: topics.map(|names| names.iter().map(by_name).collect()),
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        let response = self.call(&request).await?;
        check(response.error_code, None, format_args!("read metadata"))?;
        let brokers = response.brokers.iter();
        self.brokers = brokers
            .map(|broker| (broker.node_id, address(&broker.host, broker.port)))
            .collect();
        Ok(response)
    }

    /// Looks up the id of a topic and the present leaders of its partitions.
    pub async fn topic(&mut self, name: &str) -> Result<Topic, Error> {
        let response = self.metadata(Some(&[name])).await?;
        let found = only(response.topics, ApiKey::Metadata)?;
        check(found.error_code, None, format_args!("find topic {name}"))?;
        let topic = Topic::new(Str::copied(name), found, &self.brokers);
        self.topics.insert(topic.name.clone(), topic.clone());
        Ok(topic)
    }

    /// Looks up a topic again, and makes sure that it is not another of the same name.
    pub(crate) async fn refresh(&mut self, topic: &Topic) -> Result<Topic, Error> {
        match self.topic(&topic.name).await {
            Ok(found) if found.id == topic.id => Ok(found),
            Err(error) if error.code() != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Err(error),
            _ => Err(Error::TopicGone {
                name: topic.name.clone(),
            }),
        }
    }

    /// How many partitions each of `topics` has. Those that do not exist are left out.
    pub async fn partition_counts(&mut self, topics: &[Str]) -> Result<BTreeMap<Str, i32>, Error> {
        let names: Vec<_> = topics.iter().map(Str::as_str).collect();
        let found = self.metadata(Some(&names)).await?.topics.into_iter();
        Ok(found
            .filter(|topic| !topic.partitions.is_empty())
            .filter_map(|topic| Some((topic.name?, topic.partitions.len() as i32)))
            .collect())
    }

    /// Opens a connection of the caller's own to a partition's leader, such as for pipelining.
    pub async fn connect_to_leader(
        &mut self,
        topic: &str,
        partition: i32,
    ) -> Result<Connection, Error> {
        let topic = self.topic(topic).await?;
        self.open(topic.leader_address(partition)?).await
    }

    pub(crate) async fn open(&self, address: &str) -> Result<Connection, Error> {
        Connection::connect(address, &self.options).await
    }

    /// Sends what `request` builds to a partition's leader, and gives what `outcome` makes of the
    /// response. Follows the leader if it has moved.
    async fn call_leader<R: Request, T>(
        &mut self,
        topic: &str,
        partition: i32,
        request: impl Fn(&Topic) -> R,
        outcome: impl Fn(R::Response) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut backoff = self.backoff();
        loop {
            let (response, transient) = match self.route(topic, partition, &request).await {
                Ok((address, request)) => {
                    (self.call_at(&address, &request).await, LEADER_UNSETTLED)
                }
                Err(error) => (Err(error), ROUTE_UNSETTLED),
            };
            match response.and_then(&outcome) {
                Ok(value) => return Ok(value),
                Err(error) => {
                    self.topics.remove(topic);
                    backoff.pause_or_fail(error, transient).await?;
                }
            }
        }
    }

    /// Gives the address of a partition's leader and the request for it.
    async fn route<R>(
        &mut self,
        name: &str,
        partition: i32,
        request: impl FnOnce(&Topic) -> R,
    ) -> Result<(String, R), Error> {
        let route =
            |topic: &Topic| Ok((topic.leader_address(partition)?.to_owned(), request(topic)));
        match self.topics.get(name) {
            Some(topic) if topic.leader_address(partition).is_ok() => route(topic),
            _ => route(&self.topic(name).await?),
        }
    }

    async fn call_at<R: Request>(
        &mut self,
        address: &str,
        request: &R,
    ) -> Result<R::Response, Error> {
        self.call_held(address, request, Duration::ZERO).await
    }

    /// Sends a request that the broker may rightly hold for `hold` before it answers.
    async fn call_held<R: Request>(
        &mut self,
        address: &str,
        request: &R,
        hold: Duration,
    ) -> Result<R::Response, Error> {
        let mut connection = self.take_connection(address).await?;
        let pending = connection.send(request).await?;
        let response = match connection.wait_for(&pending, hold).await {
            Err(closed @ Error::Closed { .. }) if !self.is_admitted => {
                return Err(self.missing_login(address).await.unwrap_or(closed));
            }
            outcome => outcome?,
        };
        self.is_admitted = true;
        self.return_connection(connection);
        Ok(response)
    }

    /// A broker hangs up on a stranger without a word, so this asks it whether it wants a login.
    async fn missing_login(&self, address: &str) -> Option<Error> {
        let mechanisms = offered_mechanisms(self.open(address).await.ok()?).await?;
        let address = address.to_owned();
        Some(Error::LoginRequired {
            address,
            mechanisms,
        })
    }

    async fn take_connection(&mut self, address: &str) -> Result<Connection, Error> {
        match self.idle.remove(address) {
            Some(connection) => Ok(connection),
            None => self.open(address).await,
        }
    }

    fn return_connection(&mut self, connection: Connection) {
        self.idle
            .insert(connection.address().to_owned(), connection);
    }

    pub(crate) fn backoff(&self) -> Backoff {
        Backoff::new(self.options.retry_window)
    }

    /// How long a broker may work on a request: less than we wait, so that its verdict arrives.
    pub(crate) fn broker_timeout(&self) -> Duration {
        self.options.request_timeout - self.options.request_timeout / 10
    }
}

/// What a little time will cure in the metadata. A topic that it lacks is likelier mistyped.
const ROUTE_UNSETTLED: &[ErrorCode] = &[ErrorCode::LEADER_NOT_AVAILABLE];

/// A leader's refusals that fresh metadata and a little time will cure. It may hear of a new topic
/// later than the broker that named it as the leader.
const LEADER_UNSETTLED: &[ErrorCode] = &[
    ErrorCode::LEADER_NOT_AVAILABLE,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::OFFSET_NOT_AVAILABLE,
    ErrorCode::UNKNOWN_TOPIC_ID,
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
];

/// The one entry that answers a request for one thing.
pub(crate) fn only<T>(entries: Vec<T>, api_key: ApiKey) -> Result<T, Error> {
    entries
        .into_iter()
        .next()
        .ok_or(Error::Incomplete { api_key })
}

fn address(host: &str, port: i32) -> String {
    if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

pub(crate) fn milliseconds(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}
