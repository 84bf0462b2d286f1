"""Delay levels and arbitrary times."""

import json

import pytest

from rocketmq.messages import Message, bodies, now_ms
from rocketmq.stage import staged

LEVEL_SECONDS = (1, 5, 10, 30, *range(60, 601, 60), 1200, 1800, 3600, 7200)


@staged()
def test_nothing_comes_early(stage):
    stage.create_topic(queues=1)
    producer, consumer, prompt = stage.producer(), stage.consumer(), Message(b"prompt")
    producer.send([Message(b"last level", delay_level=18), Message(b"hour", delay_ms=3_600_000)])
    producer.send([prompt])
    consumer.wait_for([prompt])
    # RocketMQ rounds a time down to a whole second, and then takes off another if it was whole.
    slack_ms = 1000 if stage.server.is_reference else 0
    began = now_ms()
    cases = [
        (Message(b"level 2", delay_level=2), 5000),
        (Message(b"level 1", delay_level=1), 1000),
        (Message(b"time", deliver_at=began + 3456), 3456 - slack_ms),
        (Message(b"span", delay_ms=2345), 2345 - slack_ms),
        (Message(b"past", deliver_at=began - 60_000), 0),
    ]
    messages = [it._replace(keys="key", tag="tag", properties={"a": "b"}) for it, _ in cases]

    receipts = producer.send(messages)

    deliveries = {each.body: each for each in consumer.wait_for(messages)}
    assert bodies(consumer.received) == bodies([prompt, *messages])
    for (message, delay_ms), receipt in zip(cases, receipts, strict=True):
        delivery = deliveries[message.body]
        assert delivery.received_at >= began + delay_ms, message.body
        assert (delivery.id, delivery.topic) == (receipt.id, stage.topic)
        assert delivery.properties.items() >= {"KEYS": "key", "TAGS": "tag", "a": "b"}.items()


@pytest.mark.corewood_only
@staged()
def test_each_long_level_has_its_time(stage):
    stage.create_topic(queues=1)
    # Other tests see the first three arrive. A level beyond the last counts as the last.
    seconds = {level: LEVEL_SECONDS[min(level, 18) - 1] for level in range(4, 20)}
    producer, began = stage.producer(), now_ms()

    producer.send([Message(str(level).encode(), delay_level=level) for level in seconds])

    ended = now_ms()
    pending = json.loads(stage.server.cwctl("queue", "pending", stage.topic))["messages"]
    listed = now_ms()
    due = {int(each["value"]): each["due"] for each in pending}
    for level, delay in seconds.items():
        if began + 1000 * delay > listed:
            assert began <= due[level] - 1000 * delay <= ended + 1, level
