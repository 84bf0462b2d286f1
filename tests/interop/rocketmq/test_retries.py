"""What a consumer fails at comes again, and in the end goes to the group's dead-letter topic."""

import itertools

import pytest

from harness.topic import unique
from rocketmq.messages import Message, bodies
from rocketmq.stage import staged

ALWAYS = 1000


def failing(label, times):
    return Message(label.encode(), keys="key", tag="tag", properties={"failures": str(times)})


def pauses_ms(deliveries):
    return [late.received_at - early.received_at for early, late in itertools.pairwise(deliveries)]


def assert_dead_letter(stage, message, receipt):
    topic = f"%DLQ%{stage.group}"
    stage.server.wait_for_route(topic)
    # A push consumer would take the name of the topic from the message's properties.
    letter, *_ = stage.consumer("pull", topic=topic, group=unique("group")).wait_for([message])
    assert letter.id == receipt.id
    wanted = {"KEYS": "key", "TAGS": "tag", **message.properties}
    assert letter.properties.items() >= wanted.items()
    return letter


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "back_off_ms",
    [
        pytest.param([10_000], id="10s"),
        pytest.param([10_000, 30_000], id="30s", marks=pytest.mark.slow),
    ],
)
@staged()
def test_retries_back_off_and_end_in_the_dead_letter_topic(stage, back_off_ms):
    stage.create_topic(queues=1)
    poison, retries = failing("poison", ALWAYS), len(back_off_ms)
    (receipt,) = stage.producer().send([poison])

    consumer = stage.consumer(retries_max=retries)

    deliveries = consumer.wait_for_tries(poison, 1 + retries)
    letter = assert_dead_letter(stage, poison, receipt)
    assert letter.properties["RETRY_TOPIC"] == stage.topic
    assert [each.retries for each in consumer.tries(poison)] == list(range(1 + retries))
    assert {(each.id, each.topic) for each in deliveries} == {(receipt.id, stage.topic)}
    for pause_ms, least_ms in zip(pauses_ms(deliveries), back_off_ms, strict=True):
        assert pause_ms >= least_ms


@staged()
def test_a_retry_can_succeed_and_repeats_no_other(stage):
    stage.create_topic(queues=1)
    shaky, sound = failing("shaky", 2), failing("sound", 0)
    stage.producer().send([shaky, sound])

    consumer = stage.consumer(tags="tag", retry_level=1)

    tries = consumer.wait_for_tries(shaky, 3)
    assert bodies(consumer.wait_for([sound])).count(sound.body) == 1
    assert [each.retries for each in tries] == [0, 1, 2]
    assert min(pauses_ms(tries)) >= 1000
    assert all(each.properties["KEYS"] == "key" for each in tries)


@staged()
def test_an_orderly_consumer_gives_up_and_goes_on(stage):
    stage.create_topic(queues=1)
    poison, sound = failing("poison", ALWAYS), failing("sound", 0)
    receipt, _ = stage.producer().send([poison, sound])

    *tries, last = stage.consumer("orderly", retries_max=2).wait_for([sound])

    assert last.body == sound.body
    assert len(tries) >= 3
    assert_dead_letter(stage, poison, receipt)
