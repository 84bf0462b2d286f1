"""Redelivery, expiry and dead letters."""

import time

import pytest

from activemq.jms import CLIENT, END, TRANSACTED
from activemq.messages import Message, bodies, marked
from activemq.stage import DEAD_LETTERS, new_queue, new_topic, staged
from harness.topic import unique

HASTY = {
    "redeliveryPolicy.initialRedeliveryDelay": 0,
    "redeliveryPolicy.redeliveryDelay": 0,
    "redeliveryPolicy.maximumRedeliveries": 2,
}


def dead_letters(stage, origin):
    """All tests share the queue."""
    return stage.session().consumer(DEAD_LETTERS, f"origin = '{origin}'")


@staged()
def test_recovering_gives_the_unacked_again(stage):
    queue, session = new_queue(), stage.session(CLIENT, HASTY)
    stage.admin.send(queue, *"abcd")
    consumer = session.consumer(queue)
    session.acknowledge(consumer.take()[0])
    consumer.take(2)

    session.recover()

    again = consumer.take(3)
    assert marked(again) == ["b*", "c*", "d"]
    session.acknowledge(again[-1])
    session.close()
    assert stage.drain(queue) == []


@staged()
@pytest.mark.parametrize("mode", [CLIENT, TRANSACTED], ids=["client", "transacted"])
def test_deliveries_are_counted_across_consumers(stage, mode):
    queue, counts = new_queue(), []
    stage.admin.send(queue, "again")

    for _ in range(3):
        session = stage.session(mode)
        counts.append(session.consumer(queue).take()[0].delivery_count)
        session.disconnect()

    assert counts == [1, 2, 3]


@staged()
@pytest.mark.parametrize("source", ["queue", "subscription"])
def test_a_poisoned_message_is_a_dead_letter(stage, source):
    destination = new_queue() if source == "queue" else new_topic()
    session = stage.session(TRANSACTED, HASTY | {"clientID": unique("client")})
    consumer = session.consumer(destination, None, None if source == "queue" else "news")
    message = Message("poison", {"origin": destination}, priority=6, correlation_id="call")
    transient = message._replace(body="dropped", persistent=False)

    for poison in (transient, message):
        (sent_id,) = stage.admin.send(destination, poison)
        for count in (1, 2, 3):
            assert [(it.body, it.delivery_count) for it in consumer.take()] == [
                (poison.body, count)
            ]
            session.rollback()

    (dead,) = dead_letters(stage, destination).take()
    assert (dead.body, dead.id, dead.priority, dead.correlation_id) == (
        "poison",
        sent_id,
        6,
        "call",
    )
    assert dead.original_destination == destination
    assert "RedeliveryPolicy" in dead.properties["dlqDeliveryFailureCause"]
    stage.admin.send(destination, END)
    assert consumer.until_end() == []


@staged()
@pytest.mark.parametrize("where", ["in the queue", "in the client"])
def test_an_expired_message_is_a_dead_letter(stage, where):
    queue, session = new_queue(), stage.session()
    consumer = session.consumer(queue) if where == "in the client" else None
    brief = Message("expired", {"origin": queue}, time_to_live=500)

    stage.admin.send(queue, brief._replace(body="dropped", persistent=False), brief)
    stage.admin.send(queue, Message("lasting", time_to_live=600_000), END)
    time.sleep(0.6)

    assert bodies((consumer or session.consumer(queue)).until_end()) == ["lasting"]
    (dead,) = dead_letters(stage, queue).take()
    assert (dead.body, dead.expiration, dead.original_destination) == ("expired", 0, queue)
    assert "expired" in dead.properties["dlqDeliveryFailureCause"].lower()
