"""Producers and consumers that live in a driver."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from harness.topic import unique
from harness.waiting import wait_until
from rocketmq.driver import Driver
from rocketmq.messages import Delivery, Message, Receipt

# Go's client can miss a beat, and then waits up to 30 s for the next.
WAIT_SECONDS = 120


class Access(NamedTuple):
    name_servers: list[str]
    refresh_ms: int
    """Between Java's requests for routes, and between its heartbeats."""
    tls: bool = False
    access_key: str | None = None
    secret_key: str | None = None


class Client:
    def __init__(self, driver: Driver, verb: str, access: Access, **arguments: object) -> None:
        self.driver = driver
        self.name = unique("client")
        self._is_stopped = False
        driver.listeners[self.name] = self._hear
        driver.call(verb, self.name, access=access._asdict(), **arguments)

    def stop(self) -> None:
        if self.driver.is_running and not self._is_stopped:
            self._is_stopped = True
            self.driver.call("stop", self.name)

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        def holds() -> bool:
            if not self.driver.is_running:
                raise RuntimeError(f"{self.driver} has died")
            if condition():
                return True
            time.sleep(0.05)  # Dozens of threads poll, and share one interpreter.
            return False

        try:
            wait_until(holds, what, WAIT_SECONDS)
        except TimeoutError as error:
            error.add_note(f"In {self.driver} is {self}")
            raise

    def _hear(self, event: str, detail: Any) -> None:
        raise NotImplementedError


class Producer(Client):
    def __init__(self, driver: Driver, access: Access, topic: str, **arguments: object) -> None:
        self.topic = topic
        self.checks: dict[str, list[Delivery]] = {"ignored": [], "answered": []}
        super().__init__(driver, "start_producer", access, **arguments)

    def __str__(self) -> str:
        checked = {how: {it.body for it in checks} for how, checks in self.checks.items()}
        return f"the producer {self.name}, with the checks {checked}"

    def send(self, messages: Sequence[Message], mode: str = "sync") -> list[Receipt]:
        encoded = [message.to_json() for message in messages]
        receipts = self.driver.call(
            "send", self.name, topic=self.topic, mode=mode, messages=encoded
        )
        return [Receipt(**receipt) for receipt in receipts]

    def create_topic(self, queues: int, beside: str) -> None:
        self.driver.call("create_topic", self.name, topic=self.topic, queues=queues, beside=beside)

    def answer_checks(self) -> None:
        self.driver.call("answer_checks", self.name)

    def wait_for_checks(self, messages: Iterable[Message], how: str) -> None:
        wanted = {message.body for message in messages}
        checks = self.checks[how]
        self.wait_until(lambda: wanted <= {it.body for it in checks}, f"checks to be {how}")

    def _hear(self, event: str, detail: Any) -> None:
        self.checks[event].append(Delivery.from_json(detail))


class Consumer(Client):
    def __init__(self, driver: Driver, access: Access, **arguments: object) -> None:
        self.received: list[Delivery] = []
        self.queues: set[str] = set()
        """Those that the last rebalance has allotted to it. It may not have begun on them."""
        self.rebalances = 0
        super().__init__(driver, "start_consumer", access, **arguments)

    def __str__(self) -> str:
        last = [each.body[:40] for each in self.received[-20:]]
        return f"the consumer {self.name} of {sorted(self.queues)}, which last received {last}"

    def wait_for(self, messages: Iterable[Message]) -> list[Delivery]:
        """All that it has received by the time that it has these."""
        wanted = {message.body for message in messages}
        self.wait_until(
            lambda: wanted <= {each.body for each in self.received}, f"{len(wanted)} messages"
        )
        return list(self.received)

    def wait_for_count(self, count: int) -> list[Delivery]:
        self.wait_until(lambda: len(self.received) >= count, f"{count} deliveries")
        return list(self.received)

    def tries(self, message: Message) -> list[Delivery]:
        """The server's first delivery of each.

        A client whose hand-back times out sends a second copy, and then counts a try of its own.
        """
        copies = {it.receipt: it for it in self.received[::-1] if it.body == message.body}
        tries: dict[int, Delivery] = {}
        for copy in sorted(copies.values(), key=lambda each: each.turn):
            tries.setdefault(copy.retries, copy)
        return list(tries.values())

    def wait_for_tries(self, message: Message, count: int) -> list[Delivery]:
        self.wait_until(lambda: len(self.tries(message)) >= count, f"{count} tries")
        return self.tries(message)

    def wait_for_rebalance(self) -> None:
        """Until one has run from its beginning to its end. For Go that takes up to 40 s."""
        enough = self.rebalances + 2
        self.wait_until(lambda: self.rebalances >= enough, "a rebalance")

    def _hear(self, event: str, detail: Any) -> None:
        if event == "received":
            self.received.append(Delivery.from_json(detail))
        else:
            self.queues = set(detail)
            self.rebalances += 1


def wait_until_shared(consumers: Sequence[Consumer], queues: int) -> None:
    def is_shared() -> bool:
        shares = [consumer.queues for consumer in consumers]
        return all(shares) and sum(map(len, shares)) == len(set().union(*shares)) == queues

    consumers[-1].wait_until(is_shared, "the queues to be shared")


def received_by(consumers: Iterable[Consumer]) -> list[Delivery]:
    deliveries = [each for consumer in consumers for each in consumer.received]
    return sorted(deliveries, key=lambda each: each.turn)


def wait_for_all(consumers: Sequence[Consumer], messages: Iterable[Message]) -> list[Delivery]:
    """Until each has reached some consumer."""
    wanted = {message.body for message in messages}
    consumers[-1].wait_until(
        lambda: wanted <= {each.body for each in received_by(consumers)}, f"{len(wanted)} messages"
    )
    return received_by(consumers)
