"""A share group whose workers are Java's share consumers, which a test moves step by step."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from harness import wire
from harness.driver import Delivery, Driver
from harness.group import WAIT_SECONDS, coordinator
from harness.messages import Message
from harness.topic import Topic, unique
from harness.waiting import wait_until

GROUP_RESOURCE = 32

# The longest that Kafka allows, so that no test passes or fails because a lock ran out.
LONG_LOCK_MS = 60_000


class Worker:
    def __init__(self, driver: Driver) -> None:
        self.name = unique("worker")
        self.deliveries: list[Delivery] = []
        """All that it has had."""
        self.held: list[Delivery] = []
        self._driver = driver

    def poll(self) -> list[Delivery]:
        """What it holds, for which it asks once if that is nothing."""
        if not self.held:
            self.held = self._driver.poll(self.name)
            self.deliveries += self.held
        return self.held

    def take(self) -> list[Delivery]:
        wait_until(lambda: bool(self.poll()), "a delivery", WAIT_SECONDS)
        return self.held

    def settle(self, judge: Callable[[Delivery], str] = lambda _: "accept") -> None:
        held, self.held = self.held, []
        if held:
            self._driver.settle(self.name, [judge(each) for each in held])

    def leave(self) -> None:
        self._driver.dismiss(self.name)


class Queue(ExitStack):
    """It reads a topic of one partition, from the start."""

    def __init__(self, topic: Topic, driver: Driver) -> None:
        super().__init__()
        self.topic = topic
        self.name = unique("queue")
        self._driver = driver
        self.configure(
            {"share.auto.offset.reset": "earliest", "share.record.lock.duration.ms": LONG_LOCK_MS}
        )

    def configure(self, settings: Mapping[str, object]) -> None:
        """Returns once every node has the settings."""
        broker = self.topic.broker
        group = {"resource_type": GROUP_RESOURCE, "resource_name": self.name}
        configs = [{"name": name, "value": str(value)} for name, value in settings.items()]
        resources = [group | {"configs": configs}]
        answer = wire.call(broker, "IncrementalAlterConfigs", 1, resources=resources)
        wire.checked(answer["responses"][0])

        def is_known() -> bool:
            resources = [group | {"configuration_keys": [*settings]}]
            answers = [
                wire.call(it, "DescribeConfigs", 4, resources=resources) for it in broker.nodes
            ]
            described = [each for answer in answers for each in answer["results"][0]["configs"]]
            return all(each["value"] == str(settings[each["name"]]) for each in described)

        wait_until(is_known, "the group's settings to be known")

    def hire(self, settings: Mapping[str, object] | None = None) -> Worker:
        """A worker that leaves when the queue is closed."""
        worker = self.hire_in(self._driver, settings)
        self.callback(worker.leave)
        return worker

    def hire_in(self, driver: Driver, settings: Mapping[str, object] | None = None) -> Worker:
        worker = Worker(driver)
        driver.hire(worker.name, self.topic, self.name, settings or {})
        return worker

    def standing(self) -> Message:
        """Its `start_offset` and its `lag`, or nothing while those are not known."""
        if (node := coordinator(self.name, self.topic.broker)) is None:
            return {}
        topics = [{"topic_name": self.topic.name, "partitions": [0]}]
        groups = [{"group_id": self.name, "topics": topics}]
        (group,) = wire.call(node, "DescribeShareGroupOffsets", 1, groups=groups)["groups"]
        return next((each for topic in group["topics"] for each in topic["partitions"]), {})

    def is_drained(self) -> bool:
        return self.standing().get("lag") == 0

    def drain(
        self, workers: Sequence[Worker], judge: Callable[[Delivery], str] = lambda _: "accept"
    ) -> None:
        """Has them take and settle messages until all are done with."""

        def is_over() -> bool:
            for worker in workers:
                worker.poll()
            for worker in workers:
                worker.settle(judge)
            return self.is_drained()

        wait_until(is_over, f"{self.name} to be drained", WAIT_SECONDS)
