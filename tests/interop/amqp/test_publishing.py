"""What a message keeps on its way, and what its publisher is told."""

import random
import struct
from datetime import UTC, datetime
from decimal import Decimal

import pika
import pytest
from pika import spec
from pika.exceptions import UnroutableError

from amqp.channel import NO_ROUTE, NOT_FOUND, PRECONDITION_FAILED, marked, texts
from amqp.raw import BODY, FRAME_MAX, Frame, content_header, entry, sized
from amqp.stage import on_one_node, staged, with_each_queue

PROPERTIES = {
    "content_type": "text/größe",
    "content_encoding": "gzip",
    "headers": {
        "text": "größe",
        "bytes": b"\xff\0",
        "flag": True,
        "number": -(2**40),
        "decimal": Decimal("3.14"),
        "time": datetime(2020, 1, 2, tzinfo=UTC),
        "nothing": None,
        "table": {"list": [1, "two", {"three": False}]},
    },
    "delivery_mode": 1,
    "priority": 200,
    "correlation_id": b"\xff not text",
    "reply_to": "replies",
    "expiration": "3600000",
    "message_id": "x" * 255,
    "timestamp": 1_600_000_000,
    "type": "",
    "user_id": "guest",
    "app_id": "app",
    "cluster_id": "cluster",
}

# pika writes only some of these.
FIELDS = [
    b"t\0",
    b"t\1",
    *(b"b" + struct.pack(">b", -128), b"B" + struct.pack(">B", 255)),
    *(b"s" + struct.pack(">h", -(2**15)), b"u" + struct.pack(">H", 2**16 - 1)),
    *(b"I" + struct.pack(">i", -(2**31)), b"i" + struct.pack(">I", 2**32 - 1)),
    b"l" + struct.pack(">q", -(2**63)),
    *(
        b"f" + struct.pack(">f", 0.1),
        b"d" + struct.pack(">d", 0.1),
        b"d" + struct.pack(">d", -1e300),
    ),
    b"D" + struct.pack(">BI", 3, 1200),
    b"T" + struct.pack(">Q", 2**33),
    *(b"S" + sized(text) for text in (b"", b"12", b"true", b"\xff\0")),
    *(b"x" + sized(data) for data in (b"", b"text")),
    b"V",
    *(b"A" + sized(b""), b"F" + sized(b"")),
    b"A" + sized(b"b\1" + b"F" + sized(entry("in", b"u\0\2"))),
]


@with_each_queue
def test_properties_arrive_as_they_were_sent(stage):
    queue, channel = stage.queue(), stage.channel()
    sets = [PROPERTIES, {}, {"headers": {}}, {"delivery_mode": 2, "priority": 0, "timestamp": 0}]
    sent = [pika.BasicProperties(**each) for each in sets]

    for properties in sent:
        channel.basic_publish("", queue, b"body", properties)

    got = stage.channel().consumer(queue).wait_for(len(sent))
    assert [vars(it.properties) for it in got] == [vars(it) for it in sent]


@with_each_queue
def test_headers_keep_their_types(stage):
    queue, raw = stage.queue(), stage.raw().open()
    entries = b"".join(entry(f"a, b={number:02}", value) for number, value in enumerate(FIELDS))

    raw.publish(queue, b"body", entries)
    raw.call(spec.Basic.Consume(queue=queue))

    assert isinstance(raw.method(), spec.Basic.Deliver)
    assert raw.frame() == content_header(4, entries)


@with_each_queue
def test_bodies_of_no_frame_and_of_many(stage):
    queue, channel, room = stage.queue(), stage.channel(), FRAME_MAX - 8
    bodies = [random.Random(size).randbytes(size) for size in (0, 1, room, room + 1, 3_000_000, 0)]

    channel.send(queue, *bodies)

    got = stage.channel().consumer(queue).wait_for(len(bodies))
    assert [len(it.body) for it in got] == [len(body) for body in bodies]
    assert all(it.body == body for it, body in zip(got, bodies, strict=True))


@pytest.mark.slow
@with_each_queue
def test_the_largest_body(stage):
    queue, body = stage.queue(), random.Random(0).randbytes(16 << 20)

    stage.channel().send(queue, body)

    is_intact = stage.channel().get(queue, auto_ack=True).body == body
    assert is_intact


@on_one_node
def test_the_contents_of_channels_may_interleave(stage):
    queue, raw = stage.queue(), stage.raw().open()
    raw.call(spec.Channel.Open(), 2)

    for channel in (1, 2):
        raw.send(spec.Basic.Publish(routing_key=queue), channel)
        raw.write(content_header(2)._replace(channel=channel))
    raw.write(
        *(
            Frame(BODY, channel, part)
            for channel, part in [(1, b"a"), (2, b"c"), (2, b"d"), (1, b"b")]
        )
    )

    assert sorted(texts(stage.admin.take(queue, 2))) == ["ab", "cd"]


@on_one_node
@pytest.mark.parametrize(
    "properties", [{"user_id": "another"}, {"expiration": "soon"}, {"expiration": "-1"}], ids=str
)
def test_a_bad_property_closes_the_channel(stage, properties):
    queue, channel = stage.queue(), stage.channel()

    with channel.refusal(PRECONDITION_FAILED, spec.Basic.Publish):
        channel.send(queue, "refused", **properties)

    assert stage.admin.drain(queue) == []


@staged()
def test_each_message_is_confirmed_once_wherever_it_goes(stage):
    durable, temporary = stage.queue(), stage.admin.queue_declare("", exclusive=True).method.queue
    raw, count = stage.raw().open(), 300
    raw.publish(durable, b"before confirms")
    raw.call(spec.Confirm.Select())

    for number in range(count):
        raw.publish([durable, temporary, "missing"][number % 3], b"body")

    unconfirmed = set(range(1, count + 1))
    while unconfirmed:
        ack = raw.method()
        assert isinstance(ack, spec.Basic.Ack)
        assert ack.delivery_tag in unconfirmed
        unconfirmed -= set(range(ack.delivery_tag + 1)) if ack.multiple else {ack.delivery_tag}
    assert [stage.admin.inspect(it).message_count for it in (durable, temporary)] == [101, 100]


@staged()
def test_a_mandatory_message_without_a_route_returns_before_its_confirm(stage):
    exchange, channel = stage.exchange(), stage.channel()
    queue = stage.bound(exchange, "bound")
    channel.publish(exchange, "unbound", "dropped")
    channel.publish(exchange, "bound", "routed", mandatory=True)

    with pytest.raises(UnroutableError) as raised:
        channel.publish(exchange, "unbound", "returned", mandatory=True, **PROPERTIES)

    heard = [it.NAME for it in channel.heard(spec.Basic.Ack, spec.Basic.Return)]
    assert heard == ["Basic.Ack", "Basic.Ack", "Basic.Return", "Basic.Ack"]
    (returned,) = raised.value.messages
    assert vars(returned.method) == vars(
        spec.Basic.Return(NO_ROUTE, "NO_ROUTE", exchange, "unbound")
    )
    assert (vars(returned.properties), returned.body) == (PROPERTIES, b"returned")
    assert texts(channel.drain(queue)) == ["routed"]


@on_one_node
def test_a_message_returns_without_confirms_too(stage):
    channel = stage.channel(confirms=False)

    channel.send("missing", "returned", mandatory=True)

    channel.wait_until(lambda: channel.heard(spec.Basic.Return), "the return")
    assert [it.routing_key for it in channel.heard(spec.Basic.Return)] == ["missing"]


@with_each_queue
def test_what_is_published_just_before_a_close_arrives(stage):
    queue, channel, bodies = stage.queue(), stage.channel(confirms=False), [*map(str, range(100))]

    channel.send(queue, *bodies)
    channel.connection.close()

    assert texts(stage.channel().consumer(queue).wait_for(len(bodies))) == bodies


def in_a_transaction(stage):
    channel = stage.channel(confirms=False)
    channel.tx_select()
    return channel


@with_each_queue
def test_only_a_commit_publishes(stage):
    queues, channel = [stage.queue(), stage.queue()], in_a_transaction(stage)
    channel.send(queues[0], "rolled back")
    channel.tx_rollback()
    for queue in queues:
        channel.send(queue, "a", "b")
    channel.send("missing", "returned", mandatory=True)
    assert channel.get(queues[0]) is None
    assert channel.heard(spec.Basic.Return) == []

    channel.tx_commit()

    assert len(channel.heard(spec.Basic.Return)) == 1
    assert [stage.admin.inspect(queue).message_count for queue in queues] == [2, 2]
    channel.tx_commit()
    channel.send(queues[0], "never committed")
    channel.close()
    assert [texts(stage.admin.drain(queue)) for queue in queues] == [["a", "b"]] * 2


@with_each_queue
def test_only_a_commit_settles(stage):
    queue, channel = stage.queue(), in_a_transaction(stage)
    stage.admin.send(queue, *"abcd")
    channel.take(queue, 4)
    channel.basic_ack(4, multiple=True)
    channel.tx_rollback()
    channel.basic_ack(1)
    channel.basic_reject(2, requeue=True)
    assert channel.get(queue) is None

    channel.tx_commit()

    assert marked(channel.drain(queue)) == ["b*"]
    channel.basic_ack(3)
    channel.close()
    assert marked(stage.admin.take(queue, 2)) == ["c*", "d*"]
    assert stage.admin.get(queue) is None


@on_one_node
def test_the_rules_of_transactions(stage):
    for blamed, name in [(spec.Tx.Commit, "tx_commit"), (spec.Tx.Rollback, "tx_rollback")]:
        channel = stage.admin.sibling(confirms=False)
        with channel.refusal(PRECONDITION_FAILED, blamed):
            getattr(channel, name)()
    channel = stage.admin.sibling(confirms=True)
    with channel.refusal(PRECONDITION_FAILED, spec.Tx.Select):
        channel.tx_select()
    channel = in_a_transaction(stage)
    with channel.refusal(PRECONDITION_FAILED, spec.Confirm.Select):
        channel.confirm_delivery()
    channel = in_a_transaction(stage)
    with channel.refusal(NOT_FOUND, spec.Basic.Publish):
        channel.publish("missing", "", "refused before any commit")
