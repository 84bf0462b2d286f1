"""A Kafka client reads what an AMQP client has published, and the reverse."""

import pytest
from pika import spec
from pika.exceptions import NackError

from amqp.channel import PRECONDITION_FAILED, RESOURCE_ERROR, marked, table, texts
from amqp.servers import OTHER_VHOST
from amqp.stage import on_one_node, staged, with_each_queue
from contract import Record
from harness import samples
from harness.clients import FRANZ_GO
from harness.driver import Driver
from harness.paths import CACHE, INTEROP
from harness.tools import run
from harness.topic import Topic, unique

pytestmark = pytest.mark.corewood_only

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


def kafka_client(stage):
    driver = Driver(FRANZ_GO, stage.server.kafka.address)
    stage.callback(driver.stop)
    return driver


def new_topic(stage, partitions=1, settings=None):
    return Topic(stage.server.kafka, partitions).create(settings)


def records(*values, partition=0):
    return [Record(partition, None, value.encode()) for value in values]


@staged()
@pytest.mark.parametrize("first", ["queue", "topic"])
def test_kafka_reads_what_amqp_publishes(stage, first):
    exchange, channel = stage.exchange("topic"), stage.channel()
    topic = new_topic(stage) if first == "topic" else Topic(stage.server.kafka, name=stage.queue())
    channel.queue_bind(topic.name, exchange, "#")
    properties = {"content_type": "text/plain", "reply_to": "replies"}

    channel.publish(exchange, "a.b", samples.NOT_UTF_8, headers={"größe": "大"}, **properties)
    channel.publish(exchange, "c", b"", headers={"number": -12, "flag": True})
    channel.send(topic.name, samples.text(300_000), delivery_mode=None)

    texty, typed, bare = kafka_client(stage).consume(topic, 3)
    assert [(it.offset, it.key, it.value) for it in (texty, typed, bare)] == [
        (0, b"a.b", samples.NOT_UTF_8),
        (1, b"c", b""),
        (2, topic.name.encode(), samples.text(300_000)),
    ]
    assert dict(texty.headers) == {
        "größe": "大".encode(),
        "corewood-exchange": exchange.encode(),
        "corewood-content-type": b"text/plain",
        "corewood-reply-to": b"replies",
        "corewood-delivery-mode": b"2",
    }
    headers = dict(typed.headers)
    assert (headers["number"], headers["flag"]) == (b"-12", b"true")
    assert "corewood-types" in headers


@staged()
@pytest.mark.parametrize("first", ["queue", "topic"])
def test_amqp_is_pushed_what_kafka_writes(stage, first):
    topic = new_topic(stage) if first == "topic" else Topic(stage.server.kafka, name=stage.queue())
    kafka, consumer, sent = kafka_client(stage), stage.channel().consumer(topic.name), []

    for codec in CODECS:
        values = [f"{codec} {number} ".encode() + samples.text(10_000) for number in range(3)]
        batch = [Record(0, codec.encode(), it, (("größe", "大".encode()),)) for it in values]
        kafka.produce(topic, batch, codec)
        sent += batch
        consumer.wait_for(len(sent))

    got = [(it.method.routing_key.encode(), it.body, it.headers) for it in consumer.received]
    assert got == [(it.key, it.value, {"größe": "大"}) for it in sent]


@on_one_node
def test_records_that_amqp_could_not_have_sent(stage):
    topic, keys = new_topic(stage), [None, b"\xff", b"k" * 256, b"k" * 255]
    sent = [Record(0, key, b"value") for key in keys]
    sent += [
        Record(0, b"key", None),
        Record(0, b"key", b"", (("corewood-types", b"\xff?"), ("a", b"1"))),
    ]
    sent += [Record(0, b"key", b"", (("n" * 300, b"long"), ("corewood-priority", b"high")))]

    kafka_client(stage).produce(topic, sent)

    got = stage.channel().consumer(topic.name).wait_for(len(sent))
    assert [it.method.routing_key for it in got] == [*[topic.name] * 3, "k" * 255, *["key"] * 3]
    assert [it.body for it in got] == [it.value or b"" for it in sent]


@on_one_node
def test_a_record_that_kafka_copies_is_the_same_message(stage):
    source, copy, kafka, channel = (
        new_topic(stage),
        new_topic(stage),
        kafka_client(stage),
        stage.channel(),
    )
    headers = {"number": 1, "table": {"list": [True, "two"]}, "bytes": b"\xff"}
    channel.send(source.name, "body", headers=headers, priority=3, timestamp=1_600_000_000)

    kafka.produce(copy, kafka.consume(source, 1))

    (original,), (copied,) = channel.take(source.name), channel.take(copy.name)
    assert vars(copied.properties) == vars(original.properties)
    assert (copied.text, copied.headers) == ("body", headers)


@with_each_queue
def test_copies_and_dead_letters_reach_topics_that_have_been_used_as_queues(stage):
    copies, graves, channel = new_topic(stage), new_topic(stage), stage.channel()
    queue = stage.queue(x_dead_letter_exchange="", x_dead_letter_routing_key=graves.name)
    for topic in (copies, graves):
        channel.send(topic.name, "first")
    channel.send(queue, "body", headers={"BCC": [copies.name]})

    channel.basic_reject(channel.get(queue).tag, requeue=False)

    kafka = kafka_client(stage)
    (_, copy), (_, letter) = kafka.consume(copies, 2), kafka.consume(graves, 2)
    assert (copy.value, letter.value) == (b"body", b"body")
    assert dict(letter.headers)["x-first-death-queue"] == queue.encode()


@staged()
def test_a_consumer_gets_every_partition(stage):
    topic, kafka = new_topic(stage, partitions=6), kafka_client(stage)

    def produce(numbers):
        each = (records(*(f"{p} {n}" for n in numbers), partition=p) for p in range(6))
        kafka.produce(topic, [record for batch in each for record in batch], "lz4")

    produce(range(5))
    channel = stage.channel()
    assert channel.inspect(topic.name).message_count == 30
    consumer = channel.consumer(topic.name, prefetch=4)
    produce(range(5, 10))
    for tag in range(1, 61):
        assert len(consumer.wait_for(tag)) < tag + 4
        channel.basic_ack(tag)

    got = [tuple(map(int, text.split())) for text in texts(consumer.so_far())]
    assert sorted(got, key=lambda it: it[0]) == [(p, n) for p in range(6) for n in range(10)]
    channel.close()
    stage.admin.send(topic.name, "published")
    kafka.produce(topic, records("last", partition=5))
    assert topic.end_offsets() == [11, 10, 10, 10, 10, 11]
    assert sorted(marked(stage.admin.drain(topic.name))) == ["last", "published"]


@staged()
def test_only_what_kafka_commits_is_delivered(stage):
    topic = new_topic(stage)
    consumer = stage.channel().consumer(topic.name)
    program = (CACHE / "confluent-kafka-2.14/bin/python", INTEROP / "drivers/python/transact.py")
    steps = ("a", "b", "commit", "c", "abort", "d", "commit", "open")

    run(*program, stage.server.kafka.address, topic.name, unique("transaction"), *steps)

    consumer.wait_for(3)
    consumer.channel.basic_nack(3, multiple=True, requeue=True)
    consumer.wait_for(6)
    assert marked(consumer.so_far()) == ["a", "b", "d", "a*", "b*", "d*"]


@staged()
def test_consuming_a_topic_deletes_nothing(stage):
    topic, kafka, channel = new_topic(stage), kafka_client(stage), stage.channel()
    kafka.produce(topic, records(*"abcd"))
    channel.queue_declare(topic.name, durable=True)

    channel.basic_ack(channel.get(topic.name).tag)
    channel.basic_reject(channel.get(topic.name).tag, requeue=False)
    assert channel.queue_purge(topic.name).method.message_count == 2
    assert channel.get(topic.name) is None
    channel.queue_delete(topic.name)

    assert (topic.start_offsets(), topic.end_offsets()) == ([0], [4])
    assert [it.value for it in kafka.consume(topic, 4)] == [b"a", b"b", b"c", b"d"]


@staged()
def test_a_queue_and_its_own_topic_go_together(stage):
    queue, kafka = stage.queue(), kafka_client(stage)
    assert queue in kafka.list_topics()

    stage.admin.queue_delete(queue)

    stage.admin.wait_until(lambda: queue not in kafka.list_topics(), "the topic to go")


@staged()
def test_deleting_a_topic_cancels_its_consumers(stage):
    topic = new_topic(stage)
    consumer = stage.channel().consumer(topic.name)

    kafka_client(stage).delete_topic(topic)

    consumer.wait_until_cancelled()
    consumer.channel.wait_until_gone(topic.name)


@staged()
def test_a_temporary_queue_hides_a_topic_while_it_lasts(stage):
    topic, channel = new_topic(stage), stage.channel()
    kafka_client(stage).produce(topic, records("record"))

    channel.queue_declare(topic.name, durable=False)
    channel.send(topic.name, "message")

    assert texts(channel.drain(topic.name)) == ["message"]
    channel.queue_delete(topic.name)
    assert texts(channel.drain(topic.name)) == ["record"]


@on_one_node
def test_what_a_topic_cannot_be(stage):
    topic, first = new_topic(stage, settings={"max.message.bytes": "10000"}), stage.channel()

    for arguments in (table(x_max_priority=5), table(x_max_length=5)):
        channel = first.sibling()
        with channel.refusal(PRECONDITION_FAILED, spec.Queue.Declare):
            channel.queue_declare(topic.name, durable=True, arguments=arguments)
    with pytest.raises(NackError):
        first.send(topic.name, bytes(10_001))
    channel = stage.channel(confirms=False)
    with channel.refusal(RESOURCE_ERROR, spec.Basic.Publish):
        channel.send(topic.name, bytes(10_001))

    assert not stage.channel(virtual_host=OTHER_VHOST).has_queue(topic.name)
    assert topic.end_offsets() == [0]
