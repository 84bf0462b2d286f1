"""What one test has to work with."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import pika
import pytest

from activemq.driver import WAIT_SECONDS, Driver
from activemq.jms import AUTO, END, Session
from activemq.messages import Delivery
from activemq.servers import Server
from activemq.stomping import Stomp
from amqp.channel import Channel, connect
from harness.broker import Node
from harness.driver import ClientError
from harness.security import ADMIN, PASSWORD
from harness.tools import run
from harness.topic import unique

JMS_VERSIONS = ("5", "6")
STOMP_VERSIONS = ("1.0", "1.1", "1.2")
DEAD_LETTERS = "queue://ActiveMQ.DLQ"


class Plan(NamedTuple):
    jms: str
    stomp: str
    nodes: int
    is_secured: bool
    is_private: bool


def staged(
    versions: Sequence[str] = JMS_VERSIONS,
    nodes: Sequence[int] = (1, 3),
    secured: bool = False,
    private: bool = False,
) -> pytest.MarkDecorator:
    """With each version of JMS or STOMP. CI has the last on the most nodes, others on the least."""
    cases = []
    for version, count in itertools.product(versions, nodes):
        jms, stomp = (version, "1.2") if version in JMS_VERSIONS else ("6", version)
        is_quick = count == (max(nodes) if version == versions[-1] else min(nodes))
        plan = Plan(jms, stomp, count, secured, private)
        marks = [] if is_quick else [pytest.mark.slow]
        cases.append(pytest.param(plan, id=f"v{version}-{count}", marks=marks))
    return pytest.mark.parametrize("stage", cases)


def refusal(pattern: str = r"jms\.\w+Exception|^ERROR") -> AbstractContextManager[object]:
    """An answer of the server, unlike a connection that has broken."""
    return pytest.raises(ClientError, match=pattern, check=lambda it: "java.io." not in str(it))


def new_queue(prefix: str = "") -> str:
    return f"queue://{prefix}{unique('queue')}"


def new_topic(prefix: str = "") -> str:
    return f"topic://{prefix}{unique('topic')}"


def name_of(destination: str) -> str:
    return destination.partition("://")[2]


_FIRST_NODES = itertools.count()
# A loaded machine may take longer to greet, or to confirm a close, than the client expects.
_PATIENCE_MS = WAIT_SECONDS * 1000
_PASSWORD = ("-passout", "pass:identity")


class Stage(ExitStack):
    """Unless a node is named, each connection goes to the one after that of the last."""

    def __init__(self, plan: Plan, server: Server, driver: Driver, directory: Path) -> None:
        super().__init__()
        self.plan = plan
        self.server = server
        self.nodes = server.broker.nodes
        self.directory = directory
        self._driver = driver
        self._turns = itertools.count(next(_FIRST_NODES))

    def next_node(self) -> Node:
        return self.nodes[next(self._turns) % len(self.nodes)]

    def session(
        self,
        mode: int = AUTO,
        options: Mapping[str, object] = {},
        *,
        node: Node | None = None,
        failover: Sequence[Node] = (),
        user: str | None = ADMIN.user,
        password: str | None = PASSWORD,
        identity: Path | None = None,
        xa: bool = False,
    ) -> Session:
        """On a connection of its own, with options such as those of a URL, less their `jms.`."""
        options = {"closeTimeout": _PATIENCE_MS, **options}
        query = urlencode({f"jms.{name}": value for name, value in options.items()})
        if failover:
            urls = ",".join(map(self._url, failover))
            url = f"failover:({urls})?randomize=false&maxReconnectDelay=200&{query}"
        else:
            url = f"{self._url(node or self.next_node())}&{query}"
        access = {"url": url, "user": user, "password": password, "xa": xa}
        if self.server.authority:
            access["authority"] = str(self.server.authority.certificate)
        if identity:
            access["identity"] = store = str(identity.with_suffix(".p12"))
            run("openssl", "pkcs12", "-export", "-in", identity, "-out", store, *_PASSWORD)
        connection = self._driver.call("connect", access=access)
        self.callback(self._close, connection)
        self._driver.call("start", connection)
        return Session(self._driver, connection, mode)

    def stomp(
        self,
        headers: Mapping[str, str] = {},
        *,
        user: str | None = ADMIN.user,
        password: str | None = PASSWORD,
        identity: Path | None = None,
        **options: object,
    ) -> Stomp:
        client = Stomp(self.plan.stomp, self.server.address(self.next_node(), "stomp"), **options)
        if self.server.authority:
            client.use_tls(self.server.authority.certificate, identity)
        self.callback(client.drop)
        client.connect(user, password, dict(headers))
        return client

    def amqp(self) -> Channel:
        address = self.server.address(self.next_node(), "amqp")
        return Channel(
            self.enter_context(connect(pika.ConnectionParameters(*address, heartbeat=0)))
        )

    @cached_property
    def admin(self) -> Session:
        """Its sends return once they are routed, even those that are not persistent."""
        return self.session(options={"alwaysSyncSend": True})

    def drain(self, queue: str, session: Session | None = None) -> list[Delivery]:
        """All that is ready in a queue without consumers."""
        session = session or self.admin
        session.send(queue, END)
        consumer = session.consumer(queue)
        taken = consumer.until_end()
        consumer.close()
        return taken

    def _url(self, node: Node) -> str:
        host, port = self.server.address(node, "openwire")
        scheme = "ssl" if self.server.authority else "tcp"
        return (
            f"{scheme}://{host}:{port}?wireFormat.maxInactivityDurationInitalDelay={_PATIENCE_MS}"
        )

    def _close(self, connection: int) -> None:
        with suppress(ClientError):
            self._driver.call("close", connection)
