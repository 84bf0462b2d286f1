"""The disk that acks free, and what happens when memory is short."""

from contextlib import suppress

import pytest
from pika import spec
from pika.exceptions import NackError

from amqp.channel import PRECONDITION_FAILED, RESOURCE_ERROR, marked
from amqp.stage import staged
from harness.topic import Topic

pytestmark = [pytest.mark.corewood_only, pytest.mark.slow, pytest.mark.lengthy]

MIB = 1 << 20

# Each of the two cores has 64 MiB, and so 6 MiB for messages.
with_little_memory = staged(nodes=[1], private=True, options=("--memory", "128MiB"))


def stored_bytes(node, topic):
    sizes = []
    for path in (node.data_dir / f"{topic}-0").glob("*.log"):
        with suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    return sum(sizes)


@staged(private=True)
def test_acks_free_a_queue_though_one_is_missing_and_never_a_topic(stage):
    exchange, channel, count = stage.exchange("fanout"), stage.channel(), 100
    queue, topic = stage.bound(exchange), Topic(stage.server.kafka).create()
    channel.queue_bind(topic.name, exchange)
    channel.publish(exchange, "", "straggler")
    for _ in range(count):
        channel.publish(exchange, "", bytes(1_000_000))
    channel.take(queue)

    for name in (topic.name, queue):
        while channel.get(name, auto_ack=True):
            pass

    def is_freed():
        return max(stored_bytes(node, queue) for node in stage.nodes) < 40 * MIB

    channel.wait_until(is_freed, "the segments to be deleted")
    assert (topic.start_offsets(), topic.end_offsets()) == ([0], [count + 1])
    stage.server.crash_and_restart()
    assert marked(stage.channel().drain(queue)) == ["straggler*"]


@with_little_memory
def test_a_full_queue_in_memory_blocks_and_then_refuses(stage):
    channel, body, confirmed = stage.channel(), bytes(100_000), []
    queue = channel.queue_declare("").method.queue

    def fill():
        for number in range(100):
            channel.send(queue, body)
            confirmed.append(number)

    with pytest.raises(NackError):
        fill()
    hasty = stage.channel(confirms=False)
    with hasty.refusal(RESOURCE_ERROR, spec.Basic.Publish):
        hasty.send(queue, *[b"h" * len(body)] * 30)

    assert hasty.heard(spec.Connection.Blocked)
    # Those of its messages that still wait get in when there is room.
    assert sum(it.body == body for it in channel.drain(queue)) == len(confirmed) > 0
    channel.send(queue, body)


@with_little_memory
def test_a_durable_backlog_may_be_far_larger_than_memory(stage):
    queue, channel, count = stage.queue(), stage.channel(), 3000
    channel.fill(queue, [f"{number:<50000}" for number in range(count)])

    consumer = channel.consumer(queue, auto_ack=True)

    assert [int(it.body) for it in consumer.wait_for(count)] == list(range(count))


@with_little_memory
def test_an_open_transaction_is_bounded(stage):
    queue, channel = stage.queue(), stage.channel(confirms=False)
    channel.tx_select()

    with channel.refusal(PRECONDITION_FAILED, spec.Basic.Publish):
        channel.send(queue, *[bytes(100_000)] * 100)

    successor = channel.sibling(confirms=False)
    successor.tx_select()
    successor.send(queue, "small")
    successor.tx_commit()
    assert marked(successor.drain(queue)) == ["small"]
