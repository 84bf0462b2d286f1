"""Where a message goes when its queue gives it up, and what it then says of that."""

import time
from datetime import UTC, datetime, timedelta

import pytest
from pika.exceptions import NackError

from amqp.channel import texts
from amqp.stage import on_one_node, staged, with_each_queue
from harness.topic import unique


def deaths(delivery):
    """Its `x-death`, less the times, which have to be recent."""
    entries = [dict(each) for each in delivery.headers["x-death"]]
    for each in entries:
        assert abs(each.pop("time") - datetime.now(UTC)) < timedelta(minutes=10)
    return entries


def death(queue, reason, exchange="", keys=None, count=1):
    where = {"queue": queue, "exchange": exchange, "routing-keys": keys or [queue]}
    return where | {"reason": reason, "count": count}


def summary(first, last):
    return {
        f"x-{which}-death-{field}": each[field]
        for which, each in (("first", first), ("last", last))
        for field in ("queue", "reason", "exchange")
    }


def other_headers(delivery):
    return {name: value for name, value in delivery.headers.items() if name != "x-death"}


def into(queue):
    return {"x_dead_letter_exchange": "", "x_dead_letter_routing_key": queue}


@with_each_queue
@pytest.mark.parametrize("settle", ["basic_reject", "basic_nack"])
def test_a_rejected_message_keeps_its_keys(stage, settle):
    source, graveyard, channel = stage.exchange(), stage.exchange(), stage.channel()
    queue = stage.bound(source, "key", x_dead_letter_exchange=graveyard)
    graves = [stage.bound(graveyard, key) for key in ("key", "copy")]
    headers = {"CC": ["copy"], "mine": 1}
    channel.publish(source, "key", "body", headers=headers, message_id="id", priority=3)

    getattr(channel, settle)(channel.get(queue).tag, requeue=False)

    wanted = death(queue, "rejected", source, ["key", "copy"])
    for grave in graves:
        (letter,) = channel.take(grave)
        method, properties = letter.method, letter.properties
        assert (method.exchange, method.routing_key, method.redelivered) == (
            graveyard,
            "key",
            False,
        )
        assert (letter.text, properties.message_id, properties.priority) == ("body", "id", 3)
        assert deaths(letter) == [wanted]
        assert other_headers(letter) == headers | summary(wanted, wanted)
    assert channel.get(queue) is None


@with_each_queue
def test_a_key_for_dead_letters_replaces_all_others(stage):
    grave, channel = stage.queue(), stage.channel()
    queue, copy = stage.queue(**into(grave)), stage.queue()
    channel.send(queue, "body", headers={"CC": [copy]})

    channel.basic_reject(channel.get(queue).tag, requeue=False)

    (letter,), wanted = channel.take(grave), death(queue, "rejected", keys=[queue, copy])
    assert (letter.method.exchange, letter.method.routing_key) == ("", grave)
    assert deaths(letter) == [wanted]
    # RabbitMQ leaves the header CC in place, though its manual says otherwise.
    assert {"CC": [copy]} | other_headers(letter) == {"CC": [copy]} | summary(wanted, wanted)
    assert texts(channel.drain(copy)) == ["body"]


@with_each_queue
def test_expired_messages_leave_in_order_though_nobody_asks(stage):
    grave, channel = stage.queue(), stage.channel()
    queue, consumer = stage.queue(x_message_ttl=300, **into(grave)), channel.consumer(grave)
    began = time.monotonic()

    channel.send(queue, "a", "b")
    channel.send(queue, "c", expiration="50")

    consumer.wait_for(1)
    assert time.monotonic() - began >= 0.299
    letters, wanted = consumer.wait_for(3), death(queue, "expired")
    assert texts(letters) == [*"abc"]
    assert [deaths(it) for it in letters[1:]] == [
        [wanted],
        [wanted | {"original-expiration": "50"}],
    ]
    assert letters[2].properties.expiration is None


@with_each_queue
def test_what_a_length_limit_drops(stage):
    grave, channel = stage.queue(), stage.channel()
    queue = stage.queue(x_max_length=1, **into(grave))

    channel.send(queue, *"abc")

    letters = channel.take(grave, 2)
    assert [(it.text, deaths(it)) for it in letters] == [
        (it, [death(queue, "maxlen")]) for it in "ab"
    ]
    assert texts(channel.drain(queue)) == ["c"]


@with_each_queue
def test_what_a_length_limit_refuses(stage):
    grave, channel = stage.queue(), stage.channel()
    modes = ("reject-publish", "reject-publish-dlx")
    queues = [stage.queue(x_max_length=1, x_overflow=mode, **into(grave)) for mode in modes]

    for queue, mode in zip(queues, modes, strict=True):
        channel.send(queue, "kept")
        with pytest.raises(NackError):
            channel.send(queue, mode)

    (letter,) = channel.take(grave)
    assert (letter.text, deaths(letter)) == ("reject-publish-dlx", [death(queues[1], "maxlen")])
    assert [texts(channel.drain(queue)) for queue in (*queues, grave)] == [["kept"], ["kept"], []]


@with_each_queue
def test_acks_purges_and_deletions_make_no_dead_letters(stage):
    grave, channel = stage.queue(), stage.channel()
    queue, other = stage.queue(**into(grave)), stage.queue(x_message_ttl=0, **into(grave))
    channel.send(queue, "acked", "purged")

    channel.basic_ack(channel.get(queue).tag)
    channel.queue_purge(queue)
    channel.send(queue, "deleted")
    channel.queue_delete(queue)
    channel.send(other, "expired")

    assert texts(channel.take(grave) + channel.drain(grave)) == ["expired"]


@with_each_queue
def test_a_loop_of_retries_counts_its_rounds(stage):
    work, channel = unique("queue"), stage.channel()
    pause = stage.queue(x_message_ttl=10, **into(work))
    consumer = channel.consumer(stage.queue(work, **into(pause)))
    channel.send(work, "task")

    for tag in (1, 2, 3):
        consumer.wait_for(tag)
        channel.basic_reject(tag, requeue=False)

    last, wanted = consumer.wait_for(4)[3], [death(pause, "expired"), death(work, "rejected")]
    assert deaths(last) == [each | {"count": 3} for each in wanted]
    assert other_headers(last) == summary(wanted[1], wanted[0])


@with_each_queue
def test_a_cycle_without_a_rejection_ends(stage):
    exchange, channel = stage.exchange("fanout"), stage.channel()
    queue = stage.bound(exchange, x_message_ttl=10, x_dead_letter_exchange=exchange)
    witness = channel.consumer(stage.bound(exchange))

    # Were the first to go round, it would be seen again before the last.
    for count, body in enumerate("abc", 1):
        channel.send(queue, body)
        witness.wait_for(count)

    channel.wait_for_ready(queue, 0)
    assert texts(witness.so_far()) == [*"abc"]


@with_each_queue
@pytest.mark.parametrize("exchange", ["missing", "amq.direct"])
def test_a_dead_letter_without_a_route_is_dropped(stage, exchange):
    queue, channel = stage.queue(x_dead_letter_exchange=exchange), stage.channel()
    channel.send(queue, "dropped", "next")

    channel.basic_reject(channel.get(queue).tag, requeue=False)

    channel.close()
    assert texts(stage.admin.drain(queue)) == ["next"]


def fail_until_dead(stage, deliveries, **arguments):
    grave, channel = stage.queue(), stage.channel()
    queue = stage.queue(**into(grave), **arguments)
    consumer = channel.consumer(queue)
    channel.send(queue, "poison")
    for tag in range(1, deliveries + 1):
        consumer.wait_for(tag)
        channel.basic_reject(tag, requeue=True)

    (letter,) = channel.take(grave)
    assert deaths(letter) == [death(queue, "delivery_limit")]
    assert len(consumer.so_far()) == deliveries
    return consumer.received


@staged()
def test_a_delivery_limit(stage):
    got = fail_until_dead(stage, 3, x_queue_type="quorum", x_delivery_limit=2)

    assert [it.headers.get("x-delivery-count") for it in got] == [None, 1, 2]


@on_one_node
def test_a_quorum_queue_has_a_delivery_limit_of_20(stage):
    fail_until_dead(stage, 21, x_queue_type="quorum")


@pytest.mark.corewood_only
@with_each_queue
def test_any_queue_can_have_a_delivery_limit(stage):
    fail_until_dead(stage, 2, x_delivery_limit=1)


@on_one_node
@pytest.mark.parametrize(
    "arguments", [{}, {"x_queue_type": "quorum", "x_delivery_limit": -1}], ids=str
)
def test_no_delivery_limit(stage, arguments):
    queue, channel = stage.queue(**arguments), stage.channel()
    consumer = channel.consumer(queue)
    channel.send(queue, "stubborn")

    for tag in range(1, 25):
        consumer.wait_for(tag)
        channel.basic_reject(tag, requeue=True)

    assert consumer.wait_for(25)[-1].headers.get("x-delivery-count") == (24 if arguments else None)


@staged()
def test_a_consumer_that_dies_counts_towards_the_limit(stage):
    grave = stage.queue()
    strategy = {"x_dead_letter_strategy": "at-least-once", "x_overflow": "reject-publish"}
    queue = stage.queue(x_queue_type="quorum", x_delivery_limit=1, **strategy, **into(grave))
    stage.admin.send(queue, "poison")

    for _ in range(2):
        channel = stage.channel()
        channel.consumer(queue).wait_for(1)
        channel.connection.close()

    assert deaths(*stage.admin.take(grave)) == [death(queue, "delivery_limit")]
