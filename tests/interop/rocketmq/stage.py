"""What a test is given: a server, a kind of client, and a topic and a group of its own."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from harness.topic import Topic, unique
from rocketmq import remoting
from rocketmq.clients import Access, Consumer, Producer
from rocketmq.driver import CLIENTS, Driver
from rocketmq.servers import Server

QUEUES = 4


@dataclass(frozen=True)
class Plan:
    client: str
    nodes: int
    is_secured: bool
    is_private: bool

    def __str__(self) -> str:
        return f"{self.client}-{self.nodes}"


def staged(
    clients: Iterable[str] = CLIENTS,
    nodes: Iterable[int] = (1, 3),
    secured: bool = False,
    private: bool = False,
    slow: Iterable[str] = (),
) -> pytest.MarkDecorator:
    """Runs a test with each client on each number of nodes. `slow` names clients to mark so."""
    plans = [Plan(client, count, secured, private) for client in clients for count in nodes]
    cases = [pytest.param(it, marks=[pytest.mark.slow] * (it.client in slow)) for it in plans]
    return pytest.mark.parametrize("stage", cases, ids=str)


class Stage(ExitStack):
    def __init__(
        self,
        plan: Plan,
        server: Server,
        drivers: Mapping[str, Driver],
        new_driver: Callable[[str], Driver],
    ) -> None:
        super().__init__()
        self.client = plan.client
        self.server = server
        self.drivers = drivers
        self.topic = unique("topic")
        self.group = unique("group")
        self._new_driver = new_driver
        self._access = Access(
            server.name_servers, 1000 if plan.is_private else 30_000, tls=plan.is_secured
        )

    def create_topic(
        self, queues: int = QUEUES, settings: Mapping[str, str] | None = None
    ) -> Topic:
        """Gives Kafka's view of it."""
        self.server.create_topic(self.topic, queues, settings or {})
        return Topic(self.server.kafka, queues, self.topic)

    def log_in(self, access_key: str | None, secret_key: str | None) -> None:
        """For the clients that start from now on."""
        self._access = self._access._replace(access_key=access_key, secret_key=secret_key)

    def own_driver(self, client: str) -> Driver:
        """A process that the test may kill."""
        driver = self._new_driver(client)
        self.callback(driver.kill)
        return driver

    def producer(
        self, transactional: bool = False, codec: str = "zlib", topic: str | None = None
    ) -> Producer:
        producer = Producer(
            self.drivers[self.client],
            self._access,
            topic or self.topic,
            group=f"{self.group}-producers",
            transactional=transactional,
            codec=codec,
        )
        self.callback(producer.stop)
        return producer

    def consumer(
        self,
        style: str = "push",
        *,
        topic: str | None = None,
        group: str | None = None,
        driver: Driver | None = None,
        tags: str = "*",
        sql: str = "",
        broadcast: bool = False,
        start: str = "first",
        start_second: int = 0,
        greedy: bool = False,
        retries_max: int = -1,
        retry_level: int = 0,
    ) -> Consumer:
        self.server.prepare_group(group or self.group)
        consumer = Consumer(
            driver or self.drivers[self.client],
            self._access,
            topic=topic or self.topic,
            group=group or self.group,
            style=style,
            tags=tags,
            sql=sql,
            broadcast=broadcast,
            start=start,
            start_time=time.strftime("%Y%m%d%H%M%S", time.gmtime(start_second)),
            greedy=greedy,
            retries_max=retries_max,
            retry_level=retry_level,
        )
        self.callback(consumer.stop)
        return consumer

    def wait_until_stored(self, consumer: Consumer) -> None:
        """Until the server knows that the group is past all that this member has received."""
        queues = {str(queue): queue for queue in self.server.route(self.topic)}
        deliveries = sorted(consumer.received, key=lambda each: each.offset)

        def is_stored() -> bool:
            last = {each.queue: each.offset for each in deliveries}
            stored = {it: remoting.stored_offset(queues[it], self.topic, self.group) for it in last}
            if all((stored[queue] or 0) > offset for queue, offset in last.items()):
                return True
            time.sleep(0.5)  # Both clients first send their offsets after ten seconds.
            return False

        consumer.wait_until(is_stored, "its offsets to be stored")
