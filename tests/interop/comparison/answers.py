"""Puts answers into a form in which equal behaviour looks equal, and finds where two differ."""

import re
from collections.abc import Iterator
from typing import Any

from harness import batches
from harness.messages import NO_UUID, Message

UNKNOWN_TOPIC_ID = b"no such topic id"
UNKNOWN_MEMBER = "no-such-member"

# A broker picks these freely. What counts is where the same one comes back.
_IDS = {
    "cluster_id": "cluster",
    "leader": "member",
    "log_dir": "directory",
    "member_id": "member",
    "producer_id": "producer",
    "session_id": "session",
    "topic_id": "topic",
}
_PLAIN_IDS = {
    "session": (0,),
    "producer": (-1,),
    "topic": (NO_UUID, UNKNOWN_TOPIC_ID),
    "member": ("", UNKNOWN_MEMBER),
}

# Only whether there is a value counts.
_MEASURES = {
    *("finalized_features_epoch", "log_append_time_ms", "total_bytes", "usable_bytes"),
    *("transaction_start_time_ms", "last_timestamp"),
}

# Each broker has its own words.
_PROSE = {
    "acknowledge_error_message",
    "batch_index_error_message",
    "documentation",
    "error_message",
}

# The protocol gives no order to the elements of a list, so they are told apart by these fields.
_KEYS = (
    *("name", "topic", "topic_id", "resource_type", "resource_name", "group_id", "key", "api_key"),
    *("partition", "partition_index", "index", "member_id", "batch_index"),
    *("transactional_id", "producer_id", "user", "mechanism"),
)
_ORDERED = {"acquired_records", "synonyms"}


class Normalizer:
    def __init__(self, port: int, prefix: str) -> None:
        self._port = port
        self._prefix = prefix
        self._aliases: dict[tuple[str, object], str] = {}

    def name_topic(self, topic_id: bytes, name: str) -> None:
        """So that a path is the same whether a version goes by names or by ids."""
        self._aliases["topic", topic_id] = name.removeprefix(self._prefix)

    def message(self, message: Message) -> Message:
        return {
            name: self._value(name, value) for name, value in message.items() if name not in _PROSE
        }

    def _value(self, name: str, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, dict):
            return self.message(value)
        if isinstance(value, list):
            return self._list(name, value)
        if name == "records":
            return {
                f"[{index}]": self._batch(batch) for index, batch in enumerate(batches.split(value))
            }
        if (kind := _IDS.get(name)) and value not in _PLAIN_IDS.get(kind, ("",)):
            number = sum(known == kind for known, _ in self._aliases) + 1
            return self._aliases.setdefault((kind, value), f"{kind} {number}")
        if name in _MEASURES and value > 0:
            return "positive"
        if name == "port" and value == self._port:
            return "its own"
        return value.replace(self._prefix, "") if isinstance(value, str) else value

    def _list(self, name: str, items: list[Any]) -> Any:
        items = [self._value(name, item) for item in items]
        if name in _ORDERED or not all(isinstance(item, dict) for item in items):
            return items
        keyed: Message = {}
        for item in items:
            names = [key for key in _KEYS if item.get(key) is not None]
            count = 2 if "resource_type" in names else 1
            key = "[" + " ".join(str(item[each]) for each in names[:count]) + "]"
            while key in keyed:
                key += "'"
            keyed[key] = item
        return keyed

    def _batch(self, batch: batches.Batch) -> Message:
        fields = self.message(batch._asdict())
        fields["checksum"] = "right" if batch == batch.sealed() else "wrong"
        if batch.attributes & 0b1000:
            fields["max_timestamp"] = "the broker's time"
        if batch.attributes & 0b10_0000:
            fields["first_timestamp"] = fields["max_timestamp"] = "the broker's time"
            # The coordinator's epoch comes before the count of headers.
            fields["payload"] = batch.payload[:-5]
        return fields


def differences(ours: Any, theirs: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yields a path such as `topics[a].error_code`, and the two values there."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for name in ours | theirs:
            inner = re.sub(r"^\.|\.(?=\[)", "", f"{path}.{name}")
            yield from differences(ours.get(name, "absent"), theirs.get(name, "absent"), inner)
    elif ours != theirs:
        yield path, ours, theirs
