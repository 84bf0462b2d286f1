"""pika's blocking channel, with shorter ways to say what the tests do most."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pika
import pytest
from pika import spec
from pika.exceptions import ChannelClosedByBroker, ConnectionClosedByBroker

WAIT_SECONDS = 60
CONNECTION_SECONDS = 300
PERSISTENT = 2

NO_ROUTE = 312
ACCESS_REFUSED, NOT_FOUND, RESOURCE_LOCKED, PRECONDITION_FAILED = range(403, 407)
FRAME_ERROR, SYNTAX_ERROR, COMMAND_INVALID, CHANNEL_ERROR, UNEXPECTED_FRAME = range(501, 506)
RESOURCE_ERROR, NOT_ALLOWED, NOT_IMPLEMENTED = 506, 530, 540


class Delivery(NamedTuple):
    method: Any
    properties: Any
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    @property
    def tag(self) -> int:
        return int(self.method.delivery_tag)

    @property
    def headers(self) -> dict[str, Any]:
        return self.properties.headers or {}


def texts(deliveries: Iterable[Delivery]) -> list[str]:
    return [each.text for each in deliveries]


def marked(deliveries: Iterable[Delivery]) -> list[str]:
    """Their texts, with a star after each that is redelivered."""
    return [each.text + "*" * each.method.redelivered for each in deliveries]


def table(**arguments: object) -> dict[str, object]:
    """With dashes in the names, as in `x-message-ttl`."""
    return {name.replace("_", "-"): value for name, value in arguments.items()}


def cause(close: Any) -> tuple[int, int]:
    """The reply code of a close, and the index of the method that it blames."""
    return close.reply_code, close.class_id << 16 | close.method_id


class _Watched(pika.SelectConnection):  # type: ignore[misc]
    """pika tells neither which method a close blames, nor the order of returns and confirms."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.methods: list[Any] = []
        super().__init__(*arguments, **options)
        self.ioloop.call_later(CONNECTION_SECONDS, self._give_up)

    def _process_frame(self, frame: Any) -> None:
        if isinstance(frame, pika.frame.Method):
            self.methods.append(frame.method)
        super()._process_frame(frame)

    def _give_up(self) -> None:
        """Nothing else would end a call that gets no answer, or the close that follows."""
        self.ioloop.call_later(1, self._give_up)
        raise TimeoutError(f"the test has taken {CONNECTION_SECONDS} s")


def connect(parameters: pika.ConnectionParameters) -> pika.BlockingConnection:
    return pika.BlockingConnection(parameters, _impl_class=_Watched)


class Channel:
    """It also has all of pika's methods."""

    def __init__(self, connection: pika.BlockingConnection, confirms: bool = True) -> None:
        self.connection = connection
        self._channel = connection.channel()
        if confirms:
            self._channel.confirm_delivery()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    def sibling(self, confirms: bool = True) -> "Channel":
        return Channel(self.connection, confirms)

    def heard(self, *kinds: type) -> list[Any]:
        """The methods of those kinds that the whole connection has been sent, in order."""
        return [each for each in self.connection._impl.methods if isinstance(each, kinds)]

    def publish(
        self, exchange: str, key: str, body: str | bytes, mandatory: bool = False, **properties: Any
    ) -> None:
        properties.setdefault("delivery_mode", PERSISTENT)
        self.basic_publish(exchange, key, body, pika.BasicProperties(**properties), mandatory)

    def send(self, queue: str, *bodies: str | bytes, **properties: Any) -> None:
        for body in bodies:
            self.publish("", queue, body, **properties)

    def fill(
        self, queue: str, bodies: Sequence[str | bytes], priorities: Sequence[int] = ()
    ) -> None:
        """Sends many without waiting for each, to a queue that is empty and has no consumer."""
        hasty = self.sibling(confirms=False)
        for count, (body, priority) in enumerate(itertools.zip_longest(bodies, priorities), 1):
            hasty.send(queue, body, priority=priority)
            if count % 1000 == 0 or count == len(bodies):
                hasty.wait_for_ready(queue, count)
        hasty.close()

    def get(self, queue: str, auto_ack: bool = False) -> Delivery | None:
        delivery = Delivery(*self.basic_get(queue, auto_ack))
        return delivery if delivery.method else None

    def drain(self, queue: str) -> list[Delivery]:
        """All that is ready now, which is thereby acked."""
        return list(iter(lambda: self.get(queue, auto_ack=True), None))

    def take(self, queue: str, count: int = 1) -> list[Delivery]:
        """Waits to get so many, and leaves them unacked."""
        taken: list[Delivery] = []

        def has_all() -> bool:
            while len(taken) < count and (delivery := self.get(queue)):
                taken.append(delivery)
            return len(taken) == count

        self.wait_until(has_all, lambda: f"{count} from {queue}, and got {texts(taken)}")
        return taken

    def consumer(self, queue: str, prefetch: int | None = None, **options: Any) -> "Consumer":
        if prefetch is not None:
            self.basic_qos(prefetch_count=prefetch)
        return Consumer(self, queue, **options)

    def inspect(self, queue: str) -> Any:
        return self.queue_declare(queue, passive=True).method

    def wait_for_ready(self, queue: str, count: int) -> None:
        self.wait_until(
            lambda: self.inspect(queue).message_count == count,
            lambda: f"{count} to be ready, and there is {self.inspect(queue)}",
        )

    def has_queue(self, queue: str) -> bool:
        return self._finds(lambda probe: probe.queue_declare(queue, passive=True))

    def has_exchange(self, exchange: str) -> bool:
        return self._finds(lambda probe: probe.exchange_declare(exchange, passive=True))

    def _finds(self, declare: Callable[[Any], object]) -> bool:
        probe = self.connection.channel()
        try:
            declare(probe)
        except ChannelClosedByBroker as closed:
            if closed.reply_code not in (NOT_FOUND, RESOURCE_LOCKED):
                raise
            return bool(closed.reply_code == RESOURCE_LOCKED)
        probe.close()
        return True

    def wait_until_gone(self, queue: str) -> None:
        self.wait_until(lambda: not self.has_queue(queue), f"{queue} to be deleted")

    def sync(self) -> None:
        """A round trip, after which all that the server had sent before has been handled."""
        self.exchange_declare("amq.direct", passive=True)
        self.connection.process_data_events(0)

    def wait_until(self, condition: Callable[[], object], what: str | Callable[[], str]) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited for {what() if callable(what) else what}")
            self.connection.process_data_events(0.05)

    @contextmanager
    def refusal(self, code: int, method: Any, text: str = "") -> Iterator[None]:
        """What is done meanwhile has to close the channel, or from 500 on the connection."""

        def wait_for_close() -> None:
            self.wait_until(self.sync, f"a close with {code}")

        is_hard = code >= 500
        with pytest.raises(ConnectionClosedByBroker if is_hard else ChannelClosedByBroker):  # noqa: PT012
            yield
            wait_for_close()
        close = self.heard(spec.Connection.Close, spec.Channel.Close)[-1]
        assert cause(close) == (code, method.INDEX if method else 0), close
        assert text in close.reply_text


class Consumer:
    def __init__(self, channel: Channel, queue: str, **options: Any) -> None:
        self.channel = channel
        self.received: list[Delivery] = []
        self.tag: str = channel.basic_consume(queue, self._receive, **options)

    def _receive(self, _: object, method: Any, properties: Any, body: bytes) -> None:
        self.received.append(Delivery(method, properties, body))

    def wait_for(self, count: int) -> list[Delivery]:
        """All that it has received, once that is at least so many."""
        self.channel.wait_until(
            lambda: len(self.received) >= count,
            lambda: f"{count} deliveries, and got {len(self.received)}: {self.received[-5:]}",
        )
        return list(self.received)

    def so_far(self) -> list[Delivery]:
        self.channel.sync()
        return list(self.received)

    def wait_until_cancelled(self) -> None:
        self.channel.wait_until(
            lambda: self.tag in [it.consumer_tag for it in self.channel.heard(spec.Basic.Cancel)],
            "the server to cancel the consumer",
        )
