"""Raw requests, for what the tests want to know of a server that no client tells them."""

import json
import socket
import struct
from typing import Any, NamedTuple

from harness.wire import TIMEOUT_SECONDS

STORED_OFFSET = 14
CREATE_TOPIC = 17
ROUTE = 105

_VERSION = 515


class Reply(NamedTuple):
    code: int
    fields: dict[str, str]
    body: bytes


class Queue(NamedTuple):
    broker_name: str
    id: int
    address: str

    def __str__(self) -> str:
        return f"{self.broker_name}/{self.id}"


def call(address: str, code: int, **fields: object) -> Reply:
    texts = {name: str(value) for name, value in fields.items()}
    header = json.dumps({"code": code, "version": _VERSION, "extFields": texts}).encode()
    host, port = address.split(":")
    with (
        socket.create_connection((host, int(port)), TIMEOUT_SECONDS) as connection,
        connection.makefile("rb") as stream,
    ):
        connection.sendall(struct.pack(">ii", 4 + len(header), len(header)) + header)
        size, header_size = struct.unpack(">ii", stream.read(8))
        answer: dict[str, Any] = json.loads(stream.read(header_size))
        body = stream.read(size - 4 - header_size)
    return Reply(answer["code"], answer.get("extFields") or {}, body)


def route(name_server: str, topic: str) -> list[Queue]:
    """In the order in which selectors see them, and none if the topic is unknown."""
    reply = call(name_server, ROUTE, topic=topic)
    if reply.code:
        return []
    data = json.loads(reply.body)
    addresses = {each["brokerName"]: each["brokerAddrs"]["0"] for each in data["brokerDatas"]}
    return sorted(
        Queue(each["brokerName"], number, addresses[each["brokerName"]])
        for each in data["queueDatas"]
        for number in range(each["readQueueNums"])
    )


def stored_offset(queue: Queue, topic: str, group: str) -> int | None:
    place = {"topic": topic, "bname": queue.broker_name, "queueId": queue.id}
    reply = call(queue.address, STORED_OFFSET, consumerGroup=group, **place)
    return None if reply.code else int(reply.fields["offset"])
