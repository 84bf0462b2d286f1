"""Nodes are killed with SIGKILL, and clients with a `failover:` URL carry on."""

import signal
from collections import Counter

import pytest

from activemq.driver import WAIT_SECONDS
from activemq.jms import CLIENT, END, TRANSACTED
from activemq.load import Mover, Receiver, Sender
from activemq.messages import Message, bodies, numbers
from activemq.stage import DEAD_LETTERS, name_of, new_queue, new_topic, staged
from harness import wire
from harness.topic import Topic, unique
from harness.waiting import wait_until

pytestmark = pytest.mark.lengthy

TIRELESS = {
    "prefetchPolicy.all": 10,
    "redeliveryPolicy.maximumRedeliveries": -1,
    "redeliveryPolicy.initialRedeliveryDelay": 0,
    "redeliveryPolicy.redeliveryDelay": 0,
}


def wait_until_in_sync(stage):
    def is_in_sync():
        topics = wire.call(stage.server.kafka, "Metadata", 12, topics=None)["topics"]
        partitions = [partition for topic in topics for partition in topic["partitions"]]
        return all(len(it["isr_nodes"]) == len(stage.nodes) for it in partitions)

    wait_until(is_in_sync, "every replica to be in sync", WAIT_SECONDS)


def leader_of(stage, queue):
    topic = Topic(stage.server.kafka, name=name_of(queue))
    topic.wait_until_served()
    return stage.nodes[topic.placement()[0]["leader_id"] - 1]


def wait_until_led_as_placed(stage, queue):
    """Its leader then changes no more, which would close a connection that has no `failover:`."""

    def has_returned():
        (placed,) = Topic(stage.server.kafka, name=name_of(queue)).placement()
        return placed["leader_id"] == placed["replica_nodes"][0]

    if len(stage.nodes) > 1:
        wait_until(has_returned, "the first replica to lead", WAIT_SECONDS)


def kill(node):
    node.signal(signal.SIGKILL)
    node.wait()


def assert_nothing_is_lost(stage, queue, order, disturb):
    with Receiver(stage.session(failover=order), queue) as receiver:
        with Sender(stage.session(failover=order), queue) as sender:
            sender.wait_for_more(50)
            disturb()
            sender.wait_for_more(50)
        receiver.wait_until(lambda: {*sender.done} <= {*receiver.done}, "all that was sent")

    assert sender.errors + receiver.errors == []
    assert sorted({*receiver.done}, key=int) == sender.done == numbers(len(sender.done))


@staged(["6"], nodes=[3], private=True)
@pytest.mark.parametrize(
    ("victim", "clients_at"),
    [
        ("leader", "victim"),
        pytest.param("leader", "survivor", marks=pytest.mark.slow),
        pytest.param("follower", "victim", marks=pytest.mark.slow),
    ],
)
def test_a_dead_node_loses_no_message(stage, victim, clients_at):
    queue = new_queue()
    stage.drain(queue)
    leader = leader_of(stage, queue)
    doomed = next(node for node in stage.nodes if (node is leader) == (victim == "leader"))
    order = sorted(stage.nodes, key=lambda node: (node is doomed) != (clients_at == "victim"))

    assert_nothing_is_lost(stage, queue, order, lambda: kill(doomed))


@staged(["6"], nodes=[3], private=True)
def test_a_successor_has_the_backlog_of_a_dead_leader(stage):
    queue = new_queue()
    stage.drain(queue)
    leader = leader_of(stage, queue)
    order = sorted(stage.nodes, key=lambda node: node is not leader)

    with Sender(stage.session(failover=order), queue) as sender:
        sender.wait_for_more(200)
        kill(leader)
        sender.wait_for_more(50)

    kept = bodies(stage.drain(queue, stage.session(failover=order[1:])))
    assert sender.errors == []
    assert sorted({*kept}, key=int) == sender.done == numbers(len(sender.done))


@staged(private=True, nodes=[1])
def test_a_restart_loses_no_message(stage):
    assert_nothing_is_lost(stage, new_queue(), stage.nodes, stage.server.crash_and_restart)


@staged(["6"], private=True)
def test_what_was_answered_outlasts_every_node(stage):
    queue, moved, later, topic = new_queue(), new_queue(), new_queue(), new_topic()
    client = {"clientID": unique("client")}
    session = stage.session(CLIENT, client)
    session.consumer(topic, "JMSPriority < 5", "news").close()
    session.send(topic, Message("unwanted", priority=5), "kept")
    session.send(queue, *"abcd")
    session.send(later, "delayed", properties={"AMQ_SCHEDULED_DELAY": 2000})
    mover = stage.session(TRANSACTED)
    consumer = mover.consumer(queue)
    mover.send(moved, *bodies(consumer.take(2)))
    mover.commit()
    mover.send(moved, *bodies(consumer.take()))

    stage.server.crash_and_restart()

    session = stage.session(options=client)
    assert [bodies(stage.drain(it, session)) for it in (queue, moved)] == [[*"cd"], [*"ab"]]
    session.send(topic, END)
    assert bodies(session.consumer(topic, "JMSPriority < 5", "news").until_end()) == ["kept"]
    assert bodies(session.consumer(later).take()) == ["delayed"]


@pytest.mark.corewood_only
@pytest.mark.slow
@staged(["6"], nodes=[1], private=True)
def test_a_message_that_is_not_persistent_is_stored_too(stage):
    queue = new_queue()
    stage.admin.send(queue, "transient", persistent=False)

    stage.server.crash_and_restart()

    left = stage.drain(queue, stage.session())
    assert [(it.body, it.persistent) for it in left] == [("transient", False)]


@pytest.mark.corewood_only
@staged(nodes=[1], private=True)
def test_a_pull_goes_on_past_what_its_transaction_had_before_a_failover(stage):
    queue = new_queue()
    stage.admin.send(queue, "before")
    session = stage.session(TRANSACTED, {"prefetchPolicy.all": 0}, failover=stage.nodes)
    with Receiver(session, queue) as receiver:
        receiver.wait_until(lambda: receiver.done == ["before"], "the first")

        stage.server.crash_and_restart()

        stage.session().send(queue, "after")
        receiver.wait_until(lambda: "after" in receiver.done, "the second")
    assert (receiver.done, receiver.errors) == (["before", "after"], [])


def kill_and_revive(stage, mover, victim):
    kill(victim)
    if len(stage.nodes) > 1:
        mover.wait_for_more(6)
    victim.launch()
    stage.server.wait_until_ready()


@staged(["6"], private=True)
@pytest.mark.parametrize("kills", [2, pytest.param(9, marks=pytest.mark.slow)])
def test_a_transacted_mover_moves_each_message_once(stage, kills):
    source, target, sent = new_queue(), new_queue(), []
    stage.drain(target)
    session = stage.session(TRANSACTED, TIRELESS, failover=stage.nodes)

    with Mover(session, source, target) as mover:
        for turn in range(kills):
            victim = stage.nodes[turn // 3 % len(stage.nodes)]
            if len(stage.nodes) > 1:
                wait_until_in_sync(stage)
                victim = (leader_of(stage, source), leader_of(stage, target), victim)[turn % 3]
            batch, feeder = numbers(len(sent), len(sent) + 120), stage.session(TRANSACTED)
            feeder.send(source, *batch)
            feeder.commit()
            sent += batch
            mover.wait_for_more(10)
            kill_and_revive(stage, mover, victim)
        wait_until_led_as_placed(stage, target)
        auditor = stage.session()
        with (
            Receiver(auditor, target) as receiver,
            Receiver(auditor.sibling(), DEAD_LETTERS) as dead,
        ):
            receiver.wait_until(lambda: {*sent} <= {*receiver.done, *dead.done}, "all to be moved")
    auditor.disconnect()
    session.disconnect()

    checker = stage.session()
    moved = receiver.done + bodies(stage.drain(target, checker))
    assert Counter(moved + dead.done) == Counter(sent)
    # About once in a thousand kills, the client takes a redelivery for a duplicate and poisons it.
    assert len(dead.done) <= 1
    assert stage.drain(source, checker) == []
