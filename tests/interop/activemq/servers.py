"""The servers under test: Corewood with all of its listeners, and ActiveMQ."""

import itertools
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from amqp import servers as amqp
from amqp.servers import Address
from harness import security
from harness.broker import ACTIVEMQ, COREWOOD, START_SECONDS, Host, Node, Program, running
from harness.certificates import Authority
from harness.security import ADMIN, CREATE, DELETE, PASSWORD, PREFIXED, READ, TOPIC, WRITE
from harness.waiting import wait_until

GUARDED = "guarded."
RIGHTS = {"reader": [READ], "writer": [WRITE], "keeper": [WRITE, CREATE, DELETE], "stranger": []}
"""Of each user, to the queues and topics with that prefix. ActiveMQ learns them as it starts."""

# In the order of a node's spare ports.
_PROTOCOLS = ("rocketmq", "amqp", "openwire", "stomp")

# Servers start and die side by side. On one address, one could take the ports of another.
_PRIVATE_HOSTS = map("127.0.3.{}".format, itertools.count(1))


def _is_open(address: Address) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(address) == 0


class Server(amqp.Server):
    @staticmethod
    def address(node: Node, protocol: str) -> Address:
        return node.host.address, node.spare_ports[_PROTOCOLS.index(protocol)]

    def wait_until_ready(self) -> None:
        super().wait_until_ready()
        self._wait_for_listeners()

    def add_users(self) -> None:
        rules = []
        for user, operations in RIGHTS.items():
            security.add_user(self.kafka, user, ["SCRAM-SHA-256"])
            for operation, prefix in itertools.product(operations, ("", "topic://")):
                rules.append(security.acl(user, operation, TOPIC, prefix + GUARDED, PREFIXED))
        security.grant(self.kafka, *rules)

    def _wait_for_listeners(self) -> None:
        def are_open() -> bool:
            self.broker.check_running()
            listeners = itertools.product(self.broker.nodes, ("openwire", "stomp"))
            return all(_is_open(self.address(*listener)) for listener in listeners)

        wait_until(are_open, "the listeners", START_SECONDS)


class Reference(Server):
    @staticmethod
    def address(node: Node, protocol: str) -> Address:
        return node.host.address, {"openwire": node.port, "stomp": node.cluster_port}[protocol]

    def wait_until_ready(self) -> None:
        self._wait_for_listeners()

    def add_users(self) -> None:
        """It has them from its command line."""


def _corewood(nodes: int, is_private: bool, authority: Authority | None) -> Program:
    def command(node: Node, every: Sequence[Node]) -> list[str]:
        words = [*COREWOOD.command(node, every), "--login-timeout", "2m"]
        # With logins, RocketMQ's listener would want access keys.
        for protocol in _PROTOCOLS[1:] if authority else _PROTOCOLS:
            words += [f"--{protocol}-listen", "{}:{}".format(*Server.address(node, protocol))]
        return [*words, "--memory", "256MiB"] if is_private else words

    host = Host(next(_PRIVATE_HOSTS)) if is_private else Host()
    program = replace(COREWOOD, command=command, hosts=(host,) * nodes)
    return security.secured(program, authority) if authority else program


def _reference(authority: Authority | None) -> Program:
    # It is not run for long enough to repay the optimizing compiler.
    host = Host(wrapper=("env", "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1"))
    words = []
    if authority:
        names = {READ: "read", WRITE: "write", CREATE: "admin", DELETE: "admin"}
        words += ["--tls", str(authority.issue("activemq"))]
        for user, operations in (RIGHTS | {ADMIN.user: [*names]}).items():
            words.append(f"user.{user}={PASSWORD}")
            prefix = "" if user == ADMIN.user else GUARDED
            for operation, kind in itertools.product(operations, ("queue", "topic")):
                words.append(f"{names[operation]}.{user}={kind}://{prefix}>")
    return replace(ACTIVEMQ, hosts=(host,), options=tuple(words))


@contextmanager
def serving(
    nodes: int, is_reference: bool, is_private: bool = False, authority: Authority | None = None
) -> Iterator[Server]:
    """A private one is for a single test, which may kill it."""
    program = _reference(authority) if is_reference else _corewood(nodes, is_private, authority)
    with running(program) as broker:
        server = (Reference if is_reference else Server)(broker, authority)
        server.wait_until_ready()
        if authority:
            server.add_users()
        yield server
        if is_private:
            for node in broker.nodes:
                if node.is_launched:
                    node.check_running()
            broker.kill()
