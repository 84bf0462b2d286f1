"""Declaring queues, and how each kind ends."""

import time

import pytest
from pika import spec
from pika.exceptions import NackError, UnroutableError

from amqp.channel import (
    ACCESS_REFUSED,
    NOT_FOUND,
    PRECONDITION_FAILED,
    RESOURCE_LOCKED,
    marked,
    table,
    texts,
)
from amqp.stage import on_one_node, staged, with_each_queue
from harness.topic import unique


@with_each_queue
def test_a_declaration_counts_ready_messages_and_consumers(stage):
    queue, channel = stage.queue(), stage.channel()
    channel.send(queue, *"abcde")
    channel.consumer(queue, prefetch=2).wait_for(2)
    other = stage.channel()

    answers = [
        other.inspect(queue),
        other.queue_declare(queue, durable=stage.plan.is_durable).method,
    ]

    assert [(it.queue, it.message_count, it.consumer_count) for it in answers] == [
        (queue, 3, 1)
    ] * 2


@with_each_queue
def test_many_may_declare_one_queue_at_once(stage):
    clients, arguments = [stage.raw().open() for _ in range(6)], table(x_max_priority=5)

    for queue in (unique("queue") for _ in range(3)):
        for raw in clients:
            raw.send(
                spec.Queue.Declare(queue=queue, durable=stage.plan.is_durable, arguments=arguments)
            )
        assert [raw.method().NAME for raw in clients] == ["Queue.DeclareOk"] * len(clients)

    for raw in clients:
        raw.publish(queue, b"to the same one")
    stage.admin.wait_for_ready(queue, len(clients))


@staged()
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("durable", {"durable": False}),
        ("auto_delete", {"auto_delete": True}),
        ("x-message-ttl", {"arguments": table(x_message_ttl=2)}),
        ("x-message-ttl", {"arguments": {}}),
        ("x-max-length", {"arguments": table(x_message_ttl=1, x_max_length=1)}),
        ("x-queue-type", {"arguments": table(x_message_ttl=1, x_queue_type="quorum")}),
    ],
)
def test_a_queue_is_declared_again_only_as_it_is(stage, name, change):
    queue, channel = stage.queue(x_message_ttl=1), stage.channel()
    same = {"durable": True, "arguments": table(x_message_ttl=1)}
    channel.queue_declare(queue, **same)
    channel.queue_declare(
        queue, durable=True, arguments=table(x_message_ttl=1, x_queue_type="classic")
    )
    channel.queue_declare(queue, passive=True, **change)

    with channel.refusal(PRECONDITION_FAILED, spec.Queue.Declare, f"inequivalent arg '{name}'"):
        channel.queue_declare(queue, **same | change)


@on_one_node
@pytest.mark.parametrize(
    "arguments",
    [
        table(x_message_ttl=-1),
        table(x_message_ttl="soon"),
        table(x_expires=0),
        table(x_max_length=-1),
        table(x_max_length_bytes="much"),
        table(x_overflow="spill"),
        table(x_max_priority=256),
        table(x_dead_letter_exchange=1),
        table(x_dead_letter_routing_key="without an exchange"),
        table(x_single_active_consumer="yes"),
        table(x_queue_type="unknown"),
    ],
    ids=str,
)
def test_a_bad_argument_is_refused(stage, arguments):
    queue, channel = unique("queue"), stage.channel()

    with channel.refusal(PRECONDITION_FAILED, spec.Queue.Declare):
        channel.queue_declare(queue, durable=True, arguments=arguments)

    assert not channel.has_queue(queue)


@on_one_node
@pytest.mark.parametrize(
    "arguments",
    [
        table(x_queue_type="classic"),
        table(x_queue_type="quorum"),
        table(x_queue_mode="lazy"),
        table(x_queue_mode="default"),
        table(x_queue_version=2),
    ],
    ids=str,
)
def test_ways_to_store_a_queue(stage, arguments):
    queue, channel = stage.queue(**arguments), stage.channel()

    channel.send(queue, "a", "b")

    assert texts(channel.drain(queue)) == ["a", "b"]


@on_one_node
@pytest.mark.parametrize(
    "flags", [{"durable": False}, {"exclusive": True}, {"auto_delete": True}], ids=str
)
def test_a_quorum_queue_has_to_last(stage, flags):
    channel, options = stage.channel(), {"durable": True, "arguments": table(x_queue_type="quorum")}

    with channel.refusal(PRECONDITION_FAILED, spec.Queue.Declare):
        channel.queue_declare(unique("queue"), **options | flags)


@with_each_queue
def test_any_name_will_do(stage):
    base, channel = unique("queue"), stage.channel()
    # Neither of the first two is a topic's name, and they must not become the same one.
    names = [f"{base} größe/1", f"{base} größe:1", base.ljust(255, "x"), f"__{base}"]

    for name in names:
        channel.send(stage.queue(name), name)

    assert [texts(channel.drain(name)) for name in names] == [[name] for name in names]


@with_each_queue
def test_the_server_names_a_queue_and_the_channel_remembers_it(stage):
    exchange, channel = stage.exchange(), stage.channel()
    names = [
        channel.queue_declare("", durable=stage.plan.is_durable).method.queue for _ in range(2)
    ]
    assert len(set(names)) == 2
    assert all(name.startswith("amq.gen-") for name in names)

    channel.queue_bind("", exchange, "")
    channel.publish(exchange, names[1], "to the last")

    assert texts(channel.drain("")) == ["to the last"]
    channel.queue_delete("")
    assert [channel.has_queue(name) for name in names] == [True, False]


USES = {
    spec.Queue.Declare: lambda it, queue: it.inspect(queue),
    spec.Queue.Bind: lambda it, queue: it.queue_bind(queue, "amq.direct"),
    spec.Queue.Purge: lambda it, queue: it.queue_purge(queue),
    spec.Basic.Consume: lambda it, queue: it.consumer(queue),
    spec.Basic.Get: lambda it, queue: it.get(queue),
}


@staged()
def test_a_missing_queue_is_not_found(stage):
    queue, first = unique("queue"), stage.channel()

    for blamed, use in USES.items():
        channel = first.sibling()
        with channel.refusal(NOT_FOUND, blamed, f"NOT_FOUND - no queue '{queue}' in vhost '/'"):
            use(channel, queue)

    assert first.queue_delete(queue).method.message_count == 0


@on_one_node
def test_a_reserved_name_is_refused(stage):
    channel = stage.channel()

    with channel.refusal(ACCESS_REFUSED, spec.Queue.Declare):
        channel.queue_declare("amq.mine", durable=True)


@with_each_queue
def test_an_exclusive_queue_belongs_to_its_connection(stage):
    queue, owner, other = unique("queue"), stage.channel(), stage.channel()
    flags = {"exclusive": True, "durable": stage.plan.is_durable}
    owner.queue_declare(queue, **flags)
    uses = [
        *USES.items(),
        (spec.Queue.Declare, lambda it, queue: it.queue_declare(queue, **flags)),
        (spec.Queue.Delete, lambda it, queue: it.queue_delete(queue)),
    ]

    for blamed, use in uses:
        channel = other.sibling()
        with channel.refusal(RESOURCE_LOCKED, blamed, "exclusive"):
            use(channel, queue)
    other.send(queue, "anybody may publish")
    owner.close()
    assert texts(owner.sibling().drain(queue)) == ["anybody may publish"]

    owner.connection.close()
    other.wait_until_gone(queue)


@staged()
def test_an_exclusive_queue_goes_when_its_connection_breaks(stage):
    raw, channel = stage.raw().open(), stage.channel()
    queue = raw.call(spec.Queue.Declare(exclusive=True)).queue
    assert channel.has_queue(queue)

    raw.close()

    channel.wait_until_gone(queue)


@with_each_queue
@pytest.mark.parametrize("end", ["cancel", "close"])
def test_an_auto_delete_queue_goes_with_its_last_consumer(stage, end):
    queue, first, second = stage.queue(auto_delete=True), stage.channel(), stage.channel()
    first.send(queue, "a get is no consumer")
    assert len(first.drain(queue)) == 1
    consumers = [first.consumer(queue), second.consumer(queue)]

    first.basic_cancel(consumers[0].tag)
    assert first.has_queue(queue)
    if end == "cancel":
        second.basic_cancel(consumers[1].tag)
    else:
        second.connection.close()

    first.wait_until_gone(queue)


@with_each_queue
def test_an_auto_delete_queue_can_be_declared_again_at_once(stage):
    queue, channel = unique("queue"), stage.channel()

    for body in "abc":
        channel.queue_declare(queue, durable=stage.plan.is_durable, auto_delete=True)
        channel.send(queue, body, "left behind")
        consumer = channel.consumer(queue, prefetch=1)
        assert texts(consumer.wait_for(1)) == [body]
        channel.basic_cancel(consumer.tag)


@pytest.mark.lengthy
@with_each_queue
def test_a_queue_expires_once_it_is_unused(stage):
    channel, seconds = stage.channel(), 3
    used = stage.queue(x_expires=seconds * 1000)
    consumer = channel.consumer(used)
    began, idle = time.monotonic(), stage.queue(x_expires=seconds * 1000)

    # Unlike a declaration, a publish is no use of the queue.
    def is_gone(queue):
        try:
            channel.send(queue, "probe", mandatory=True)
        except UnroutableError:
            return True
        except NackError:
            return False
        time.sleep(0.2)
        return False

    channel.wait_until(lambda: is_gone(idle), "the idle queue to expire")
    assert time.monotonic() - began >= seconds
    assert not is_gone(used)
    began = time.monotonic()
    channel.basic_cancel(consumer.tag)
    channel.wait_until(lambda: is_gone(used), "the other to expire")
    assert time.monotonic() - began >= seconds


@with_each_queue
def test_a_purge_leaves_what_is_unacked(stage):
    queue, channel, other = stage.queue(), stage.channel(), stage.channel()
    channel.send(queue, *"abcd")
    channel.take(queue)

    assert other.queue_purge(queue).method.message_count == 3

    other.send(queue, "e")
    channel.close()
    other.wait_for_ready(queue, 2)
    assert marked(other.drain(queue)) == ["a*", "e"]


@with_each_queue
def test_deleting_a_queue(stage):
    queue, channel = stage.queue(), stage.channel()
    channel.send(queue, *"abc")
    consumer = stage.channel().consumer(queue, prefetch=1)
    (held,) = consumer.wait_for(1)
    for condition, text in (("if_unused", "in use"), ("if_empty", "not empty")):
        refused = channel.sibling()
        with refused.refusal(PRECONDITION_FAILED, spec.Queue.Delete, text):
            refused.queue_delete(queue, **{condition: True})

    assert channel.queue_delete(queue).method.message_count == 2

    consumer.wait_until_cancelled()
    assert not channel.has_queue(queue)
    stage.queue(queue)
    channel.send(queue, "new")
    # That is a delivery of the queue that is gone.
    consumer.channel.basic_ack(held.tag)
    assert marked(consumer.channel.drain(queue)) == ["new"]
    channel.queue_delete(queue, if_unused=True, if_empty=True)
    assert not channel.has_queue(queue)


@staged()
def test_methods_that_want_no_answer_get_none(stage):
    raw, name = stage.raw().open(), unique("name")
    methods = [
        spec.Exchange.Declare(exchange=name, nowait=True),
        spec.Exchange.Bind(destination=name, source="amq.direct", routing_key=name, nowait=True),
        spec.Queue.Declare(queue=name, durable=True, nowait=True),
        spec.Queue.Bind(queue=name, exchange=name, nowait=True),
        spec.Basic.Consume(queue=name, consumer_tag="tag", nowait=True),
        spec.Basic.Cancel(consumer_tag="tag", nowait=True),
        spec.Queue.Purge(queue=name, nowait=True),
        spec.Confirm.Select(nowait=True),
        spec.Exchange.Delete(exchange=name, nowait=True),
        spec.Queue.Delete(queue=name, nowait=True),
    ]

    for method in methods:
        raw.send(method)

    assert raw.call(spec.Queue.Declare(queue=name, passive=True)).reply_code == NOT_FOUND
