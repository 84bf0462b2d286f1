"""Delays, periods and repeats."""

import pytest

from activemq.jms import END
from activemq.messages import Typed, bodies
from activemq.servers import Reference
from activemq.stage import new_queue, new_topic, staged

pytestmark = pytest.mark.lengthy


def slack_ms(stage):
    """ActiveMQ rounds the start down to a second or half of one."""
    return 1000 if isinstance(stage.server, Reference) else 0


@staged()
@pytest.mark.parametrize("new", [new_queue, new_topic])
@pytest.mark.parametrize(
    "delay", [1500, Typed("Long", "1500"), "1500"], ids=["int", "long", "text"]
)
def test_a_delayed_message_comes_no_sooner(stage, new, delay):
    destination = new()
    consumer = stage.session().consumer(destination)

    stage.admin.send(destination, "never", properties={"AMQ_SCHEDULED_DELAY": 3_600_000})
    stage.admin.send(destination, "later", properties={"AMQ_SCHEDULED_DELAY": delay, "own": 7})

    (got,) = consumer.take()
    assert (got.body, got.properties["own"]) == ("later", 7)
    assert got.received_at - got.timestamp >= 1500 - slack_ms(stage)
    stage.admin.send(destination, END)
    assert consumer.until_end() == []


@staged()
@pytest.mark.parametrize("client", ["plain", "failover"])
def test_a_message_is_repeated(stage, client):
    """With failover the client drops what has the id of an earlier message."""
    queue = new_queue()
    consumer = stage.session(failover=stage.nodes if client == "failover" else ()).consumer(queue)
    schedule = {"AMQ_SCHEDULED_DELAY": 1000, "AMQ_SCHEDULED_PERIOD": 700, "AMQ_SCHEDULED_REPEAT": 2}

    stage.admin.send(queue, "tick", properties=schedule)

    ticks = consumer.take(3)
    assert bodies(ticks) == ["tick"] * 3
    assert len({tick.id for tick in ticks}) == 3
    assert ticks[-1].received_at - ticks[0].timestamp >= 2400 - slack_ms(stage)
    assert consumer.receive(timeout_ms=1200) == []
