"""pika's codec on a bare socket, for what its connections would never send or never tell."""

import socket
import ssl
import struct
from typing import Any, NamedTuple

import pika
from pika import spec

from amqp.channel import WAIT_SECONDS
from amqp.servers import Address

GREETING = b"AMQP\0\0\x09\x01"
METHOD, HEADER, BODY, HEARTBEAT = 1, 2, 3, 8
FRAME_MAX = 131072

_START = struct.Struct(">BHI")


class Frame(NamedTuple):
    kind: int
    channel: int
    payload: bytes = b""

    def encode(self) -> bytes:
        return _START.pack(self.kind, self.channel, len(self.payload)) + self.payload + b"\xce"


def sized(data: bytes) -> bytes:
    """A long string, or a table or an array of those entries."""
    return struct.pack(">I", len(data)) + data


def entry(name: str, value: bytes) -> bytes:
    return bytes([len(name)]) + name.encode() + value


def content_header(body_size: int, entries: bytes | None = None) -> Frame:
    properties = b"\0\0" if entries is None else b"\x20\0" + sized(entries)
    return Frame(HEADER, 1, struct.pack(">HHQ", spec.Basic.INDEX, 0, body_size) + properties)


class Raw:
    def __init__(self, address: Address, tls: ssl.SSLContext | None) -> None:
        self._socket = socket.create_connection(address, WAIT_SECONDS)
        if tls:
            self._socket = tls.wrap_socket(self._socket, server_hostname=address[0])
        self._input = self._socket.makefile("rb")

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def greet(self) -> Any:
        self.write(GREETING)
        return self.method()

    def log_in(self, mechanism: str = "PLAIN", response: bytes = b"\0guest\0guest") -> Any:
        self.greet()
        properties = {"capabilities": {"authentication_failure_close": True}}
        return self.call(spec.Connection.StartOk(properties, mechanism, response), 0)

    def tune(self, vhost: str = "/", **limits: int) -> Any:
        self.send(
            spec.Connection.TuneOk(**{"channel_max": 2047, "frame_max": FRAME_MAX} | limits), 0
        )
        return self.call(spec.Connection.Open(vhost), 0)

    def open(self, **limits: int) -> "Raw":
        """Up to and with channel 1."""
        self.log_in()
        assert isinstance(self.tune("/", **limits), spec.Connection.OpenOk)
        assert isinstance(self.call(spec.Channel.Open()), spec.Channel.OpenOk)
        return self

    def write(self, *pieces: bytes | Frame) -> None:
        self._socket.sendall(
            b"".join(it.encode() if isinstance(it, Frame) else it for it in pieces)
        )

    def send(self, method: Any, channel: int = 1) -> None:
        self.write(pika.frame.Method(channel, method).marshal())

    def publish(self, queue: str, body: bytes, entries: bytes | None = None) -> None:
        self.send(spec.Basic.Publish(routing_key=queue))
        self.write(content_header(len(body), entries), Frame(BODY, 1, body))

    def call(self, method: Any, channel: int = 1) -> Any:
        self.send(method, channel)
        return self.method()

    def frame(self) -> Frame:
        start = self._input.read(_START.size)
        if not start:
            raise ConnectionResetError("the server has hung up")
        kind, channel, size = _START.unpack(start)
        return Frame(kind, channel, self._input.read(size + 1)[:-1])

    def method(self) -> Any:
        """The next one, whatever other frames come first."""
        while (frame := self.frame()).kind != METHOD:
            pass
        return pika.frame.decode_frame(frame.encode())[1].method

    def rest(self) -> bytes:
        """All until the server hangs up."""
        received = b""
        try:
            while more := self._input.read1():
                received += more
        except ConnectionResetError:
            pass
        return received
