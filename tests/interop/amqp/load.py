"""A publisher and a consumer that work in their own threads, and reconnect as applications do."""

import itertools
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pika
from pika import spec
from pika.exceptions import ChannelClosedByBroker, ConnectionClosedByBroker

from amqp.channel import PERSISTENT, WAIT_SECONDS
from harness.waiting import wait_until

WINDOW = 100
PREFETCH = 50


class Worker(threading.Thread):
    """Whenever its connection ends, it makes one with the next parameters."""

    def __init__(self, queue: str, parameters: Sequence[pika.ConnectionParameters]) -> None:
        super().__init__(daemon=True)
        self.queue = queue
        self.connections = 0
        self.troubles: list[object] = []
        """All that the server has done which a client would notice, but for hanging up."""
        self._parameters = parameters
        self._is_stopping = False

    def __enter__(self) -> Any:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stopping = True
        self.join(WAIT_SECONDS)

    def run(self) -> None:
        for parameters in itertools.cycle(self._parameters):
            self._connection = pika.SelectConnection(
                parameters, self._on_open, self._on_end, self._on_end
            )
            self._watch()
            self._connection.ioloop.start()
            self._connection.ioloop.close()
            if self._is_stopping:
                return
            time.sleep(0.1)

    def begin(self, channel: Any) -> None:
        raise NotImplementedError

    def _watch(self) -> None:
        if self._is_stopping:
            self._connection.close()
        else:
            self._connection.ioloop.call_later(0.1, self._watch)

    def _on_open(self, connection: Any) -> None:
        self.connections += 1
        connection.channel(on_open_callback=self._on_channel)

    def _on_channel(self, channel: Any) -> None:
        channel.add_on_close_callback(self._on_close)
        channel.add_on_cancel_callback(self.troubles.append)
        self.begin(channel)

    def _on_close(self, _: object, reason: Exception) -> None:
        if isinstance(reason, ChannelClosedByBroker | ConnectionClosedByBroker):
            self.troubles.append(reason)

    def _on_end(self, connection: Any, _: object) -> None:
        connection.ioloop.stop()


class Publisher(Worker):
    """Publishes 0, 1, 2 and so on, and keeps a window of them unconfirmed."""

    def __init__(self, queue: str, parameters: Sequence[pika.ConnectionParameters]) -> None:
        super().__init__(queue, parameters)
        self.confirmed: set[int] = set()
        self.sent = 0
        self._end = sys.maxsize
        self._numbers: dict[int, int] = {}
        """Of the unconfirmed, by their tags."""

    def wait_for(self, more: int) -> None:
        """Until so many have been confirmed, beyond those that are on their way."""
        self._wait_for_count(self.sent + more)

    def finish(self) -> None:
        """Publishes a few more, and waits until nothing is unconfirmed."""
        self._end = self.sent + 2 * WINDOW
        self._wait_for_count(self._end)

    def _wait_for_count(self, count: int) -> None:
        wait_until(
            lambda: bool(self.troubles) or len(self.confirmed) >= count, "confirms", WAIT_SECONDS
        )
        assert self.troubles == []

    def begin(self, channel: Any) -> None:
        self._channel, self._tags = channel, itertools.count(1)
        channel.confirm_delivery(self._on_confirm, self._resume)

    def _resume(self, _: object) -> None:
        again, self._numbers = self._numbers.values(), {}
        for number in again:
            self._publish(number)
        self._top_up()

    def _top_up(self) -> None:
        while len(self._numbers) < WINDOW and self.sent < self._end and self._channel.is_open:
            self.sent += 1
            self._publish(self.sent - 1)

    def _publish(self, number: int) -> None:
        self._numbers[next(self._tags)] = number
        properties = pika.BasicProperties(delivery_mode=PERSISTENT)
        self._channel.basic_publish("", self.queue, f"{number:<100}", properties)

    def _on_confirm(self, frame: Any) -> None:
        method, last = frame.method, frame.method.delivery_tag
        if not isinstance(method, spec.Basic.Ack):
            self.troubles.append(method)
            return
        for tag in [it for it in self._numbers if it <= last] if method.multiple else [last]:
            self.confirmed.add(self._numbers.pop(tag))
        self._top_up()


class Subscriber(Worker):
    """Acks each message as it comes."""

    def __init__(self, queue: str, parameters: Sequence[pika.ConnectionParameters]) -> None:
        super().__init__(queue, parameters)
        self.received: list[int] = []

    def wait_for(self, numbers: set[int]) -> None:
        with suppress(TimeoutError):
            wait_until(
                lambda: bool(self.troubles) or numbers <= set(self.received), "", WAIT_SECONDS
            )
        assert self.troubles == []
        assert sorted(numbers - set(self.received)) == []

    def begin(self, channel: Any) -> None:
        channel.basic_qos(prefetch_count=PREFETCH)
        channel.basic_consume(self.queue, self._on_message)

    def _on_message(self, channel: Any, method: Any, _: object, body: bytes) -> None:
        self.received.append(int(body))
        channel.basic_ack(method.delivery_tag)
