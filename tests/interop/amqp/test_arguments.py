"""Times to live, length limits and priorities."""

import random
import time

import pytest
from pika.exceptions import NackError

from amqp.channel import marked, texts
from amqp.stage import with_each_queue

HOUR_MS = 3_600_000


@with_each_queue
@pytest.mark.parametrize(
    ("of_queue", "of_message"), [(300, None), (None, 300), (300, HOUR_MS), (HOUR_MS, 300)]
)
def test_the_shorter_time_to_live_applies(stage, of_queue, of_message):
    queue, channel = stage.queue(**{"x_message_ttl": of_queue} if of_queue else {}), stage.channel()
    began = time.monotonic()

    channel.send(queue, "brief", expiration=of_message and str(of_message))

    channel.wait_for_ready(queue, 0)
    assert time.monotonic() - began >= 0.299
    assert channel.get(queue) is None


@with_each_queue
def test_messages_expire_at_the_head(stage):
    queue, channel = stage.queue(), stage.channel()
    channel.send(queue, "lasting", expiration=str(HOUR_MS))
    channel.send(queue, "brief", expiration="1")
    channel.send(queue, "for ever")
    time.sleep(0.1)

    assert channel.inspect(queue).message_count == 3
    assert texts(channel.drain(queue)) == ["lasting", "for ever"]


@with_each_queue
@pytest.mark.parametrize("owner", ["queue", "message"])
def test_with_no_time_to_live_only_a_waiting_consumer_gets_it(stage, owner):
    queue = stage.queue(x_message_ttl=0) if owner == "queue" else stage.queue()
    channel, expiration = stage.channel(), "0" if owner == "message" else None
    channel.send(queue, "nobody waits", expiration=expiration)
    channel.wait_for_ready(queue, 0)
    consumer = stage.channel().consumer(queue, prefetch=1)

    channel.send(queue, "taken", "no room", expiration=expiration)

    assert texts(consumer.wait_for(1)) == ["taken"]
    channel.wait_for_ready(queue, 0)
    consumer.channel.basic_ack(1)
    consumer.channel.inspect(queue)
    channel.send(queue, "room again", expiration=expiration)
    assert texts(consumer.wait_for(2)) == ["taken", "room again"]


@with_each_queue
def test_an_unacked_message_expires_only_when_it_comes_back(stage):
    queue, channel = stage.queue(), stage.channel()
    consumer = channel.consumer(queue)
    channel.send(queue, "held", expiration="0")
    consumer.wait_for(1)
    channel.basic_cancel(consumer.tag)
    channel.send(queue, "next")
    time.sleep(0.1)

    channel.basic_reject(1, requeue=True)

    assert texts(channel.drain(queue)) == ["next"]


@with_each_queue
@pytest.mark.parametrize(
    ("arguments", "left"),
    [
        ({"x_max_length": 2}, ["ccc", "dddd"]),
        ({"x_max_length": 0}, []),
        ({"x_max_length_bytes": 9, "x_overflow": "drop-head"}, ["bb", "ccc", "dddd"]),
        ({"x_max_length": 3, "x_max_length_bytes": 6}, ["dddd"]),
    ],
    ids=str,
)
def test_a_full_queue_drops_its_head(stage, arguments, left):
    queue, channel = stage.queue(**arguments), stage.channel()

    channel.send(queue, "a", "bb", "ccc", "dddd", headers={"not": "counted"})

    assert texts(channel.drain(queue)) == left


@with_each_queue
def test_unacked_messages_do_not_count_until_they_come_back(stage):
    queue, channel = stage.queue(x_max_length=2), stage.channel()
    channel.send(queue, "a", "b")
    channel.take(queue, 2)
    channel.send(queue, "c")
    assert channel.inspect(queue).message_count == 1

    channel.basic_nack(2, multiple=True, requeue=True)

    assert marked(channel.drain(queue)) == ["b*", "c"]


@with_each_queue
@pytest.mark.parametrize("limit", ["x_max_length", "x_max_length_bytes"])
def test_a_full_queue_refuses(stage, limit):
    exchange, channel = stage.exchange("fanout"), stage.channel()
    full = stage.bound(exchange, x_overflow="reject-publish", **{limit: 2})
    roomy = stage.bound(exchange)
    channel.send(full, "a", "b")

    with pytest.raises(NackError):
        channel.publish(exchange, "", "c")

    assert texts(channel.take(roomy)) == ["c"]
    assert channel.get(full).text == "a"
    channel.send(full, "d")
    assert texts(channel.drain(full)) == ["b", "d"]


@with_each_queue
def test_without_confirms_a_full_queue_refuses_in_silence(stage):
    queue = stage.queue(x_max_length=5, x_overflow="reject-publish")
    channel = stage.channel(confirms=False)

    channel.send(queue, *"abcdefghij")

    channel.wait_for_ready(queue, 5)
    assert texts(channel.take(queue, 5)) == [*"abcde"]


@with_each_queue
def test_higher_priorities_come_first(stage):
    queue, channel = stage.queue(x_max_priority=5), stage.channel()
    for body, priority in zip("abcdefg", [None, 1, 5, 0, 200, 3, 5], strict=True):
        channel.send(queue, body, priority=priority)

    got = channel.take(queue, 4)
    assert [(it.text, it.properties.priority) for it in got] == [
        *zip("cegf", [5, 200, 5, 3], strict=True)
    ]
    channel.basic_reject(got[3].tag, requeue=True)
    channel.send(queue, "h", priority=4)

    assert marked(channel.drain(queue)) == ["h", "f*", "b", "a", "d"]


@with_each_queue
def test_without_the_argument_priorities_mean_nothing(stage):
    queue, channel = stage.queue(), stage.channel()

    for priority in (1, 9, 5):
        channel.send(queue, str(priority), priority=priority)

    assert texts(channel.drain(queue)) == [*"195"]


@pytest.mark.lengthy
@with_each_queue
@pytest.mark.parametrize("count", [3000, pytest.param(50_000, marks=pytest.mark.slow)])
def test_priorities_hold_in_a_backlog(stage, count):
    queue, channel = stage.queue(x_max_priority=255), stage.channel()
    priorities = random.Random(count).choices([0, 1, 2, 7, 255], [50, 20, 20, 9, 1], k=count)
    bodies = [f"{number:<200}" for number in range(count)]
    channel.fill(queue, bodies, priorities)

    consumer = stage.channel().consumer(queue, prefetch=500)
    for settled in range(500, count + 1, 500):
        consumer.wait_for(settled)
        consumer.channel.basic_ack(settled, multiple=True)

    wanted = sorted(range(count), key=lambda number: -priorities[number])
    assert [int(it.text) for it in consumer.received] == wanted
