"""What every API tells a user who lacks a right."""

from collections.abc import Iterator

from comparison import guarded
from comparison.answers import UNKNOWN_MEMBER
from comparison.guarded import (
    GROUP,
    MEMBER,
    MISSING,
    NOBODY,
    ONLOOKER,
    QUEUE,
    TOPIC,
    TRANSACTION,
    WRITER,
)
from comparison.manual import VERSIONS
from comparison.peer import Peer, batch, scenario
from harness import messages, security, wire
from harness.messages import Message
from harness.queue import GROUP_RESOURCE
from harness.sasl import Login
from harness.security import PASSWORD, READ, acl, acl_filter, credential
from harness.waiting import wait_until

NEEDING_NO_RIGHT = ("ApiVersions", "SaslHandshake", "SaslAuthenticate")
TOPIC_RESOURCE, BROKER_RESOURCE = 2, 4
TOPICS = (TOPIC, MISSING)

Case = tuple[str, Message] | tuple[str, Message, str]
"""An API and a request, which `NOBODY` and `ONLOOKER` send, and a third user if one is named."""


def _each(name: str, **fields: object) -> list[Message]:
    return [{name: topic, **fields} for topic in TOPICS]


def _about_logs(peer: Peer) -> Iterator[Case]:
    written = [peer.writing(topic, batch())["topic_data"][0] for topic in TOPICS]
    writing = {"acks": -1, "transactional_id": None, "topic_data": written}
    yield "Produce", writing
    in_transaction = batch(
        attributes=0b1_0000, producer_id=1 << 40, producer_epoch=0, first_sequence=0
    )
    yield "Produce", peer.writing(TOPIC, in_transaction) | {"transactional_id": TRANSACTION}, MEMBER
    yield "Fetch", {"topics": [peer.reading(topic)["topics"][0] for topic in TOPICS]}
    latest = _each("name", partitions=[{"timestamp": -1}])
    yield "ListOffsets", {"replica_id": -1, "topics": latest}
    yield "OffsetForLeaderEpoch", {"topics": _each("topic", partitions=[{}])}
    yield "DeleteRecords", {"topics": _each("name", partitions=[{"offset": 1}])}
    yield "DescribeProducers", {"topics": _each("name", partition_indexes=[0])}


def _about_topics(peer: Peer) -> Iterator[Case]:
    operations = {f"include_{kind}_authorized_operations": True for kind in ("cluster", "topic")}
    yield "Metadata", {"topics": _each("name"), **operations}, WRITER
    yield "Metadata", {"topics": None if peer.version else []}
    if peer.version >= 4:
        yield "Metadata", {"topics": _each("name"), "allow_auto_topic_creation": False}
    by_id = [{"name": None, "topic_id": peer.topic_id(topic)} for topic in TOPICS]
    if peer.version >= 12:
        yield "Metadata", {"topics": by_id}
    shape = {"num_partitions": 1, "replication_factor": 1}
    yield "CreateTopics", {"topics": _each("name", **shape)}
    yield "CreateTopics", {"topics": [{"name": peer.name("new"), **shape}]}, WRITER
    yield "CreatePartitions", {"topics": _each("name", count=2, assignments=None)}
    yield "DeleteTopics", {"topic_names": TOPICS, "topics": _each("name")}
    if peer.version >= 6:
        yield "DeleteTopics", {"topics": by_id}

    named = [(TOPIC_RESOURCE, it) for it in TOPICS]
    named += [(BROKER_RESOURCE, "1"), (BROKER_RESOURCE, ""), (GROUP_RESOURCE, GROUP)]
    resources = [{"resource_type": kind, "resource_name": name} for kind, name in named]
    for api in ("DescribeConfigs", "AlterConfigs", "IncrementalAlterConfigs"):
        yield api, {"resources": resources}
    yield "ListConfigResources", {}


def _about_the_cluster(peer: Peer) -> Iterator[Case]:
    yield "DescribeCluster", {"include_cluster_authorized_operations": True}
    yield "DescribeLogDirs", {"topics": []}
    yield "ElectLeaders", {"topic_partitions": _each("topic", partitions=[0])}
    yield "ElectLeaders", {"topic_partitions": None}
    moves = _each("name", partitions=[{"replicas": [1]}])
    yield "AlterPartitionReassignments", {"topics": moves}
    yield "ListPartitionReassignments", {"topics": None}
    yield "DescribeAcls", acl_filter(principal_filter=f"User:{NOBODY}")
    yield "CreateAcls", {"creations": [acl(NOBODY, READ, security.TOPIC, it) for it in TOPICS]}
    yield "DeleteAcls", {"filters": [acl_filter(principal_filter=f"User:{NOBODY}")] * 2}
    yield "DescribeClientQuotas", {}
    entity = [{"entity_type": "user", "entity_name": NOBODY}]
    removal = [{"key": "producer_byte_rate", "remove": True}]
    yield "AlterClientQuotas", {"entries": [{"entity": entity, "ops": removal}]}
    yield "DescribeUserScramCredentials", {"users": [{"name": NOBODY}]}
    changes = {
        "upsertions": [credential(peer.name("new"), "SCRAM-SHA-256")],
        "deletions": [{"name": peer.name("old"), "mechanism": 1}],
    }
    yield "AlterUserScramCredentials", changes


def _about_groups(peer: Peer) -> Iterator[Case]:
    yield "FindCoordinator", {"key": GROUP, "coordinator_keys": [GROUP, "other"]}
    member = {"group_id": GROUP, "member_id": UNKNOWN_MEMBER}
    protocols = {"protocol_type": "consumer", "protocols": [{"name": "range"}]}
    yield "JoinGroup", member | protocols | {"session_timeout_ms": 10_000}
    yield "SyncGroup", member | {"protocol_type": "consumer", "protocol_name": "range"}
    yield "Heartbeat", member
    yield "LeaveGroup", member | {"members": [{"member_id": UNKNOWN_MEMBER}]}
    yield "DescribeGroups", {"groups": [GROUP, "other"], "include_authorized_operations": True}
    yield "ListGroups", {}, MEMBER
    yield "DeleteGroups", {"groups_names": [GROUP, MISSING]}
    offsets = {"group_id": GROUP, "topics": _each("name", partitions=[{}])}
    yield "OffsetCommit", offsets, MEMBER
    yield "OffsetDelete", offsets, MEMBER
    for topics in [_each("name", partition_indexes=[0]), None][: peer.version]:
        wanted = {"group_id": GROUP, "topics": topics}
        yield "OffsetFetch", wanted | {"groups": [wanted]}, MEMBER

    joining = {"group_id": MISSING, "member_id": "new", "subscribed_topic_names": [TOPIC]}
    consumer = {"rebalance_timeout_ms": 10_000, "topic_partitions": []}
    yield "ConsumerGroupHeartbeat", joining | consumer, MEMBER
    yield "ShareGroupHeartbeat", joining, MEMBER
    for api in ("ConsumerGroupDescribe", "ShareGroupDescribe"):
        yield api, {"group_ids": [MISSING, "other"], "include_authorized_operations": True}


def _about_queues(peer: Peer) -> Iterator[Case]:
    session = {"group_id": QUEUE, "member_id": peer.name("worker")}
    topics = [{"topic_id": peer.topic_id(TOPIC), "partitions": [{}]}]
    yield "ShareFetch", session | {"topics": topics, "max_records": 1, "batch_size": 1}, MEMBER
    yield "ShareAcknowledge", session | {"topics": topics, "share_session_epoch": 1}
    wanted = {"group_id": QUEUE, "topics": [{"topic_name": TOPIC, "partitions": [0]}]}
    yield "DescribeShareGroupOffsets", {"groups": [wanted | {"group_id": "other"}]}
    yield "DescribeShareGroupOffsets", {"groups": [wanted]}, MEMBER
    moves = [{"topic_name": TOPIC, "partitions": [{}]}]
    yield "AlterShareGroupOffsets", {"group_id": QUEUE, "topics": moves}, MEMBER
    yield "DeleteShareGroupOffsets", {"group_id": QUEUE, "topics": _each("topic_name")}, MEMBER


def _about_transactions(peer: Peer) -> Iterator[Case]:
    if peer.version >= 1:
        keys = {"key": TRANSACTION, "coordinator_keys": [TRANSACTION, "other"]}
        yield "FindCoordinator", keys | {"key_type": 1}
    named = {"transactional_id": TRANSACTION}
    yield "InitProducerId", named | {"transaction_timeout_ms": 60_000}
    yield "InitProducerId", {"transactional_id": None}, WRITER
    added = {"transactional_id": TRANSACTION, "topics": _each("name", partitions=[0])}
    yield "AddPartitionsToTxn", {f"v3_and_below_{name}": it for name, it in added.items()}, MEMBER
    yield "AddOffsetsToTxn", named | {"group_id": GROUP}, WRITER
    offsets = named | {"group_id": GROUP, "topics": _each("name", partitions=[{}])}
    yield "TxnOffsetCommit", offsets, WRITER
    yield "TxnOffsetCommit", offsets, MEMBER
    yield "EndTxn", named
    yield "WriteTxnMarkers", {"markers": [{"topics": _each("name", partition_indexes=[0])}]}, WRITER
    yield "DescribeTransactions", {"transactional_ids": [TRANSACTION, MISSING, "other"]}
    yield "ListTransactions", {}


_KINDS = (
    *(_about_logs, _about_topics, _about_the_cluster),
    *(_about_groups, _about_queues, _about_transactions),
)


@scenario(*(api for api in VERSIONS if api not in NEEDING_NO_RIGHT), secured=True)
def refusals(peer: Peer) -> None:
    peer.learn(TOPIC, guarded.prepare(peer.broker))
    cases = [case for kind in _KINDS for case in kind(peer) if case[0] == peer.api]
    if not cases:
        raise LookupError(f"{peer.api} needs a request here, to show who is refused")

    has_timeout = "timeout_ms" in messages.layout(f"{peer.api}Request", peer.version).names
    patience = {"timeout_ms": 30_000} if has_timeout else {}

    for user in (NOBODY, ONLOOKER, MEMBER, WRITER):
        own = {n: it[1] for n, it in enumerate(cases, 1) if user in (NOBODY, ONLOOKER, *it[2:])}
        if own:
            peer.become(Login(user, PASSWORD))
        for number, request in own.items():
            answer = peer.call(peer.api, **request | patience)
            # Kafka's other listener has made groups too.
            if peer.api == "ListGroups":
                answer["groups"] = [it for it in answer["groups"] if it["group_id"] == GROUP]
            peer.keep(f"{user} {number}", answer)


@scenario("ConsumerGroupHeartbeat", secured=True)
def patterns(peer: Peer) -> None:
    """A pattern yields what its member may describe, and so does the group's description."""
    if peer.version < 1:
        return
    guarded.prepare(peer.broker)
    shown, group = peer.topic("shown"), peer.name("group")
    peer.topic("hidden")
    security.grant(
        peer.broker,
        acl(MEMBER, READ, security.TOPIC, shown),
        *(acl(user, READ, security.GROUP, group) for user in (MEMBER, WRITER)),
    )
    peer.become(Login(MEMBER, PASSWORD))
    member = {"group_id": group, "member_id": "member"}
    joining = {"subscribed_topic_regex": peer.name(".*"), "topic_partitions": []}
    answers = [wire.checked(peer.call(peer.api, **member, **joining, rebalance_timeout_ms=60_000))]

    def is_assigned() -> bool:
        if (answers[-1]["assignment"] or {}).get("topic_partitions"):
            return True
        epoch = answers[-1]["member_epoch"]
        answers.append(wire.checked(peer.call(peer.api, **member, member_epoch=epoch)))
        return False

    wait_until(is_assigned, "an assignment")
    peer.keep("a pattern", answers[-1]["assignment"])
    peer.become(Login(WRITER, PASSWORD))
    peer.keep("a group with hidden topics", peer.call("ConsumerGroupDescribe", group_ids=[group]))
