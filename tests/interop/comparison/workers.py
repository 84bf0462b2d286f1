"""Members of a share group, played with raw requests."""

from collections.abc import Mapping
from typing import Any

from comparison.peer import Peer
from harness import wire
from harness.messages import Message
from harness.queue import GROUP_RESOURCE
from harness.waiting import wait_until

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
OPEN, CLOSE = 0, -1


def configure(peer: Peer, settings: Mapping[str, str], group: str = "group") -> None:
    configs = [{"name": name, "value": value} for name, value in settings.items()]
    resource = {"resource_type": GROUP_RESOURCE, "resource_name": peer.name(group)}
    answer = peer.call("IncrementalAlterConfigs", resources=[resource | {"configs": configs}])
    wire.checked(answer["responses"][0])


def verdict(first: int, last: int, *types: int) -> Message:
    return {"first_offset": first, "last_offset": last, "acknowledge_types": types}


def _news(answer: Message) -> list[Message]:
    """The topics of a fetch that have messages or errors."""
    fields = ("acquired_records", "error_code", "acknowledge_error_code")
    return [
        topic
        for topic in answer["responses"]
        if any(each[field] for each in topic["partitions"] for field in fields)
    ]


class Worker:
    """Has a connection of its own, for its session."""

    def __init__(self, peer: Peer, topic: str, name: str = "first", group: str = "group") -> None:
        self._peer = peer
        self._topic = topic
        self.connection = peer.connect()
        self.identity = {"group_id": peer.name(group), "member_id": name}
        peer.notice(member_id=name)
        self.epoch = 0
        self.session_epoch = OPEN
        self.reads: list[Message] = []

    def joining(self) -> Message:
        return {"member_epoch": 0, "subscribed_topic_names": [self._topic]}

    def beat(self, **changes: Any) -> Message:
        request = self.identity | {"member_epoch": self.epoch} | changes
        answer = self._peer.call("ShareGroupHeartbeat", **request)
        if not answer["error_code"]:
            self.epoch = answer["member_epoch"]
            self.reads = (answer["assignment"] or {}).get("topic_partitions", self.reads)
        return answer

    def beat_until_it_reads(self, topics: int) -> Message:
        """Kafka assigns a partition only once it has stored a state for it."""
        wait_until(lambda: bool(wire.checked(self.beat())) and len(self.reads) == topics, "topics")
        return {"reads": self.reads}

    def join(self) -> "Worker":
        wire.checked(self.beat(**self.joining()))
        self.beat_until_it_reads(1)
        return self

    def leave(self) -> None:
        wire.checked(self.beat(member_epoch=-1))

    def naming(self, *verdicts: Message, partition: int = 0, topic: str = "") -> Message:
        partitions = [{"partition_index": partition, "acknowledgement_batches": verdicts}]
        topic_id = self._peer.topic_id(topic or self._topic)
        return {"topics": [{"topic_id": topic_id, "partitions": partitions}]}

    def fetch(self, *verdicts: Message, **changes: Any) -> Message:
        """Asks until it gets messages. Kafka may have none at first, while its state changes."""
        answers = [self.peek(*verdicts, **changes)]

        def has_news() -> bool:
            if not _news(wire.checked(answers[-1])):
                answers.append(self.peek(**changes))
            return bool(_news(answers[-1]))

        wait_until(has_news, "messages")
        return answers[-1]

    def peek(self, *verdicts: Message, **changes: Any) -> Message:
        """Fetches once."""
        wish = {"max_wait_ms": 10, "min_bytes": 1, "max_records": 100, "batch_size": 100}
        answer = self._call("ShareFetch", wish | self.naming(*verdicts) | changes)
        # Whether Kafka names a partition with nothing to say is a matter of timing.
        return answer if verdicts else answer | {"responses": _news(answer)}

    def acknowledge(self, *verdicts: Message, **changes: Any) -> Message:
        return self._call("ShareAcknowledge", self.naming(*verdicts) | changes)

    def settle(self, *verdicts: Message, **changes: Any) -> Message:
        """Only acknowledges, with the API under test."""
        if self._peer.api == "ShareAcknowledge":
            return self.acknowledge(*verdicts, **changes)
        nothing = dict.fromkeys(("max_wait_ms", "min_bytes", "max_bytes", "max_records"), 0)
        return self.peek(*verdicts, **nothing | {"batch_size": 0} | changes)

    def _call(self, api: str, request: Message) -> Message:
        request = self.identity | {"share_session_epoch": self.session_epoch} | request
        version = self._peer.version_of(api)
        self.connection.send(api, version, request)
        answer = self.connection.receive(api, version)
        if not answer["error_code"]:
            self.session_epoch = request["share_session_epoch"] + 1
        return answer
