"""Selectors on queues, subscriptions and browsers."""

import pytest

from activemq.jms import END
from activemq.messages import Message, Typed, bodies, marked, numbers
from activemq.stage import new_queue, new_topic, staged

MESSAGES = [
    Message("a", {"colour": "red", "size": 1, "rare": True, "code": "a_b"}, type="car"),
    Message("b", {"colour": "blue", "size": Typed("Long", "20"), "rare": False, "code": "axb"}),
    Message("c", {"colour": "it's", "size": 2.5}, correlation_id="call"),
    Message("d", {"size": Typed("Byte", "-3"), "JMSXGroupID": "g"}),
    Message("e", {"size": "20"}, persistent=False),
]
SELECTED = {
    "colour = 'red'": "a",
    "colour <> 'red'": "bc",
    "NOT (colour = 'red')": "bc",
    "colour = 'it''s'": "c",
    "Colour = 'red'": "",
    "colour IS NULL": "de",
    "colour is not null and size > 2": "bc",
    "colour = 'red' OR size < 0": "ad",
    "colour IN ('red', 'blue')": "ab",
    "colour NOT IN ('red', 'blue')": "c",
    "colour LIKE '%e%'": "ab",
    "colour NOT LIKE 'r_d'": "bc",
    "code LIKE 'a!_b' ESCAPE '!'": "a",
    "size = 20": "b",
    "size = 2.5": "c",
    "size = '20'": "e",
    "size BETWEEN 1 AND 2.5": "ac",
    "size >= 2E1": "b",
    "colour IS NOT NULL AND size NOT BETWEEN 1 AND 3": "b",
    "colour IS NOT NULL AND size * 2 + 1 = 41": "b",
    "colour IS NOT NULL AND -size / 2 < -1": "bc",
    "rare": "a",
    "NOT rare": "b",
    "rare = FALSE": "b",
    "missing = 1 OR TRUE": "abcde",
    "JMSType = 'car'": "a",
    "JMSCorrelationID = 'call'": "c",
    "JMSDeliveryMode = 'NON_PERSISTENT'": "e",
    "JMSPriority = 4 AND JMSTimestamp > 0 AND JMSMessageID LIKE 'ID:%'": "abcde",
    "JMSXGroupID = 'g'": "d",
}


def letters(deliveries):
    return "".join(sorted(bodies(deliveries)))


@staged()
def test_selectors_of_browsers(stage):
    queue = new_queue()
    stage.admin.send(queue, *MESSAGES)

    assert {it: letters(stage.admin.browse(queue, it)) for it in SELECTED} == SELECTED


@staged()
def test_selectors_of_subscribers(stage):
    topic, session = new_topic(), stage.session()
    consumers = {it: session.consumer(topic, f"JMSPriority = 0 OR ({it})") for it in SELECTED}

    stage.admin.send(topic, *MESSAGES, END)

    assert {it: letters(consumer.until_end()) for it, consumer in consumers.items()} == SELECTED


@staged()
@pytest.mark.parametrize("prefetch", [0, 2])
def test_what_a_selector_passes_over_stays_for_others(stage, prefetch):
    queue, session = new_queue(), stage.session(options={"prefetchPolicy.all": prefetch})
    stage.admin.send(queue, *(Message(str(it), {"rest": it % 3}) for it in range(18)))

    for rest in (2, 0):
        assert marked(session.consumer(queue, f"rest = {rest}").take(6)) == numbers(rest, 18, 3)

    assert marked(stage.drain(queue)) == numbers(1, 18, 3)


@pytest.mark.corewood_only
@pytest.mark.lengthy
@staged(["6"])
def test_a_rare_message_is_found_behind_many(stage):
    """ActiveMQ looks no further than a page of 200."""
    queue, producer = new_queue(), stage.session(options={"useAsyncSend": True})

    producer.send(queue, *numbers(10_000), Message("rare", {"rare": True}))

    assert bodies(stage.session().consumer(queue, "rare").take()) == ["rare"]
    assert bodies(stage.session().consumer(queue).take(100)) == numbers(100)
