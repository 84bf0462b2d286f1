//! `/metrics`. Each node tells of the partitions that it leads and the groups that it coordinates, so
//! a sum over the nodes counts nothing twice.

use std::collections::BTreeMap;

use corewood_storage::LogId;
use corewood_wire::access::Operation;
use hyper::StatusCode;

use super::Topics;
use super::backlogs::lag_by_topic;
use super::exposition::{Exposition, Labels};
use super::reply::{Failure, Reply};
use super::routes::Call;
use crate::cluster::{NodeId, Roster, Standing};
use crate::partitions::Extent;
use crate::runtime::Usage;
use crate::services::access::On;
use crate::services::stations::Counts;
use crate::services::survey::{Backlogs, Census, Load, disk_space};

fn one(value: f64) -> [(Labels, f64); 1] {
    [(Labels::new(), value)]
}

fn label(name: &'static str, value: impl ToString) -> Labels {
    vec![(name, value.to_string())]
}

pub(super) async fn render(call: &Call<'_>) -> Result<Reply, Failure> {
    call.require(Operation::Describe, On::Cluster).await?;
    let (node, settings, text) = (&call.node, &call.site.settings, &mut Exposition::default());
    let (roster, topics) = (
        node.ask(async |it| it.partitions.catalog().roster.clone())
            .await,
        node.topics().await,
    );

    let info = [
        label("version", env!("CARGO_PKG_VERSION")),
        label("cluster", &node.cluster_id),
        label("node", roster.me),
    ];
    text.gauges("corewood_info", "Always 1", [(info.concat(), 1.0)]);
    let load = node.ask(async |it| it.load().await).await;
    traffic(text, &load);
    cores(text, &load);
    text.gauges(
        "corewood_memory_budget_bytes",
        "The setting memory",
        one(call.site.memory_bytes as f64),
    );

    let (log_bytes, offline) = node.ask(async |it| it.holdings().await).await;
    text.gauges(
        "corewood_log_bytes",
        "In this node's segments",
        one(log_bytes as f64),
    );
    text.gauges(
        "corewood_offline_replicas",
        "This node's replicas that are damaged, or on a failed disk",
        one(offline as f64),
    );
    if let Some((free, total)) = disk_space(settings.data_dir.clone()).await {
        text.gauges(
            "corewood_disk_free_bytes",
            "Of the data directory's filesystem",
            one(free as f64),
        );
        text.gauges(
            "corewood_disk_size_bytes",
            "Of the data directory's filesystem",
            one(total as f64),
        );
    }
    text.gauges(
        "corewood_disk_reserve_bytes",
        "Free space below which writes are refused",
        one(settings.disk_reserve as f64),
    );

    cluster(text, &roster, &topics);
    let backlogs = node.ask(async |it| it.backlogs_here().await).await;
    waiting(text, &backlogs, &topics);
    named_queues(text, &backlogs);
    if settings.metrics_per_partition {
        let logs = Vec::from_iter(topics.values().flat_map(|it| it.logs()).map(|it| it.0));
        let extents = node.ask(async |it| it.extents_here(logs).await).await;
        partitions(text, roster.me, &topics, &extents, &backlogs);
    }
    Ok(Reply::new(
        StatusCode::OK,
        "text/plain; version=0.0.4; charset=utf-8",
        std::mem::take(&mut text.0),
    ))
}

fn traffic(text: &mut Exposition, Load { counts, .. }: &Load) {
    let requests = counts.requests.iter().map(|(kind, times)| {
        (
            [
                label("protocol", kind.protocol),
                label("request", kind.name),
            ]
            .concat(),
            times,
        )
    });
    text.histograms(
        "corewood_request_seconds",
        "From a request's last byte until its response is ready",
        requests,
    );
    text.histograms(
        "corewood_commit_seconds",
        "From a batch's arrival at its core until that has stored it",
        [(Labels::new(), &counts.commits)],
    );
    text.counters(
        "corewood_produced_records_total",
        "That clients have written here",
        one(counts.appended_records as f64),
    );
    text.counters(
        "corewood_produced_bytes_total",
        "Of the batches that clients have written here",
        one(counts.appended_bytes as f64),
    );
    let sources = [
        ("memory", counts.fetched_from_memory),
        ("sendfile", counts.fetched_by_sendfile),
        ("read", counts.fetched_by_read),
    ];
    let sources = sources.map(|(source, bytes)| (label("source", source), bytes as f64));
    text.counters(
        "corewood_fetched_bytes_total",
        "Of the batches that clients have been sent",
        sources,
    );
    text.counters(
        "corewood_failed_logins_total",
        "With a wrong name or password",
        one(counts.failed_logins as f64),
    );
    text.counters(
        "corewood_denials_total",
        "Of something that no ACL allows",
        one(counts.denials as f64),
    );
    text.counters(
        "corewood_throttled_seconds_total",
        "For which quotas have paused connections",
        one(counts.throttled.as_secs_f64()),
    );
}

fn cores(text: &mut Exposition, load: &Load) {
    let cores = || {
        load.cores
            .iter()
            .enumerate()
            .map(|(id, core)| (label("core", id), core))
    };
    text.counters(
        "corewood_core_cpu_seconds_total",
        "Of each core's own thread",
        cores().map(|(id, it)| (id, it.cpu_time.as_secs_f64())),
    );
    text.gauges(
        "corewood_connections",
        "Of clients",
        cores().map(|(id, it)| (id, it.connections as f64)),
    );
    let memory = |bytes: fn(&Usage) -> usize| {
        cores().flat_map(move |(id, core)| {
            core.memory.iter().map(move |it| {
                (
                    [id.clone(), label("part", it.part)].concat(),
                    bytes(it) as f64,
                )
            })
        })
    };
    text.gauges(
        "corewood_memory_used_bytes",
        "Of a part of a core's budget",
        memory(|it| it.used_bytes),
    );
    text.gauges(
        "corewood_memory_limit_bytes",
        "Of a part of a core's budget",
        memory(|it| it.limit_bytes),
    );
    text.gauges(
        "process_resident_memory_bytes",
        "Of the whole process",
        load.resident_bytes
            .into_iter()
            .flat_map(|it| one(it as f64)),
    );
}

fn cluster(text: &mut Exposition, roster: &Roster, topics: &Topics) {
    let count = |standing| {
        roster
            .nodes
            .values()
            .filter(|it| it.standing == standing)
            .count() as f64
    };
    let nodes = [Standing::Up, Standing::Stopping, Standing::Down]
        .map(|it| (label("state", it.name()), count(it)));
    text.gauges(
        "corewood_nodes",
        "Of the cluster, as this one knows them",
        nodes,
    );
    text.gauges(
        "corewood_is_controller",
        "1 on the controller",
        one((roster.controller == Some(roster.me)).into()),
    );
    let topics = || topics.values().map(|it| &**it);
    let (all, led) = (
        Census::take(topics(), |_| true),
        Census::take(topics(), |it| it.leader == Some(roster.me)),
    );
    let held = Census::take(topics(), |it| it.replicas.contains(&roster.me));
    let in_sync = Census::take(topics(), |it| it.in_sync.contains(&roster.me));
    let counts = [
        (
            "corewood_offline_partitions",
            "Of the whole cluster, without a leader",
            all.offline,
        ),
        ("corewood_replicas", "On this node", held.total),
        ("corewood_in_sync_replicas", "On this node", in_sync.total),
        ("corewood_led_partitions", "That this node leads", led.total),
        (
            "corewood_under_replicated_partitions",
            "Led here, with a replica that is not in sync",
            led.under_replicated,
        ),
        (
            "corewood_under_min_in_sync_partitions",
            "Led here, with too few in sync for acks=all",
            led.under_min_in_sync,
        ),
    ];
    for (name, help, count) in counts {
        text.gauges(name, help, one(count as f64));
    }
}

fn sums(series: impl Iterator<Item = Option<(Labels, f64)>>) -> BTreeMap<Labels, f64> {
    let mut sums = BTreeMap::new();
    series
        .flatten()
        .for_each(|(labels, value)| *sums.entry(labels).or_default() += value);
    sums
}

fn waiting(text: &mut Exposition, backlogs: &Backlogs, topics: &Topics) {
    let name_of = |log: LogId| Some(&*topics.get(&log.topic)?.name);
    let lags = backlogs.groups.iter().flat_map(|group| {
        let known = lag_by_topic(group, name_of)
            .into_iter()
            .filter_map(|(topic, lag)| Some((topic, lag?)));
        known.map(|(topic, lag)| {
            (
                [label("group", &group.name), label("topic", topic)].concat(),
                lag as f64,
            )
        })
    });
    text.gauges(
        "corewood_group_lag",
        "Offsets after those that a group has committed",
        lags,
    );
    let members = backlogs
        .groups
        .iter()
        .map(|it| (label("group", &it.name), it.members as f64));
    text.gauges(
        "corewood_group_members",
        "Of a group, or the workers of a queue",
        members,
    );

    let labels =
        |queue: &str, log| Some([label("queue", queue), label("topic", name_of(log)?)].concat());
    let depths = backlogs
        .queues
        .iter()
        .map(|it| Some((labels(&it.queue, it.log)?, it.depth as f64)));
    text.gauges(
        "corewood_queue_depth",
        "Offsets that a queue is not done with",
        sums(depths),
    );
    let open = backlogs
        .queues
        .iter()
        .map(|it| Some((labels(&it.queue, it.log)?, it.open as f64)));
    text.gauges(
        "corewood_queue_open_messages",
        "Delivered, and not done with",
        sums(open),
    );
    let pending = backlogs
        .pending
        .iter()
        .map(|&(log, count)| Some((label("topic", name_of(log)?), count as f64)));
    text.gauges(
        "corewood_pending_messages",
        "Delayed, and not released yet",
        sums(pending),
    );
}

fn named_queues(text: &mut Exposition, backlogs: &Backlogs) {
    let mut gauges = |name, help, count: fn(Counts) -> u64| {
        let series = backlogs.stations.iter().filter_map(|it| {
            let labels = [
                label("vhost", &it.queue.space),
                label("queue", &it.queue.name),
            ];
            Some((labels.concat(), count(it.counts?) as f64))
        });
        text.gauges(name, help, series);
    };
    gauges(
        "corewood_amqp_queue_ready_messages",
        "Waiting for a consumer",
        |it| it.ready,
    );
    gauges(
        "corewood_amqp_queue_unacked_messages",
        "Delivered, and not settled",
        |it| it.unacked,
    );
    gauges(
        "corewood_amqp_queue_consumers",
        "Of a queue, at all nodes",
        |it| it.consumers,
    );
}

fn partitions(
    text: &mut Exposition,
    me: NodeId,
    topics: &Topics,
    extents: &[(LogId, Extent)],
    backlogs: &Backlogs,
) {
    let series = |log: LogId, more: Labels, value: f64| {
        let topic = &topics.get(&log.topic)?.name;
        Some((
            [
                more,
                label("topic", topic),
                label("partition", log.partition),
            ]
            .concat(),
            value,
        ))
    };
    let of_extents = |value: fn(&Extent) -> f64| {
        extents
            .iter()
            .filter_map(move |(log, it)| series(*log, Labels::new(), value(it)))
    };
    text.gauges(
        "corewood_partition_start_offset",
        "The first that can be read",
        of_extents(|it| it.start.0 as f64),
    );
    text.gauges(
        "corewood_partition_end_offset",
        "The high watermark",
        of_extents(|it| it.end.0 as f64),
    );
    text.gauges(
        "corewood_partition_bytes",
        "In the leader's segments",
        of_extents(|it| it.bytes as f64),
    );
    let led = topics
        .values()
        .flat_map(|it| it.logs())
        .filter(|it| it.1.leader == Some(me));
    let in_sync = led.filter_map(|(log, it)| series(log, Labels::new(), it.in_sync.len() as f64));
    text.gauges(
        "corewood_partition_in_sync_replicas",
        "The leader among them",
        in_sync,
    );
    let lags = backlogs.groups.iter().flat_map(|group| {
        group
            .lags
            .iter()
            .filter_map(|&(log, lag)| series(log, label("group", &group.name), lag? as f64))
    });
    text.gauges(
        "corewood_partition_group_lag",
        "Offsets after the one that a group has committed",
        lags,
    );
    let depths = backlogs
        .queues
        .iter()
        .filter_map(|it| series(it.log, label("queue", &it.queue), it.depth as f64));
    text.gauges(
        "corewood_partition_queue_depth",
        "Offsets that a queue is not done with",
        depths,
    );
}
