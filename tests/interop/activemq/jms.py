"""JMS's sessions and consumers, which live in a driver."""

from collections.abc import Sequence
from typing import Any

from activemq.driver import WAIT_SECONDS, Driver
from activemq.messages import Delivery, Message, bodies
from harness.waiting import wait_until

TRANSACTED, AUTO, CLIENT, DUPS_OK, INDIVIDUAL = range(5)

END = Message("end", priority=0)
"""Shows that nothing else comes, with no wait for what might."""


class Consumer:
    def __init__(self, driver: Driver, handle: int) -> None:
        self._driver = driver
        self._handle = handle

    def receive(self, count: int = 1, timeout_ms: int | None = None) -> list[Delivery]:
        """Up to so many. With no timeout it waits for ever, and with 0 it is `receiveNoWait`."""
        found = self._driver.call("receive", self._handle, count=count, timeout=timeout_ms)
        return list(map(Delivery.from_json, found))

    def take(self, count: int = 1) -> list[Delivery]:
        taken = self.receive(count, WAIT_SECONDS * 1000)
        assert len(taken) == count, f"the last were {bodies(taken[-10:])}"
        return taken

    def until_end(self) -> list[Delivery]:
        taken: list[Delivery] = []
        while (delivery := self.take()[0]).body != END.body:
            taken.append(delivery)
        return taken

    def wait_until_buffered(self, count: int) -> None:
        def is_buffered() -> bool:
            return bool(self._driver.call("buffered", self._handle) == count)

        wait_until(is_buffered, f"{count} to be prefetched", WAIT_SECONDS)

    def close(self) -> None:
        self._driver.call("close", self._handle)


class Session:
    def __init__(self, driver: Driver, connection: int, mode: int) -> None:
        self._driver = driver
        self._connection = connection
        self._handle = driver.call("session", connection, mode=mode)

    def sibling(self, mode: int = AUTO) -> "Session":
        return Session(self._driver, self._connection, mode)

    def send(self, destination: str, *contents: object, **fields: Any) -> list[str]:
        """Each is a message, or the body of one with these fields. Gives their ids."""
        messages = [it if isinstance(it, Message) else Message(it, **fields) for it in contents]
        encoded = [message.to_json() for message in messages]
        return list(self._call("send", destination=destination, messages=encoded))

    def knock(self, destination: str) -> None:
        """Sends a message without a body, by the session's one producer for any destination."""
        self._call("knock", destination=destination)

    def consumer(
        self,
        destination: str,
        selector: str | None = None,
        subscription: str | None = None,
        no_local: bool = False,
        listens: bool = False,
    ) -> Consumer:
        arguments = {"selector": selector, "subscription": subscription, "no_local": no_local}
        handle = self._call("consumer", destination=destination, listens=listens, **arguments)
        return Consumer(self._driver, handle)

    def browse(self, queue: str, selector: str | None = None) -> list[Delivery]:
        found = self._call("browse", destination=queue, selector=selector)
        return list(map(Delivery.from_json, found))

    def temporary(self, kind: str = "queue") -> str:
        return str(self._call(f"temporary_{kind}"))

    def acknowledge(self, delivery: Delivery) -> None:
        self._driver.call("acknowledge", delivery.handle)

    def commit(self) -> None:
        self._call("commit")

    def rollback(self) -> None:
        self._call("rollback")

    def recover(self) -> None:
        self._call("recover")

    def unsubscribe(self, subscription: str) -> None:
        self._call("unsubscribe", subscription=subscription)

    def delete(self, destination: str) -> None:
        verb = "delete" if destination.startswith("temp-") else "destroy"
        self._driver.call(verb, self._connection, destination=destination)

    def begin_xa(self) -> None:
        self._driver.call("begin_xa", self._connection)

    def close(self) -> None:
        self._call("close")

    def disconnect(self) -> None:
        self._driver.call("close", self._connection)

    def _call(self, verb: str, **arguments: object) -> Any:
        return self._driver.call(verb, self._handle, **arguments)


def take_among(consumers: Sequence[Consumer], count: int) -> list[list[Delivery]]:
    """What each has got, once they have so many in all."""
    shares: list[list[Delivery]] = [[] for _ in consumers]

    def has_all() -> bool:
        for consumer, share in zip(consumers, shares, strict=True):
            share.extend(consumer.receive(count, 20))
        return sum(map(len, shares)) >= count

    wait_until(has_all, f"{count} messages", WAIT_SECONDS)
    return shares
