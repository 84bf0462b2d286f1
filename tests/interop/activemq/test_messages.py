"""Bodies, header fields and properties arrive as they were sent."""

import time

import pytest

from activemq.messages import Message, Serialized, Typed, bodies, numbers
from activemq.stage import new_queue, new_topic, staged
from harness import samples

PROPERTIES = {
    "boolean": True,
    "byte": Typed("Byte", "-128"),
    "short": Typed("Short", "-300"),
    "int": -(2**31),
    "long": Typed("Long", str(2**62)),
    "float": Typed("Float", "0.1"),
    "double": -2.5e-300,
    # The client itself garbles NUL and surrogate pairs, but in a text.
    "größe": "大",
    "empty": "",
    "large": "x" * 10_000,
    "nothing": None,
}
PARTS = PROPERTIES | {"char": Typed("Character", "ß"), "bytes": samples.NOT_UTF_8}

BODIES = [
    *(None, "", "plain", "größe 大 \0 \U0001f600", b"", samples.NOT_UTF_8, {}, PARTS, []),
    *(list(PARTS.values()), Serialized("größe"), Serialized(Typed("Long", "7"))),
    *(samples.text(300_000).decode(errors="ignore"), samples.text(300_000)),
]


@staged()
@pytest.mark.parametrize("new", [new_queue, new_topic])
@pytest.mark.parametrize("compressed", [False, True], ids=["plain", "compressed"])
def test_every_kind_of_body(stage, new, compressed):
    destination = new()
    consumer = stage.session().consumer(destination)

    stage.session(options={"useCompression": compressed}).send(destination, *BODIES)

    assert bodies(consumer.take(len(BODIES))) == BODIES


@staged()
def test_a_body_of_megabytes(stage):
    queue, body = new_queue(), samples.text(300_000) * 8

    stage.session().send(queue, body)

    assert bodies(stage.drain(queue)) == [body]


@staged()
@pytest.mark.parametrize("new", [new_queue, new_topic])
def test_header_fields_and_properties(stage, new):
    destination, began = new(), time.time_ns() // 1_000_000
    group = {"JMSXGroupID": "group", "JMSXGroupSeq": 3}
    full = Message("full", PROPERTIES | group, True, 7, 600_000, "größe", "order", new_topic())
    bare = Message("bare", persistent=False)
    consumer = stage.session().consumer(destination)

    ids = stage.admin.send(destination, full, bare)

    for sent, sent_id, got in zip((full, bare), ids, consumer.take(2), strict=True):
        fields = set(Message._fields) - {"time_to_live"}
        assert {it: getattr(got, it) for it in fields} == {it: getattr(sent, it) for it in fields}
        assert (got.id, got.destination) == (sent_id, destination)
        assert (got.redelivered, got.delivery_count) == (False, 1)
        assert began <= got.timestamp <= got.received_at
        assert got.expiration == (sent.time_to_live and got.timestamp + sent.time_to_live)


@staged()
@pytest.mark.parametrize("persistent", [True, False], ids=["persistent", "transient"])
def test_sends_that_do_not_wait_go_past_their_window(stage, persistent):
    queue, sent = new_queue(), [number.ljust(1000) for number in numbers(200)]
    producer = stage.session(options={"useAsyncSend": True, "producerWindowSize": 10_000})

    producer.send(queue, *sent, persistent=persistent)

    assert bodies(stage.session().consumer(queue).take(len(sent))) == sent


@staged()
def test_closing_keeps_sends_that_did_not_wait(stage):
    queue, producer = new_queue(), stage.session(options={"useAsyncSend": True})

    producer.send(queue, *numbers(100))
    producer.disconnect()

    assert bodies(stage.session().consumer(queue).take(100)) == numbers(100)
