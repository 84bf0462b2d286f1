//! The queues of AMQP, JMS and STOMP, as `cwctl queue list` and `describe` show them.

use std::fmt;

use corewood_tools::Client;
use corewood_wire::kafka::list_named_queues::NamedQueue;
use serde::Serialize;

use crate::error::Error;
use crate::report::{Row, optional, write_facts};

const DEFAULT_VHOST: &str = "/";

#[derive(Debug, Serialize)]
pub struct Named {
    name: String,
    vhost: String,
    state: &'static str,
    /// `None` for one in memory.
    topic: Option<String>,
    node: Option<i32>,
    ready: Option<i64>,
    unacked: Option<i64>,
    consumers: Option<i64>,
}

/// In any virtual host.
pub async fn exists(client: &mut Client, name: &str) -> Result<bool, Error> {
    Ok(!client.named_queues(Some(name)).await?.is_empty())
}

/// Without a `vhost`, the one in `/`, or else the only one of that name.
pub async fn find(
    client: &mut Client,
    name: &str,
    vhost: Option<&str>,
) -> Result<Option<Named>, Error> {
    let all = client.named_queues(Some(name)).await?;
    let wanted = vhost.unwrap_or(DEFAULT_VHOST);
    match (all.iter().find(|it| it.vhost == *wanted), vhost, &all[..]) {
        (Some(found), ..) | (None, None, [found]) => Ok(Some(found.into())),
        (None, Some(_), _) | (None, None, []) => Ok(None),
        (None, None, _) => Err(Error::SeveralQueues {
            queue: name.to_owned(),
        }),
    }
}

impl From<&NamedQueue> for Named {
    fn from(queue: &NamedQueue) -> Self {
        let (node, counts) = (Some(queue.node_id).filter(|id| *id >= 0), &queue.counts.0);
        Self {
            name: queue.name.to_string(),
            vhost: queue.vhost.to_string(),
            state: match (node, counts) {
                (None, _) => "Unavailable",
                (Some(_), None) => "Loading",
                (Some(_), Some(_)) => "Running",
            },
            topic: queue.topic.as_deref().map(str::to_owned),
            node,
            ready: counts.as_ref().map(|it| it.ready),
            unacked: counts.as_ref().map(|it| it.unacked),
            consumers: counts.as_ref().map(|it| it.consumers),
        }
    }
}

impl Row for Named {
    const HEADINGS: &[&str] = &[
        "QUEUE",
        "VHOST",
        "STATE",
        "READY",
        "UNACKED",
        "CONSUMERS",
        "NODE",
        "TOPIC",
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.vhost.clone(),
            self.state.to_owned(),
            optional(self.ready),
            optional(self.unacked),
            optional(self.consumers),
            optional(self.node),
            optional(self.topic.as_ref()),
        ]
    }
}

impl fmt::Display for Named {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = Self::HEADINGS.iter().copied().zip(self.cells());
        write_facts(formatter, &Vec::from_iter(facts))
    }
}
