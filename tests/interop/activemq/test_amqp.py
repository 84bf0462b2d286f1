"""Destinations are AMQP's queues and routing keys."""

import time

import pytest

from activemq.jms import END
from activemq.messages import Message, bodies
from activemq.stage import name_of, new_queue, new_topic, staged
from amqp.channel import table, texts
from harness.topic import unique

pytestmark = pytest.mark.corewood_only


@staged(["6"])
def test_a_topic_is_a_routing_key(stage):
    topic, queue, channel = new_topic(), unique("queue"), stage.amqp()
    channel.queue_declare(queue)
    channel.queue_bind(queue, "amq.topic", f"{name_of(topic)}.jms.#")
    consumer = stage.session().consumer(f"{topic}.amqp.>")
    headers = {"number": 7, "flag": True, "name": "größe"}

    stage.admin.send(f"{topic}.jms.a", "größe", properties=headers, correlation_id="call")
    for content_type in ("text/plain", None):
        key = f"{name_of(topic)}.amqp.a"
        channel.publish("amq.topic", key, "größe", headers=headers, content_type=content_type)

    (got,) = channel.take(queue)
    assert (got.text, got.method.routing_key) == ("größe", f"{name_of(topic)}.jms.a")
    assert got.properties.correlation_id == "call"
    assert got.headers.items() >= headers.items()
    assert [(it.body, it.destination, it.properties) for it in consumer.take(2)] == [
        (body, f"{topic}.amqp.a", headers) for body in ("größe", "größe".encode())
    ]


@staged(["6"])
def test_a_durable_subscription_is_a_queue(stage):
    topic, client = new_topic(), unique("client")
    stage.session(options={"clientID": client}).consumer(topic, None, "news").close()

    stage.admin.send(topic, "kept")

    assert texts(stage.amqp().take(f"subscription://{client}/news")) == ["kept"]


@staged(["6"])
def test_a_queue_keeps_its_own_dead_letter_exchange(stage):
    queue, grave, channel = new_queue(), new_queue(), stage.amqp()
    channel.queue_declare(name_of(grave), durable=True)
    arguments = table(x_dead_letter_exchange="", x_dead_letter_routing_key=name_of(grave))
    channel.queue_declare(name_of(queue), durable=True, arguments=arguments)

    stage.admin.send(queue, Message("expired", time_to_live=200), END)
    time.sleep(0.3)

    assert stage.admin.consumer(queue).until_end() == []
    assert bodies(stage.admin.consumer(grave).take()) == ["expired"]
