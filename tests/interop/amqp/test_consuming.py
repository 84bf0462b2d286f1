"""Deliveries, prefetch counts, and the ways to settle a message."""

import pytest
from pika import spec

from amqp.channel import ACCESS_REFUSED, PRECONDITION_FAILED, marked, table, texts
from amqp.stage import on_one_node, staged, with_each_queue

REPLY_TO = "amq.rabbitmq.reply-to"


def filled(stage, bodies, **arguments):
    """A queue with those messages, and a channel at another node than its publisher's."""
    queue = stage.queue(**arguments)
    stage.channel().send(queue, *bodies)
    return queue, stage.channel()


def left_after_close(stage, channel, queue, count):
    channel.close()
    stage.admin.wait_for_ready(queue, count)
    return marked(stage.admin.drain(queue))


@with_each_queue
def test_a_consumer_is_pushed_the_backlog_and_then_what_comes(stage):
    queue, channel = filled(stage, "ab")
    consumer = channel.consumer(queue, consumer_tag="mine")
    consumer.wait_for(2)

    stage.admin.send(queue, "c")

    got = consumer.wait_for(3)
    assert [(it.tag, it.text) for it in got] == [(1, "a"), (2, "b"), (3, "c")]
    methods = [it.method for it in got]
    fields = {(it.consumer_tag, it.exchange, it.routing_key, it.redelivered) for it in methods}
    assert fields == {("mine", "", queue, False)}


@on_one_node
def test_the_server_makes_up_a_consumer_tag(stage):
    queue, raw = stage.queue(), stage.raw().open()

    tags = {raw.call(spec.Basic.Consume(queue=queue)).consumer_tag for _ in range(2)}

    assert [tag.startswith("amq.ctag-") for tag in tags] == [True, True]


@with_each_queue
def test_get(stage):
    queue, channel = filled(stage, "abc")

    got = [channel.get(queue, auto_ack=body == "b") for body in "abc"]

    counted = [(it.tag, it.text, it.method.message_count) for it in got]
    assert counted == [(1, "a", 2), (2, "b", 1), (3, "c", 0)]
    assert channel.get(queue) is None
    assert left_after_close(stage, channel, queue, 2) == ["a*", "c*"]


@with_each_queue
def test_automatic_acks_know_no_prefetch_count(stage):
    queue, channel = filled(stage, "abc")

    assert texts(channel.consumer(queue, prefetch=1, auto_ack=True).wait_for(3)) == [*"abc"]

    assert left_after_close(stage, channel, queue, 0) == []


@with_each_queue
def test_consumers_take_turns(stage):
    queue = stage.queue()
    consumers = [stage.channel().consumer(queue) for _ in range(3)]

    stage.admin.send(queue, *"abcdef")

    assert sorted(texts(it.wait_for(2)) for it in consumers) == [["a", "d"], ["b", "e"], ["c", "f"]]


@with_each_queue
def test_the_prefetch_count_is_for_each_new_consumer(stage):
    queue, channel = filled(stage, "abcdefghi")
    first = channel.consumer(queue, prefetch=2)
    first.wait_for(2)
    second = channel.consumer(queue, prefetch=3)
    second.wait_for(3)
    channel.wait_for_ready(queue, 4)
    assert (texts(first.so_far()), texts(second.so_far())) == ([*"ab"], [*"cde"])

    channel.basic_ack(first.received[1].tag)

    assert texts(first.wait_for(3)) == [*"abf"]
    assert channel.get(queue).text == "g"
    assert (len(first.so_far()), len(second.so_far())) == (3, 3)


@with_each_queue
def test_a_prefetch_count_for_the_whole_channel(stage):
    first, channel = filled(stage, "ab")
    second, _ = filled(stage, "cdefg")
    channel.basic_qos(prefetch_count=3, global_qos=True)
    channel.consumer(first).wait_for(2)
    consumer = channel.consumer(second)
    consumer.wait_for(1)
    channel.inspect(second)
    assert texts(consumer.so_far()) == ["c"]

    channel.basic_ack(1)
    consumer.wait_for(2)
    assert texts(consumer.so_far()) == [*"cd"]

    channel.basic_qos(prefetch_count=5, global_qos=True)
    consumer.wait_for(4)
    assert texts(consumer.so_far()) == [*"cdef"]
    channel.basic_cancel(consumer.tag)
    assert marked(stage.admin.take(second)) == ["g"]


@with_each_queue
def test_acks_of_one_and_of_many(stage):
    queue, channel = filled(stage, "abcdef")
    channel.consumer(queue).wait_for(6)

    channel.basic_ack(5)
    channel.basic_ack(2)
    channel.basic_ack(3, multiple=True)

    assert left_after_close(stage, channel, queue, 2) == ["d*", "f*"]


@with_each_queue
def test_tag_zero_stands_for_all_in_every_queue(stage):
    queue, channel = filled(stage, "abc")
    other, _ = filled(stage, "d")
    channel.take(other)
    channel.take(queue, 2)

    channel.basic_ack(0, multiple=True)

    assert left_after_close(stage, channel, queue, 1) == ["c"]
    assert stage.admin.drain(other) == []


@with_each_queue
def test_a_requeued_message_has_its_old_place(stage):
    queue, channel = filled(stage, "abcdefg")
    channel.take(queue, 6)

    channel.basic_reject(5, requeue=True)
    channel.basic_reject(4, requeue=False)
    channel.basic_nack(1, requeue=False)
    channel.basic_nack(3, multiple=True, requeue=True)

    assert marked(channel.drain(queue)) == ["b*", "c*", "e*", "g"]
    assert left_after_close(stage, channel, queue, 1) == ["f*"]


@with_each_queue
def test_a_consumer_gets_what_it_has_requeued_before_the_rest(stage):
    queue, channel = filled(stage, "abc")
    consumer = channel.consumer(queue, prefetch=2)
    consumer.wait_for(2)

    channel.basic_nack(2, multiple=True, requeue=True)
    consumer.wait_for(4)
    channel.basic_nack(4, multiple=True, requeue=False)

    assert marked(consumer.wait_for(5)) == ["a", "b", "a*", "b*", "c"]
    assert left_after_close(stage, channel, queue, 1) == ["c*"]


@with_each_queue
def test_recover(stage):
    queue, channel = filled(stage, "abc")
    consumer = channel.consumer(queue)
    consumer.wait_for(3)
    channel.basic_ack(2)

    channel.basic_recover(requeue=True)

    got = consumer.wait_for(5)[3:]
    assert (marked(got), [it.tag for it in got]) == (["a*", "c*"], [4, 5])


@with_each_queue
@pytest.mark.parametrize("end", ["close", "break", "error"])
def test_unacked_messages_go_to_another_consumer(stage, end):
    queue, channel = filled(stage, "ab")
    raw = stage.raw().open()
    raw.call(spec.Basic.Consume(queue=queue))
    assert [raw.method().delivery_tag for _ in range(2)] == [1, 2]
    heir = channel.consumer(queue)
    assert heir.so_far() == []

    if end == "close":
        raw.call(spec.Connection.Close(200, "", 0, 0), 0)
    elif end == "error":
        raw.call(spec.Basic.Get(queue="missing"))
        raw.send(spec.Channel.CloseOk())
    else:
        raw.close()

    assert marked(heir.wait_for(2)) == ["a*", "b*"]


@with_each_queue
def test_a_cancelled_consumer_gets_no_more_and_keeps_what_it_has(stage):
    queue, channel = filled(stage, "ab")
    consumer = channel.consumer(queue)
    consumer.wait_for(2)

    channel.basic_cancel(consumer.tag)

    stage.admin.send(queue, "c")
    declared = channel.inspect(queue)
    assert (declared.message_count, declared.consumer_count) == (1, 0)
    channel.basic_ack(1)
    assert left_after_close(stage, channel, queue, 2) == ["b*", "c"]


@on_one_node
def test_an_unknown_consumer_can_be_cancelled(stage):
    answer = stage.raw().open().call(spec.Basic.Cancel(consumer_tag="unknown"))

    assert (type(answer), answer.consumer_tag) == (spec.Basic.CancelOk, "unknown")


@on_one_node
@pytest.mark.parametrize(
    ("settle", "blamed"),
    [
        ("basic_ack", spec.Basic.Ack),
        ("basic_nack", spec.Basic.Nack),
        ("basic_reject", spec.Basic.Reject),
    ],
)
@pytest.mark.parametrize("tag", [1, 2, 4], ids=["acked", "automatic", "never given"])
def test_an_unknown_delivery_tag_closes_the_channel(stage, settle, blamed, tag):
    queue, channel = filled(stage, "abc")
    channel.basic_ack(channel.get(queue).tag)
    channel.get(queue, auto_ack=True)
    channel.get(queue)

    with channel.refusal(PRECONDITION_FAILED, blamed, f"unknown delivery tag {tag}"):
        getattr(channel, settle)(tag)

    assert marked(stage.admin.take(queue)) == ["c*"]


@with_each_queue
def test_an_exclusive_consumer_is_the_only_one(stage):
    queue, first, second = stage.queue(), stage.channel(), stage.channel()

    for is_first_exclusive in (True, False):
        consumer, refused = first.consumer(queue, exclusive=is_first_exclusive), second.sibling()
        with refused.refusal(ACCESS_REFUSED, spec.Basic.Consume, "exclusive"):
            refused.consumer(queue, exclusive=not is_first_exclusive)
        first.basic_cancel(consumer.tag)


@with_each_queue
def test_a_single_active_consumer(stage):
    queue = stage.queue(x_single_active_consumer=True)
    first, second, third = (stage.channel().consumer(queue, prefetch=2) for _ in range(3))
    stage.admin.send(queue, *"abc")
    first.wait_for(2)
    stage.admin.wait_for_ready(queue, 1)
    assert (texts(first.so_far()), second.so_far(), third.so_far()) == (["a", "b"], [], [])

    first.channel.basic_ack(1)
    first.wait_for(3)
    first.channel.connection.close()
    assert marked(second.wait_for(2)) == ["b*", "c*"]

    second.channel.basic_cancel(second.tag)
    stage.admin.send(queue, "d")
    assert marked(third.wait_for(1)) == ["d"]


@with_each_queue
def test_a_consumer_of_lower_priority_gets_only_what_the_others_have_no_room_for(stage):
    queue = stage.queue()
    low, usual, high = (
        stage.channel().consumer(queue, prefetch=2, arguments=arguments)
        for arguments in (table(x_priority=-1), None, table(x_priority=5))
    )

    stage.admin.send(queue, *"abcde")

    got = [texts(high.wait_for(2)), texts(usual.wait_for(2)), texts(low.wait_for(1))]
    assert got == [["a", "b"], ["c", "d"], ["e"]]


@with_each_queue
def test_thousands_can_be_unacked_and_be_acked_with_holes(stage):
    queue, channel, bodies = stage.queue(), stage.channel(), [str(it) for it in range(2000)]
    stage.channel().fill(queue, bodies)

    got = channel.consumer(queue).wait_for(len(bodies))
    assert texts(got) == bodies
    for delivery in got[::2]:
        channel.basic_ack(delivery.tag)
    channel.close()

    again = stage.channel().consumer(queue).wait_for(len(bodies) // 2)
    assert marked(again) == [f"{body}*" for body in bodies[1::2]]


@staged()
def test_a_reply_goes_directly_to_the_channel_that_asked(stage):
    queue, server = stage.queue(), stage.channel()
    clients = [stage.channel().consumer(REPLY_TO, auto_ack=True) for _ in range(2)]
    for number, client in enumerate(clients):
        client.channel.send(queue, "request", reply_to=REPLY_TO, correlation_id=str(number))

    requests = [it.properties for it in server.take(queue, 2)]
    for request in requests:
        assert request.reply_to.startswith(f"{REPLY_TO}.")
        assert server.inspect(request.reply_to).consumer_count == 1
        server.send(request.reply_to, "reply", correlation_id=request.correlation_id)

    for number, client in enumerate(clients):
        (reply,) = client.wait_for(1)
        assert (reply.text, reply.properties.correlation_id) == ("reply", str(number))
    clients[0].channel.close()
    server.wait_until_gone(requests[0].reply_to)
    server.send(requests[0].reply_to, "dropped")


@on_one_node
def test_the_rules_of_direct_replies(stage):
    queue, first = stage.queue(), stage.channel()
    assert first.has_queue(REPLY_TO)

    channel = first.sibling()
    with channel.refusal(PRECONDITION_FAILED, spec.Basic.Publish):
        channel.send(queue, "nobody listens", reply_to=REPLY_TO)
    channel = first.sibling()
    with channel.refusal(PRECONDITION_FAILED, spec.Basic.Consume):
        channel.consumer(REPLY_TO, auto_ack=False)
    first.consumer(REPLY_TO, auto_ack=True)
    with first.refusal(PRECONDITION_FAILED, spec.Basic.Consume):
        first.consumer(REPLY_TO, auto_ack=True)
