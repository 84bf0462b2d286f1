"""Half messages, and the server's checks on them."""

import pytest

from rocketmq.messages import bodies, half
from rocketmq.stage import QUEUES, staged


@staged()
def test_only_what_is_committed_is_delivered(stage):
    stage.create_topic(queues=1)
    producer, consumer = stage.producer(transactional=True), stage.consumer("pull")
    producer.answer_checks()
    outcomes = ("rollback", "commit", "commit", "rollback", "commit")
    messages = [half(f"{it}-{number}", it) for number, it in enumerate(outcomes)]

    receipts = producer.send(messages)

    kept = [number for number, outcome in enumerate(outcomes) if outcome == "commit"]
    deliveries = consumer.wait_for(messages[number] for number in kept)
    assert_each_once(stage, deliveries, [messages[number] for number in kept])
    by_body = {each.body: each for each in deliveries}
    for number in kept:
        message, delivery = messages[number], by_body[messages[number].body]
        assert (delivery.id, delivery.topic) == (receipts[number].id, stage.topic)
        wanted = {"KEYS": message.keys, "TAGS": message.tag, **message.properties}
        assert delivery.properties.items() >= wanted.items()


@staged()
def test_a_silent_producer_is_asked_until_it_answers(stage):
    stage.create_topic(queues=1)
    producer, consumer = stage.producer(transactional=True), stage.consumer("pull")
    silent = [half(outcome, outcome, silent=True) for outcome in ("rollback", "commit")]
    meanwhile, afterwards = half("meanwhile", "commit"), half("afterwards", "commit")

    receipts = producer.send(silent)
    producer.wait_for_checks(silent, "ignored")
    producer.send([meanwhile])

    assert_each_once(stage, consumer.wait_for([meanwhile]), [meanwhile])
    asked = {each.body: each for each in list(producer.checks["ignored"])}
    for message, receipt in zip(silent, receipts, strict=True):
        check, wanted = asked[message.body], {"UNIQ_KEY": receipt.id, "KEYS": message.keys}
        assert check.topic == stage.topic
        assert check.properties.items() >= wanted.items()

    producer.answer_checks()
    producer.wait_for_checks(silent, "answered")
    producer.send([afterwards])

    kept = [meanwhile, silent[1], afterwards]
    assert_each_once(stage, consumer.wait_for(kept), kept)


@staged()
def test_another_producer_of_the_group_is_asked(stage):
    stage.create_topic()
    silent = leave_undecided(stage)

    assert_decided_by_a_successor(stage, silent)


@pytest.mark.lengthy
@staged(nodes=[1], private=True)
def test_half_messages_outlast_a_crash(stage):
    stage.create_topic()
    silent = leave_undecided(stage)

    stage.server.crash_and_restart()

    assert_decided_by_a_successor(stage, silent)


def leave_undecided(stage):
    """A producer sends a commit and a rollback to every queue, and stops before it says which."""
    outcomes = ["rollback"] * QUEUES + ["commit"] * QUEUES
    silent = [half(f"{it}-{number}", it, silent=True) for number, it in enumerate(outcomes)]
    producer = stage.producer(transactional=True)
    producer.send(silent)
    producer.stop()
    return silent


def assert_decided_by_a_successor(stage, silent):
    successor = stage.producer(transactional=True)
    successor.answer_checks()
    # A producer talks to no broker before it has sent something.
    first = half("first", "commit")
    successor.send([first])
    successor.wait_for_checks(silent, "answered")
    last = [half(f"last-{number}", "commit") for number in range(QUEUES)]
    successor.send(last)

    kept = [first, *silent[QUEUES:], *last]
    assert_each_once(stage, stage.consumer("pull").wait_for(kept), kept)


def assert_each_once(stage, deliveries, messages):
    found = bodies(deliveries)
    # RocketMQ stores a message again for each commit, and a check can cross with the first.
    assert (sorted(set(found)) if stage.server.is_reference else found) == bodies(messages)
