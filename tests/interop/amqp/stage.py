"""What one test has to work with."""

import itertools
import ssl
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pika
import pytest
from pika.exceptions import AMQPError

from amqp.channel import WAIT_SECONDS, Channel, connect, table
from amqp.raw import Raw
from amqp.servers import Address, Server, address_of
from harness.broker import Node
from harness.security import ADMIN, PASSWORD
from harness.topic import unique


class Plan(NamedTuple):
    nodes: int
    is_durable: bool
    is_secured: bool
    is_private: bool
    options: tuple[str, ...]


def staged(
    nodes: Sequence[int] = (1, 3),
    temporary_too: bool = False,
    secured: bool = False,
    private: bool = False,
    options: tuple[str, ...] = (),
) -> pytest.MarkDecorator:
    """A private server is the test's own, and has the further options."""
    kinds = {"-durable": True, "-temporary": False} if temporary_too else {"": True}
    plans = [
        pytest.param(Plan(count, is_durable, secured, private, options), id=f"{count}{kind}")
        for count in nodes
        for kind, is_durable in kinds.items()
    ]
    return pytest.mark.parametrize("stage", plans)


on_one_node = staged(nodes=[1])
with_each_queue = staged(temporary_too=True)

_FIRST_NODES = itertools.count()


class Stage(ExitStack):
    """Unless a node is named, each connection goes to the one after that of the last."""

    def __init__(self, plan: Plan, server: Server) -> None:
        super().__init__()
        self.plan = plan
        self.server = server
        self.nodes = server.broker.nodes
        self._turns = itertools.count(next(_FIRST_NODES))

    def next_node(self) -> Node:
        return self.nodes[next(self._turns) % len(self.nodes)]

    def urls(self) -> list[str]:
        return [url(address_of(node)) for node in self.nodes]

    def tls(self, identity: Path | None = None) -> ssl.SSLContext | None:
        if not self.server.authority:
            return None
        context = ssl.create_default_context(cafile=self.server.authority.certificate)
        if identity:
            context.load_cert_chain(identity)
        return context

    def parameters(
        self,
        node: Node | None = None,
        user: str = ADMIN.user,
        identity: Path | None = None,
        **options: Any,
    ) -> pika.ConnectionParameters:
        # A blocking connection sends no heartbeats while its test attends to another.
        defaults: dict[str, Any] = {"heartbeat": 0}
        defaults |= {"socket_timeout": WAIT_SECONDS, "stack_timeout": WAIT_SECONDS}
        if tls := self.tls(identity):
            defaults["ssl_options"] = pika.SSLOptions(tls)
            defaults["credentials"] = pika.PlainCredentials(user, PASSWORD)
        host, port = address_of(node or self.next_node())
        return pika.ConnectionParameters(host, port, **defaults | options)

    def channel(self, node: Node | None = None, confirms: bool = True, **options: Any) -> Channel:
        """On a connection of its own."""
        connection = connect(self.parameters(node, **options))
        self.callback(_close, connection)
        return Channel(connection, confirms)

    def raw(self) -> Raw:
        return self.enter_context(closing(Raw(address_of(self.next_node()), self.tls())))

    @cached_property
    def admin(self) -> Channel:
        """What declares and binds. So in a cluster, a temporary queue is at another node."""
        return self.channel()

    def queue(self, name: str | None = None, auto_delete: bool = False, **arguments: object) -> str:
        name = name or unique("queue")
        self.admin.queue_declare(
            name,
            durable=self.plan.is_durable,
            auto_delete=auto_delete,
            arguments=table(**arguments),
        )
        return name

    def exchange(self, kind: str = "direct", **arguments: object) -> str:
        name = unique("exchange")
        self.admin.exchange_declare(name, kind, durable=True, arguments=table(**arguments))
        return name

    def bound(self, exchange: str, *keys: str, **arguments: object) -> str:
        """A new queue, with a binding for each key."""
        queue = self.queue(None, False, **arguments)
        for key in keys or [""]:
            self.admin.queue_bind(queue, exchange, key)
        return queue


def url(address: Address) -> str:
    return "amqp://guest:guest@{}:{}/%2F".format(*address)


def _close(connection: pika.BlockingConnection) -> None:
    with suppress(AMQPError):
        connection.close()
