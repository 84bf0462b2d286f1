"""The servers under test: Corewood with its AMQP listener, and RabbitMQ."""

import itertools
import json
import re
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from harness import messages, monitoring, wire
from harness.broker import COREWOOD, RABBITMQ, START_SECONDS, Broker, Host, Node, Program, running
from harness.certificates import Authority
from harness.paths import BINARIES, RABBITMQ_SCRIPT
from harness.security import (
    ADMIN,
    CREATE,
    DELETE,
    PASSWORD,
    READ,
    TOPIC,
    WRITE,
    acl,
    add_user,
    as_admin,
    grant,
    secured,
)
from harness.tools import run
from harness.waiting import wait_until

OTHER_VHOST = "other"

Address = tuple[str, int]
Right = tuple[int, str]
"""An operation, and the name of a queue or an exchange."""

# Servers start and die side by side. On one address, one could take the ports of another.
_PRIVATE_HOSTS = map("127.0.2.{}".format, itertools.count(1))

_KAFKA_APIS = (
    *("CreateTopics", "Metadata", "ListOffsets", "SaslHandshake", "SaslAuthenticate"),
    *("AlterUserScramCredentials", "CreateAcls", "DescribeAcls"),
)


def load_kafka_definitions() -> None:
    """Otherwise every thread would search Kafka's jar for each of them, and all at once."""
    messages.layout("RequestHeader", 1)
    messages.layout("ResponseHeader", 1)
    for api, kind in itertools.product(_KAFKA_APIS, ("Request", "Response")):
        messages.layout(api + kind, 0)


def address_of(node: Node) -> Address:
    return node.host.address, node.spare_ports[1]


def _is_open(node: Node) -> bool:
    node.check_running()
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(address_of(node)) == 0


class Server:
    """Corewood. With an authority, it speaks TLS and wants a login."""

    def __init__(self, broker: Broker, authority: Authority | None) -> None:
        self.broker = broker
        self.authority = authority

    @property
    def kafka(self) -> Broker:
        """For the harness's Kafka requests."""
        return as_admin(self.broker, self.authority) if self.authority else self.broker

    def wait_until_ready(self) -> None:
        def is_whole() -> bool:
            views = [wire.call(node, "Metadata", 12, topics=[]) for node in self.kafka.nodes]
            return all(len(view["brokers"]) == len(views) for view in views)

        self._wait_until_open()
        wait_until(is_whole, "every node to know the others", START_SECONDS)

    def _wait_until_open(self) -> None:
        wait_until(lambda: all(map(_is_open, self.broker.nodes)), "the listeners", START_SECONDS)

    def crash_and_restart(self) -> None:
        self.broker.kill()
        self.broker.start()
        self.wait_until_ready()

    def wait_until_acks_are_stored(self) -> None:
        """Those of a channel that has closed. Corewood has done that before it said so."""

    def add_user(self, user: str, rights: Sequence[Right]) -> None:
        add_user(self.kafka, user, ["SCRAM-SHA-256"])
        grant(self.kafka, *(acl(user, operation, TOPIC, name) for operation, name in rights))

    def cwctl(self, *words: str) -> Any:
        node = self.broker.nodes[0]
        options = ["--broker", node.address, "--json"]
        if self.authority:
            options += ["--tls-ca", str(self.authority.certificate), "--user", ADMIN.user]
            options += ["--password-file", str(node.data_dir.with_suffix(".secret"))]
        return json.loads(run(BINARIES / "cwctl", *options, *words).stdout)


class Reference(Server):
    def wait_until_ready(self) -> None:
        self._wait_until_open()
        self._control("await_startup")
        self._control("add_vhost", OTHER_VHOST)
        user = ADMIN.user if self.authority else "guest"
        self._control("set_permissions", "--vhost", OTHER_VHOST, user, ".*", ".*", ".*")

    def wait_until_acks_are_stored(self) -> None:
        """Nothing says when it has. An idle queue does that within a second or two."""
        time.sleep(5)

    def add_user(self, user: str, rights: Sequence[Right]) -> None:
        def pattern(*operations: int) -> str:
            names = (re.escape(name) for operation, name in rights if operation in operations)
            return f"^({'|'.join(names)})$"

        self._control("add_user", user, PASSWORD)
        self._control(
            "set_permissions", user, *(pattern(CREATE, DELETE), pattern(WRITE)), pattern(READ)
        )

    def _control(self, *words: str) -> None:
        run(RABBITMQ_SCRIPT, "ctl", self.broker.nodes[0].data_dir, *words)


def _listener(node: Node) -> str:
    return "{}:{}".format(*address_of(node))


def _corewood(nodes: int, is_private: bool, authority: Authority | None) -> Program:
    def command(node: Node, every: Sequence[Node]) -> list[str]:
        words = [*COREWOOD.command(node, every), "--http-listen", monitoring.http_address(node)]
        words += ["--amqp-listen", _listener(node), "--amqp-vhosts", f"/,{OTHER_VHOST}"]
        return [*words, "--login-timeout", "2m"]

    host = Host(next(_PRIVATE_HOSTS)) if is_private else Host()
    program = replace(COREWOOD, command=command, hosts=(host,) * nodes)
    return secured(program, authority) if authority else program


def _reference(authority: Authority | None) -> Program:
    def command(node: Node, every: Sequence[Node]) -> list[str]:
        words = [*RABBITMQ.command(node, every), "handshake_timeout=120000"]
        for feature in ("transient_nonexcl_queues", "global_qos"):
            words.append(f"deprecated_features.permit.{feature}=true")
        if not authority:
            return [*words, f"listeners.tcp.tests={_listener(node)}"]
        identity = authority.issue("rabbitmq")
        return [
            *(*words, "--plugins", "rabbitmq_auth_mechanism_ssl"),
            *(f"default_user={ADMIN.user}", f"default_pass={PASSWORD}"),
            *(
                "auth_mechanisms.1=PLAIN",
                "auth_mechanisms.2=AMQPLAIN",
                "auth_mechanisms.3=EXTERNAL",
            ),
            *(f"listeners.ssl.tests={_listener(node)}", "ssl_cert_login_from=common_name"),
            *(f"ssl_options.certfile={identity}", f"ssl_options.keyfile={identity}"),
            *(f"ssl_options.cacertfile={authority.certificate}", "ssl_options.verify=verify_peer"),
            "ssl_options.fail_if_no_peer_cert=false",
        ]

    return replace(RABBITMQ, command=command)


@contextmanager
def serving(
    nodes: int,
    is_reference: bool,
    is_private: bool = False,
    authority: Authority | None = None,
    options: tuple[str, ...] = (),
) -> Iterator[Server]:
    """A private one is for a single test, which may kill it."""
    program = _reference(authority) if is_reference else _corewood(nodes, is_private, authority)
    with running(replace(program, options=program.options + options)) as broker:
        server = (Reference if is_reference else Server)(broker, authority)
        server.wait_until_ready()
        yield server
        if is_private:
            for node in broker.nodes:
                if node.is_launched:
                    node.check_running()
            broker.kill()
