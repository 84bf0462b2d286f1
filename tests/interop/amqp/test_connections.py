"""The handshake, virtual hosts, heartbeats and channels."""

import time

import pytest
from pika import spec

from amqp.channel import NOT_ALLOWED, NOT_FOUND, cause, marked, texts
from amqp.raw import BODY, FRAME_MAX, GREETING, HEADER, HEARTBEAT, entry, sized
from amqp.servers import OTHER_VHOST
from amqp.stage import on_one_node, staged

CAPABILITIES = (
    *("publisher_confirms", "basic.nack", "consumer_cancel_notify", "exchange_exchange_bindings"),
    *("connection.blocked", "authentication_failure_close", "consumer_priorities"),
    *("per_consumer_qos", "direct_reply_to"),
)


@on_one_node
def test_the_server_offers_what_clients_look_for(stage):
    start, tune = stage.raw().greet(), stage.raw().log_in()

    assert (start.version_major, start.version_minor) == (0, 9)
    assert {b"PLAIN", b"AMQPLAIN"} <= set(start.mechanisms.split())
    assert b"en_US" in start.locales.split()
    offered = start.server_properties["capabilities"]
    assert [name for name in CAPABILITIES if offered.get(name) is not True] == []
    assert (tune.channel_max, tune.frame_max, tune.heartbeat) == (2047, FRAME_MAX, 60)


@on_one_node
def test_amqplain(stage):
    raw, guest = stage.raw(), b"S" + sized(b"guest")

    raw.log_in("AMQPLAIN", entry("LOGIN", guest) + entry("PASSWORD", guest))

    assert isinstance(raw.tune(), spec.Connection.OpenOk)


@pytest.mark.corewood_only
@on_one_node
def test_without_authentication_any_login_is_taken(stage):
    raw = stage.raw()

    raw.log_in(response=b"\0whoever\0whatever")

    assert isinstance(raw.tune(), spec.Connection.OpenOk)


@pytest.mark.corewood_only
@on_one_node
@pytest.mark.parametrize("greeting", [b"AMQP\0\1\0\0", b"AMQP\3\1\0\0", b"GET / HT"])
def test_another_protocol_is_told_which_is_served(stage, greeting):
    raw = stage.raw()

    raw.write(greeting)

    assert raw.rest() == GREETING


@on_one_node
def test_an_unknown_virtual_host_is_refused(stage):
    raw = stage.raw()
    raw.log_in()

    assert cause(raw.tune("unknown")) == (NOT_ALLOWED, spec.Connection.Open.INDEX)


@staged(temporary_too=True)
def test_virtual_hosts_share_nothing(stage):
    exchange = stage.exchange("fanout")
    queue, here, there = (
        stage.bound(exchange),
        stage.channel(),
        stage.channel(virtual_host=OTHER_VHOST),
    )
    assert not there.has_queue(queue)
    assert not there.has_exchange(exchange)
    there.exchange_declare(exchange, "topic")
    there.queue_declare(queue, durable=stage.plan.is_durable)
    there.queue_bind(queue, exchange, "#")

    here.publish(exchange, "key", "here")
    there.publish(exchange, "key", "there")

    assert (texts(here.drain(queue)), texts(there.drain(queue))) == (["here"], ["there"])
    there.queue_delete(queue)
    assert here.has_queue(queue)


@pytest.mark.lengthy
@on_one_node
def test_a_silent_client_is_sent_heartbeats_and_then_dropped(stage):
    queue, channel = stage.queue(), stage.channel()
    channel.send(queue, "held")
    raw = stage.raw().open(heartbeat=2)
    began = time.monotonic()
    assert isinstance(raw.call(spec.Basic.Get(queue=queue)), spec.Basic.GetOk)

    assert [raw.frame().kind for _ in range(3)] == [HEADER, BODY, HEARTBEAT]
    raw.rest()

    assert time.monotonic() - began > 2
    assert marked(channel.take(queue)) == ["held*"]


@pytest.mark.lengthy
@on_one_node
def test_heartbeats_keep_a_connection_and_what_it_holds(stage):
    queue, other = stage.queue(), stage.channel()
    other.send(queue, "held")
    channel = stage.channel(heartbeat=3)
    channel.take(queue)

    # Past the two intervals that end a connection, and pika's own check of the server's beats.
    channel.connection.sleep(10)

    assert other.get(queue) is None
    channel.close()
    assert marked(other.take(queue)) == ["held*"]


@on_one_node
def test_a_client_gets_frames_no_larger_than_it_has_asked_for(stage):
    queue, body, frame_max = stage.queue(), bytes(range(250)) * 100, 8192
    stage.channel().send(queue, body)
    raw = stage.raw().open(frame_max=frame_max)

    raw.call(spec.Basic.Get(queue=queue))

    assert raw.frame().kind == HEADER
    frames = [raw.frame() for _ in range(4)]
    assert b"".join(frame.payload for frame in frames) == body
    assert max(len(frame.encode()) for frame in frames) <= frame_max


@staged()
def test_an_error_closes_only_its_channel(stage):
    queue, sound = stage.queue(), stage.channel()
    consumer, failing = sound.consumer(queue), sound.sibling()

    with failing.refusal(NOT_FOUND, spec.Basic.Get):
        failing.get("missing")

    successor = sound.sibling()
    assert successor.channel_number == failing.channel_number
    successor.send(queue, "still")
    assert texts(consumer.wait_for(1)) == ["still"]


@staged()
def test_each_channel_has_its_own_delivery_tags(stage):
    queue, first = stage.queue(), stage.channel()
    channels = [first.sibling() for _ in range(20)]
    for channel in channels:
        channel.send(queue, str(channel.channel_number))

    got = [channel.get(queue) for channel in channels]

    assert [(it.tag, it.text) for it in got] == [(1, str(it.channel_number)) for it in channels]
