"""Groups and their lag show in cwctl, in the metrics and on the status page."""

import json
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import monitoring
from rocketmq.messages import spread
from rocketmq.stage import QUEUES, staged

pytestmark = pytest.mark.corewood_only


def metric(server, name, **labels):
    """The sum over all nodes."""
    texts = [monitoring.request(node, "/metrics")[1] for node in server.broker.nodes]
    lines = [line for text in texts for line in text.splitlines() if line.startswith(name)]
    families = text_string_to_metric_families("\n".join(lines))
    samples = [sample for family in families for sample in family.samples]
    return sum(it.value for it in samples if it.labels.items() >= labels.items())


def views(stage):
    """How many members the group has, and its lag, by each account."""
    server, group, topic = stage.server, stage.group, stage.topic
    described = json.loads(server.cwctl("group", "describe", group))
    lags = [it["lag"] or 0 for it in described["partitions"] if it["topic"] == topic]
    listed = monitoring.api(server.broker.nodes[-1], "groups", prefix=group)["groups"]
    return {
        "cwctl": (len(described["members"]), sum(lags)),
        "metrics": (
            metric(server, "corewood_group_members", group=group),
            metric(server, "corewood_group_lag", group=group, topic=topic),
        ),
        "status page": (
            sum(it["members"] for it in listed),
            sum(it["lag"] or 0 for one in listed for it in one["topics"] if it["name"] == topic),
        ),
    }


def wait_until_shown(stage, client, members, lag):
    seen = {}

    def is_shown():
        time.sleep(0.5 if seen else 0)
        seen.update(views(stage))
        return set(seen.values()) == {(members, lag)}

    try:
        client.wait_until(is_shown, f"{members} members and a lag of {lag} to show")
    except TimeoutError as error:
        error.add_note(f"Last shown: {seen}")
        raise


@pytest.mark.lengthy
@staged()
def test_a_group_shows_with_its_members_and_lag(stage):
    stage.create_topic()
    producer, consumer, read = stage.producer(), stage.consumer(), spread("read", QUEUES)
    producer.send(read)
    consumer.wait_for(read)
    stage.wait_until_stored(consumer)

    wait_until_shown(stage, producer, members=1, lag=0)
    groups = {it["name"]: it for it in json.loads(stage.server.cwctl("group", "list"))}
    assert groups[stage.group]["protocol_type"] == "rocketmq"
    assert metric(stage.server, "corewood_request_seconds_count", protocol="rocketmq") > 0

    consumer.stop()
    producer.send(spread("unread", QUEUES, each=3))

    wait_until_shown(stage, producer, members=0, lag=3 * QUEUES)
