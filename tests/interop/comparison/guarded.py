"""Users with few rights, and things for them to be refused. Each secured broker gets these once."""

import functools

from comparison.peer import Peer, batch
from harness import security, wire
from harness.broker import Broker
from harness.security import ALL, CLUSTER_NAME, CREATE, DESCRIBE, PREFIXED, WRITE, acl
from harness.topic import Topic

PREFIX = "guarded-"
TOPIC, MISSING, GROUP, QUEUE, TRANSACTION = (
    PREFIX + name for name in ("topic", "missing", "group", "queue", "transaction")
)

NOBODY = "nobody"
ONLOOKER = "onlooker"
"""May describe all of these, and the cluster."""
MEMBER = "member"
"""May do anything to the groups and the transaction, and nothing to the topics."""
WRITER = "writer"
"""May write to the topics and in the transaction, and create those of scenarios."""


@functools.cache
def prepare(broker: Broker) -> bytes:
    """Gives the topic's id."""
    for user in (NOBODY, ONLOOKER, MEMBER, WRITER):
        security.add_user(broker, user)
    owned = (security.GROUP, security.TRANSACTIONAL_ID)
    security.grant(
        broker,
        *(acl(ONLOOKER, DESCRIBE, kind, PREFIX, PREFIXED) for kind in (security.TOPIC, *owned)),
        acl(ONLOOKER, DESCRIBE, security.CLUSTER, CLUSTER_NAME),
        *(acl(MEMBER, ALL, kind, PREFIX, PREFIXED) for kind in owned),
        acl(WRITER, WRITE, security.TOPIC, PREFIX, PREFIXED),
        acl(WRITER, WRITE, security.TRANSACTIONAL_ID, TRANSACTION),
        acl(WRITER, CREATE, security.TOPIC, "compare-", PREFIXED),
    )

    Topic(broker, name=TOPIC).create()
    with Peer(broker, "Produce", 12, PREFIX) as peer:
        peer.write(TOPIC, batch())
        offsets = [{"name": TOPIC, "partitions": [{"committed_offset": 1}]}]
        answer = peer.call("OffsetCommit", group_id=GROUP, topics=offsets)
        wire.checked(answer["topics"][0]["partitions"][0])
        transaction = {"transactional_id": TRANSACTION, "transaction_timeout_ms": 60_000}
        wire.checked(peer.call("InitProducerId", **transaction))
        (topic,) = peer.call("Metadata", topics=[{"name": TOPIC}])["topics"]
    return bytes(topic["topic_id"])
