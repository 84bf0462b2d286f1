"""Durable subscriptions."""

import pytest

from activemq.jms import AUTO, CLIENT, END
from activemq.messages import Message, bodies, marked
from activemq.stage import new_topic, refusal, staged
from harness.topic import unique

RED, BLUE = Message("red", {"colour": "red"}), Message("blue", {"colour": "blue"})


def session_of(stage, client, mode=AUTO):
    return stage.session(mode, {"clientID": client})


def subscribe_and_leave(stage, topic, selector=None):
    client = unique("client")
    session = session_of(stage, client)
    session.consumer(topic, selector, "news")
    session.disconnect()
    return client


@staged()
def test_it_keeps_what_comes_while_it_is_offline(stage):
    topic = new_topic()
    stage.admin.send(topic, "unheard")
    clients = [subscribe_and_leave(stage, it) for it in (topic, f"{topic}.>")]

    stage.admin.send(topic, "a", "b")
    stage.admin.send(f"{topic}.below", "c")
    exact = session_of(stage, clients[0]).consumer(topic, None, "news")
    wide = session_of(stage, clients[1]).consumer(f"{topic}.>", None, "news")
    stage.admin.send(topic, END)

    assert [(it.body, it.destination) for it in exact.until_end()] == [("a", topic), ("b", topic)]
    assert sorted(bodies(wide.take(4))) == ["a", "b", "c", "end"]


@staged()
def test_it_gives_again_only_what_was_not_acked(stage):
    topic, client = new_topic(), unique("client")
    session = session_of(stage, client, CLIENT)
    consumer = session.consumer(topic, None, "news")
    stage.admin.send(topic, "acked", "unacked", END)
    session.acknowledge(consumer.take()[0])
    consumer.take()

    session.disconnect()

    again = session_of(stage, client).consumer(topic, None, "news")
    assert marked(again.until_end()) == ["unacked*"]


@staged()
def test_its_selector_applies_while_it_is_offline(stage):
    topic, selector = new_topic(), "colour = 'red' OR JMSPriority = 0"
    client = subscribe_and_leave(stage, topic, selector)

    stage.admin.send(topic, BLUE, RED, BLUE, END)

    consumer = session_of(stage, client).consumer(topic, selector, "news")
    assert bodies(consumer.until_end()) == ["red"]


@staged()
@pytest.mark.parametrize("changed", ["selector", "topic"])
def test_a_change_begins_it_anew(stage, changed):
    old = (new_topic(), "colour IS NOT NULL OR JMSPriority = 0")
    new = (old[0], None) if changed == "selector" else (new_topic(), old[1])
    client = subscribe_and_leave(stage, *old)
    stage.admin.send(old[0], RED)

    consumer = session_of(stage, client).consumer(*new, "news")
    if changed == "topic":
        stage.admin.send(old[0], RED)
    stage.admin.send(new[0], BLUE, END)

    assert bodies(consumer.until_end()) == ["blue"]


@staged()
def test_unsubscribing_deletes_it(stage):
    topic = new_topic()
    session = session_of(stage, subscribe_and_leave(stage, topic))
    stage.admin.send(topic, "before")

    session.unsubscribe("news")
    with refusal("InvalidDestinationException"):
        session.unsubscribe("news")
    stage.admin.send(topic, "after")

    consumer = session.consumer(topic, None, "news")
    stage.admin.send(topic, END)
    assert consumer.until_end() == []


@staged()
def test_one_in_use_is_neither_shared_nor_deleted(stage):
    topic, client = new_topic(), unique("client")
    session = session_of(stage, client)
    consumer = session.consumer(topic, None, "news")

    with refusal():
        session.sibling().consumer(topic, None, "news")
    with refusal():
        session_of(stage, client).consumer(topic, None, "news")
    with refusal():
        session.unsubscribe("news")

    stage.admin.send(topic, "kept")
    assert bodies(consumer.take()) == ["kept"]


@staged()
def test_no_local_applies_to_it(stage):
    topic, session = new_topic(), session_of(stage, unique("client"))
    consumer = session.consumer(topic, None, "news", no_local=True)

    session.send(topic, "local")
    stage.admin.send(topic, "remote", END)

    assert bodies(consumer.until_end()) == ["remote"]


@pytest.mark.corewood_only
@staged()
def test_connections_may_share_a_client_id(stage):
    topic, client = new_topic(), unique("client")
    consumers = [session_of(stage, client).consumer(topic, None, name) for name in "ab"]

    stage.admin.send(topic, "both")

    assert [bodies(it.take()) for it in consumers] == [["both"]] * 2
