"""Groups whose partitions the server assigns."""

from typing import Any

from comparison.members import Member
from comparison.peer import Peer, scenario
from harness.messages import Message


class Teammate:
    def __init__(self, peer: Peer, topic: str, name: str, instance: str | None = None) -> None:
        self._peer = peer
        self._topic = topic
        self._identity = {"group_id": peer.name("group"), "member_id": name}
        peer.notice(member_id=name)
        self._instance = instance
        self.epoch = 0
        self.reads: list[Message] = []

    def joining(self) -> Message:
        wish = {"rebalance_timeout_ms": 300_000, "subscribed_topic_names": [self._topic]}
        return wish | {"member_epoch": 0, "topic_partitions": [], "server_assignor": "range"}

    def beat(self, case: str, **changes: Any) -> Message:
        request = self._identity | {"instance_id": self._instance, "member_epoch": self.epoch}
        answer = self._peer.call("ConsumerGroupHeartbeat", **request | changes)
        if not answer["error_code"]:
            self.epoch = answer["member_epoch"]
            self.reads = (answer["assignment"] or {}).get("topic_partitions", self.reads)
        # Kafka's first epoch is 2, and it may repeat an assignment.
        self._peer.keep(case, {"error_code": answer["error_code"], "reads": self.reads})
        return answer

    def commit(self, case: str, partition: int, epoch: int) -> None:
        partitions = [{"partition_index": partition, "committed_offset": 1}]
        topics = [{"name": self._topic, "partitions": partitions}]
        request = self._identity | {"generation_id_or_member_epoch": epoch, "topics": topics}
        self._peer.keep(case, self._peer.call("OffsetCommit", **request))


def describe(peer: Peer, case: str, *groups: str) -> None:
    answer = peer.call("ConsumerGroupDescribe", group_ids=[*map(peer.name, groups or ["group"])])
    for group in answer["groups"]:
        epoch = group.pop("group_epoch")
        group["assignment_epoch"] -= epoch
        for member in group["members"]:
            member["member_epoch"] = member["member_epoch"] == epoch
    peer.keep(case, answer)


@scenario("ConsumerGroupHeartbeat", "ConsumerGroupDescribe")
def handing_over(peer: Peer) -> None:
    topic = peer.topic("a", 2)
    first, second = Teammate(peer, topic, "first", "a"), Teammate(peer, topic, "second", "b")
    first.beat("first joins", **first.joining())
    early = first.epoch
    first.beat("nothing new", topic_partitions=first.reads)
    second.beat("second joins", **second.joining())
    first.beat("told to give up")
    second.beat("still waiting")
    describe(peer, "reconciling")
    first.beat("gives up", topic_partitions=first.reads)
    second.beat("takes over")
    describe(peer, "stable")

    first.commit("commit", 0, first.epoch)
    first.commit("late commit for its own", 0, early)
    first.commit("late commit for another's", 1, early)
    first.commit("commit from the future", 0, first.epoch + 9)
    first.beat("epoch from the future", member_epoch=first.epoch + 9)

    successor = Teammate(peer, topic, "successor", "b")
    successor.beat("instance in use", **successor.joining())
    second.beat("steps out", member_epoch=-2)
    successor.beat("instance taken over", **successor.joining())
    second.beat("fenced instance", member_epoch=successor.epoch)
    successor.beat("leaves", member_epoch=-1)
    first.beat("gets all")
    peer.keep("not empty", peer.call("DeleteGroups", groups_names=[peer.name("group")]))
    first.beat("last leaves", member_epoch=-1)
    listed = peer.call("ListGroups")
    peer.keep("listed", peer.only_ours(listed, "groups", "group_id"))
    peer.keep("deleted", peer.call("DeleteGroups", groups_names=[peer.name("group")]))
    Member(peer, "classic").alone()
    describe(peer, "missing and classic", "group", "classic")


@scenario("ConsumerGroupHeartbeat")
def faulty_heartbeats(peer: Peer) -> None:
    member = Teammate(peer, peer.topic("a"), "member")
    member.beat("no group", member_epoch=1)
    faults: dict[str, Message] = {
        "no group id": {"group_id": ""},
        "no timeout": {"rebalance_timeout_ms": -1},
        "no topics": {"subscribed_topic_names": None},
        "no partitions": {"topic_partitions": None},
        "empty instance": {"instance_id": ""},
        "unknown assignor": {"server_assignor": "odd"},
        "epoch -3": {"member_epoch": -3},
        "steps out without an instance": {"member_epoch": -2},
    }
    if peer.version > 0:
        faults |= {"no member id": {"member_id": ""}, "pattern": {"subscribed_topic_regex": "("}}
    for case, fault in faults.items():
        member.beat(case, **member.joining() | fault)
    member.beat("joins", **member.joining())
    member.beat("stranger", member_id="stranger")
    member.beat("leaves", member_epoch=-1)
