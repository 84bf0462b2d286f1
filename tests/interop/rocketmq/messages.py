"""What is sent, and what comes back."""

import base64
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class Message(NamedTuple):
    body: bytes
    keys: str = ""
    tag: str = ""
    flag: int = 0
    properties: Mapping[str, str] = {}
    queue: int | None = None
    """The index that a selector picks."""
    delay_level: int = 0
    delay_ms: int = 0
    deliver_at: int = 0

    def to_json(self) -> dict[str, object]:
        return self._asdict() | {"body": base64.b64encode(self.body).decode()}


class Receipt(NamedTuple):
    id: str
    queue: str
    offset: int


class Delivery(NamedTuple):
    id: str
    topic: str
    queue: str
    offset: int
    body: bytes
    flag: int
    properties: dict[str, str]
    retries: int
    born_at: int
    stored_at: int
    received_at: int
    turn: int
    """Orders the deliveries of all consumers."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Delivery":
        fields["body"] = base64.b64decode(fields["body"] or "")
        return cls(**fields, turn=time.monotonic_ns())

    @property
    def receipt(self) -> Receipt:
        return Receipt(self.id, self.queue, self.offset)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def bodies(messages: Iterable[Message | Delivery]) -> list[bytes]:
    """Sorted, since queues are read in no order."""
    return sorted(message.body for message in messages)


def spread(label: str, queues: int, each: int = 1) -> list[Message]:
    """So many for each queue."""
    return [
        Message(f"{label} {queue} {number}".encode(), queue=queue)
        for number in range(each)
        for queue in range(queues)
    ]


def half(label: str, outcome: str, silent: bool = False) -> Message:
    """One for a transaction. If it is silent, only a check learns of the outcome."""
    properties = {"outcome": outcome} | ({"silent": "true"} if silent else {})
    return Message(label.encode(), keys=f"key-{label}", tag="paid", properties=properties)
