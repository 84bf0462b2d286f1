//! What the status page asks about groups, queues and delayed messages.

use std::collections::BTreeMap;

use corewood_storage::LogId;
use serde_json::{Value, json};

use super::Topics;
use super::api::{Answer, ENTRIES_MAX};
use super::routes::Call;
use crate::cluster::topology::acl_name;
use crate::services::access::On;
use crate::services::survey::{Backlogs, GroupLag, NamedQueue, Survey};

/// The name of the topic that has `log`, if the caller may know of it.
fn seen<'a>(call: &Call<'_>, topics: &'a Topics, log: LogId) -> Option<&'a str> {
    Some(&*topics.get(&log.topic)?.name).filter(|name| call.sees(On::Topic(name)))
}

/// The sum is unknown if any part of it is.
pub(super) fn lag_by_topic<'a>(
    group: &GroupLag,
    name_of: impl Fn(LogId) -> Option<&'a str>,
) -> BTreeMap<&'a str, Option<i64>> {
    let mut sums = BTreeMap::new();
    for (name, lag) in group
        .lags
        .iter()
        .filter_map(|&(log, lag)| Some((name_of(log)?, lag)))
    {
        let sum = sums.entry(name).or_insert(Some(0));
        *sum = sum.zip(lag).map(|(sum, lag)| sum + lag);
    }
    sums
}

async fn gather(call: &Call<'_>) -> (Backlogs, Topics) {
    (
        call.node.ask(async |it| it.backlogs().await).await,
        call.node.topics().await,
    )
}

pub(super) async fn groups(call: &Call<'_>) -> Answer {
    let (backlogs, topics) = gather(call).await;
    let listed = backlogs
        .groups
        .iter()
        .filter(|it| !it.is_queue() && call.lists(On::Group(&it.name)));
    let groups = BTreeMap::from_iter(listed.map(|it| (&it.name, it)));
    let describe = |group: &&GroupLag| {
        let lags = lag_by_topic(group, |log| seen(call, &topics, log)).into_iter();
        json!({
            "name": group.name,
            "type": group.kind,
            "state": group.state,
            "members": group.members,
            "topics": Value::from_iter(lags.map(|(name, lag)| json!({ "name": name, "lag": lag }))),
        })
    };
    Ok(json!({
        "groups": Value::from_iter(groups.values().take(ENTRIES_MAX).map(describe)),
        "more": groups.len() > ENTRIES_MAX,
        "complete": backlogs.is_whole,
    }))
}

#[derive(Default)]
struct Queue<'a> {
    workers: usize,
    /// The depth in each, and how much of that is open.
    topics: BTreeMap<&'a str, (i64, usize)>,
}

fn describe_named(named: &NamedQueue) -> Value {
    json!({
        "name": &*named.queue.name,
        "vhost": &*named.queue.space,
        "topic": named.topic.as_deref(),
        "node": named.node.map(|it| it.0),
        "ready": named.counts.map(|it| it.ready),
        "unacked": named.counts.map(|it| it.unacked),
        "consumers": named.counts.map(|it| it.consumers),
    })
}

pub(super) async fn queues(call: &Call<'_>) -> Answer {
    let (backlogs, topics) = gather(call).await;
    let stations = backlogs.stations;
    let named = async move |it: &Survey| it.named_queues_with(&stations).await;
    let mut named = call.node.ask(named).await;
    named.retain(|NamedQueue { queue, .. }| {
        call.asks_for(&queue.name) && call.sees(On::Topic(&acl_name(&queue.space, &queue.name)))
    });
    let (mut queues, mut pending) = (
        BTreeMap::<&str, Queue<'_>>::new(),
        BTreeMap::<&str, u64>::new(),
    );
    for group in backlogs.groups.iter().filter(|it| it.is_queue()) {
        queues.entry(&group.name).or_default().workers = group.members;
    }
    for cursor in &backlogs.queues {
        if let Some(topic) = seen(call, &topics, cursor.log) {
            let (depth, open) = queues
                .entry(&cursor.queue)
                .or_default()
                .topics
                .entry(topic)
                .or_default();
            *depth += cursor.depth;
            *open += cursor.open;
        }
    }
    queues.retain(|name, _| call.lists(On::Group(name)));
    for &(log, count) in &backlogs.pending {
        if let Some(topic) = seen(call, &topics, log).filter(|it| call.lists(On::Topic(it))) {
            *pending.entry(topic).or_default() += count;
        }
    }
    let describe = |(name, queue): (&&str, &Queue<'_>)| {
        let topics = queue
            .topics
            .iter()
            .map(|(name, (depth, open))| json!({ "name": name, "depth": depth, "open": open }));
        json!({ "name": name, "workers": queue.workers, "topics": Value::from_iter(topics) })
    };
    let count = |(topic, count)| json!({ "topic": topic, "count": count });
    Ok(json!({
        "queues": Value::from_iter(queues.iter().take(ENTRIES_MAX).map(describe)),
        "pending": Value::from_iter(pending.iter().take(ENTRIES_MAX).map(count)),
        "amqp": Value::from_iter(named.iter().take(ENTRIES_MAX).map(describe_named)),
        "more": queues.len().max(pending.len()).max(named.len()) > ENTRIES_MAX,
        "complete": backlogs.is_whole,
    }))
}
