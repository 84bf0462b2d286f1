"""A lone server on which nothing expires, and a short way to it by each protocol."""

import json
import socket
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pika

from activemq.stomping import Stomp
from comparison.peer import Peer
from harness.broker import COREWOOD, HOST, Broker, secret_file
from harness.paths import BINARIES, CACHE
from harness.tools import run
from harness.waiting import wait_until
from harness.wire import TIMEOUT_SECONDS

PASSWORD = "only for this test"

_SETTINGS = (
    *("--journal-size", "16MiB", "--retention-age", "unlimited"),
    *("--offset-retention", "36500d", "--transactional-id-retention", "36500d"),
    *("--rocketmq-lock-time", "1d", "--rocketmq-check-interval", "1d"),
    *("--initial-rebalance-delay", "0s", "--consumer-session-timeout", "1d"),
)


class Server:
    def __init__(self, directory: str) -> None:
        self.broker = Broker(replace(COREWOOD, options=_SETTINGS), directory)
        (self._node,) = self.broker.nodes
        self._command = self._node.command
        self._ports = dict(zip(("rocketmq", "amqp", "stomp"), self._node.spare_ports, strict=False))
        self.data_dir = self._node.data_dir
        self.password_file = secret_file(self._node, PASSWORD)

    def start(self, is_secured: bool = False) -> None:
        listeners = [f"--{name}-listen={HOST}:{port}" for name, port in self._ports.items()]
        logins = ["--auth", "password,access-key", "--admin-password-file", self.password_file]
        self._node.command = [*self._command, *listeners, *(logins if is_secured else [])]
        self.broker.start()
        for port in self._ports.values():
            wait_until(replace(self._node, port=port).is_listening, f"the port {port}")

    def cwctl_lines(self, command: str, user: str = "", stdin: str = "") -> list[Any]:
        login = ["--user", user, "--password-file", self.password_file] if user else []
        words = ["--broker", self.broker.address, "--json", *login, *command.split()]
        output = run(BINARIES / "cwctl", *words, stdin=stdin).stdout
        return [json.loads(line) for line in output.splitlines()]

    def cwctl(self, command: str, user: str = "", stdin: str = "") -> Any:
        (answer,) = self.cwctl_lines(command, user, stdin)
        return answer

    def values(self, topic: str) -> list[str]:
        return [it["value"] for it in self.cwctl_lines(f"consume {topic} --exit")]

    def kafka(self, prefix: str) -> Peer:
        return Peer(self.broker, "", 0, prefix)

    @contextmanager
    def amqp(self) -> Iterator[Any]:
        parameters = pika.ConnectionParameters(HOST, self._ports["amqp"])
        with pika.BlockingConnection(parameters) as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            yield channel

    @contextmanager
    def stomp(self, client_id: str) -> Iterator[Stomp]:
        client = Stomp("1.2", (HOST, self._ports["stomp"]))
        try:
            client.connect(None, None, {"client-id": client_id})
            yield client
            client.disconnect()
        finally:
            client.drop()

    def rocketmq(self, code: int, body: bytes = b"", **fields: object) -> tuple[Any, bytes]:
        """The fields and the body of an answer, which has to be a success."""
        texts = {name: str(value) for name, value in fields.items()}
        header = json.dumps({"code": code, "extFields": texts}).encode()
        with (
            socket.create_connection((HOST, self._ports["rocketmq"]), TIMEOUT_SECONDS) as peer,
            peer.makefile("rb") as stream,
        ):
            peer.sendall(struct.pack(">ii", 4 + len(header + body), len(header)) + header + body)
            size, header_size = struct.unpack(">ii", stream.read(8))
            answer = json.loads(stream.read(header_size))
            assert answer["code"] == 0, answer
            return answer.get("extFields"), stream.read(size - 4 - header_size)


@contextmanager
def stopped() -> Iterator[Server]:
    """One that has no data yet."""
    with tempfile.TemporaryDirectory(prefix="data-", dir=CACHE) as directory:
        server = Server(directory)
        try:
            yield server
        finally:
            server.broker.kill()
