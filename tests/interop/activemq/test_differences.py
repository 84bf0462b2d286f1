"""What Corewood refuses, and its limits. The connection stays of use after each."""

import socket
from contextlib import suppress

import pytest

from activemq.driver import WAIT_SECONDS
from activemq.jms import TRANSACTED
from activemq.messages import Blob, Message, bodies, numbers
from activemq.stage import name_of, new_queue, new_topic, refusal, staged
from harness.driver import ClientError

pytestmark = pytest.mark.corewood_only

on_one_node = staged(["6"], nodes=[1])


def repeated(repeats, body="tick"):
    return Message(body, {"AMQ_SCHEDULED_PERIOD": 1000, "AMQ_SCHEDULED_REPEAT": repeats})


MESSAGES = {
    "cron": Message("", {"AMQ_SCHEDULED_CRON": "* * * * *"}),
    "endless repeat": repeated(-1),
    "many copies": repeated(1000),
    "large copies": repeated(200, bytes(100_000)),
    "blob": Message(Blob("file:///nothing")),
    "reserved name": Message("", {"corewood-types": "x"}),
    "long name": Message("", {"x" * 256: 1}),
    "large properties": Message("", dict.fromkeys("ab", "x" * 33_000)),
}
CONSUMERS = {
    "retroactive": ("topic://news?consumer.retroactive=true", None),
    "advisory": ("topic://ActiveMQ.Advisory.Connection", None),
    "long name": ("queue://" + "x" * 256, None),
    "long list": ("topic://" + ",".join(numbers(65)), None),
    "long selector": ("queue://news", f"colour = '{'x' * 4096}'"),
    "deep selector": ("queue://news", "NOT (" * 33 + "rare" + ")" * 33),
}


@on_one_node
@pytest.mark.parametrize("what", MESSAGES)
def test_a_message_is_refused(stage, what):
    queue = new_queue()

    with refusal():
        stage.admin.send(queue, MESSAGES[what])

    assert stage.drain(queue) == []


@on_one_node
@pytest.mark.parametrize("what", CONSUMERS)
def test_a_consumer_is_refused(stage, what):
    with refusal():
        stage.admin.consumer(*CONSUMERS[what])

    assert stage.drain(new_queue()) == []


@staged(nodes=[1])
def test_xa_is_refused(stage):
    with pytest.raises(ClientError, match=r"(?s)XAException.*\bXA\b"):
        stage.session(xa=True).begin_xa()


@on_one_node
def test_scheduling_within_a_transaction_is_refused(stage):
    queue, session = new_queue(), stage.session(TRANSACTED)

    def send_and_commit():
        session.send(queue, "plain", Message("delayed", {"AMQ_SCHEDULED_DELAY": 1}))
        session.commit()

    with refusal():
        send_and_commit()

    assert stage.drain(queue) == []


@pytest.mark.slow
@on_one_node
def test_a_transaction_that_is_too_large_fails_whole(stage):
    small, large, session = new_queue(), new_queue(), stage.session(TRANSACTED)

    def send_and_commit():
        session.send(small, "small")
        session.send(large, *[bytes(1 << 20)] * 19)
        session.commit()

    with refusal():
        send_and_commit()

    assert [stage.drain(queue) for queue in (small, large)] == [[], []]


@on_one_node
def test_a_virtual_topic_is_an_ordinary_one(stage):
    name = f"VirtualTopic.{name_of(new_topic())}"
    subscriber = stage.session().consumer(f"topic://{name}")
    assert stage.drain(f"queue://Consumer.a.{name}") == []

    stage.admin.send(f"topic://{name}", "news")

    assert bodies(subscriber.take()) == ["news"]
    assert stage.drain(f"queue://Consumer.a.{name}") == []


@on_one_node
@pytest.mark.parametrize("header", [("selector", "XPATH '//a'"), ("transformation", "jms-xml")])
def test_a_stomp_subscription_is_refused(stage, header):
    with refusal():
        stage.stomp().subscribe("/queue/news", **dict([header]))


@on_one_node
@pytest.mark.parametrize(
    ("protocol", "start"),
    [("openwire", (9000).to_bytes(4) + b"\x01"), ("stomp", b"CONNECT\nlogin:" + b"x" * 9000)],
    ids=["openwire", "stomp"],
)
def test_a_large_frame_before_the_login_ends_the_connection(stage, protocol, start):
    address = stage.server.address(stage.nodes[0], protocol)
    with socket.create_connection(address, WAIT_SECONDS) as raw:
        raw.sendall(start)

        with suppress(ConnectionResetError):
            assert b"CONNECTED" not in b"".join(iter(lambda: raw.recv(4096), b""))


@staged(["6"])
def test_the_prefetch_size_counts_for_each_queue(stage):
    root = new_queue()
    for name in "ab":
        stage.admin.send(f"{root}.{name}", *numbers(5))

    stage.session(options={"prefetchPolicy.all": 2}).consumer(f"{root}.*").wait_until_buffered(4)

    assert [bodies(stage.drain(f"{root}.{name}")) for name in "ab"] == [numbers(2, 5)] * 2


@pytest.mark.slow
@pytest.mark.lengthy
@staged(["6"], nodes=[1], private=True)
def test_a_subscriber_that_is_full_gets_publishers_an_error(stage):
    topic = new_topic()
    stuck = stage.session(options={"prefetchPolicy.all": 1}).consumer(topic)

    def flood():
        for _ in range(1000):
            stage.admin.send(topic, bytes(1 << 19))

    with refusal():
        flood()

    stuck.close()
    stage.admin.send(topic, "free again")
