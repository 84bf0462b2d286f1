"""AMQP's messages, queues, exchanges and bindings."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import pika
import pytest
from pika.exceptions import ChannelClosedByBroker

from formats.server import Server
from formats.sides import wait_for_snapshot
from harness.topic import Topic
from harness.waiting import wait_until

HEADERS = {
    **{"text": "a", "number": 7, "long": 2**40, "truth": True, "nothing": None, "bytes": b"\xff"},
    **{"decimal": Decimal("3.14"), "time": datetime(2020, 1, 2, tzinfo=UTC)},
    "table": {"list": [1, "b"]},
}
# All but `expiration`, which is ten years at most.
PROPERTIES: dict[str, Any] = {
    **{"content_type": "text/plain", "content_encoding": "utf-8", "headers": HEADERS},
    **{"delivery_mode": 2, "priority": 3, "correlation_id": "c", "reply_to": "r", "type": "t"},
    **{"message_id": "m", "timestamp": 1_700_000_000},
    **{"user_id": "guest", "app_id": "a", "cluster_id": "l"},
}
RULES = {
    **{"x-expires": 86_400_001, "x-message-ttl": 86_400_002, "x-max-length": 1},
    **{"x-max-length-bytes": 1000, "x-overflow": "reject-publish", "x-delivery-limit": 3},
    **{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
    **{"x-single-active-consumer": True, "x-queue-type": "quorum"},
}
STRAGGLER = b"straggler" * 120_000
# It is copied aside after 16 MiB, and 32 more free its segment at once.
OVERTAKING_MIB = 52


def _drain(channel: Any, queue: str) -> list[bytes]:
    bodies = []
    while (body := channel.basic_get(queue, auto_ack=True)[2]) is not None:
        bodies.append(body)
    return bodies


def store_messages(server: Server, prefix: str) -> None:
    exchange, queue = f"{prefix}exchange", f"{prefix}ranked"
    with server.amqp() as channel:
        channel.exchange_declare(exchange, "topic", durable=True)
        channel.queue_declare(queue, durable=True, arguments={"x-max-priority": 5})
        channel.queue_bind(queue, exchange, "a.#")
        for body, priority in (("low", 0), ("unacked", 3), ("acked", 3)):
            properties = pika.BasicProperties(**PROPERTIES | {"priority": priority})
            channel.basic_publish(exchange, "a.b", body, properties)
        channel.basic_get(queue)
        channel.basic_ack(channel.basic_get(queue)[0].delivery_tag)


def check_messages(server: Server, prefix: str) -> None:
    exchange, queue = f"{prefix}exchange", f"{prefix}ranked"
    with server.amqp() as channel:
        properties = pika.BasicProperties(**PROPERTIES | {"priority": 1})
        channel.basic_publish(exchange, "a.b", "later", properties)
        for expected, priority in ((b"unacked", 3), (b"later", 1), (b"low", 0)):
            method, properties, body = channel.basic_get(queue)
            assert (body, method.exchange, method.routing_key) == (expected, exchange, "a.b")
            assert vars(properties) == PROPERTIES | {"priority": priority, "expiration": None}
        assert channel.basic_get(queue)[0] is None


def store_routes(server: Server, prefix: str) -> None:
    """In a virtual host, whose queues' topics have other names."""
    direct, headers, fanout = (prefix + it for it in ("direct", "headers", "fanout"))
    with server.amqp("other") as channel:
        channel.exchange_declare(fanout, "fanout", durable=True, internal=True)
        channel.exchange_declare(headers, "headers", arguments={"alternate-exchange": fanout})
        channel.exchange_declare(
            direct, "x-delayed-message", arguments={"x-delayed-type": "direct"}
        )
        channel.exchange_declare(f"{prefix}removed")
        for queue in ("matched", "rest", "removed"):
            channel.queue_declare(prefix + queue, durable=True)
        channel.exchange_bind(headers, direct, "key")
        channel.queue_bind(f"{prefix}matched", headers, "", {"x-match": "any", "a": 1, "b": "2"})
        channel.queue_bind(f"{prefix}rest", fanout)
        channel.queue_bind(f"{prefix}rest", direct, "unbound")
        channel.queue_unbind(f"{prefix}rest", direct, "unbound")
        channel.queue_delete(f"{prefix}removed")
        channel.exchange_delete(f"{prefix}removed")
        channel.queue_declare(f"{prefix}in-memory")


def check_routes(server: Server, prefix: str) -> None:
    direct = f"{prefix}direct"
    with server.amqp("other") as channel:
        channel.exchange_declare(
            direct, "x-delayed-message", arguments={"x-delayed-type": "direct"}
        )
        channel.exchange_declare(f"{prefix}fanout", "fanout", durable=True, internal=True)
        # These would clash with what was there.
        channel.exchange_declare(f"{prefix}removed", "topic")
        channel.queue_declare(f"{prefix}removed", arguments={"x-max-length": 1})
        channel.queue_declare(f"{prefix}in-memory", arguments={"x-max-length": 1})
        for key, number in (("key", 1), ("key", 2), ("unbound", 3)):
            properties = pika.BasicProperties(headers={"a": number})
            channel.basic_publish(direct, key, str(number), properties)
        assert [_drain(channel, prefix + it) for it in ("matched", "rest")] == [[b"1"], [b"2"]]


def store_rules(server: Server, prefix: str) -> None:
    dead, limited = f"{prefix}dead", f"{prefix}limited"
    with server.amqp() as channel:
        channel.queue_declare(f"{prefix}ruled", durable=True, arguments=RULES)
        channel.queue_declare(dead, durable=True)
        burial = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead}
        channel.queue_declare(limited, durable=True, arguments=burial | {"x-queue-type": "quorum"})
        for body, requeue in (("rejected", False), ("returned", True)):
            channel.basic_publish("", limited, body)
            channel.basic_reject(channel.basic_get(limited)[0].delivery_tag, requeue)
        wait_until(lambda: server.values(dead) == ["rejected"], "the dead letter")


def check_rules(server: Server, prefix: str) -> None:
    with server.amqp() as channel:
        channel.queue_declare(f"{prefix}ruled", durable=True, arguments=RULES)
        _, properties, body = channel.basic_get(f"{prefix}limited")
        assert (body, properties.headers["x-delivery-count"]) == (b"returned", 1)
        _, properties, body = channel.basic_get(f"{prefix}dead")
        (death,) = properties.headers["x-death"]
        assert (body, death["queue"], death["reason"]) == (
            b"rejected",
            f"{prefix}limited",
            "rejected",
        )
        with pytest.raises(ChannelClosedByBroker, match="PRECONDITION_FAILED"):
            channel.queue_declare(
                f"{prefix}ruled", durable=True, arguments=RULES | {"x-expires": 9}
            )


def store_topic_reader(server: Server, prefix: str) -> None:
    topic = f"{prefix}plain"
    server.cwctl(f"produce {topic}", stdin="unacked\nacked\nunread\n")
    with server.amqp() as channel:
        channel.basic_get(topic)
        channel.basic_ack(channel.basic_get(topic)[0].delivery_tag)


def check_topic_reader(server: Server, prefix: str) -> None:
    with server.amqp() as channel:
        assert _drain(channel, f"{prefix}plain") == [b"unacked", b"unread"]
    assert server.values(f"{prefix}plain") == ["unacked", "acked", "unread"]


def store_straggler(server: Server, prefix: str) -> None:
    """It is left only as a copy in the side log, and is so large that a snapshot follows that."""
    queue = f"{prefix}overtaken"
    with server.amqp() as channel:
        channel.queue_declare(queue, durable=True)
        server.cwctl(f"topic alter {queue} --set segment.bytes={1 << 20}")
        channel.basic_publish("", queue, STRAGGLER)
        channel.basic_get(queue)
        for _ in range(OVERTAKING_MIB):
            channel.basic_publish("", queue, bytes(1 << 20))
            channel.basic_ack(channel.basic_get(queue)[0].delivery_tag)
        channel.basic_publish("", queue, "last")
        wait_until(
            lambda: Topic(server.broker, 1, queue).start_offsets() > [0], "its segment to go"
        )
    wait_for_snapshot(server, "station", queue)


def check_straggler(server: Server, prefix: str) -> None:
    with server.amqp() as channel:
        assert _drain(channel, f"{prefix}overtaken") == [STRAGGLER, b"last"]
