"""Delayed messages. A delay is a year at most, so in an older archive they are all due."""

import time
from typing import Any

from formats.server import Server
from formats.sides import wait_for_snapshot
from harness.waiting import wait_until

YEAR_MS = 365 * 86_400_000
COUNT, PADDING = 240, "." * 10_000
CANCELLED = (7, 200)


def _released_and_pending(server: Server, topic: str, count: int) -> list[Any]:
    """Each with its `id` and when it is `due`, once no release has come between the two looks."""
    found: list[Any] = []

    def is_whole() -> bool:
        found[:] = server.records(topic)
        for record in found:
            ours = {it["key"]: it["value"] for it in record["headers"]}
            record |= {"id": int(ours["corewood-held-id"]), "due": int(ours["corewood-due-at"])}
            record["headers"] = [it for it in record["headers"] if "corewood-" not in it["key"]]
        found.extend(server.cwctl(f"queue pending {topic} -n 1000")["messages"])
        return len(found) == count

    wait_until(is_whole, f"{count} messages of {topic}")
    return found


def store_delayed(server: Server, prefix: str) -> None:
    topic = f"{prefix}delayed"
    server.cwctl(f"topic create {topic} --set delayed.delivery.enable=true")
    server.cwctl(f"produce {topic} --delay 1ms", stdin="released\n")
    wait_until(lambda: server.values(topic) == ["released"], "the release")
    server.cwctl(f"produce {topic} --delay 365d", stdin="cancelled\nheld\n")
    first = server.cwctl(f"queue pending {topic}")["messages"][0]
    server.cwctl(f"queue cancel {topic} --partition 0 {first['id']}")


def check_delayed(server: Server, prefix: str) -> None:
    found = _released_and_pending(server, f"{prefix}delayed", 2)
    assert [it["value"] for it in found] == ["released", "held"]


def _rank(number: int) -> int:
    """Its turn to be released, which is not that of its arrival."""
    return number * 77 % COUNT


def store_runs(server: Server, prefix: str) -> None:
    """So many that they are sorted into runs, and that a snapshot names those."""
    topic, start = f"{prefix}sorted", time.time_ns() // 1_000_000 + YEAR_MS
    server.cwctl(f"topic create {topic} --set delayed.delivery.enable=true")
    for first in range(0, COUNT, COUNT // 3):
        records = []
        for number in range(first, first + COUNT // 3):
            due = str(start + _rank(number))
            headers = {"corewood-deliver-at": due, "due": due}
            records.append({"key": str(number), "value": f"{number}{PADDING}", "headers": headers})
        server.produce(topic, *records)
        if first == 0:
            server.cwctl(f"queue cancel {topic} --partition 0 {CANCELLED[0]}")
    server.cwctl(f"queue cancel {topic} --partition 0 {CANCELLED[1]}")
    wait_for_snapshot(server, "held", topic)


def check_runs(server: Server, prefix: str) -> None:
    numbers = sorted(set(range(COUNT)).difference(CANCELLED), key=_rank)
    found = _released_and_pending(server, f"{prefix}sorted", len(numbers))
    assert [it["id"] for it in found] == numbers
    for it in found:
        assert (it["key"], it["value"]) == (str(it["id"]), f"{it['id']}{PADDING}")
        assert it["headers"] == [{"key": "due", "value": str(it["due"])}]
