"""Every way to send, and what arrives."""

import pytest

from harness import samples
from harness.topic import Topic, unique
from rocketmq.driver import JAVA
from rocketmq.messages import Message, bodies, now_ms, spread
from rocketmq.stage import QUEUES, staged


def described(label, number):
    return Message(
        f"{label} {number} ".encode() + samples.NOT_UTF_8,
        keys=f"order-{number} customer-7",
        tag=label,
        flag=number,
        properties={"größe": f"大 {number}", "quoted": '"a" \\ b=c'},
    )


def assert_intact(deliveries, messages):
    assert bodies(deliveries) == bodies(messages)
    by_body = {each.body: each for each in deliveries}
    for message in messages:
        delivery = by_body[message.body]
        wanted = {"KEYS": message.keys, "TAGS": message.tag, **message.properties}
        assert {name: delivery.properties.get(name, "") for name in wanted} == wanted
        assert (delivery.flag, delivery.retries) == (message.flag, 0)


@staged()
def test_each_mode_keeps_keys_tags_properties_and_ids(stage):
    stage.create_topic()
    producer, began = stage.producer(), now_ms()
    modes = ("sync", "async", "one-way", "batch")
    sent = {mode: [described(mode, number) for number in range(6)] for mode in modes}
    everything = [message for mode in modes for message in sent[mode]]

    receipts = {mode: producer.send(sent[mode], mode) for mode in modes}
    deliveries = stage.consumer().wait_for(everything)

    assert_intact(deliveries, everything)
    found = {each.body: each.receipt for each in deliveries}
    for mode in ("sync", "async"):
        assert [found[message.body] for message in sent[mode]] == receipts[mode]
    assert len({receipt.queue for receipt in receipts["sync"]}) == QUEUES
    (batch,) = receipts["batch"]
    places = [(batch.queue, batch.offset + number) for number in range(6)]
    assert [found[message.body][1:] for message in sent["batch"]] == places
    for each in deliveries:
        assert each.topic == stage.topic
        assert began <= each.born_at <= each.received_at
        assert began <= each.stored_at <= each.received_at

    assert len({each.id for each in deliveries}) == len(everything)
    again = stage.consumer("pull", group=unique("group")).wait_for(everything)
    assert_intact(again, everything)
    assert {each.body: each.receipt for each in again} == found


@staged()
def test_large_bodies_are_compressed_and_restored(stage):
    stage.create_topic()
    codecs = ("zlib", "lz4", "zstd") if stage.client == JAVA else ("zlib",)
    sent = []
    for codec in codecs:
        texts = [samples.text(size) for size in (10_000, 900_000)]
        messages = [Message(codec.encode() + text, tag=codec) for text in texts]
        stage.producer(codec=codec).send(messages)
        sent += messages

    assert_intact(stage.consumer().wait_for(sent), sent)


@staged()
def test_a_topic_is_created_on_first_use(stage):
    messages = spread("first", QUEUES)

    receipts = stage.producer().send(messages)

    stage.server.wait_for_route(stage.topic)
    assert [it.queue for it in receipts] == [str(it) for it in stage.server.route(stage.topic)]
    assert bodies(stage.consumer().wait_for(messages)) == bodies(messages)


@pytest.mark.corewood_only
@staged()
def test_a_client_creates_a_topic(stage):
    name = unique("topic")
    stage.create_topic(queues=1)
    producer = stage.producer(topic=name)

    producer.create_topic(queues=6, beside=stage.topic)

    assert Topic(stage.server.kafka, 6, name).end_offsets() == [0] * 6
    assert len({receipt.queue for receipt in producer.send(spread("sent", 6))}) == 6


@pytest.mark.corewood_only
@pytest.mark.parametrize(
    ("flush", "replication"), [("sync", "async"), ("async", "sync"), ("async", "async")]
)
@staged()
def test_a_topic_chooses_how_it_flushes_and_replicates(stage, flush, replication):
    stage.create_topic(1, {"flush.mode": flush, "replication.mode": replication})
    messages = spread("sent", 1, each=10)

    receipts = stage.producer().send(messages)

    assert [receipt.offset for receipt in receipts] == list(range(10))
    assert [each.receipt for each in stage.consumer("pull").wait_for(messages)] == receipts
