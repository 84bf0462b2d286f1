"""The tests' end of the driver contract (see README.md)."""

import json
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from contract import Access, Record
from harness.clients import Client
from harness.topic import Topic

ACKS_ALL = -1

# Well above the drivers' own timeout, so that they get to say what went wrong.
REPLY_SECONDS = 60


class ClientError(Exception):
    """A failure that a client reported."""


class Delivery(NamedTuple):
    record: Record
    number: int


class Reading(NamedTuple):
    records: list[Record]
    topics: set[str]
    """Those that were assigned."""


class Process:
    """A process that serves the contract. It starts on first use, and again if it died or hung."""

    def __init__(self, name: str, command: Sequence[str]) -> None:
        self._name = name
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(BrokenPipeError), process:
                process.kill()

    def _call(self, verb: str, **arguments: object) -> Any:
        line = self._exchange(json.dumps({"verb": verb, **arguments}).encode() + b"\n")
        if not line.endswith(b"\n"):
            self.stop()
            raise RuntimeError(f"{self._name} died in {verb}, or hung for {REPLY_SECONDS} s")
        reply = json.loads(line)
        if "error" in reply:
            raise ClientError(f"{self._name} failed to {verb}: {reply['error']}")
        return reply["result"]

    def _exchange(self, request: bytes) -> bytes:
        if self._process is None:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None

        watchdog = threading.Timer(REPLY_SECONDS, process.kill)
        watchdog.start()
        try:
            process.stdin.write(request)
            process.stdin.flush()
            return process.stdout.readline()
        except BrokenPipeError:
            return b""
        finally:
            watchdog.cancel()


class Driver(Process):
    def __init__(self, client: Client, broker_address: str) -> None:
        super().__init__(client.name, (*client.command, broker_address))

    def log_in(self, access: Access) -> None:
        self._call("log_in", access=access._asdict())

    def produce(
        self,
        topic: Topic,
        records: Sequence[Record],
        codec: str = "none",
        acks: int = ACKS_ALL,
        idempotent: bool = False,
    ) -> None:
        self._call(
            "produce",
            topic=topic.name,
            codec=codec,
            acks=acks,
            idempotent=idempotent,
            records=[record.to_json() for record in records],
        )

    def transact(self, topic: Topic, records: Sequence[Record], transaction: str) -> None:
        encoded = [record.to_json() for record in records]
        self._call("transact", topic=topic.name, transaction=transaction, records=encoded)

    def consume(self, topic: Topic, count: int, offset: int = 0) -> list[Record]:
        records = self._call(
            "consume", topic=topic.name, partitions=topic.partitions, offset=offset, count=count
        )
        return [Record.from_json(record) for record in records]

    def consume_in_group(self, topic: str, group: str, count: int) -> Reading:
        """A `topic` that starts with ^ is a pattern, for `group.protocol=consumer`."""
        result = self._call("consume_in_group", topic=topic, group=group, count=count)
        return Reading([Record.from_json(it) for it in result["records"]], set(result["topics"]))

    def offset_for_time(self, topic: Topic, timestamp: int, partition: int = 0) -> int | None:
        offset: int | None = self._call(
            "offset_for_time", topic=topic.name, partition=partition, timestamp=timestamp
        )
        return offset

    def create_topic(self, topic: Topic) -> None:
        self._call("create_topic", topic=topic.name, partitions=topic.partitions)

    def delete_topic(self, topic: Topic) -> None:
        self._call("delete_topic", topic=topic.name)

    def list_topics(self) -> set[str]:
        return set(self._call("list_topics"))

    def count_partitions(self, topic: Topic) -> int:
        return int(self._call("count_partitions", topic=topic.name))

    def hire(self, worker: str, topic: Topic, group: str, settings: Mapping[str, object]) -> None:
        texts = {name: str(value) for name, value in settings.items()}
        self._call("hire", worker=worker, topic=topic.name, group=group, settings=texts)

    def poll(self, worker: str) -> list[Delivery]:
        polled = self._call("poll", worker=worker)
        return [Delivery(Record.from_json(each["record"]), each["number"]) for each in polled]

    def settle(self, worker: str, verdicts: Sequence[str]) -> None:
        self._call("settle", worker=worker, verdicts=verdicts)

    def dismiss(self, worker: str) -> None:
        self._call("dismiss", worker=worker)


Drivers = dict[Client, Driver]
