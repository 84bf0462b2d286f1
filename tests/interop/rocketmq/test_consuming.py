"""Push and pull consumers, their groups, filters and offsets."""

import itertools
import time

import pytest

from rocketmq.clients import wait_for_all, wait_until_shared
from rocketmq.driver import GO
from rocketmq.messages import bodies, spread
from rocketmq.stage import QUEUES, staged

styles = pytest.mark.parametrize("style", ["push", "pull"])


@styles
@staged()
def test_members_share_queues_and_take_over_from_one_that_dies(stage, style):
    stage.create_topic()
    producer = stage.producer()
    survivor = stage.consumer(style)
    wait_until_shared([survivor], QUEUES)
    # All deaths look alike to the server, and a Go process costs the least.
    victim = stage.consumer(style, driver=stage.own_driver(GO))
    members, rounds = [survivor, victim], itertools.count()
    wait_until_shared(members, QUEUES)

    def each_reads_its_share():
        """One that is slow to let go of a queue may take the first messages from the other."""
        messages = spread(f"early-{next(rounds)}", QUEUES)
        producer.send(messages)
        wait_for_all(members, messages)
        return all(it.queues <= {each.queue for each in it.received} for it in members)

    survivor.wait_until(each_reads_its_share, "each member to read its share")
    victim.driver.kill()
    late = spread("late", QUEUES, each=3)
    producer.send(late)

    survivor.wait_for(late)
    assert len(survivor.queues) == QUEUES


@styles
@staged()
def test_a_broadcast_reaches_every_member(stage, style):
    stage.create_topic()
    members = [stage.consumer(style, broadcast=True) for _ in range(2)]
    messages = spread("news", QUEUES, each=2)

    stage.producer().send(messages)

    for member in members:
        assert bodies(member.wait_for(messages)) == bodies(messages)


@styles
@staged()
def test_tags_filter(stage, style):
    stage.create_topic(queues=1)
    # More in a row than one pull looks at, and two tags whose Java hashes are the same.
    tags = ["Aa", "BB", "", *["other"] * 100, "red", "redder", "Aa"]
    plain = spread("tagged", 1, each=len(tags))
    messages = [it._replace(tag=tag) for it, tag in zip(plain, tags, strict=True)]
    wanted = [message for message in messages if message.tag in ("Aa", "red")]

    stage.producer().send(messages, "batch")

    assert bodies(stage.consumer(style, tags="Aa || red").wait_for(wanted)) == bodies(wanted)


# Go's pull consumer calls its SQL92 a tag, which only Corewood sees through.
@pytest.mark.parametrize("style", ["push", pytest.param("pull", marks=pytest.mark.corewood_only)])
@staged()
def test_sql_filters(stage, style):
    stage.create_topic(queues=1)
    cases = [
        (True, "red", {"price": "10", "region": "eu"}),
        (False, "red", {"price": "9", "region": "eu"}),
        (False, "red", {"price": "dear"}),
        (False, "red", {}),
        (False, "", {"price": "10"}),
        *[(False, "green", {"price": "10"})] * 100,
        (False, "blue", {"price": "50", "region": "us"}),
        (True, "blue", {"price": "100"}),
    ]
    plain = spread("priced", 1, each=len(cases))
    messages = [
        it._replace(tag=tag, properties=properties)
        for it, (_, tag, properties) in zip(plain, cases, strict=True)
    ]
    wanted = list(itertools.compress(messages, (case[0] for case in cases)))
    sql = "TAGS IN ('red', 'blue') AND price BETWEEN 10 AND 100"
    sql += " AND (region IS NULL OR region <> 'us')"

    stage.producer().send(messages, "batch")

    assert bodies(stage.consumer(style, sql=sql).wait_for(wanted)) == bodies(wanted)


@pytest.mark.lengthy
@styles
@staged()
def test_a_group_goes_on_from_its_stored_offsets(stage, style):
    stage.create_topic()
    producer = stage.producer()
    early, late = spread("early", QUEUES, each=2), spread("late", QUEUES, each=2)
    producer.send(early)
    first = stage.consumer(style)
    first.wait_for(early)
    stage.wait_until_stored(first)
    first.stop()

    producer.send(late)

    assert bodies(stage.consumer(style).wait_for(late)) == bodies(late)


# RocketMQ starts a new group at 0, whatever it asks for, while a queue's beginning is in memory.
@pytest.mark.corewood_only
@styles
@staged()
def test_starting_from_the_last(stage, style):
    stage.create_topic(queues=1)
    producer = stage.producer()
    producer.send(spread("old", 1, each=3))
    consumer = stage.consumer(style, start="last")
    numbers = itertools.count()

    def has_begun():
        """Nothing tells when it has looked up the end."""
        producer.send(spread(f"new-{next(numbers)}", 1))
        time.sleep(0.2)
        return bool(consumer.received)

    consumer.wait_until(has_begun, "a new message")

    assert all(body.startswith(b"new") for body in bodies(consumer.received))


@pytest.mark.corewood_only
@styles
@staged()
def test_starting_from_a_time(stage, style):
    stage.create_topic()
    producer, new = stage.producer(), spread("new", QUEUES, each=2)
    producer.send(spread("old", QUEUES, each=2))
    second = int(time.time()) + 1
    producer.wait_until(lambda: time.time() > second, "the next second")
    producer.send(new)

    consumer = stage.consumer(style, start="time", start_second=second)

    assert bodies(consumer.wait_for(new)) == bodies(new)
