"""Corewood with its HTTP listener, and raw requests that give it something to show."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode

import pika

from harness import batches, wire
from harness.broker import COREWOOD, START_SECONDS, Broker, Host, Node, running
from harness.group import coordinator
from harness.messages import Message
from harness.queue import GROUP_RESOURCE
from harness.topic import Topic, partitions_in_order
from harness.waiting import wait_until

# A worker here sends no heartbeats, and must outlast any wait.
_OPTIONS = ("--cores", "0,1", "--io", "uring", "--consumer-session-timeout", "10m")


@contextmanager
def monitored(nodes: int = 1) -> Iterator[Broker]:
    def command(node: Node, every: Sequence[Node]) -> list[str]:
        amqp = f"{node.host.address}:{node.spare_ports[1]}"
        listeners = ["--http-listen", http_address(node), "--amqp-listen", amqp]
        return [*COREWOOD.command(node, every), *listeners]

    program = replace(COREWOOD, command=command, options=_OPTIONS, hosts=(Host(),) * nodes)
    with running(program) as broker:
        _wait_until_ready(broker)
        yield broker


def restart(broker: Broker, *options: str) -> None:
    """Starts it again, after a stop if it is running. It keeps the further options."""
    if broker.nodes[0].is_launched:
        broker.stop()
    for node in broker.nodes:
        node.command += options
    broker.start()
    _wait_until_ready(broker)


def http_address(node: Node) -> str:
    return f"{node.host.address}:{node.spare_ports[0]}"


def request(node: Node, target: str) -> tuple[int, str]:
    with closing(HTTPConnection(http_address(node), timeout=wire.TIMEOUT_SECONDS)) as connection:
        connection.request("GET", target)
        response = connection.getresponse()
        return response.status, response.read().decode()


def api(node: Node, route: str, **parameters: object) -> Any:
    status, body = request(node, f"/api/{route}?{urlencode(parameters)}")
    assert status == 200, body
    return json.loads(body)


def produce(topic: Topic, records: Sequence[bytes], partition: int = 0, timestamp: int = 0) -> int:
    """Writes one batch of `batches.record`s, and gives its size."""
    batch = batches.build(records, timestamp or time.time_ns() // 1_000_000)
    data = [{"name": topic.name, "partition_data": [{"index": partition, "records": batch}]}]
    leader = _leader(topic, partition)
    answer = wire.call(leader, "Produce", 9, acks=-1, timeout_ms=30_000, topic_data=data)
    wire.checked(answer["responses"][0]["partition_responses"][0])
    return len(batch)


def delayed_topic(broker: Broker, pending: int) -> Topic:
    """One with so many messages that are due in a day."""
    topic = Topic(broker).create({"delayed.delivery.enable": "true"})
    headers = [("corewood-delay-ms", b"86400000")]
    produce(topic, [batches.record(index, headers=headers) for index in range(pending)])
    return topic


def commit(group: str, topic: Topic, offsets: Sequence[int]) -> None:
    partitions = [{"partition_index": n, "committed_offset": it} for n, it in enumerate(offsets)]
    topics = [{"name": topic.name, "partitions": partitions}]

    def is_committed() -> bool:
        if node := coordinator(group, topic.broker):
            with suppress(wire.BrokerError):
                answer = wire.call(node, "OffsetCommit", 8, group_id=group, topics=topics)
                return bool(partitions_in_order(answer))
        return False

    wait_until(is_committed, f"a coordinator to take the offsets of {group!r}")


@contextmanager
def holding(queue: str, topic: Topic) -> Iterator[None]:
    """Meanwhile one worker of a new queue holds the first batch of the topic's first partition."""
    settings = {"share.auto.offset.reset": "earliest", "share.record.lock.duration.ms": "600000"}
    configs = [{"name": name, "value": value} for name, value in settings.items()]
    resources = [{"resource_type": GROUP_RESOURCE, "resource_name": queue, "configs": configs}]
    leader = _leader(topic, 0)
    answer = wire.call(leader, "IncrementalAlterConfigs", 1, resources=resources)
    wire.checked(answer["responses"][0])
    worker: Message = {"group_id": queue, "member_id": "worker"}

    def has_joined() -> bool:
        node = coordinator(queue, topic.broker)
        joining = worker | {"subscribed_topic_names": [topic.name]}
        return bool(node and not wire.call(node, "ShareGroupHeartbeat", 1, **joining)["error_code"])

    wait_until(has_joined, f"a worker to join {queue!r}")
    (described,) = wire.call(leader, "Metadata", 12, topics=[{"name": topic.name}])["topics"]
    topics = [{"topic_id": described["topic_id"], "partitions": [{"partition_index": 0}]}]
    wish = {"topics": topics, "max_wait_ms": 500, "min_bytes": 1, "max_records": 1, "batch_size": 1}

    with closing(wire.Connection(leader)) as connection:

        def holds() -> bool:
            connection.send("ShareFetch", 1, worker | wish)
            fetched = connection.receive("ShareFetch", 1)["responses"]
            return any(it["acquired_records"] for each in fetched for it in each["partitions"])

        wait_until(holds, f"a delivery from {queue!r}")
        yield


@contextmanager
def amqp_queue(node: Node, name: str, durable: bool) -> Iterator[None]:
    """Meanwhile a new queue has three messages ready, and two that its one consumer holds."""
    address = pika.ConnectionParameters(node.host.address, node.spare_ports[1], heartbeat=0)
    connection = pika.BlockingConnection(address)
    try:
        channel = connection.channel()
        channel.queue_declare(name, durable=durable)
        channel.confirm_delivery()
        for _ in range(5):
            channel.basic_publish("", name, b"body")
        channel.basic_qos(prefetch_count=2)
        channel.basic_consume(name, lambda *_: None)

        def is_holding() -> bool:
            return bool(channel.queue_declare(name, passive=True).method.message_count == 3)

        wait_until(is_holding, f"deliveries from {name!r}")
        yield
    finally:
        # The test may have ended the node.
        with suppress(pika.exceptions.AMQPError):
            connection.close()


def _leader(topic: Topic, partition: int) -> Node:
    return topic.broker.nodes[int(topic.placement()[partition]["leader_id"]) - 1]


def _wait_until_ready(broker: Broker) -> None:
    def is_ready() -> bool:
        return all(request(node, "/readyz")[0] == 200 for node in broker.nodes)

    wait_until(is_ready, "every node to be ready", START_SECONDS)
