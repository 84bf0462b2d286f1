"""A leader is killed in the middle of sends, and stays dead."""

import signal

import pytest

from harness.group import coordinator
from harness.waiting import wait_until
from rocketmq.clients import WAIT_SECONDS
from rocketmq.driver import GO, JAVA
from rocketmq.messages import bodies, half, now_ms, spread
from rocketmq.order import assert_none_overtakes, assert_stored_in_order, flowing, numbered, place
from rocketmq.stage import QUEUES, staged

pytestmark = pytest.mark.lengthy

# Go's client goes on calling the dead node until its next request for routes, after 30 s.
on_a_cluster_of_its_own = staged(nodes=[3], private=True, slow=[GO])


class Doomed:
    """The node that coordinates the group, and that leads some of the topic's queues."""

    def __init__(self, stage):
        self._stage = stage
        stage.create_topic()
        self._route = stage.server.route(stage.topic)
        found = []

        def is_found():
            found.append(coordinator(stage.group, stage.server.kafka))
            return found[-1] is not None

        wait_until(is_found, "a coordinator", WAIT_SECONDS)
        self._node = found[-1]
        self._address = stage.server.address(self._node)
        assert self._address in {queue.address for queue in self._route}

    def kill(self):
        self._node.signal(signal.SIGKILL)
        self._node.wait()

    def assert_replaced(self, acknowledged):
        """Each queue is what it was, at the address of a survivor."""
        server, topic = self._stage.server, self._stage.topic
        wait_until(
            lambda: self._address not in {queue.address for queue in server.route(topic)},
            "a route without the dead node",
            WAIT_SECONDS,
        )
        names = [str(queue) for queue in self._route]
        assert [str(queue) for queue in server.route(topic)] == names
        for message, receipt in acknowledged:
            assert receipt.queue in (names if message.queue is None else [names[message.queue]])


@on_a_cluster_of_its_own
def test_ordered_messages_and_locks(stage):
    doomed, producer = Doomed(stage), stage.producer()
    # Each claims every queue, so only the locks keep them apart.
    holder = stage.consumer("orderly", greedy=True)

    with flowing(producer, QUEUES, pause_seconds=0.002) as acknowledged:
        holder.wait_for(numbered(lane, 0) for lane in range(QUEUES))
        rival = stage.consumer("orderly", greedy=True, driver=stage.drivers[JAVA])
        doomed.kill()

    doomed.assert_replaced(acknowledged)
    receipts = {receipt for _, receipt in acknowledged}
    holder.wait_until(lambda: receipts <= {it.receipt for it in holder.received}, "every message")
    assert_none_overtakes(holder.received)
    assert_stored_in_order(holder.received)

    rival.wait_for_rebalance()
    last = spread("last", QUEUES)
    producer.send(last)
    holder.wait_for(last)
    assert rival.received == []


@on_a_cluster_of_its_own
def test_delayed_messages(stage):
    doomed, consumer = Doomed(stage), stage.consumer()

    def delayed(lane, number):
        message, now = numbered(lane, number), now_ms()
        if lane % 2:
            return message._replace(deliver_at=now + 1500, properties={"due": str(now + 1500)})
        return message._replace(delay_level=1, properties={"due": str(now + 1000)})

    with flowing(stage.producer(), QUEUES, delayed, pause_seconds=0.01) as acknowledged:
        # Some have been released, and others are held.
        consumer.wait_for_count(1)
        doomed.kill()

    doomed.assert_replaced(acknowledged)
    ids = {receipt.id for _, receipt in acknowledged}
    consumer.wait_until(lambda: ids <= {each.id for each in consumer.received}, "every message")
    deliveries = sorted(consumer.received, key=lambda each: each.offset)
    assert [each for each in deliveries if each.received_at < int(each.properties["due"])] == []
    # Only a level promises order: a message whose time passes on its way is not held.
    assert_none_overtakes(each for each in deliveries if place(each)[0] % 2 == 0)
    queues = {(place(message)[0], receipt.queue) for message, receipt in acknowledged}
    assert {(place(each)[0], each.queue) for each in deliveries} == queues


@on_a_cluster_of_its_own
def test_transactional_messages(stage):
    doomed, consumer = Doomed(stage), stage.consumer("pull")
    producer = stage.producer(transactional=True)
    kinds = [(outcome, silent) for outcome in ("commit", "rollback") for silent in (False, True)]
    # Sent in turn, these reach every queue. Only the new leader's check can settle them.
    undecided = [
        half(f"{it} {n}", it, True) for it in ("commit", "rollback") for n in range(QUEUES)
    ]
    producer.send(undecided)

    def of_its_kind(lane, number):
        return half(f"{lane} {number}", *kinds[lane])

    with flowing(producer, len(kinds), of_its_kind) as acknowledged:
        doomed.kill()
        producer.answer_checks()

    doomed.assert_replaced(acknowledged)
    sent = [*undecided, *(message for message, _ in acknowledged)]
    producer.wait_for_checks((it for it in sent if "silent" in it.properties), "answered")
    last = [half(f"last {number}", "commit") for number in range(QUEUES)]
    producer.send(last)
    committed = [it for it in [*sent, *last] if it.properties["outcome"] == "commit"]
    assert set(bodies(consumer.wait_for(committed))) == set(bodies(committed))
