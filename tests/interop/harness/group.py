"""A consumer group whose members are real clients, each in a process of its own."""

import json
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from contract import Record
from harness import wire
from harness.broker import Broker, Node
from harness.clients import Client
from harness.driver import REPLY_SECONDS
from harness.topic import Topic, partitions_in_order, unique
from harness.waiting import wait_until

# The shortest that brokers allow, for members whose death has to be noticed.
SHORT_SESSION_MS = 6_000
# Longer than any wait, so that no test passes or fails because a session expired.
LONG_SESSION_MS = 300_000

WAIT_SECONDS = 120


class Member:
    def __init__(self, client: Client, broker_address: str, request: dict[str, object]) -> None:
        self.client = client
        self.owned: set[int] = set()
        self.revoked: list[int] = []
        """Every partition that it ever had to give up."""
        self.read: list[Record] = []
        self._reply: Any = None
        self._process = subprocess.Popen(
            (*client.command, broker_address), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._process.stdin is not None
        self._input = self._process.stdin
        self._input.write(json.dumps({"verb": "join", **request}).encode() + b"\n")
        self._input.flush()
        self._listener = threading.Thread(target=self._listen)
        self._listener.start()

    def __repr__(self) -> str:
        return f"<{self.client}, owns {sorted(self.owned)}, has read {len(self.read)}>"

    def leave(self) -> None:
        self._input.close()
        self._listener.join(REPLY_SECONDS)
        if self._reply != {"result": None}:
            raise RuntimeError(f"{self} did not leave cleanly: {self._reply}")

    def kill(self) -> None:
        with self._process:
            self._process.kill()
            self._listener.join()

    def check_running(self) -> None:
        if self._reply is not None or not self._listener.is_alive():
            raise RuntimeError(f"{self} has stopped: {self._reply}")

    def _listen(self) -> None:
        assert self._process.stdout is not None
        for line in self._process.stdout:
            if not line.endswith(b"\n"):
                return  # It was killed while it wrote.
            match json.loads(line):
                case {"assigned": partitions}:
                    self.owned = self.owned | set(partitions)
                case {"revoked": partitions}:
                    self.revoked += partitions
                    self.owned = self.owned - set(partitions)
                case {"read": record}:
                    self.read.append(Record.from_json(record))
                case reply:
                    self._reply = reply


class Group(ExitStack):
    def __init__(self, topic: Topic) -> None:
        super().__init__()
        self.topic = topic
        self.name = unique("group")
        self.members: list[Member] = []
        """Those that are alive."""

    def join(
        self,
        client: Client,
        instance: str | None = None,
        cooperative: bool = False,
        commits: bool = True,
        session_ms: int | None = LONG_SESSION_MS,
    ) -> Member:
        request: dict[str, object] = {
            "topic": self.topic.name,
            "group": self.name,
            "instance": instance,
            "cooperative": cooperative,
            "commits": commits,
            "session_ms": session_ms,
        }
        member = Member(client, self.topic.broker.address, request)
        self.callback(member.kill)
        self.members.append(member)
        return member

    def leave(self, member: Member) -> None:
        self.members.remove(member)
        member.leave()

    def kill(self, member: Member) -> None:
        self.members.remove(member)
        member.kill()

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        def holds() -> bool:
            for member in self.members:
                member.check_running()
            return condition()

        try:
            wait_until(holds, what, WAIT_SECONDS)
        except TimeoutError as error:
            error.add_note(f"The members of {self.name}: {self.members}")
            raise

    def wait_until_shared(self) -> None:
        """Until each partition has one owner, and each member has a partition."""

        def is_shared() -> bool:
            shares = [member.owned for member in self.members]
            owned = sorted(partition for share in shares for partition in share)
            return all(shares) and owned == list(range(self.topic.partitions))

        self.wait_until(is_shared, "the partitions to be shared")

    def wait_until_committed(self) -> None:
        ends = self.topic.end_offsets()
        self.wait_until(lambda: committed(self.name, self.topic) == ends, "the last commit")


def coordinator(group: str, broker: Broker) -> Node | None:
    answer = wire.call(broker, "FindCoordinator", 3, key=group)
    return None if answer["error_code"] else broker.nodes[int(answer["node_id"]) - 1]


def committed(group: str, topic: Topic) -> list[int] | None:
    """A group's offset for each partition, or None while its coordinator is loading."""
    if (node := coordinator(group, topic.broker)) is None:
        return None
    topics = [{"name": topic.name, "partition_indexes": range(topic.partitions)}]
    answer = wire.call(node, "OffsetFetch", 5, group_id=group, topics=topics)
    if answer["error_code"]:
        return None
    return [each["committed_offset"] for each in partitions_in_order(answer)]
