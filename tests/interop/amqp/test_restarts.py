"""Every node is killed, and started again."""

import pytest

from amqp.channel import marked, table, texts
from amqp.servers import OTHER_VHOST
from amqp.stage import staged
from harness.topic import unique

pytestmark = pytest.mark.lengthy

on_its_own = staged(private=True)


def crash_and_restart(stage):
    stage.server.crash_and_restart()
    return stage.channel()


@on_its_own
def test_durable_things_last_and_temporary_ones_do_not(stage):
    outer, inner, channel = stage.exchange("topic"), stage.exchange("fanout"), stage.channel()
    channel.exchange_bind(inner, outer, "a.*")
    queue, purged, deleted = stage.bound(inner), stage.queue(), stage.bound(inner)
    ranked = stage.queue(x_max_priority=9, x_max_length=3)
    temporary = [unique("queue") for _ in range(2)]
    channel.queue_declare(temporary[0], durable=False)
    channel.queue_declare(temporary[1], durable=True, exclusive=True)
    channel.queue_bind(temporary[0], inner)
    for body in "abcde":
        channel.publish(outer, "a.b", body, headers={"number": 1})
    for priority in (1, 9, 5):
        channel.send(ranked, str(priority), priority=priority)
    channel.send(purged, "purged")
    channel.queue_purge(purged)
    channel.queue_delete(deleted)
    settling = channel.sibling()
    settling.take(queue, 4)
    settling.basic_ack(1)
    settling.basic_ack(3)
    settling.close()
    channel.take(queue)
    stage.server.wait_until_acks_are_stored()

    channel = crash_and_restart(stage)

    for name in (*temporary, deleted):
        channel.wait_until_gone(name)
    channel.queue_declare(temporary[0], durable=False)
    channel.publish(outer, "a.b", "new", headers={"number": 1})
    got = channel.drain(queue)
    assert marked(got) == ["b*", "d*", "e*", "new"]
    assert {(it.method.exchange, it.headers["number"]) for it in got} == {(outer, 1)}
    channel.queue_declare(ranked, durable=True, arguments=table(x_max_priority=9, x_max_length=3))
    assert [texts(channel.drain(it)) for it in (ranked, purged, temporary[0])] == [[*"951"], [], []]


@pytest.mark.corewood_only
@on_its_own
def test_what_has_been_answered_is_stored(stage):
    exchange, delaying = (
        unique("exchange"),
        stage.exchange("x-delayed-message", x_delayed_type="fanout"),
    )
    stage.admin.exchange_declare(exchange, durable=False)
    queue, delayed, grave = stage.queue(), stage.bound(delaying), stage.queue()
    expiring = stage.queue(x_dead_letter_exchange="", x_dead_letter_routing_key=grave)
    elsewhere = stage.channel(virtual_host=OTHER_VHOST)
    elsewhere.queue_declare(queue, durable=True)
    elsewhere.send(queue, "elsewhere")
    stage.admin.send(queue, *"abcd", delivery_mode=1)
    channels = [stage.channel(confirms=False) for _ in range(3)]
    channels[2].tx_select()
    for channel in channels:
        channel.basic_ack(channel.get(queue).tag)
    stage.admin.publish(delaying, "", "delayed", headers={"x-delay": 2000})
    stage.admin.send(expiring, "expired", expiration="2000")
    channels[2].send(queue, "committed")

    channels[0].close()
    channels[1].connection.close()
    channels[2].tx_commit()
    channel = crash_and_restart(stage)

    assert marked(channel.drain(queue)) == ["d*", "committed*"]
    assert channel.has_exchange(exchange)
    assert texts(stage.channel(virtual_host=OTHER_VHOST).drain(queue)) == ["elsewhere"]
    assert texts(channel.take(delayed) + channel.take(grave)) == ["delayed", "expired"]
