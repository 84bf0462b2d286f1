"""Starts and stops the broker under test. It logs to our output, which pytest shows on failure."""

import base64
import os
import random
import signal
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.paths import ACTIVEMQ_SCRIPT, BINARIES, CACHE, KAFKA, RABBITMQ_SCRIPT
from harness.sasl import Login
from harness.waiting import wait_until

HOST = "127.0.0.1"
START_SECONDS = 180
STOP_SECONDS = 60

# Below the ports of outgoing connections, one of which could take a broker's while it restarts.
# Two runs at once each need a range of their own.
_PORTS = range(*map(int, os.environ.get("INTEROP_PORTS", "20000-32000").split("-")))


@dataclass(frozen=True)
class Host:
    address: str = HOST
    wrapper: tuple[str, ...] = ()
    """What makes a command run there."""


@dataclass(eq=False)
class Node:
    id: int
    host: Host
    port: int
    cluster_port: int
    data_dir: Path
    command: list[str] = field(default_factory=list)
    spare_ports: tuple[int, ...] = ()
    """For further listeners."""
    login: Login | None = None
    authority: Path | None = None
    """With this certificate, raw requests go over TLS."""
    _process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        return f"{self.host.address}:{self.port}"

    @property
    def cluster_address(self) -> str:
        return f"{self.host.address}:{self.cluster_port}"

    @property
    def is_launched(self) -> bool:
        return self._process is not None

    def launch(self) -> None:
        self._process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL)

    def signal(self, number: int) -> None:
        if self._process is not None:
            self._process.send_signal(number)

    def wait(self) -> int | None:
        """The exit status of its process, if it has one. That has been told to end."""
        status = self._process.wait(STOP_SECONDS) if self._process else None
        self._process = None
        return status

    def check_running(self) -> None:
        if self._process is None:
            raise RuntimeError(f"node {self.id} has not been started")
        if (status := self._process.poll()) is not None:
            raise RuntimeError(f"node {self.id} has exited with status {status}")

    def is_listening(self) -> bool:
        self.check_running()
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((self.host.address, self.port)) == 0


@dataclass(frozen=True)
class Program:
    name: str
    command: Callable[[Node, Sequence[Node]], list[str]]
    """The command line of one node among all."""
    status_after_sigterm: int
    options: tuple[str, ...] = ()
    hosts: tuple[Host, ...] = (Host(),)


class Broker:
    """One node or several. Clients are given the first, and each topic a replica on every one."""

    def __init__(self, program: Program, directory: str) -> None:
        self.program = program
        ports = _free_ports()
        self.nodes = [
            Node(number, host, next(ports), next(ports), Path(directory, str(number)))
            for number, host in enumerate(program.hosts, 1)
        ]
        for node in self.nodes:
            node.spare_ports = tuple(next(ports) for _ in range(4))
            command = program.command(node, self.nodes)
            node.command = [*node.host.wrapper, *command, *program.options]
        self.address = self.nodes[0].address

    def start(self) -> None:
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            wait_until(node.is_listening, f"node {node.id} to listen", START_SECONDS)

    def stop(self) -> None:
        """Sends SIGTERM, which has to end each node cleanly."""
        for node in self.nodes:
            node.signal(signal.SIGTERM)
        for node in self.nodes:
            if (status := node.wait()) != self.program.status_after_sigterm:
                raise RuntimeError(f"node {node.id} exited with status {status}")

    def kill(self) -> None:
        for node in self.nodes:
            node.signal(signal.SIGKILL)
        for node in self.nodes:
            node.wait()

    def check_running(self) -> None:
        for node in self.nodes:
            node.check_running()


def _peers(nodes: Sequence[Node]) -> str:
    return ",".join(f"{node.id}@{node.cluster_address}" for node in nodes)


def secret_file(node: Node, secret: str) -> str:
    """Writes one beside the node's data, where it outlasts the loss of that."""
    path = node.data_dir.with_suffix(".secret")
    path.touch(0o600)
    path.write_text(secret + "\n")
    return str(path)


def corewood(binary: Path) -> Program:
    """At its defaults."""

    def command(node: Node, nodes: Sequence[Node]) -> list[str]:
        words = [str(binary), "--data-dir", str(node.data_dir), "--listen", node.address]
        if len(nodes) > 1:
            words += ["--node-id", str(node.id), "--cluster-listen", node.cluster_address]
            words += ["--peers", _peers(nodes)]
        return words

    return Program("corewood", command, status_after_sigterm=0)


def _kafka(node: Node, nodes: Sequence[Node]) -> list[str]:
    name = uuid.uuid5(uuid.NAMESPACE_URL, str(node.data_dir.parent))
    return [
        *(str(KAFKA), "start", "--data-dir", str(node.data_dir), "--port", str(node.port)),
        *("--node-id", str(node.id), "--voters", _peers(nodes)),
        *("--cluster-id", base64.urlsafe_b64encode(name.bytes).decode().rstrip("=")),
    ]


def _rabbitmq(node: Node, _: Sequence[Node]) -> list[str]:
    words = [str(RABBITMQ_SCRIPT), "start", "--data-dir", str(node.data_dir)]
    return [*words, "--port", str(node.port), "--erlang-port", str(node.cluster_port)]


def _activemq(node: Node, _: Sequence[Node]) -> list[str]:
    words = [str(ACTIVEMQ_SCRIPT), "start", "--data-dir", str(node.data_dir)]
    return [*words, "--port", str(node.port), "--stomp-port", str(node.cluster_port)]


ACTIVEMQ = Program("activemq", _activemq, status_after_sigterm=128 + signal.SIGTERM)
RABBITMQ = Program("rabbitmq", _rabbitmq, status_after_sigterm=0)
DEFAULT_KAFKA = Program("kafka", _kafka, status_after_sigterm=128 + signal.SIGTERM)
APACHE_KAFKA = replace(
    DEFAULT_KAFKA,
    options=(
        "group.initial.rebalance.delay.ms=0",
        "group.consumer.assignment.interval.ms=0",
        "group.consumer.assignor.offload.enable=false",
        *(f"group.consumer.{bound}heartbeat.interval.ms=500" for bound in ("", "min.")),
        *(f"group.consumer.{bound}session.timeout.ms=15000" for bound in ("", "min.")),
        "group.share.assignment.interval.ms=0",
        "group.share.assignor.offload.enable=false",
        *(f"group.share.{bound}heartbeat.interval.ms=500" for bound in ("", "min.")),
        "log.cleaner.backoff.ms=500",
        "offsets.topic.num.partitions=1",
        "share.coordinator.state.topic.num.partitions=1",
        "transaction.state.log.num.partitions=1",
    ),
    # It is not run for long enough to repay the optimizing compiler.
    hosts=(Host(wrapper=("env", "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1")),),
)
COREWOOD = replace(
    corewood(BINARIES / "corewood"),
    options=(
        *("--cores", "0,1", "--io", "uring", "--initial-rebalance-delay", "0s"),
        *("--consumer-heartbeat-interval", "500ms", "--consumer-session-timeout", "15s"),
    ),
)
PROGRAMS = {
    "corewood": COREWOOD,
    "kafka": APACHE_KAFKA,
    "corewood-cluster": replace(COREWOOD, hosts=(Host(),) * 3),
    "rabbitmq": RABBITMQ,
    "activemq": ACTIVEMQ,
}


@contextmanager
def running(program: Program) -> Iterator[Broker]:
    """Runs a broker on new data."""
    # Not under /tmp, which is often a file system without O_DIRECT.
    with tempfile.TemporaryDirectory(prefix="data-", dir=CACHE) as directory:
        broker = Broker(program, directory)
        try:
            broker.start()
            yield broker
            if any(node.is_launched for node in broker.nodes):
                broker.stop()
        finally:
            broker.kill()


def _free_ports() -> Iterator[int]:
    for port in random.sample(_PORTS, 100):
        with suppress(OSError):
            socket.create_server((HOST, port)).close()
            yield port
    raise RuntimeError(f"found too few free ports in {_PORTS}")
