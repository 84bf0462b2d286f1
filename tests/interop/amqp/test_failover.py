"""One node of three is killed, and stays dead."""

import signal

import pytest
from pika import spec

from amqp.channel import PRECONDITION_FAILED, marked, texts
from amqp.load import Publisher, Subscriber
from amqp.stage import staged
from harness.topic import Topic, unique

pytestmark = [pytest.mark.corewood_only, pytest.mark.lengthy]

on_a_cluster_of_its_own = staged(nodes=[3], private=True)


def leader_and_others(stage, queue):
    topic = Topic(stage.server.kafka, name=queue)
    topic.wait_until_served()
    leader = stage.nodes[topic.placement()[0]["leader_id"] - 1]
    return leader, [node for node in stage.nodes if node is not leader]


def kill(node):
    node.signal(signal.SIGKILL)
    node.wait()


def kill_under_load(stage, doomed, source, target, clients_at_it=False):
    """Kills the leader of one queue, while messages go into a second and come out of a third."""
    leader, others = leader_and_others(stage, doomed)
    first = [leader] if clients_at_it else []
    ways = [[stage.parameters(node) for node in (*first, other)] for other in others]

    with Publisher(source, ways[0]) as publisher, Subscriber(target, ways[1]) as subscriber:
        publisher.wait_for(500)
        subscriber.wait_for({100})
        kill(leader)
        publisher.wait_for(500)
        publisher.finish()
        subscriber.wait_for(publisher.confirmed)

    assert publisher.confirmed == set(range(publisher.sent))
    assert list(dict.fromkeys(subscriber.received)) == list(range(publisher.sent))
    assert [publisher.connections, subscriber.connections] == [1 + len(first)] * 2


@on_a_cluster_of_its_own
@pytest.mark.parametrize("clients_at", ["other nodes", "the leader"])
def test_no_confirmed_message_is_lost(stage, clients_at):
    queue = stage.queue()

    kill_under_load(stage, queue, queue, queue, clients_at_it=clients_at == "the leader")


@pytest.mark.slow
@on_a_cluster_of_its_own
@pytest.mark.parametrize(
    "arguments", [{"x_max_priority": 3}, {"x_single_active_consumer": True}], ids=str
)
def test_nor_by_a_queue_with_arguments(stage, arguments):
    queue = stage.queue(**arguments)

    kill_under_load(stage, queue, queue, queue)


@pytest.mark.slow
@on_a_cluster_of_its_own
def test_nor_by_a_topic(stage):
    queue = Topic(stage.server.kafka, partitions=3).create().name

    kill_under_load(stage, queue, queue, queue)


@pytest.mark.slow
@on_a_cluster_of_its_own
@pytest.mark.parametrize("doomed", ["source", "target"])
def test_nor_as_a_dead_letter(stage, doomed):
    target = stage.queue()
    source = stage.queue(
        x_message_ttl=50, x_dead_letter_exchange="", x_dead_letter_routing_key=target
    )

    kill_under_load(stage, source if doomed == "source" else target, source, target)


@on_a_cluster_of_its_own
def test_consumers_are_moved_or_cancelled(stage):
    durable, exchange = stage.queue(), stage.exchange("fanout")
    leader, others = leader_and_others(stage, durable)
    doomed, channel = stage.channel(leader), stage.channel(others[0])
    shared, exclusive, surviving = (unique("queue") for _ in range(3))
    doomed.queue_declare(shared)
    doomed.queue_declare(exclusive, exclusive=True)
    doomed.queue_bind(shared, exchange)
    channel.queue_declare(surviving)
    channel.send(surviving, "held by the dead")
    doomed.take(surviving)
    channel.send(durable, "acked", "unacked", "ready")
    settling = channel.sibling()
    settling.basic_ack(settling.get(durable).tag)
    settling.close()
    moved, cancelled = channel.consumer(durable, prefetch=1), channel.consumer(shared)
    (old,) = moved.wait_for(1)

    kill(leader)

    cancelled.wait_until_cancelled()
    assert marked(moved.wait_for(2)) == ["unacked", "unacked*"]
    assert marked(channel.take(surviving)) == ["held by the dead*"]
    other = stage.channel(others[1])
    for queue in (shared, exclusive):
        other.wait_until_gone(queue)
    other.queue_declare(shared)
    other.publish(exchange, "", "the binding has gone too")
    assert other.drain(shared) == []

    channel.basic_ack(old.tag)
    channel.close()
    other.wait_for_ready(durable, 2)
    assert texts(other.drain(durable)) == ["unacked", "ready"]


@on_a_cluster_of_its_own
def test_a_commit_is_refused_if_its_acks_have_lost_their_leader(stage):
    queue = stage.queue()
    leader, others = leader_and_others(stage, queue)
    stage.admin.send(queue, "acked too late")
    channel = stage.channel(others[0], confirms=False)
    channel.tx_select()
    consumer = channel.consumer(queue)
    channel.basic_ack(consumer.wait_for(1)[0].tag)

    kill(leader)

    consumer.wait_for(2)
    with channel.refusal(PRECONDITION_FAILED, spec.Tx.Commit):
        channel.tx_commit()
    assert marked(stage.channel(others[1]).take(queue)) == ["acked too late*"]
