"""Prefetching, pulling, acks, and the choice of message and of consumer."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from activemq.driver import WAIT_SECONDS
from activemq.jms import AUTO, CLIENT, DUPS_OK, END, INDIVIDUAL, TRANSACTED, take_among
from activemq.messages import Message, bodies, marked, numbers
from activemq.stage import new_queue, new_topic, staged

PULLING = {"prefetchPolicy.all": 0}
NARROW = {"prefetchPolicy.all": 4}

MANNERS = {
    "auto": (AUTO, {}, False),
    "listener": (AUTO, {}, True),
    "optimized": (AUTO, {"optimizeAcknowledge": True}, False),
    "dups-ok": (DUPS_OK, {}, False),
    "client": (CLIENT, {}, False),
    "individual": (INDIVIDUAL, {}, False),
}


@staged()
def test_no_more_is_pushed_than_the_prefetch_size(stage):
    queue = new_queue()
    stage.admin.send(queue, *numbers(10))
    idle = stage.session(options=NARROW).consumer(queue)
    idle.wait_until_buffered(4)

    assert bodies(stage.drain(queue)) == numbers(4, 10)
    idle.close()

    assert marked(stage.session().consumer(queue).take(4)) == numbers(4)


@staged()
@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize("new", [new_queue, new_topic])
def test_more_than_the_prefetch_size_is_consumed(stage, manner, new):
    destination, (mode, options, listens) = new(), MANNERS[manner]
    session = stage.session(mode, NARROW | options)
    consumer = session.consumer(destination, listens=listens)
    stage.admin.send(destination, *numbers(15))

    taken = consumer.take(15)
    for delivery in {CLIENT: taken[-1:], INDIVIDUAL: taken}.get(mode, []):
        session.acknowledge(delivery)
    session.close()

    assert marked(taken) == numbers(15)
    if new is new_queue:
        assert stage.drain(destination) == []


@staged()
def test_a_client_ack_covers_all_that_was_received(stage):
    queue, session = new_queue(), stage.session(CLIENT)
    stage.admin.send(queue, *"abcdef")
    consumer = session.consumer(queue)

    session.acknowledge(consumer.take(3)[0])
    consumer.take()
    session.close()

    left = stage.drain(queue)
    assert [(it.body, it.delivery_count) for it in left] == [("d", 2), ("e", 1), ("f", 1)]


@staged()
def test_an_individual_ack_covers_one(stage):
    queue, session = new_queue(), stage.session(INDIVIDUAL)
    stage.admin.send(queue, *"abcde")
    taken = session.consumer(queue).take(5)

    session.acknowledge(taken[3])
    session.acknowledge(taken[1])
    session.disconnect()

    assert marked(stage.drain(queue)) == ["a*", "c*", "e*"]


@staged()
def test_a_pull_takes_one_message(stage):
    queue = new_queue()
    consumer = stage.session(options=PULLING).consumer(queue)
    stage.admin.send(queue, *"abcde")

    taken = [consumer.receive(1, timeout) for timeout in (None, WAIT_SECONDS * 1000, 0)]

    assert list(map(marked, taken)) == [["a"], ["b"], ["c"]]
    assert marked(stage.drain(queue)) == ["d", "e"]


@staged()
def test_a_pull_that_finds_nothing_ends(stage):
    queue = new_queue()
    consumer = stage.session(options=PULLING).consumer(queue)

    assert consumer.receive(timeout_ms=0) == []
    began = time.monotonic()
    assert consumer.receive(timeout_ms=300) == []
    assert time.monotonic() - began > 0.25

    stage.admin.send(queue, "for another")
    assert marked(stage.drain(queue)) == ["for another"]


@staged()
@pytest.mark.parametrize("timeout_ms", [None, 10 * WAIT_SECONDS * 1000])
@pytest.mark.parametrize("new", [new_queue, new_topic])
def test_a_pull_waits_for_a_message(stage, timeout_ms, new):
    destination = new()
    consumer = stage.session(options=PULLING).consumer(destination)

    with ThreadPoolExecutor() as pool:
        pull = pool.submit(consumer.receive, 1, timeout_ms)
        with pytest.raises(TimeoutError):
            pull.result(0.3)
        stage.admin.send(destination, "awaited")

    assert bodies(pull.result()) == ["awaited"]


@staged()
def test_higher_priorities_come_first(stage):
    queue = new_queue()
    sent = [Message(str(index), priority=it) for index, it in enumerate([4, 1, 9, 4, 7, 9, 2, 8])]

    stage.admin.send(queue, *sent)

    assert bodies(stage.drain(queue)) == bodies(sorted(sent, key=lambda it: -it.priority))


def grouped(body, group, **properties):
    return Message(body, {"JMSXGroupID": group} | properties)


@staged()
def test_a_group_stays_with_one_consumer(stage):
    queue = new_queue()
    consumers = [stage.session().consumer(queue) for _ in range(2)]

    stage.admin.send(queue, *(grouped(it + turn, it) for turn in numbers(6) for it in "abcde"))

    shares = list(map(bodies, take_among(consumers, 30)))
    for group in "abcde":
        parts = sorted([body for body in share if body[0] == group] for share in shares)
        assert parts == [[], [group + turn for turn in numbers(6)]]


@staged()
@pytest.mark.parametrize("end", ["leaving", "a negative number"])
def test_a_group_moves_only_when_it_ends(stage, end):
    queue = new_queue()
    owner = stage.session().consumer(queue)
    stage.admin.send(queue, grouped("first", "g"))
    owner.take()
    favourite = stage.session().consumer(f"{queue}?consumer.priority=5")

    stage.admin.send(queue, grouped("second", "g"), "free")
    assert (bodies(owner.take()), bodies(favourite.take())) == (["second"], ["free"])
    if end == "leaving":
        owner.close()
    else:
        stage.admin.send(queue, grouped("last", "g", JMSXGroupSeq=-1))
        assert bodies(owner.take()) == ["last"]
    stage.admin.send(queue, grouped("anew", "g"))

    assert bodies(favourite.take()) == ["anew"]


@staged()
def test_an_exclusive_consumer_gets_everything_until_it_leaves(stage):
    queue = new_queue()
    first, second = (stage.session().consumer(f"{queue}?consumer.exclusive=true") for _ in "ab")
    plain = stage.session().consumer(queue)

    for consumer in (first, second, plain):
        stage.admin.send(queue, *numbers(6))
        assert marked(consumer.take(6)) == numbers(6)
        consumer.close()


@staged()
def test_an_exclusive_consumer_of_higher_priority_takes_over(stage):
    queue, session = new_queue(), stage.session()
    first = session.consumer(f"{queue}?consumer.exclusive=true")
    second = session.consumer(f"{queue}?consumer.exclusive=true&consumer.priority=5")

    for consumer in (second, first):
        session.send(queue, *numbers(6))
        assert marked(consumer.take(6)) == numbers(6)
        consumer.close()


@staged()
@pytest.mark.parametrize("mode", [AUTO, TRANSACTED])
def test_what_is_only_prefetched_outlasts_any_number_of_closes(stage, mode):
    busy, other = new_queue(), new_queue()
    stage.admin.send(busy, *numbers(12))

    for number in numbers(10):
        session = stage.session(mode)
        consumer = session.consumer(busy)
        (taken,) = consumer.take()
        consumer.wait_until_buffered(11 - int(number))
        stage.admin.send(other, "later")
        session.consumer(other).take()
        if mode == TRANSACTED:
            session.commit()
        session.disconnect()
        assert (taken.body, taken.delivery_count <= 2) == (number, True)

    assert bodies(stage.drain(busy)) == numbers(10, 12)


@staged()
def test_a_consumer_of_higher_priority_is_filled_first(stage):
    queue = new_queue()
    plain = stage.session().consumer(queue)
    favourite = stage.session(options=NARROW).consumer(f"{queue}?consumer.priority=5")

    stage.admin.send(queue, *numbers(7), END)

    assert bodies(plain.until_end()) == numbers(4, 7)
    assert bodies(favourite.take(4)) == numbers(4)
