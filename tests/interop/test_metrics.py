"""What /metrics says, read by Prometheus's own parser, and the routes of the status page."""

import re
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import monitoring
from harness.batches import record
from harness.monitoring import (
    amqp_queue,
    api,
    commit,
    delayed_topic,
    holding,
    monitored,
    produce,
    request,
)
from harness.paths import ROOT
from harness.topic import Topic
from harness.waiting import wait_until

pytestmark = pytest.mark.corewood_only

# Unescaped, it would end its label and add a series.
HOSTILE = 'a\\n\\"} 1\ncorewood_forged{größe="<b>'


class Scrape:
    def __init__(self, node):
        status, text = request(node, "/metrics")
        assert status == 200, text
        self.samples = [it for each in text_string_to_metric_families(text) for it in each.samples]
        self.families = set(re.findall(r"(?m)^# TYPE (\S+)", text))
        series = [(it.name, *sorted(it.labels.items())) for it in self.samples]
        assert len(series) == len(set(series)), "Prometheus refuses a series that comes twice"

    def values(self, name, **labels):
        named = (it for it in self.samples if it.name == f"corewood_{name}")
        return [it.value for it in named if labels.items() <= it.labels.items()]

    def total(self, name, **labels):
        return sum(self.values(name, **labels))


def records(count, size=100):
    return [record(index, value=b"v" * size) for index in range(count)]


@pytest.fixture(scope="module")
def server():
    with monitored() as started:
        yield started


def test_counters_and_histograms_follow_the_traffic(server):
    (node,), topic = server.nodes, Topic(server, partitions=2).create()
    before = Scrape(node)
    sizes = [produce(topic, records(count), count % 2) for count in (1, 2, 4)]
    assert len(topic.batches(0)) == 2
    after = Scrape(node)

    def gain(name, **labels):
        return after.total(name, **labels) - before.total(name, **labels)

    assert gain("produced_records_total") == 7
    assert gain("produced_bytes_total") == sum(sizes)
    assert gain("fetched_bytes_total") == sum(sizes[1:])
    assert gain("core_cpu_seconds_total") > 0
    # The server's own records, such as a group's offsets, are commits too.
    assert gain("request_seconds_count", request="Produce") == 3 <= gain("commit_seconds_count")
    for name, labels in [("request_seconds", {"request": "Produce"}), ("commit_seconds", {})]:
        assert gain(f"{name}_count", **labels) == gain(f"{name}_bucket", le="+Inf", **labels)
        assert gain(f"{name}_sum", **labels) > 0
        buckets = after.values(f"{name}_bucket", **labels)
        assert len(buckets) == 18
        assert buckets == sorted(buckets)

    assert len(after.values("core_cpu_seconds_total")) == 2
    assert 0 < after.total("disk_free_bytes") <= after.total("disk_size_bytes")
    assert 0 < after.total("memory_limit_bytes") <= after.total("memory_budget_bytes")


def test_bytes_come_from_memory_and_after_a_restart_by_sendfile():
    with monitored() as server:
        (node,), topic = server.nodes, Topic(server).create()

        def fetched():
            topic.batches()
            scrape = Scrape(node)
            sources = ("memory", "sendfile", "read")
            return [scrape.total("fetched_bytes_total", source=it) for it in sources]

        size = produce(topic, records(100, size=1000))
        assert fetched() == [size, 0, 0]
        monitoring.restart(server)
        assert fetched() == [0, size, 0]
        assert Scrape(node).values("produced_records_total") == [0]


def test_lag_follows_commits_and_a_name_survives_as_a_label(server):
    (node,), topic = server.nodes, Topic(server, partitions=2).create()
    for partition in (0, 1):
        produce(topic, records(10), partition)

    for offsets, lag in [([3, 9], 8), ([10, 10], 0)]:
        commit(HOSTILE, topic, offsets)
        scrape = Scrape(node)
        assert scrape.values("group_lag", group=HOSTILE, topic=topic.name) == [lag]
    assert scrape.values("group_members", group=HOSTILE) == [0]
    assert scrape.values("forged") == []


def test_queues_and_delayed_messages_are_counted(server):
    (node,), topic = server.nodes, Topic(server).create()
    delayed = delayed_topic(server, pending=3)
    produce(topic, records(4))
    produce(topic, records(6))

    with holding("queue", topic):
        scrape = Scrape(node)

    assert scrape.values("queue_depth", queue="queue", topic=topic.name) == [10]
    assert scrape.values("queue_open_messages", queue="queue", topic=topic.name) == [4]
    assert scrape.values("group_members", group="queue") == [1]
    assert scrape.values("pending_messages", topic=delayed.name) == [3]


@pytest.mark.parametrize("durable", [True, False])
def test_an_amqp_queue_is_counted_and_its_name_survives_as_a_label(server, durable):
    (node,), name = server.nodes, f"{durable}{HOSTILE}"
    with amqp_queue(node, name, durable):
        scrape = Scrape(node)

    for metric, value in [("ready_messages", 3), ("unacked_messages", 2), ("consumers", 1)]:
        assert scrape.values(f"amqp_queue_{metric}", vhost="/", queue=name) == [value]
    assert scrape.values("forged") == []


def test_an_amqp_queue_is_counted_once_and_is_still_listed_without_its_node():
    with monitored(3) as cluster:
        first, *others = cluster.nodes

        def listed(node):
            return [(it["name"], it["node"], it["ready"]) for it in api(node, "queues")["amqp"]]

        with amqp_queue(first, "tasks", durable=True):
            (seen,) = {tuple(listed(node)) for node in cluster.nodes}
            ((name, serving, ready),) = seen
            assert (name, ready) == ("tasks", 3)
            counts = [Scrape(it).values("amqp_queue_ready_messages") for it in cluster.nodes]
            assert counts == [[3] if number == serving else [] for number in (1, 2, 3)]

        # Without a majority nobody can take the queue over.
        survivor = others[0] if serving == 1 else first
        for node in cluster.nodes:
            if node is not survivor:
                node.signal(signal.SIGKILL)
                node.wait()
        assert listed(survivor) == [("tasks", None, None)]
        cluster.kill()


def test_series_per_partition_are_opt_in_and_the_manual_lists_every_metric():
    with monitored() as server:
        (node,), topic = server.nodes, Topic(server, partitions=2).create()
        size = produce(topic, records(5), partition=1)
        commit("group", topic, [0, 2])
        assert not any("partition" in it.labels for it in Scrape(node).samples)

        monitoring.restart(server, "--metrics-per-partition")
        produce(topic, records(1))
        commit("group", topic, [0, 2])
        delayed_topic(server, pending=1)
        with holding("queue", topic), amqp_queue(node, "tasks", durable=False):
            scrape = Scrape(node)

    expected = {"start_offset": 0, "end_offset": 5, "bytes": size, "in_sync_replicas": 1}
    for name, value in (expected | {"group_lag": 3}).items():
        assert scrape.values(f"partition_{name}", topic=topic.name, partition="1") == [value]
    assert scrape.values("partition_queue_depth", queue="queue", partition="0") == [1]

    manual = (ROOT / "docs" / "monitoring.md").read_text()
    assert scrape.families == set(re.findall(r"(?m)^\| `((?:corewood|process)_\w+)`", manual))


def test_any_node_answers_for_the_cluster_and_a_lost_one_is_noticed():
    with monitored(3) as cluster:
        topic = Topic(cluster, partitions=3).create()
        assert {it["leader_id"] for it in topic.placement()} == {1, 2, 3}
        for partition in range(3):
            produce(topic, [record(0, value=b"%d" % partition), record(1)], partition)
        commit("group", topic, [0, 1, 2])
        delayed = delayed_topic(cluster, pending=2)

        def answers(node):
            listed = api(node, "topics", prefix=topic.name)["topics"]
            queues = api(node, "queues")
            return {
                "records": [it["records"] for it in listed],
                "ends": [it["end"] for it in api(node, "topic", name=topic.name)["partitions"]],
                "lags": [it["topics"] for it in api(node, "groups")["groups"]],
                "queues": [(it["workers"], it["topics"]) for it in queues["queues"]],
                "pending": queues["pending"],
            }

        expected = {
            "records": [6],
            "ends": [2, 2, 2],
            "lags": [[{"name": topic.name, "lag": 3}]],
            "queues": [(1, [{"name": topic.name, "depth": 2, "open": 2}])],
            "pending": [{"topic": delayed.name, "count": 2}],
        }
        with holding("queue", topic):
            # A node learns of the topics behind groups and queues a moment after they are made.
            wait_until(lambda: all(answers(it) == expected for it in cluster.nodes), f"{expected}")
        for node in cluster.nodes:
            for partition in range(3):
                page = api(node, "messages", topic=topic.name, partition=partition)
                assert [it["value"]["text"] for it in page["messages"]] == [f"{partition}", "value"]

        def total(nodes, name, **labels):
            return sum(Scrape(node).total(name, **labels) for node in nodes)

        # A sum over the nodes counts nothing twice.
        assert total(cluster.nodes, "group_lag") == 3
        assert total(cluster.nodes, "pending_messages") == 2
        wait_until(lambda: total(cluster.nodes, "under_replicated_partitions") == 0, "all in sync")

        *others, lost = cluster.nodes
        lost.signal(signal.SIGTERM)
        assert lost.wait() == 0

        def is_noticed():
            overview = api(others[0], "overview")
            count = overview["partitions"]["total"]
            return (
                [it["state"] == "up" for it in overview["nodes"]] == [True, True, False]
                and overview["partitions"]["under_replicated"] == count
                and total(others, "under_replicated_partitions") == count
                and total(others, "in_sync_replicas") == 2 * count
                and total(others, "nodes", state="up") == 4
            )

        wait_until(is_noticed, "every partition to lack a replica", seconds=60)
        assert total(others, "under_min_in_sync_partitions") == 0
        assert total(others, "offline_partitions") == 0
        cluster.kill()
