"""A connection of stomp.py, on which each call waits for its receipt."""

import itertools
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import stomp  # type: ignore[import-untyped]
from stomp.exception import NotConnectedException  # type: ignore[import-untyped]

from activemq.driver import WAIT_SECONDS
from harness.driver import ClientError

_CLASSES = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}


class Frame(NamedTuple):
    headers: dict[str, str]
    body: bytes


def texts(frames: Iterable[Frame]) -> list[str]:
    """With a star after each that is redelivered."""
    return [it.body.decode() + "*" * (it.headers.get("redelivered") == "true") for it in frames]


def path(destination: str) -> str:
    """STOMP's name for one of JMS."""
    return "/" + destination.replace("://", "/")


class Stomp(stomp.ConnectionListener):  # type: ignore[misc]
    def __init__(self, version: str, address: tuple[str, int], **options: object) -> None:
        self.version = version
        self.connected: dict[str, str] = {}
        self.errors: list[Frame] = []
        self.heartbeats = 0
        self.is_closed = False
        self._address = address
        self._messages: list[Frame] = []
        self._receipts: set[str] = set()
        self._ids = map(str, itertools.count())
        self._changed = threading.Condition()
        self.client = _CLASSES[version](
            [address],
            try_loopback_connect=False,
            auto_decode=False,
            auto_content_length=False,
            **options,
        )
        self.client.set_listener("test", self)

    def use_tls(self, authority: Path, identity: Path | None) -> None:
        self.client.set_ssl([self._address], ca_certs=authority, cert_file=identity)

    def connect(self, user: str | None, password: str | None, headers: dict[str, str]) -> None:
        self.client.connect(user, password, headers=headers)
        self._await_answer(lambda: bool(self.connected), "CONNECTED")

    def request(self, command: str, headers: dict[str, Any], body: str | bytes = "") -> None:
        receipt = next(self._ids)
        self.client.send_frame(command, headers | {"receipt": receipt}, body)
        self._await_answer(lambda: receipt in self._receipts, f"the receipt of {command}")

    def send(self, destination: str, *bodies: str | bytes, **headers: object) -> None:
        """Bytes get a content-length. Messages are persistent unless the headers say otherwise."""
        for body in bodies:
            length = {"content-length": len(body)} if isinstance(body, bytes) else {}
            defaults = {"destination": destination, "persistent": "true"}
            self.request("SEND", defaults | length | headers, body)

    def subscribe(self, destination: str, ack: str = "auto", **headers: object) -> str:
        name = next(self._ids)
        self.request("SUBSCRIBE", {"destination": destination, "id": name, "ack": ack} | headers)
        return name

    def settle(self, command: str, frame: Frame, **headers: object) -> None:
        """An ACK or a NACK, as this version names a message."""
        if self.version == "1.2":
            headers["id"] = frame.headers["ack"]
        else:
            headers["message-id"] = frame.headers["message-id"]
        if self.version == "1.1":
            headers["subscription"] = frame.headers["subscription"]
        self.request(command, headers)

    def take(self, count: int = 1) -> list[Frame]:
        self._await_answer(lambda: len(self._messages) >= count, f"{count} messages")
        with self._changed:
            taken, self._messages = self._messages[:count], self._messages[count:]
        return taken

    def disconnect(self) -> None:
        self.request("DISCONNECT", {})
        self.drop()

    def drop(self) -> None:
        with suppress(NotConnectedException, OSError):
            self.client.transport.disconnect_socket()

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        with self._changed:
            if not self._changed.wait_for(condition, WAIT_SECONDS):
                raise TimeoutError(f"waited for {what}, and has {self._messages[-10:]}")

    def _await_answer(self, condition: Callable[[], bool], what: str) -> None:
        self.wait_until(lambda: condition() or bool(self.errors) or self.is_closed, what)
        if self.errors:
            raise ClientError(f"ERROR: {self.errors[0].headers}")
        if not condition():
            raise ConnectionError(f"closed before {what}")

    def on_connected(self, frame: Any) -> None:
        self._note(lambda: self.connected.update(frame.headers))

    def on_message(self, frame: Any) -> None:
        self._note(lambda: self._messages.append(Frame(frame.headers, frame.body)))

    def on_error(self, frame: Any) -> None:
        self._note(lambda: self.errors.append(Frame(frame.headers, frame.body)))

    def on_receipt(self, frame: Any) -> None:
        self._note(lambda: self._receipts.add(frame.headers["receipt-id"]))

    def on_heartbeat(self) -> None:
        self._note(lambda: setattr(self, "heartbeats", self.heartbeats + 1))

    def on_disconnected(self) -> None:
        self._note(lambda: setattr(self, "is_closed", True))

    def _note(self, change: Callable[[], None]) -> None:
        with self._changed:
            change()
            self._changed.notify_all()
