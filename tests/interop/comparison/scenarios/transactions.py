"""Transactions, in which the producer keeps its epoch or gets a new one each time."""

from typing import Any

from comparison.peer import Peer, batch, scenario
from harness import wire
from harness.messages import Message
from harness.waiting import wait_until

TRANSACTIONAL = 0b01_0000
CONCURRENT_TRANSACTIONS = 51

# The last version of each API in which the epoch is kept, and the first in which it is not.
VERSIONS = {"Produce": (11, 12), "EndTxn": (4, 5), "TxnOffsetCommit": (4, 5)}


class Transactor:
    def __init__(self, peer: Peer, name: str = "id", renews: bool = False) -> None:
        self._peer = peer
        self.id = peer.name(name)
        self.renews = peer.version >= VERSIONS[peer.api][1] if peer.api in VERSIONS else renews
        self._sequence = 0
        self.take(wire.checked(self.init()))

    def take(self, answer: Message) -> None:
        self.producer_id, self.epoch = answer["producer_id"], answer["producer_epoch"]
        self._peer.notice(producer_id=self.producer_id)
        self._sequence = 0

    def init(self, **changes: Any) -> Message:
        request = {"transactional_id": self.id, "transaction_timeout_ms": 60_000} | changes
        answers: list[Message] = []

        def is_answered() -> bool:
            answers.append(self._peer.call("InitProducerId", **request))
            return bool(answers[-1]["error_code"] != CONCURRENT_TRANSACTIONS)

        wait_until(is_answered, "the last transaction to end")
        return answers[-1]

    def identity(self) -> Message:
        producer = {"producer_id": self.producer_id, "producer_epoch": self.epoch}
        return {"transactional_id": self.id} | producer

    def call(self, api: str, request: Message) -> Message:
        peer = self._peer
        is_fixed = api in VERSIONS and api != peer.api
        version = VERSIONS[api][self.renews] if is_fixed else peer.version_of(api)
        return peer.exchange(api, version, request)

    def add(self, topic: str, *partitions: int, **changes: Any) -> Message:
        topics = [{"name": topic, "partitions": partitions or [0]}]
        request = self.identity() | {"topics": topics} | changes
        return self.call("AddPartitionsToTxn", {f"v3_and_below_{k}": v for k, v in request.items()})

    def add_group(self, group: str, **changes: Any) -> Message:
        return self.call("AddOffsetsToTxn", self.identity() | {"group_id": group} | changes)

    def send(self, topic: str, partition: int = 0, **changes: Any) -> Message:
        header = {"producer_id": self.producer_id, "producer_epoch": self.epoch} | changes
        records = batch(attributes=TRANSACTIONAL, first_sequence=self._sequence, **header)
        request = self._peer.writing(topic, records, partition) | {"transactional_id": self.id}
        answer = self.call("Produce", request)
        self._sequence += 0 if answer["responses"][0]["partition_responses"][0]["error_code"] else 3
        return answer

    def write(self, topic: str) -> Message:
        if not self.renews:
            self.add(topic)
        return self.send(topic)

    def stage(self, group: str, topic: str, offset: int, **changes: Any) -> Message:
        partitions = [{"partition_index": 0, "committed_offset": offset}]
        offsets = {"group_id": group, "topics": [{"name": topic, "partitions": partitions}]}
        return self.call("TxnOffsetCommit", self.identity() | offsets | changes)

    def end(self, committed: bool, **changes: Any) -> Message:
        """Returns when the markers are written."""
        answer = self.call("EndTxn", self.identity() | {"committed": committed} | changes)
        if self.renews and not answer["error_code"]:
            self.take(answer)
        wait_until(lambda: "Prepare" not in self.state()["transaction_state"], "the markers")
        return answer

    def state(self) -> Message:
        answer = self._peer.call("DescribeTransactions", transactional_ids=[self.id])
        state: Message = answer["transaction_states"][0]
        return state


@scenario("Produce", "Fetch", "ListOffsets")
def isolation(peer: Peer) -> None:
    topic, writer = peer.topic("a"), Transactor(peer)
    for case, committed in ("committed", True), ("aborted", False), ("open", None):
        peer.keep(f"written {case}", writer.write(topic))
        if committed is not None:
            wire.checked(writer.end(committed))
    peer.write(topic, batch())
    for level in (0, 1):
        for offset in (0, 5, 8, 12):
            request = peer.reading(topic, {"fetch_offset": offset}) | {"isolation_level": level}
            peer.keep(f"level {level} from {offset}", peer.call("Fetch", **request))
        topics = [{"name": topic, "partitions": [{"timestamp": -1}]}]
        latest = peer.call("ListOffsets", replica_id=-1, isolation_level=level, topics=topics)
        peer.keep(f"level {level} latest", latest)
    writer.end(False)


@scenario("Produce")
def writes_outside_a_transaction(peer: Peer) -> None:
    topic, writer = peer.topic("a", 2), Transactor(peer)
    peer.keep("partition not added", writer.send(topic, 1))
    peer.keep("another's producer id", writer.send(topic, producer_id=writer.producer_id + 999))
    wire.checked(writer.init())
    peer.keep("fenced write", writer.send(topic))


@scenario("InitProducerId")
def taking_an_id_over(peer: Peer) -> None:
    topic, writer = peer.topic("a"), Transactor(peer)
    peer.keep("timeout too long", writer.init(transaction_timeout_ms=900_001))
    writer.take(peer.keep("taken over", writer.init()))
    held = {"producer_id": writer.producer_id, "producer_epoch": writer.epoch}
    peer.keep("renewed", writer.init(**held))
    writer.take(peer.keep("renewed again", writer.init(**held)))
    writer.write(topic)
    peer.keep("in a transaction", writer.init())
    peer.keep("zombie", writer.init(**held))


@scenario("AddPartitionsToTxn", "AddOffsetsToTxn")
def adding(peer: Peer) -> None:
    topic, writer = peer.topic("a", 2), Transactor(peer)

    def add(**changes: Any) -> Message:
        if peer.api == "AddOffsetsToTxn":
            return writer.add_group(peer.name("group"), **changes)
        return writer.add(topic, 0, 1, **changes)

    peer.keep("one partition unknown", writer.add(topic, 0, 9))
    peer.keep("unknown id", add(transactional_id=peer.name("missing")))
    peer.keep("empty id", add(transactional_id=""))
    peer.keep("wrong producer", add(producer_id=writer.producer_id + 999))
    peer.keep("wrong epoch", add(producer_epoch=7))
    peer.keep("added", add())
    peer.keep("again", add())
    peer.keep("state", {"state": writer.state()["transaction_state"]})
    writer.end(False)


@scenario("EndTxn")
def ending(peer: Peer) -> None:
    topic, writer = peer.topic("a"), Transactor(peer)
    peer.keep("commit of nothing", writer.end(True))
    peer.keep("abort of nothing", writer.end(False))
    for name, committed in ("commit", True), ("abort", False):
        writer.write(topic)
        epoch = writer.epoch
        peer.keep(f"{name} by an unknown id", writer.end(committed, transactional_id="missing"))
        peer.keep(f"{name} in a wrong epoch", writer.end(committed, producer_epoch=epoch + 7))
        peer.keep(name, writer.end(committed))
        peer.keep(f"{name} again", writer.end(committed, producer_epoch=epoch))
        peer.keep(f"{name} taken back", writer.end(not committed, producer_epoch=epoch))


@scenario("TxnOffsetCommit")
def staging(peer: Peer) -> None:
    topic, writer, group = peer.topic("a"), Transactor(peer), peer.name("group")

    def fetch(case: str) -> None:
        wanted = [{"group_id": group, "topics": [{"name": topic, "partition_indexes": [0]}]}]
        for stable in (False, True):
            answer = peer.call("OffsetFetch", groups=wanted, require_stable=stable)
            peer.keep(f"{case}, stable {stable}", answer)

    peer.keep("group not added", writer.stage(group, topic, 1))
    for offset, committed in (2, True), (3, False):
        if not writer.renews:
            writer.add_group(group)
        peer.keep(f"staged {offset}", writer.stage(group, topic, offset))
        fetch(f"before the end of {offset}")
        writer.end(committed)
        fetch(f"after the end of {offset}")
    writer.add_group(group)
    peer.keep("unknown topic", writer.stage(group, peer.name("missing"), 4))
    peer.keep("wrong epoch", writer.stage(group, topic, 4, producer_epoch=writer.epoch + 7))
    member = {"member_id": "stranger", "generation_id_or_member_epoch": 1}
    peer.keep("unknown member", writer.stage(group, topic, 4, **member))
    writer.end(False)


@scenario("DescribeTransactions", "ListTransactions", "DescribeProducers")
def looking(peer: Peer) -> None:
    topic = peer.topic("a", 2)
    names = ("idle", "open", "committed", "aborted")
    writers = {name: Transactor(peer, name, renews=name == "aborted") for name in names}
    for name in names[1:]:
        writers[name].write(topic)
    writers["committed"].end(True)
    writers["aborted"].end(False)

    def listed(case: str, **request: Any) -> None:
        answer = peer.call("ListTransactions", **request)
        peer.keep(case, peer.only_ours(answer, "transaction_states", "transactional_id"))

    if peer.api == "DescribeTransactions":
        peer.ask("described", transactional_ids=[*map(peer.name, (*names, "missing")), ""])
    elif peer.api == "DescribeProducers":
        topics = [{"name": it, "partition_indexes": [0, 1, 9]} for it in (topic, peer.name("no"))]
        peer.ask("producers", topics=topics)
    else:
        listed("all")
        listed("by state", state_filters=["Ongoing", "Empty", "Odd"])
        listed("by producer", producer_id_filters=[writers["open"].producer_id])
        listed("by duration", duration_filter=3_600_000)
        listed("by pattern", transactional_id_pattern=".*ted")
        listed("by a faulty pattern", transactional_id_pattern="(")
    writers["open"].end(False)


@scenario("WriteTxnMarkers")
def aborting_by_hand(peer: Peer) -> None:
    topic, writer = peer.topic("a", 2), Transactor(peer)
    writer.take(writer.init())
    writer.write(topic)

    def mark(case: str, name: str = topic, partition: int = 0, **changes: Any) -> None:
        topics = [{"name": name, "partition_indexes": [partition]}]
        marker = {"producer_id": writer.producer_id, "producer_epoch": writer.epoch} | changes
        peer.ask(case, markers=[marker | {"topics": topics}])

    mark("unknown topic", peer.name("missing"))
    mark("old epoch", producer_epoch=0)
    mark("abort")
    peer.keep("aborted", peer.call("Fetch", **peer.reading(topic), isolation_level=1))
    mark("commit", partition=1, transaction_result=True)
    writer.end(False)
