//! Finds a topic's queues, and where each begins and ends.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, Instant};

use corewood_tools::Options;
use corewood_tools::rocketmq::{Connection, request};
use corewood_wire::Offset;
use corewood_wire::rocketmq::bodies::{self, LEADER, Queues, READ_AND_WRITE, Route, Topics};
use corewood_wire::rocketmq::request::{CREATE_TOPIC, LIST_TOPICS, ROUTE};
use corewood_wire::rocketmq::{Command, result};
use serde::de::DeserializeOwned;

use super::fault::{Fault, check, offset_in};
use crate::cli::Common;
use crate::error::Error;
use crate::target::{self, PATIENCE};

/// Its route names the brokers on which a client may create topics.
pub const TEMPLATE_TOPIC: &str = "TBW102";
const ROUTE_PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Queue {
    pub broker_name: String,
    /// As the text that requests carry.
    pub id: String,
}

impl fmt::Display for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "queue {} of {}", self.id, self.broker_name)
    }
}

#[derive(Debug)]
pub struct Topic {
    pub name: String,
    pub queues: Vec<Queue>,
    /// For each address, the indexes of the queues that it serves.
    pub leaders: BTreeMap<String, Vec<usize>>,
    pub options: Options,
}

impl Topic {
    /// With the queues that can be read.
    pub async fn find(common: &Common) -> Result<Self, Error> {
        let mut name_server = NameServer::connect(common).await?;
        let route = name_server.route(&common.topic).await?;
        Self::new(&common.topic, &route, |it| it.readable, name_server.options)
    }

    /// With the queues that can be written.
    pub async fn find_or_create(common: &Common, queues: i32) -> Result<Self, Error> {
        let mut name_server = NameServer::connect(common).await?;
        // Asking Corewood for the route would create the topic, with a number of its own choosing.
        if !name_server.topics().await?.contains(&common.topic) {
            name_server.create(&common.topic, queues).await?;
        }
        // A broker tells its name server of a new topic only after it has answered.
        let deadline = Instant::now() + PATIENCE;
        let route = loop {
            match name_server.route(&common.topic).await {
                Err(error) if is_no_topic(&error) && Instant::now() < deadline => {
                    tokio::time::sleep(ROUTE_PAUSE).await;
                }
                route => break route?,
            }
        };
        Self::new(&common.topic, &route, |it| it.writable, name_server.options)
    }

    fn new(
        name: &str,
        route: &Route,
        count: fn(&Queues) -> i32,
        options: Options,
    ) -> Result<Self, Error> {
        let leaderless = || Fault::Leaderless { topic: name.into() };
        let (mut queues, mut leaders) = (Vec::new(), BTreeMap::<String, Vec<_>>::new());
        for of in &route.queues {
            let broker = route.brokers.iter().find(|it| it.name == of.broker_name);
            let address = broker.and_then(|it| it.addresses.get(LEADER));
            for id in 0..count(of) {
                let address = address.ok_or_else(leaderless)?.clone();
                leaders.entry(address).or_default().push(queues.len());
                queues.push(Queue {
                    broker_name: of.broker_name.clone(),
                    id: id.to_string(),
                });
            }
        }
        if queues.is_empty() {
            return Err(leaderless().into());
        }
        Ok(Self {
            name: name.into(),
            queues,
            leaders,
            options,
        })
    }

    /// What each queue answers to `code`, which asks for its least or its greatest offset.
    pub async fn offsets(&self, code: i16) -> Result<Vec<Offset>, Error> {
        let mut offsets = vec![Offset(0); self.queues.len()];
        for (address, indexes) in &self.leaders {
            let mut connection = Connection::connect(address, &self.options).await?;
            for &index in indexes {
                let queue = &self.queues[index];
                let frame = connection.call(self.request(code, queue)).await?;
                let response = frame.decode()?;
                check(&response, format_args!("find the offsets of {queue}"))?;
                offsets[index] = offset_in(&response, "offset")?;
            }
        }
        Ok(offsets)
    }

    /// With the fields that name `queue`.
    pub fn request<'a>(&'a self, code: i16, queue: &'a Queue) -> Command<'a> {
        let fields = [
            ("topic", &*self.name),
            ("queueId", &queue.id),
            ("bname", &queue.broker_name),
        ];
        with_fields(request(code), fields)
    }
}

/// As [`Command::with`] for each, but it copies none.
pub fn with_fields<'a, const COUNT: usize>(
    mut command: Command<'a>,
    fields: [(&'a str, &'a str); COUNT],
) -> Command<'a> {
    let borrowed = fields.map(|(name, value)| (name.into(), value.into()));
    command.fields.extend(borrowed);
    command
}

fn is_no_topic(error: &Error) -> bool {
    matches!(error, Error::RocketMq(Fault::Refused { code, .. }) if *code == result::NO_TOPIC)
}

struct NameServer {
    connection: Connection,
    options: Options,
}

impl NameServer {
    async fn connect(common: &Common) -> Result<Self, Error> {
        let options = target::options(common)?;
        let connection = Connection::connect(&common.broker, &options).await?;
        Ok(Self {
            connection,
            options,
        })
    }

    async fn route(&mut self, topic: &str) -> Result<Route, Error> {
        let action = format!("find topic {topic}");
        self.ask(request(ROUTE).with("topic", topic), &action).await
    }

    async fn topics(&mut self) -> Result<Vec<String>, Error> {
        let topics: Topics = self.ask(request(LIST_TOPICS), "list topics").await?;
        Ok(topics.names)
    }

    async fn ask<T: DeserializeOwned>(
        &mut self,
        request: Command<'_>,
        action: &str,
    ) -> Result<T, Error> {
        let frame = self.connection.call(request).await?;
        let response = frame.decode()?;
        check(&response, format_args!("{action}"))?;
        Ok(bodies::decode(response.body).map_err(corewood_tools::Error::Remoting)?)
    }

    /// Each of RocketMQ's brokers gets that many `queues`, and a cluster of Corewood in all.
    async fn create(&mut self, topic: &str, queues: i32) -> Result<(), Error> {
        let addresses = match self.route(TEMPLATE_TOPIC).await {
            // Corewood has no template, and its name server is a broker too.
            Err(error) if is_no_topic(&error) => BTreeSet::from([self.connection.address().into()]),
            route => {
                let brokers = route?.brokers.into_iter();
                BTreeSet::from_iter(brokers.filter_map(|mut it| it.addresses.remove(LEADER)))
            }
        };
        let creation = request(CREATE_TOPIC)
            .with("topic", topic)
            .with("defaultTopic", TEMPLATE_TOPIC)
            .with("readQueueNums", queues)
            .with("writeQueueNums", queues)
            .with("perm", READ_AND_WRITE)
            .with("topicFilterType", "SINGLE_TAG")
            .with("topicSysFlag", 0)
            .with("order", false);
        for address in addresses {
            let mut broker = Connection::connect(&address, &self.options).await?;
            let frame = broker.call(creation.clone()).await?;
            let action = format_args!("create topic {topic} on {address}");
            check(&frame.decode()?, action)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topic(second_addresses: &str) -> Result<Topic, Error> {
        let route = format!(
            r#"{{"brokerDatas":[{{"brokerName":"b","brokerAddrs":{second_addresses}}},
                {{"brokerName":"a","brokerAddrs":{{"0":"a:1","1":"follower:1"}}}}],
                "queueDatas":[{{"brokerName":"a","readQueueNums":2}},
                {{"brokerName":"b","readQueueNums":1}}]}}"#
        );
        let route = bodies::decode(route.as_bytes()).unwrap();
        Topic::new("perf", &route, |it| it.readable, Options::default())
    }

    #[test]
    fn queues_go_to_the_leaders_of_their_names() {
        let topic = topic(r#"{"0":"b:1"}"#).unwrap();
        let names = Vec::from_iter(topic.queues.iter().map(Queue::to_string));
        assert_eq!(names, ["queue 0 of a", "queue 1 of a", "queue 0 of b"]);
        let expected = [("a:1".into(), vec![0, 1]), ("b:1".into(), vec![2])];
        assert_eq!(topic.leaders, BTreeMap::from(expected));
    }

    #[test]
    fn a_queue_without_a_leader_is_not_left_out() {
        let error = topic(r#"{"1":"follower:1"}"#).unwrap_err();
        assert!(matches!(error, Error::RocketMq(Fault::Leaderless { .. })));
    }
}
