"""Share groups: their members, sessions, messages and offsets."""

from typing import Any

from comparison.members import Member
from comparison.peer import Peer, batch, scenario
from comparison.scenarios.teams import Teammate
from comparison.workers import (
    ACCEPT,
    CLOSE,
    GAP,
    OPEN,
    REJECT,
    RELEASE,
    RENEW,
    Worker,
    configure,
    verdict,
)
from harness.messages import Message
from harness.queue import LONG_LOCK_MS

RECORD_LIMIT = 1
OFFSETS = ("DescribeShareGroupOffsets", "AlterShareGroupOffsets", "DeleteShareGroupOffsets")


def filled(peer: Peer, batches: int, settings: dict[str, str] | None = None) -> str:
    """A topic with batches of three records, which the group reads from the start."""
    lock = {"share.record.lock.duration.ms": str(LONG_LOCK_MS)}
    configure(peer, {"share.auto.offset.reset": "earliest"} | lock | (settings or {}))
    peer.settle()
    topic = peer.topic("a")
    for _ in range(batches):
        peer.write(topic, batch())
    return topic


def describe(peer: Peer, case: str, *groups: str, **request: Any) -> None:
    ids = [group and peer.name(group) for group in groups or ["group"]]
    answer = peer.call("ShareGroupDescribe", group_ids=ids, **request)
    for group in answer["groups"]:
        epoch = group.pop("group_epoch")
        group["assignment_epoch"] -= epoch
        for member in group["members"]:
            member["member_epoch"] = member["member_epoch"] == epoch
    peer.keep(case, answer)


def keep_offsets(
    peer: Peer, case: str, topics: dict[str, list[int]] | None = None, group: str = "group"
) -> None:
    named = topics and [{"topic_name": name, "partitions": it} for name, it in topics.items()]
    groups = [{"group_id": group and peer.name(group), "topics": named}]
    peer.keep(case, peer.call("DescribeShareGroupOffsets", groups=groups))


def move(peer: Peer, topic: str, offset: int, partition: int = 0, group: str = "group") -> Message:
    partitions = [{"partition_index": partition, "start_offset": offset}]
    topics = [{"topic_name": topic, "partitions": partitions}]
    return peer.call("AlterShareGroupOffsets", group_id=group and peer.name(group), topics=topics)


def forget(peer: Peer, *topics: str, group: str = "group") -> Message:
    named = [{"topic_name": topic} for topic in topics]
    return peer.call("DeleteShareGroupOffsets", group_id=group and peer.name(group), topics=named)


def code(answer: Message) -> Message:
    return {"error_code": answer["error_code"]}


def first_error(answer: Message) -> Message:
    """That of the whole request, or else of its one partition."""
    whole = answer if answer["error_code"] else answer["responses"][0]["partitions"][0]
    return {"error_code": whole["error_code"]}


@scenario("ShareGroupHeartbeat", "ShareGroupDescribe")
def membership(peer: Peer) -> None:
    topic, more = peer.topic("a"), peer.topic("b")
    first, second = Worker(peer, topic), Worker(peer, topic, "second")
    joined = first.beat(**first.joining(), rack_id="rack")
    # Kafka's epochs are higher, and its first assignment is empty.
    peer.keep("joins", joined | {"member_epoch": joined["member_epoch"] > 0, "assignment": None})
    peer.keep("assigned", first.beat_until_it_reads(1))
    peer.keep("nothing new", first.beat() | {"member_epoch": None})
    peer.keep("second shares the partition", {"reads": second.join().reads})
    earlier = first.epoch
    first.beat()
    describe(peer, "stable", include_authorized_operations=True)
    peer.keep("previous epoch", code(first.beat(member_epoch=earlier)))
    peer.keep("epoch from the future", code(first.beat(member_epoch=first.epoch + 9)))
    peer.keep("listed", peer.only_ours(peer.call("ListGroups"), "groups", "group_id"))
    peer.keep("not empty", peer.call("DeleteGroups", groups_names=[peer.name("group")]))

    peer.keep("second leaves", second.beat(member_epoch=-1))
    first.beat(subscribed_topic_names=[more, peer.name("missing")])
    first.beat(subscribed_topic_names=[])
    peer.keep("no topics", first.beat_until_it_reads(0))
    first.beat(subscribed_topic_names=[more, peer.name("missing")])
    peer.keep("other topics", first.beat_until_it_reads(1))
    first.leave()
    describe(peer, "empty")
    describe(peer, "group twice", "group", "group")
    peer.keep("deleted", peer.call("DeleteGroups", groups_names=[peer.name("group")]))
    describe(peer, "missing and nameless", "group", "")


@scenario("ShareGroupHeartbeat")
def assignment(peer: Peer) -> None:
    topic = peer.topic("a", 2)
    workers = [Worker(peer, topic, name).join() for name in ("first", "second")]
    workers[0].beat()
    counts = [len(worker.reads[0]["partitions"]) for worker in workers]
    peer.keep("two members, two partitions", {"counts": counts})


@scenario("ShareGroupHeartbeat")
def faulty_heartbeats(peer: Peer) -> None:
    worker = Worker(peer, peer.topic("a"))
    peer.keep("no group", worker.beat(member_epoch=1))
    faults: dict[str, Message] = {
        "no group id": {"group_id": ""},
        "no member id": {"member_id": ""},
        "null topics": {"subscribed_topic_names": None},
        "no topics": {"subscribed_topic_names": []},
        "empty rack": {"rack_id": ""},
        "epoch -2": {"member_epoch": -2},
    }
    for case, fault in faults.items():
        peer.keep(case, worker.beat(**worker.joining() | fault))
    worker.join()
    peer.keep("stranger", worker.beat(member_id="stranger"))
    peer.keep("stranger leaves", worker.beat(member_id="stranger", member_epoch=-1))
    peer.keep("joins again", {"reads": worker.join().reads})


@scenario("ShareGroupHeartbeat")
def name_clashes(peer: Peer) -> None:
    topic, group = peer.topic("a"), peer.name("group")
    Member(peer, "classic").alone()
    partitions = [{"partition_index": 0, "committed_offset": 1}]
    commit = {"topics": [{"name": topic, "partitions": partitions}]}
    peer.call("OffsetCommit", group_id=peer.name("offsets"), **commit)
    teammate = Teammate(peer, topic, "teammate")
    teammate.beat("consumer group", **teammate.joining(), group_id=peer.name("team"))
    for other in ("classic", "offsets", "team"):
        worker = Worker(peer, topic, group=other)
        peer.keep(f"joins {other}", code(worker.beat(**worker.joining())))
        describe(peer, f"describes {other}", other)
        keep_offsets(peer, f"offsets of {other}", group=other)
        peer.keep(f"moves {other}", move(peer, topic, 0, group=other))
        peer.keep(f"forgets {other}", forget(peer, topic, group=other))

    Worker(peer, topic).join().leave()
    teammate.beat("ConsumerGroupHeartbeat", **teammate.joining())
    wanted = [{"name": topic, "partition_indexes": [0]}]
    requests: dict[str, Message] = {
        "JoinGroup": Member(peer).joining(),
        "Heartbeat": Member(peer).in_generation() | {"member_id": "first"},
        "DescribeGroups": {"groups": [group]},
        "ConsumerGroupDescribe": {"group_ids": [group]},
        "OffsetCommit": {"group_id": group, **commit},
        "OffsetFetch": {"groups": [{"group_id": group, "topics": wanted}]},
        "OffsetDelete": {"group_id": group, "topics": [{"name": topic, "partitions": [{}]}]},
    }
    for api, request in requests.items():
        peer.keep(api, peer.call(api, **request))


@scenario("ShareFetch")
def deliveries(peer: Peer) -> None:
    topic = filled(peer, 5, {"share.delivery.count.limit": "3"})
    first, second = Worker(peer, topic).join(), Worker(peer, topic, "second").join()
    peer.keep("a batch", first.fetch(max_records=3))
    peer.keep("the rest of a batch", second.fetch(max_records=1))
    peer.keep("one byte", first.fetch(verdict(0, 2, ACCEPT), max_bytes=1))
    peer.keep("in small batches", first.fetch(batch_size=3))
    peer.keep("all are locked", second.peek())
    peer.keep("released", second.fetch(verdict(3, 5, ACCEPT, RELEASE, REJECT)))
    peer.keep("last delivery", second.fetch(verdict(4, 4, RELEASE)))
    peer.keep("given up", second.peek(verdict(4, 4, RELEASE)))
    peer.keep("closes", first.peek(verdict(6, 11, ACCEPT), share_session_epoch=CLOSE))
    peer.keep("after a close", second.fetch())
    second.acknowledge(verdict(12, 14, ACCEPT))

    peer.write(topic, batch())
    peer.keep("new session", first.fetch())
    first.connection.close()
    peer.keep("after a lost connection", second.fetch())
    if peer.version >= 2:
        peer.write(topic, batch())
        peer.keep("record limit", second.fetch(max_records=2, share_acquire_mode=RECORD_LIMIT))


@scenario("ShareFetch")
def beginnings(peer: Peer) -> None:
    configure(peer, {"share.auto.offset.reset": "by_duration:P1D"}, "recent")
    topic = filled(peer, 2)
    trim = [{"name": topic, "partitions": [{"offset": 4}]}]
    peer.call("DeleteRecords", topics=trim, timeout_ms=30_000)
    peer.keep("start inside a batch", Worker(peer, topic).join().fetch())
    peer.keep("by duration", Worker(peer, topic, group="recent").join().fetch())
    move(peer, topic, 1, group="behind")
    peer.keep("before the start", Worker(peer, topic, group="behind").join().fetch())
    peer.keep("latest", Worker(peer, topic, group="latest").join().peek())


@scenario("ShareFetch", "ShareAcknowledge")
def sessions(peer: Peer) -> None:
    topic = filled(peer, 1)
    worker = Worker(peer, topic).join()
    accepted = verdict(0, 0, ACCEPT)
    peer.keep("no session", worker.settle(share_session_epoch=1))
    peer.keep("closes no session", worker.settle(share_session_epoch=CLOSE))
    peer.keep("opens with verdicts", worker.settle(accepted))
    worker.fetch()
    faults: dict[str, Message] = {
        "null group": {"group_id": None},
        "empty group": {"group_id": ""},
        "null member": {"member_id": None},
        "empty member": {"member_id": ""},
        "another member": {"member_id": "stranger"},
        "another group": {"group_id": peer.name("other")},
        "future epoch": {"share_session_epoch": 9},
        "epoch -2": {"share_session_epoch": -2},
    }
    for case, fault in faults.items():
        peer.keep(case, worker.settle(accepted, **fault))
    peer.keep("goes on", worker.settle(accepted))
    peer.keep("old epoch", worker.settle(share_session_epoch=1))
    peer.keep("no topics", worker.settle(topics=[]))

    own, worker.connection = worker.connection, peer.connect()
    peer.keep("another connection", code(worker.settle(share_session_epoch=99)))
    worker.connection = own
    peer.keep("opens again", worker.peek(share_session_epoch=OPEN))
    peer.keep("keeps its messages", worker.settle(verdict(1, 1, ACCEPT)))
    peer.keep("closes", worker.settle(verdict(2, 2, ACCEPT), share_session_epoch=CLOSE))
    peer.keep("closed session", worker.settle(share_session_epoch=2))
    keep_offsets(peer, "all accepted")


@scenario("ShareFetch")
def partitions_of_a_session(peer: Peer) -> None:
    topic = filled(peer, 1)
    worker = Worker(peer, topic).join()
    worker.fetch()
    peer.keep("nothing new", worker.peek(topics=[]))
    peer.write(topic, batch())
    peer.keep("new records", worker.fetch(topics=[]))
    forgotten = [{"topic_id": peer.topic_id(topic), "partitions": [0]}]
    peer.write(topic, batch())
    peer.keep("forgets", worker.peek(topics=[], forgotten_topics_data=forgotten))
    peer.keep("acknowledges what it forgot", worker.acknowledge(verdict(0, 5, ACCEPT)))
    peer.keep("adds it again", worker.fetch())
    unknown_partition, unknown_topic = worker.naming(partition=9), worker.naming(topic="missing")
    peer.keep("unknown partition", worker.peek(share_session_epoch=OPEN, **unknown_partition))
    peer.keep("unknown topic", first_error(worker.peek(share_session_epoch=OPEN, **unknown_topic)))
    peer.keep("the error comes again", first_error(worker.peek(topics=[])))


@scenario("ShareFetch", "ShareAcknowledge")
def verdicts(peer: Peer) -> None:
    topic = filled(peer, 4)
    worker, other = Worker(peer, topic).join(), Worker(peer, topic, "second").join()
    worker.fetch(max_records=9)
    other.fetch()
    faults = {
        "backwards": [verdict(2, 1, ACCEPT)],
        "out of order": [verdict(3, 4, ACCEPT), verdict(0, 1, ACCEPT)],
        "overlapping": [verdict(0, 3, ACCEPT), verdict(2, 4, ACCEPT)],
        "no types": [verdict(0, 2)],
        "too few types": [verdict(0, 2, ACCEPT, ACCEPT)],
        "unknown type": [verdict(0, 2, 9)],
        "renewal without the flag": [verdict(0, 2, RENEW)],
        "another's": [verdict(9, 11, ACCEPT)],
        "partly another's": [verdict(6, 9, ACCEPT)],
        "past the end": [verdict(20, 21, ACCEPT)],
    }
    for case, wrong in faults.items():
        peer.keep(case, worker.settle(*wrong))
    peer.keep("each type", worker.settle(verdict(0, 2, ACCEPT, REJECT, GAP), verdict(4, 4, ACCEPT)))
    peer.keep("again, before the start", worker.settle(verdict(0, 1, ACCEPT)))
    peer.keep("again, after the start", worker.settle(verdict(4, 4, ACCEPT)))
    peer.keep("releases", worker.settle(verdict(5, 5, RELEASE)))
    peer.keep("no longer held", worker.settle(verdict(5, 5, ACCEPT)))
    keep_offsets(peer, "offsets")
    if peer.version >= 2:
        renewal = verdict(6, 8, RENEW, ACCEPT, RENEW)
        peer.keep("renews", worker.settle(renewal, is_renew_ack=True))
        peer.keep("renews another's", worker.settle(verdict(9, 9, RENEW), is_renew_ack=True))
        configure(peer, {"share.renew.acknowledge.enable": "false"})
        peer.settle()
        peer.keep("may not renew", worker.settle(verdict(6, 6, RENEW), is_renew_ack=True))
    accepted = verdict(3, 3, ACCEPT)
    peer.keep("unknown partition", worker.acknowledge(**worker.naming(accepted, partition=9)))
    answer = worker.acknowledge(**worker.naming(accepted, topic="missing"))
    peer.keep("unknown topic", first_error(answer))
    if peer.version >= 2:
        peer.keep("renews and fetches", worker.peek(accepted, is_renew_ack=True))


@scenario(*OFFSETS)
def offsets(peer: Peer) -> None:
    topic, unread, missing = filled(peer, 3), peer.topic("unread"), peer.name("missing")
    keep_offsets(peer, "no group")
    keep_offsets(peer, "no group, by name", {topic: [0]})
    peer.keep("forgets for no group", forget(peer, topic))
    keep_offsets(peer, "no group id", group="")
    peer.keep("moves no group id", move(peer, topic, 0, group=""))
    peer.keep("forgets for no group id", forget(peer, topic, group=""))

    worker = Worker(peer, topic).join()
    worker.fetch()
    # Apart, since Kafka stores the start offset that it had before each request.
    worker.acknowledge(verdict(0, 1, ACCEPT))
    worker.acknowledge(verdict(3, 5, ACCEPT), share_session_epoch=CLOSE)
    keep_offsets(peer, "all")
    keep_offsets(peer, "by name", {topic: [0], unread: [0]})
    # Kafka would look for an unknown partition of a known topic for half a minute.
    keep_offsets(peer, "unknown topic", {missing: [0]})
    keep_offsets(peer, "no topics", {})
    peer.keep("moves with a member", move(peer, topic, 0))
    peer.keep("forgets with a member", forget(peer, topic))
    worker.leave()

    peer.keep("moves", move(peer, topic, 7))
    keep_offsets(peer, "moved")
    for case, offset in {"past the end": 99, "to -1": -1}.items():
        peer.keep(f"moves {case}", move(peer, topic, offset))
        keep_offsets(peer, f"moved {case}")
    peer.keep("moves an unknown partition", move(peer, topic, 0, partition=9))
    peer.keep("moves an unknown topic", move(peer, missing, 0))
    peer.keep("moves a new group", move(peer, topic, 3, group="new"))
    describe(peer, "new group", "new")
    newcomer = Worker(peer, topic, group="new").join()
    peer.keep("reads from there", newcomer.fetch())
    newcomer.acknowledge(verdict(3, 8, ACCEPT), share_session_epoch=CLOSE)
    newcomer.leave()
    peer.keep("deletes it", peer.call("DeleteGroups", groups_names=[peer.name("new")]))
    keep_offsets(peer, "deleted", {topic: [0]}, "new")

    peer.keep("forgets nothing", forget(peer))
    peer.keep("forgets an unread topic", forget(peer, unread))
    peer.keep("forgets an unknown topic", forget(peer, missing))
    peer.keep("forgets", forget(peer, topic))
    keep_offsets(peer, "forgotten")
