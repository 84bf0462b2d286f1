"""A Kafka client reads what a RocketMQ client has written, and the reverse."""

import pytest

from contract import Record
from harness import samples
from harness.clients import FRANZ_GO
from harness.driver import Driver
from harness.paths import CACHE, INTEROP
from harness.tools import run
from harness.topic import Topic, unique
from rocketmq.messages import Message, bodies, half
from rocketmq.stage import staged

pytestmark = pytest.mark.corewood_only

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


def kafka_client(stage):
    driver = Driver(FRANZ_GO, stage.server.kafka.address)
    stage.callback(driver.stop)
    return driver


@staged()
def test_kafka_reads_what_rocketmq_writes(stage):
    topic = stage.create_topic(queues=1)
    plain = Message(samples.NOT_UTF_8, "order-1", "paid", properties={"größe": "大"})
    large = plain._replace(body=samples.text(100_000))
    batch = [plain._replace(body=b"batch %d" % number, keys=f"key-{number}") for number in range(2)]
    delayed, committed = plain._replace(body=b"delayed", delay_level=1), half("kept", "commit")
    producer, transactional = stage.producer(), stage.producer(transactional=True)
    transactional.answer_checks()

    receipts = producer.send([plain, large, Message(b"bare")])
    producer.send(batch, "batch")
    transactional.send([half("dropped", "rollback"), committed])
    producer.send([delayed])

    messages = [plain, large, Message(b"bare"), *batch, committed, delayed]
    records = {it.value: it for it in kafka_client(stage).consume(topic, len(messages))}
    assert sorted(records) == bodies(messages)
    for message in messages:
        record, tag = records[message.body], message.tag.encode() or None
        assert record.key == (message.keys.encode() or None)
        assert dict(record.headers).get("TAGS") == tag
        assert {(name, it.encode()) for name, it in message.properties.items()} <= {*record.headers}
    for message, receipt in zip(messages, receipts, strict=False):
        record = records[message.body]
        assert (dict(record.headers)["UNIQ_KEY"].decode(), record.offset) == receipt[::2]


@staged()
def test_rocketmq_reads_what_kafka_writes(stage):
    topic, kafka = stage.create_topic(queues=1), kafka_client(stage)
    sent = []
    for codec in CODECS:
        headers = (("TAGS", codec.encode()), ("größe", "大".encode()))
        values = [f"{codec} {number} ".encode() + samples.text(10_000) for number in range(3)]
        records = [Record(0, b"key", value, headers, samples.START_MS) for value in values]
        kafka.produce(topic, records, codec)
        sent += records

    deliveries = stage.consumer("pull").wait_for_count(len(sent))

    assert [(it.offset, it.body) for it in deliveries] == list(enumerate(it.value for it in sent))
    for delivery, record in zip(deliveries, sent, strict=True):
        wanted = {"KEYS": "key"} | {name: value.decode() for name, value in record.headers}
        assert delivery.properties.items() >= wanted.items()
        assert delivery.stored_at == record.timestamp
    assert len({each.id for each in deliveries}) == len(sent)
    filtered = stage.consumer(group=unique("group"), tags=CODECS[-1]).wait_for_count(3)
    assert {each.receipt for each in filtered} == {each.receipt for each in deliveries[-3:]}


@staged()
def test_rocketmq_reads_only_what_kafka_commits(stage):
    stage.create_topic(queues=1)
    consumer = stage.consumer("pull")
    python, script = (
        CACHE / "confluent-kafka-2.14/bin/python",
        INTEROP / "drivers/python/transact.py",
    )
    steps = ("a", "b", "commit", "c", "abort", "d", "commit")

    run(python, script, stage.server.kafka.address, stage.topic, unique("transaction"), *steps)

    assert [each.body for each in consumer.wait_for([Message(b"d")])] == [b"a", b"b", b"d"]


@staged(nodes=[1])
def test_a_dot_in_a_topic_is_a_percent_sign(stage):
    topic = Topic(stage.server.kafka, name=f"shop.{stage.topic}").create()
    kafka, name = kafka_client(stage), f"shop%{stage.topic}"

    kafka.produce(topic, [Record(0, None, b"from Kafka")])
    stage.producer(topic=name).send([Message(b"from RocketMQ")])

    both = [b"from Kafka", b"from RocketMQ"]
    assert [record.value for record in kafka.consume(topic, 2)] == both
    assert bodies(stage.consumer(topic=name).wait_for_count(2)) == both
