//! What the status page asks about nodes, topics and records.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use corewood_storage::LogId;
use corewood_wire::Offset;
use corewood_wire::access::Operation;

use hyper::StatusCode;
use serde_json::{Value, json};

use super::reply::Failure;
use super::routes::Call;
use crate::cluster::{Node, NodeId, Topic};
use crate::partitions::Extent;
use crate::runtime::{self, Histogram};
use crate::services::access::On;
use crate::services::survey::{Census, Excerpt, Search, Shown, disk_space};

/// The most entries in a list.
pub(super) const ENTRIES_MAX: usize = 1000;
const MESSAGES_USUAL: u16 = 50;
const MESSAGES_MAX: u16 = 100;

pub(super) type Answer = Result<Value, Failure>;

pub(super) async fn overview(call: &Call<'_>) -> Answer {
    call.require(Operation::Describe, On::Cluster).await?;
    let (overview, load) = call
        .node
        .ask(async |it| (it.controller.overview().await, it.load().await))
        .await;
    let topics = call.node.topics().await;
    let topics = || topics.values().map(|it| &**it);
    let mut roles = BTreeMap::<NodeId, (usize, usize)>::new();
    for partition in topics().flat_map(|it| &it.partitions) {
        for &node in &partition.replicas {
            let (replicas, leaders) = roles.entry(node).or_default();
            *replicas += 1;
            *leaders += usize::from(partition.leader == Some(node));
        }
    }
    let describe = |(id, node, votes): &(NodeId, Node, bool)| {
        let (replicas, leaders) = roles.get(id).copied().unwrap_or_default();
        json!({
            "id": id.0,
            "state": node.standing.name(),
            "address": node.registration.client_address(),
            "rack": node.registration.rack,
            "votes": votes,
            "draining": node.is_draining,
            "replicas": replicas,
            "leaders": leaders,
        })
    };
    let (census, counts) = (Census::take(topics(), |_| true), &load.counts);
    let mut produce = Histogram::default();
    counts
        .requests
        .iter()
        .filter(|it| it.0.is_write)
        .for_each(|it| produce.add(it.1));
    let disk = disk_space(call.site.settings.data_dir.clone()).await;
    Ok(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "cluster_id": call.node.cluster_id.as_str(),
        "node": call.site.settings.node_id,
        "controller": overview.controller.map(|it| it.0),
        "time_ms": runtime::now().0,
        "nodes": Value::from_iter(overview.nodes.iter().map(describe)),
        "partitions": {
            "total": census.total,
            "offline": census.offline,
            "under_replicated": census.under_replicated,
            "under_min_in_sync": census.under_min_in_sync,
        },
        "connections": counts.connections,
        "cpu_seconds": Value::from_iter(load.cores.iter().map(|it| it.cpu_time.as_secs_f64())),
        "memory": { "resident": load.resident_bytes, "budget": call.site.memory_bytes },
        "disk": disk.map(|(free, total)| json!({ "free": free, "total": total })),
        "counters": {
            "requests": counts.requests.values().map(Histogram::count).sum::<u64>(),
            "records_in": counts.appended_records,
            "bytes_in": counts.appended_bytes,
            "bytes_out": counts.fetched_from_memory + counts.fetched_by_sendfile + counts.fetched_by_read,
        },
        "latency": {
            "bounds": Value::from_iter(Histogram::bounds_in_seconds()),
            "produce": produce.counts,
            "commit": counts.commits.counts,
        },
    }))
}

async fn extents(call: &Call<'_>, logs: impl Iterator<Item = LogId>) -> BTreeMap<LogId, Extent> {
    let logs = Vec::from_iter(logs);
    call.node.ask(async |it| it.extents(logs).await).await
}

pub(super) async fn topics(call: &Call<'_>) -> Answer {
    let is_listed = |it: &Arc<Topic>| it.name.side().is_none() && call.lists(On::Topic(&it.name));
    let mut topics = Vec::from_iter(call.node.topics().await.into_values().filter(is_listed));
    topics.sort_unstable_by(|left, right| left.name.cmp(&right.name));
    let more = topics.len() > ENTRIES_MAX;
    topics.truncate(ENTRIES_MAX);
    let extents = extents(call, topics.iter().flat_map(|it| it.logs()).map(|it| it.0)).await;
    let describe = |topic: &Arc<Topic>| {
        let (census, own) = (Census::take([&**topic], |_| true), || {
            topic.logs().map(|it| extents.get(&it.0))
        });
        json!({
            "name": &*topic.name,
            "internal": topic.name.is_internal(),
            "partitions": census.total,
            "replicas": topic.partitions.iter().map(|it| it.replicas.len()).max(),
            "offline": census.offline,
            "under_replicated": census.under_replicated,
            "records": own().map(|it| it.map(|it| it.end - it.start)).sum::<Option<i64>>(),
            "bytes": own().map(|it| it.map(|it| it.bytes)).sum::<Option<u64>>(),
        })
    };
    Ok(json!({ "topics": Value::from_iter(topics.iter().map(describe)), "more": more }))
}

/// The topic that the parameter names. Only one who has the right learns whether it exists.
async fn find(
    call: &Call<'_>,
    parameter: &str,
    operation: Operation,
) -> Result<Arc<Topic>, Failure> {
    let name: String = call.required(parameter)?;
    call.require(operation, On::Topic(&name)).await?;
    let found = call
        .node
        .ask(async move |it| Some(it.partitions.catalog().by_name(&name)?.topic.clone()));
    let found = found.await.filter(|it| it.name.side().is_none());
    found.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, "there is no such topic"))
}

pub(super) async fn topic(call: &Call<'_>) -> Answer {
    let topic = find(call, "name", Operation::Describe).await?;
    let from: u32 = call.optional("from")?.unwrap_or(0);
    let shown = || topic.logs().skip(from as usize).take(ENTRIES_MAX);
    let extents = extents(call, shown().map(|it| it.0)).await;
    let partitions = shown().map(|(log, partition)| {
        let extent = extents.get(&log);
        json!({
            "index": log.partition,
            "leader": partition.leader.map(|it| it.0),
            "replicas": Value::from_iter(partition.replicas.iter().map(|it| it.0)),
            "in_sync": Value::from_iter(partition.in_sync.iter().map(|it| it.0)),
            "start": extent.map(|it| it.start.0),
            "end": extent.map(|it| it.end.0),
            "bytes": extent.map(|it| it.bytes),
        })
    });
    let count = topic.partitions.len();
    Ok(json!({
        "name": &*topic.name,
        "count": count,
        "partitions": Value::from_iter(partitions),
        "more": count > from as usize + ENTRIES_MAX,
    }))
}

pub(super) async fn messages(call: &Call<'_>) -> Answer {
    let topic = find(call, "topic", Operation::Read).await?;
    let (partition, limit) = (
        call.required("partition")?,
        call.optional("limit")?.unwrap_or(MESSAGES_USUAL),
    );
    if topic.partition(partition).is_none() {
        return Err(Failure::new(
            StatusCode::NOT_FOUND,
            "the topic has no such partition",
        ));
    } else if !(1..=MESSAGES_MAX).contains(&limit) {
        return Err(Failure::new(
            StatusCode::BAD_REQUEST,
            format!("give a limit from 1 to {MESSAGES_MAX}"),
        ));
    }
    let search = Search {
        log: LogId {
            topic: topic.id,
            partition,
        },
        from: call.optional("from")?.map(Offset),
        key: call.optional("key")?.map(String::into_bytes),
        limit,
    };
    let page = call
        .node
        .ask(async |it| it.browse(search).await)
        .await
        .map_err(Failure::unavailable)?;
    Ok(json!({
        "start": page.start.0,
        "end": page.end.0,
        "next": page.next.0,
        "messages": Value::from_iter(page.records.iter().map(message)),
    }))
}

fn message(record: &Shown) -> Value {
    let header = |(key, value): &(Excerpt, Option<Excerpt>)| json!({ "key": excerpt(key), "value": value.as_ref().map(excerpt) });
    json!({
        "offset": record.offset.0,
        "timestamp": record.timestamp.0,
        "key": record.key.as_ref().map(excerpt),
        "value": record.value.as_ref().map(excerpt),
        "headers": Value::from_iter(record.headers.iter().map(header)),
        "more_headers": record.has_more_headers,
    })
}

fn excerpt(Excerpt { bytes, size }: &Excerpt) -> Value {
    let text = match str::from_utf8(bytes) {
        // It was cut off in the middle of a character.
        Err(error) if error.error_len().is_none() && bytes.len() < *size => {
            str::from_utf8(&bytes[..error.valid_up_to()])
        }
        text => text,
    };
    match text {
        Ok(text) => json!({ "size": size, "text": text }),
        Err(_) => json!({ "size": size, "base64": BASE64_STANDARD.encode(bytes) }),
    }
}
