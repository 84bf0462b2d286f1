"""One broker's side of a scenario: it sends the requests and keeps the answers."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from comparison.answers import UNKNOWN_TOPIC_ID, Normalizer
from comparison.manual import VERSIONS
from harness import batches, wire
from harness.broker import Broker
from harness.messages import Message
from harness.samples import START_MS
from harness.sasl import Login
from harness.topic import Topic
from harness.wire import Connection

CLOSED = {"connection": "closed"}


class Peer(ExitStack):
    def __init__(self, broker: Broker, api: str, version: int, prefix: str) -> None:
        super().__init__()
        self.broker = broker
        self.api = api
        self.version = version
        self.prefix = prefix
        """Starts the name of each topic and group. It is the same for both brokers."""
        self.answers: dict[str, Message] = {}
        self._normalizer = Normalizer(broker.nodes[0].port, prefix)
        self._topic_ids: dict[str, bytes] = {}
        self._node = broker.nodes[0]
        self.connection = self.connect()

    def connect(self) -> Connection:
        return self.enter_context(closing(Connection(self._node)))

    def become(self, login: Login | None) -> None:
        """Goes on with a new connection of a user, or of a stranger."""
        self._node = replace(self._node, login=login)
        self.connection = self.connect()

    def version_of(self, api: str) -> int:
        return self.version if api == self.api else VERSIONS[api][-1]

    def call(self, api: str, **request: Any) -> Message:
        """Sends a request whose answer is not compared."""
        return self.exchange(api, self.version_of(api), request)

    def exchange(self, api: str, version: int, request: Message) -> Message:
        try:
            self.connection.send(api, version, request)
            return self.connection.receive(api, version)
        except ConnectionError:
            self.connection = self.connect()
            return CLOSED

    def ask(self, case: str, **request: Any) -> Message:
        """Sends the API and version under test, and keeps the answer for comparison."""
        return self.keep(case, self.call(self.api, **request))

    def keep(self, case: str, answer: Message) -> Message:
        if case in self.answers:
            raise KeyError(f"two cases are called {case!r}")
        self.answers[case] = self._normalizer.message(answer)
        return answer

    def notice(self, **ids: object) -> None:
        """Numbers an id now, where the brokers may later list several in any order."""
        self._normalizer.message(ids)

    def name(self, suffix: str) -> str:
        return self.prefix + suffix

    def only_ours(self, answer: Message, items: str, name: str) -> Message:
        """Leaves out of a list what belongs to other scenarios."""
        ours = [item for item in answer[items] if item[name].startswith(self.prefix)]
        return answer | {items: ours}

    def topic(
        self, suffix: str, partitions: int = 1, settings: Mapping[str, str] | None = None
    ) -> str:
        name = Topic(self.broker, partitions, self.name(suffix)).create(settings).name
        (topic,) = wire.call(self.broker, "Metadata", 12, topics=[{"name": name}])["topics"]
        self.learn(name, topic["topic_id"])
        return name

    def learn(self, topic: str, topic_id: bytes) -> None:
        self._topic_ids[topic] = topic_id
        self._normalizer.name_topic(topic_id, topic)

    def topic_id(self, name: str) -> bytes:
        return self._topic_ids.get(name, UNKNOWN_TOPIC_ID)

    def settle(self) -> None:
        """Waits until Kafka's broker has applied all that its controller has confirmed.

        It applies changes in order but in groups, so only the second topic is sure to come later.
        """
        for _ in range(2):
            Topic(self.broker).create()

    def writing(self, topic: str, records: bytes, partition: int = 0) -> Message:
        """A Produce request."""
        data = [{"index": partition, "records": records}]
        topics = [{"name": topic, "topic_id": self.topic_id(topic), "partition_data": data}]
        return {"acks": -1, "timeout_ms": 30_000, "topic_data": topics}

    def write(self, topic: str, records: bytes, partition: int = 0) -> None:
        answer = self.call("Produce", **self.writing(topic, records, partition))
        wire.checked(answer["responses"][0]["partition_responses"][0])

    def reading(self, topic: str, *partitions: Message) -> Message:
        """A Fetch request. By default it reads partition 0 from the start."""
        wanted = [{"partition_max_bytes": 1 << 20} | each for each in partitions or [{}]]
        return {
            "topics": [{"topic": topic, "topic_id": self.topic_id(topic), "partitions": wanted}]
        }


def batch(count: int = 3, timestamp: int = START_MS, codec: str = "none", **header: Any) -> bytes:
    return batches.build([batches.record(n) for n in range(count)], timestamp, codec, **header)


Scenario = Callable[[Peer], None]
SCENARIOS: defaultdict[str, list[tuple[Scenario, bool]]] = defaultdict(list)
"""For each API, and whether each wants a secured broker."""


def scenario(*apis: str, secured: bool = False) -> Callable[[Scenario], Scenario]:
    """Has a function run on both brokers, for every version served of each of `apis`.

    On a secured broker it starts as the super user.
    """

    def register(function: Scenario) -> Scenario:
        for api in apis:
            SCENARIOS[api].append((function, secured))
        return function

    return register
