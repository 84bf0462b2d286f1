"""What the protocol, RabbitMQ or a limit rules out, and the reply code of each."""

import struct

import pytest
from pika import spec

from amqp.channel import (
    CHANNEL_ERROR,
    FRAME_ERROR,
    NOT_ALLOWED,
    NOT_IMPLEMENTED,
    PRECONDITION_FAILED,
    SYNTAX_ERROR,
    UNEXPECTED_FRAME,
    cause,
    texts,
)
from amqp.raw import (
    BODY,
    FRAME_MAX,
    GREETING,
    HEARTBEAT,
    METHOD,
    Frame,
    content_header,
    entry,
    sized,
)
from amqp.stage import on_one_node

BODY_MAX = 16 << 20


def method(sent, channel=1):
    return Frame(METHOD, channel, struct.pack(">I", sent.INDEX) + b"".join(sent.encode()))


PUBLISH = method(spec.Basic.Publish(routing_key="missing"))

# The frames, the reply code, and the method that is blamed.
VIOLATIONS = {
    "immediate": (
        [method(spec.Basic.Publish(immediate=True)), content_header(0)],
        *(NOT_IMPLEMENTED, spec.Basic.Publish),
    ),
    "prefetch size": ([method(spec.Basic.Qos(prefetch_size=1))], NOT_IMPLEMENTED, spec.Basic.Qos),
    "flow": ([method(spec.Channel.Flow(active=False))], NOT_IMPLEMENTED, spec.Channel.Flow),
    "recover": ([method(spec.Basic.Recover(requeue=False))], NOT_IMPLEMENTED, spec.Basic.Recover),
    "unopened channel": ([method(spec.Basic.Qos(), 2)], CHANNEL_ERROR, spec.Basic.Qos),
    "second open": ([method(spec.Channel.Open())], CHANNEL_ERROR, spec.Channel.Open),
    "stray header": ([content_header(1)], UNEXPECTED_FRAME, None),
    "stray body": ([Frame(BODY, 1, b"body")], UNEXPECTED_FRAME, None),
    "no header": ([PUBLISH, method(spec.Basic.Qos())], UNEXPECTED_FRAME, spec.Basic.Publish),
    "no body": (
        [PUBLISH, content_header(1), method(spec.Basic.Qos())],
        *(UNEXPECTED_FRAME, spec.Basic.Publish),
    ),
    "bad end of frame": ([method(spec.Basic.Qos()).encode()[:-1] + b"\0"], FRAME_ERROR, None),
    "unknown kind of frame": ([Frame(9, 1, b"what")], FRAME_ERROR, None),
    "heartbeat on a channel": ([Frame(HEARTBEAT, 1)], UNEXPECTED_FRAME, None),
    "frame past the limit": (
        [PUBLISH, content_header(FRAME_MAX + 9), Frame(BODY, 1, bytes(FRAME_MAX + 9))],
        *(FRAME_ERROR, None),
    ),
}


@on_one_node
@pytest.mark.parametrize("name", VIOLATIONS)
def test_a_violation_closes_the_connection(stage, name):
    frames, code, blamed = VIOLATIONS[name]
    raw = stage.raw().open()

    raw.write(*frames)

    close = raw.method()
    assert isinstance(close, spec.Connection.Close)
    assert cause(close) == (code, blamed.INDEX if blamed else 0), close


@on_one_node
def test_a_connection_has_no_more_channels_than_agreed(stage):
    raw = stage.raw().open(channel_max=2)
    assert isinstance(raw.call(spec.Channel.Open(), 2), spec.Channel.OpenOk)

    assert raw.call(spec.Channel.Open(), 3).reply_code == NOT_ALLOWED


@on_one_node
def test_flow_may_be_turned_on(stage):
    assert stage.channel().flow(True)


@on_one_node
def test_a_consumer_tag_is_for_one_consumer(stage):
    raw = stage.raw().open()
    consume = spec.Basic.Consume(queue=stage.queue(), consumer_tag="tag")
    assert raw.call(consume).consumer_tag == "tag"

    assert cause(raw.call(consume)) == (NOT_ALLOWED, spec.Basic.Consume.INDEX)


@on_one_node
def test_a_body_past_the_limit_closes_the_channel(stage):
    queue, channel = stage.queue(), stage.channel()

    with channel.refusal(PRECONDITION_FAILED, spec.Basic.Publish):
        channel.send(queue, bytes(BODY_MAX + 1))

    successor = channel.sibling()
    successor.send(queue, "small")
    assert texts(successor.drain(queue)) == ["small"]


@pytest.mark.corewood_only
@on_one_node
def test_frames_are_small_before_the_login(stage):
    raw = stage.raw()
    raw.write(GREETING)
    raw.method()

    close = raw.call(spec.Connection.StartOk({"padding": "x" * 5000}, response="\0a\0b"), 0)

    assert close.reply_code == FRAME_ERROR


@pytest.mark.corewood_only
@on_one_node
@pytest.mark.parametrize("kind", ["table", "array"])
def test_nesting_is_bounded(stage, kind):
    def nested(depth):
        value = b"V"
        for _ in range(depth):
            value = b"F" + sized(entry("in", value)) if kind == "table" else b"A" + sized(value)
        return entry("deep", value)

    queue, raw = stage.queue(), stage.raw().open()
    raw.call(spec.Confirm.Select())

    raw.publish(queue, b"shallow", nested(31))
    assert isinstance(raw.method(), spec.Basic.Ack)
    raw.publish(queue, b"deep", nested(33))
    assert raw.method().reply_code == SYNTAX_ERROR

    assert texts(stage.channel().drain(queue)) == ["shallow"]


@pytest.mark.corewood_only
@on_one_node
@pytest.mark.parametrize(
    "headers",
    [{"corewood-exchange": "forged"}, {"CC": ["key"] * 257}, {"BCC": ["key"] * 257}],
    ids=["reserved name", "long CC", "long BCC"],
)
def test_headers_that_are_refused(stage, headers):
    queue, channel = stage.queue(), stage.channel()

    with channel.refusal(PRECONDITION_FAILED, spec.Basic.Publish):
        channel.send(queue, "refused", headers=headers)

    assert channel.sibling().drain(queue) == []


@pytest.mark.corewood_only
@on_one_node
def test_the_arguments_of_a_binding_are_bounded(stage):
    queue, exchange, channel = stage.queue(), stage.exchange("headers"), stage.channel()
    channel.queue_bind(queue, exchange, arguments={"name": "x" * 4000})

    with channel.refusal(PRECONDITION_FAILED, spec.Queue.Bind):
        channel.queue_bind(queue, exchange, arguments={"name": "x" * 4100})


@pytest.mark.corewood_only
@on_one_node
def test_an_argument_that_is_not_honoured_is_refused(stage):
    queue, channel, unknown = stage.queue(), stage.channel(), {"x-unknown": 1}
    calls = [
        (spec.Queue.Declare, lambda it: it.queue_declare("", arguments=unknown)),
        (spec.Exchange.Declare, lambda it: it.exchange_declare(queue, arguments=unknown)),
        (spec.Basic.Consume, lambda it: it.consumer(queue, arguments=unknown)),
    ]

    for blamed, call in calls:
        sibling = channel.sibling()
        with sibling.refusal(PRECONDITION_FAILED, blamed, "x-unknown"):
            call(sibling)
    with channel.refusal(PRECONDITION_FAILED, spec.Queue.Declare):
        channel.queue_declare(f"{queue}-2", durable=True, arguments={"x-queue-type": "stream"})
