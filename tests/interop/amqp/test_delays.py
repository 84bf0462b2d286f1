"""Exchanges of the type x-delayed-message. RabbitMQ has them only with a plugin of others."""

import time

import pytest
from pika import spec
from pika.exceptions import UnroutableError

from amqp.channel import PRECONDITION_FAILED, texts
from amqp.stage import on_one_node, with_each_queue
from harness.topic import unique

pytestmark = pytest.mark.corewood_only

DELAYED = "x-delayed-message"
DAY_MS = 86_400_000


@with_each_queue
def test_messages_come_when_they_are_due(stage):
    exchange, channel = stage.exchange(DELAYED, x_delayed_type="topic"), stage.channel()
    consumers = [stage.channel().consumer(stage.bound(exchange, key)) for key in ("a.*", "#")]
    channel.publish(exchange, "a.b", "tomorrow", headers={"x-delay": DAY_MS})
    channel.publish(exchange, "a.b", "without")
    channel.publish(exchange, "a.b", "negative", headers={"x-delay": -5})
    began = time.monotonic()
    channel.publish(exchange, "a.b", "soon", headers={"x-delay": 300, "mine": 1}, message_id="id")
    channel.publish(exchange, "a.b", "later", headers={"x-delay": 900})

    for count, seconds in ((3, 0.299), (4, 0.899)):
        consumers[0].wait_for(count)
        assert time.monotonic() - began >= seconds

    for consumer in consumers:
        got = consumer.wait_for(4)
        assert texts(got) == ["without", "negative", "soon", "later"]
        method, properties = got[2].method, got[2].properties
        assert (method.exchange, method.routing_key, properties.message_id) == (
            exchange,
            "a.b",
            "id",
        )
        assert got[2].headers["mine"] == 1


@with_each_queue
def test_a_message_is_routed_when_it_is_published(stage):
    exchange, channel = stage.exchange(DELAYED, x_delayed_type="direct"), stage.channel()
    queue = stage.bound(exchange, "key")

    channel.publish(exchange, "key", "routed", mandatory=True, headers={"x-delay": 500})
    channel.queue_unbind(queue, exchange, "key")
    with pytest.raises(UnroutableError):
        channel.publish(exchange, "key", "returned", mandatory=True, headers={"x-delay": 500})

    assert texts(channel.take(queue)) == ["routed"]


@with_each_queue
def test_other_exchanges_ignore_the_header(stage):
    queue, channel = stage.queue(), stage.channel()

    channel.send(queue, "at once", headers={"x-delay": DAY_MS})

    assert channel.get(queue).headers == {"x-delay": DAY_MS}


@on_one_node
@pytest.mark.parametrize(
    "arguments", [{}, {"x-delayed-type": "odd"}, {"x-delayed-type": DELAYED}], ids=str
)
def test_the_exchange_needs_a_type_to_route_by(stage, arguments):
    channel = stage.channel()

    with channel.refusal(PRECONDITION_FAILED, spec.Exchange.Declare):
        channel.exchange_declare(unique("exchange"), DELAYED, arguments=arguments)


@on_one_node
def test_a_delay_of_over_a_year_is_refused(stage):
    exchange, channel = stage.exchange(DELAYED, x_delayed_type="fanout"), stage.channel()
    stage.bound(exchange)
    channel.publish(exchange, "", "taken", headers={"x-delay": 364 * DAY_MS})

    with channel.refusal(PRECONDITION_FAILED, spec.Basic.Publish):
        channel.publish(exchange, "", "refused", headers={"x-delay": 367 * DAY_MS})
