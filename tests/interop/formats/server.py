"""Nodes on which nothing expires, and a short way to the first by each protocol."""

import base64
import hmac
import json
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pika

from activemq.driver import Driver
from activemq.jms import AUTO, Session
from activemq.stomping import Stomp
from comparison.peer import Peer
from harness.broker import COREWOOD, HOST, Broker, Host, secret_file
from harness.paths import BINARIES
from harness.tools import run
from harness.waiting import wait_until
from harness.wire import TIMEOUT_SECONDS

PASSWORD = "only for this test"
CENTURY_MS = 36_500 * 86_400_000

_LISTENERS = ("rocketmq", "amqp", "stomp", "openwire")
_SETTINGS = (
    *("--journal-size", "16MiB", "--retention-age", "unlimited", "--amqp-vhosts", "/,other"),
    *("--offset-retention", "36500d", "--transactional-id-retention", "36500d"),
    *("--transaction-timeout-max", "36500d"),
    *("--rocketmq-lock-time", "1d", "--rocketmq-check-interval", "1d"),
    *("--initial-rebalance-delay", "0s", "--consumer-session-timeout", "1d"),
)


class Server:
    """The data of node N is in `directory`/N."""

    def __init__(self, directory: Path, jms: Driver, *settings: str, nodes: int = 1) -> None:
        directory.mkdir(exist_ok=True)
        program = replace(COREWOOD, options=(*_SETTINGS, *settings), hosts=(Host(),) * nodes)
        self.broker = Broker(program, str(directory))
        self._jms = jms
        self._node = self.broker.nodes[0]
        self._ports = dict(zip(_LISTENERS, self._node.spare_ports, strict=True))
        self._node.command += [f"--{it}-listen={HOST}:{self._ports[it]}" for it in _LISTENERS]
        self.data_dir = self._node.data_dir
        self.password_file = secret_file(self._node, PASSWORD)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.broker.kill()
        Path(self.password_file).unlink()

    def start(self, is_secured: bool = False, memory: str = "2GiB") -> None:
        command = self._node.command
        logins = ["--auth", "password,access-key", "--admin-password-file", self.password_file]
        self._node.command = [*command, "--memory", memory, *(logins if is_secured else [])]
        self.broker.start()
        self._node.command = command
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

    def produce(self, topic: str, *records: object) -> None:
        self.cwctl(f"produce {topic} --jsonl", stdin="\n".join(map(json.dumps, records)))

    def records(self, topic: str) -> list[Any]:
        return self.cwctl_lines(f"consume {topic} --exit")

    def values(self, topic: str) -> list[str]:
        return [it["value"] for it in self.records(topic)]

    def topic_id(self, topic: str) -> bytes:
        with self.kafka("") as peer:
            return bytes(peer.call("Metadata", topics=[{"name": topic}])["topics"][0]["topic_id"])

    def kafka(self, prefix: str) -> Peer:
        return Peer(self.broker, "", 0, prefix)

    @contextmanager
    def amqp(self, virtual_host: str = "/") -> Iterator[Any]:
        parameters = pika.ConnectionParameters(HOST, self._ports["amqp"], virtual_host)
        with pika.BlockingConnection(parameters) as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            yield channel

    @contextmanager
    def stomp(self, client_id: str, user: str | None = None) -> Iterator[Stomp]:
        client = Stomp("1.2", (HOST, self._ports["stomp"]))
        try:
            client.connect(user, user and PASSWORD, {"client-id": client_id})
            yield client
            client.disconnect()
        finally:
            client.drop()

    @contextmanager
    def openwire(self, client_id: str, compresses: bool = False) -> Iterator[Session]:
        options = f"jms.clientID={client_id}&jms.useCompression={compresses}"
        url = f"tcp://{HOST}:{self._ports['openwire']}?{options}&jms.alwaysSyncSend=true"
        access = {"url": url, "user": None, "password": None, "xa": False}
        connection = self._jms.call("connect", access=access)
        self._jms.call("start", connection)
        session = Session(self._jms, connection, AUTO)
        yield session
        session.disconnect()

    def rocketmq(
        self, code: int, body: bytes = b"", secret_key: str = "", /, **fields: object
    ) -> tuple[Any, bytes]:
        """The fields and the body of an answer, which has to be a success."""
        texts = {name: str(value) for name, value in fields.items()}
        if secret_key:
            signed = "".join(texts[name] for name in sorted(texts)).encode() + body
            signature = hmac.digest(secret_key.encode(), signed, "sha1")
            texts["Signature"] = base64.b64encode(signature).decode()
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
