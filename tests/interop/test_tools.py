"""Apache Kafka's own command-line tools work unchanged."""

import csv
import json
import re

import pytest

from harness import samples, wire
from harness.clients import FRANZ_GO
from harness.group import Group, committed, coordinator
from harness.tools import table
from harness.topic import Topic, unique
from harness.waiting import wait_until

RECORDS = samples.numbered(10)


@pytest.fixture
def topic(broker, drivers):
    """Ten records in partition 0, and none in partition 1."""
    topic = Topic(broker, partitions=2).create()
    drivers[FRANZ_GO].produce(topic, RECORDS)
    return topic


def test_topics(broker, tools):
    topic = Topic(broker, partitions=2)
    command = f"kafka-topics --topic {topic.name}"

    created = tools.run(f"{command} --create --partitions 2 --config retention.ms=60000")
    assert created == f"Created topic {topic.name}.\n"
    assert "already exists" in tools.run(f"{command} --create", status=1)
    topic.wait_until_served()
    assert topic.name in tools.run("kafka-topics --list").splitlines()

    tools.run(f"{command} --alter --partitions 3")
    counts = f"PartitionCount: 3\tReplicationFactor: {len(broker.nodes)}"
    tools.wait_for(f"{command} --describe", counts)
    placement = r"Partition: (\d)\tLeader: \d\tReplicas: [\d,]+\tIsr: \d"
    assert re.findall(placement, tools.run(f"{command} --describe")) == ["0", "1", "2"]
    assert tools.run(f"{command} --describe --under-replicated-partitions") == ""

    tools.run(f"{command} --delete")
    wait_until(lambda: topic.name not in tools.run("kafka-topics --list"), "the topic to go")
    assert "does not exist" in tools.run(f"{command} --describe", status=1)


def test_configs_of_a_topic(tools, topic):
    command = f"kafka-configs --topic {topic.name}"
    settings = "retention.ms=86400000,cleanup.policy=[compact,delete]"

    altered = tools.run(f"{command} --alter --add-config {settings}")
    assert altered == f"Completed updating config for topic {topic.name}.\n"
    tools.wait_for(f"{command} --describe", "  retention.ms=86400000 ")
    assert "  cleanup.policy=compact,delete " in tools.run(f"{command} --describe")

    tools.run(f"{command} --alter --delete-config retention.ms,cleanup.policy")
    tools.wait_for(f"{command} --describe --all", "  retention.ms=604800000 ")
    assert "retention.ms" not in tools.run(f"{command} --describe")

    refusal = tools.run(f"{command} --alter --add-config retention.ms=soon", status=1)
    assert "InvalidConfigurationException" in refusal


@pytest.mark.parametrize("entity", ["--entity-default", "--entity-name 1"])
def test_configs_of_a_broker(tools, topic, entity):
    command = f"kafka-configs --entity-type brokers {entity}"
    of_topic = f"kafka-configs --topic {topic.name} --describe --all"

    tools.run(f"{command} --alter --add-config log.retention.bytes=9000000000")
    tools.wait_for(f"{command} --describe", "  log.retention.bytes=9000000000 ")
    tools.wait_for(of_topic, "  retention.bytes=9000000000 ")

    tools.run(f"{command} --alter --delete-config log.retention.bytes")
    tools.wait_for(of_topic, "  retention.bytes=-1 ")
    assert "  num.partitions=1 " in tools.run("kafka-configs --broker 1 --describe --all")


def test_consumer_groups_with_a_member(tools, drivers, topic):
    drivers[FRANZ_GO].produce(topic, [RECORDS[0]._replace(partition=1)])
    with Group(topic) as group:
        command = f"kafka-consumer-groups --group {group.name}"
        group.join(FRANZ_GO)
        group.wait_until_committed()

        assert group.name in tools.run("kafka-consumer-groups --list").splitlines()
        stable = table(tools.run("kafka-consumer-groups --list --state stable"))
        assert {"GROUP": group.name, "STATE": "Stable"} in stable
        rows = table(tools.run(f"{command} --describe"))
        assert sorted((row["PARTITION"], row["CURRENT-OFFSET"], row["LAG"]) for row in rows) == [
            ("0", "10", "0"),
            ("1", "1", "0"),
        ]
        (member,) = table(tools.run(f"{command} --describe --members"))
        assert (member["HOST"], member["CLIENT-ID"]) == ("/127.0.0.1", "kgo")
        assert member["#PARTITIONS"] == "2"
        state = tools.run(f"{command} --describe --state").split()[-5:]
        node = coordinator(group.name, topic.broker)
        assert state == [node.address, f"({node.id})", "roundrobin", "Stable", "1"]

        assert "GroupNotEmptyException" in tools.run(f"{command} --delete")
        reset = f"{command} --reset-offsets --all-topics --to-earliest --execute"
        assert "can only be reset if the group" in tools.run(reset)
        assert committed(group.name, topic) == [10, 1]


def test_consumer_groups_without_members(tools, topic):
    group = unique("group")
    command = f"kafka-consumer-groups --group {group}"
    reset = f"{command} --reset-offsets --topic {topic.name} --execute"

    for how, offsets in (("--to-latest", [10, 0]), ("--shift-by -3", [7, 0])):
        tools.run(f"{reset} {how}")
        assert committed(group, topic) == offsets
    notice, _, rows = tools.run(f"{command} --describe").strip().partition("\n")
    assert notice == f"Consumer group '{group}' has no active members."
    assert {row["PARTITION"]: row["LAG"] for row in table(rows)} == {"0": "3", "1": "0"}

    assert "Successful" in tools.run(f"{command} --delete-offsets --topic {topic.name}:0")
    assert committed(group, topic) == [-1, 0]
    assert "was successful" in tools.run(f"{command} --delete")
    assert group not in tools.run("kafka-consumer-groups --list")


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("latest", ["0:10", "1:0"]),
        ("earliest", ["0:0", "1:0"]),
        ("max-timestamp", ["0:9"]),
        (RECORDS[4].timestamp, ["0:4"]),
    ],
    ids=["latest", "earliest", "max-timestamp", "a-time"],
)
def test_get_offsets(tools, topic, time, expected):
    output = tools.run(f"kafka-get-offsets --topic {topic.name} --time {time}")

    assert output.splitlines() == [f"{topic.name}:{line}" for line in expected]


def test_delete_records(tools, topic, tmp_path):
    partitions = [{"topic": topic.name, "partition": index, "offset": 4} for index in range(2)]
    (file := tmp_path / "offsets.json").write_text(json.dumps({"partitions": partitions}))

    output = tools.run(f"kafka-delete-records --offset-json-file {file}")

    assert f"partition: {topic.name}-0\tlow_watermark: 4\n" in output
    assert re.search(f"partition: {topic.name}-1\terror: .*OffsetOutOfRange", output)
    assert topic.start_offsets() == [4, 0]


def test_log_dirs(tools, topic):
    output = tools.run(f"kafka-log-dirs --describe --topic-list {topic.name}")

    nodes = json.loads(output.splitlines()[-1])["brokers"]
    assert len(nodes) == len(topic.broker.nodes)
    for (directory,) in (node["logDirs"] for node in nodes):
        assert {each["partition"]: each["size"] for each in directory["partitions"]} == {
            f"{topic.name}-0": sum(len(bytes(batch)) for batch in topic.batches()),
            f"{topic.name}-1": 0,
        }


def test_cluster(broker, tools):
    cluster_id = wire.call(broker, "Metadata", 12)["cluster_id"]

    assert tools.run("kafka-cluster cluster-id") == f"Cluster ID: {cluster_id}\n"
    endpoints = tools.run("kafka-cluster list-endpoints").splitlines()[1:]
    assert sorted(endpoint.split()[:3] for endpoint in endpoints) == [
        [str(node.id), *node.address.split(":")] for node in broker.nodes
    ]


def test_console_producer_and_consumer(broker, tools):
    topic, group = Topic(broker).create(), unique("group")
    lines = "".join(f"key {index}\tvalue {index}\n" for index in range(100))

    tools.run_alone(
        f"kafka-console-producer --topic {topic.name} --reader-property parse.key=true", lines
    )
    output = tools.run_alone(
        f"kafka-console-consumer --topic {topic.name} --group {group} --from-beginning"
        " --max-messages 100 --formatter-property print.key=true"
    )

    assert output == lines
    assert committed(group, topic) == [100]


def test_perf_tests(broker, tools):
    topic = Topic(broker, partitions=2).create()
    amount = f"--topic {topic.name} --num-records 5000"

    sent = tools.run_alone(f"kafka-producer-perf-test {amount} --record-size 200 --throughput -1")
    read = tools.run_alone(f"kafka-consumer-perf-test {amount} --timeout 60000")

    assert sent.splitlines()[-1].startswith("5000 records sent, ")
    assert sum(topic.end_offsets()) == 5000
    (summary,) = csv.DictReader(read.splitlines(), skipinitialspace=True)
    assert summary["data.consumed.in.nMsg"] == "5000"
