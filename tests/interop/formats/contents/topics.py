"""Topics, their settings and their records."""

import time

from comparison.peer import batch
from formats.server import CENTURY_MS, Server
from harness import batches, wire
from harness.topic import Topic
from harness.waiting import wait_until

BROKER_RESOURCE = 4
CODECS = ("gzip", "snappy", "lz4", "zstd")
LONG_AGO_MS = 1_700_000_000_000
DEFAULTS = {"old-": "log.flush.interval.ms", "new-": "log.message.timestamp.after.max.ms"}
DEFAULT_BY_BROKER = {"": "7000000", "1": "8000000"}


def store_records(server: Server, prefix: str) -> None:
    topic = f"{prefix}records"
    server.cwctl(f"topic create {topic} --set max.message.bytes=54321")
    server.cwctl(f"produce {topic}", stdin="trimmed\nread\nunread\n")
    server.cwctl(f"topic trim {topic} --to 1")
    server.cwctl(f"group seek {prefix}readers --topic {topic} --to 2")


def check_records(server: Server, prefix: str) -> None:
    topic = f"{prefix}records"
    assert server.values(topic) == ["read", "unread"]
    assert [it["value"] for it in server.cwctl(f"topic describe {topic}")["settings"]] == ["54321"]
    (partition,) = server.cwctl(f"group describe {prefix}readers")["partitions"]
    assert partition["committed_offset"] == 2


def _packed(codec: str) -> dict[str, object]:
    headers = [{"key": "codec", "value": codec}, {"key": "null", "value": None}]
    return {"key": "k", "value": codec * 50, "headers": headers, "timestamp": LONG_AGO_MS}


def store_codecs(server: Server, prefix: str) -> None:
    topic = f"{prefix}packed"
    server.cwctl(f"topic create {topic}")
    for codec in CODECS:
        server.cwctl(f"topic alter {topic} --set compression.type={codec}")
        server.produce(topic, _packed(codec))


def check_codecs(server: Server, prefix: str) -> None:
    topic = f"{prefix}packed"
    assert tuple(it.codec for it in Topic(server.broker, 1, topic).batches()) == CODECS
    for record, codec in zip(server.records(topic), CODECS, strict=True):
        assert record == record | _packed(codec)


def store_changes(server: Server, prefix: str) -> None:
    server.cwctl(f"topic create {prefix}grown {prefix}deleted")
    server.produce(f"{prefix}deleted", {"value": "deleted"})
    server.cwctl(f"topic delete {prefix}deleted")
    server.cwctl(f"topic alter {prefix}grown --partitions 3")
    server.produce(f"{prefix}grown", {"value": "last", "partition": 2})
    with server.kafka(prefix) as peer:
        for broker, value in DEFAULT_BY_BROKER.items():
            resource = {"resource_type": BROKER_RESOURCE, "resource_name": broker}
            configs = {"configs": [{"name": DEFAULTS[prefix], "value": value}]}
            answer = peer.call("IncrementalAlterConfigs", resources=[resource | configs])
            wire.checked(answer["responses"][0])


def check_changes(server: Server, prefix: str) -> None:
    assert f"{prefix}deleted" not in [it["name"] for it in server.cwctl("topic list")]
    assert Topic(server.broker, 3, f"{prefix}grown").end_offsets() == [0, 0, 1]
    with server.kafka(prefix) as peer:
        for broker, value in DEFAULT_BY_BROKER.items():
            resource = {"resource_type": BROKER_RESOURCE, "resource_name": broker}
            keys = {"configuration_keys": [DEFAULTS[prefix]]}
            (result,) = peer.call("DescribeConfigs", resources=[resource | keys])["results"]
            assert [it["value"] for it in result["configs"]] == [value]


def _write_as(server: Server, topic: str, producer: int, sequence: int) -> int:
    """Gives the offset of the batch."""
    records = batch(3, LONG_AGO_MS, producer_id=producer, producer_epoch=0, first_sequence=sequence)
    with server.kafka("") as peer:
        answer = peer.exchange("Produce", 12, peer.writing(topic, records))
    return int(wire.checked(answer["responses"][0]["partition_responses"][0])["base_offset"])


def _new_producer(server: Server) -> int:
    with server.kafka("") as peer:
        return int(wire.checked(peer.call("InitProducerId", transactional_id=None))["producer_id"])


def store_producer(server: Server, prefix: str) -> None:
    with server.kafka(prefix) as peer:
        topic, producer = peer.topic("idempotent"), _new_producer(server)
    for sequence in (0, 3):
        _write_as(server, topic, producer, sequence)


def check_producer(server: Server, prefix: str) -> None:
    """This has to come early: a producer that is a day old is forgotten 30 s after the start."""
    topic = f"{prefix}idempotent"
    (producer,) = {it.producer_id for it in Topic(server.broker, 1, topic).batches()}
    assert [_write_as(server, topic, producer, it) for it in (3, 0, 6)] == [3, 0, 6]
    assert _new_producer(server) > producer


# Each batch gets a segment. The last is still being written, and so is not compacted.
_VERSIONS: list[list[tuple[bytes, bytes | None]]] = [
    [(b"a", b"replaced"), (b"b", b"replaced")],
    [(b"c", b"kept"), (b"a", b"replaced"), (b"d", b"kept")],
    [(b"e", b"replaced")],
    [(b"a", b"latest"), (b"b", None), (b"e", b"latest")],
    [(b"d", b"active")],
]
_COMPACTED = [
    *((2, "c", "kept"), (4, "d", "kept"), (6, "a", "latest"), (7, "b", None)),
    *((8, "e", "latest"), (9, "d", "active")),
]


def store_compacted(server: Server, prefix: str) -> None:
    """Compaction begins with the next start."""
    settings = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "1"}
    with server.kafka(prefix) as peer:
        topic = peer.topic("compacted", 1, settings | {"delete.retention.ms": str(CENTURY_MS)})
        for pairs in _VERSIONS:
            records = [batches.record(index, *pair) for index, pair in enumerate(pairs)]
            peer.write(topic, batches.build(records, LONG_AGO_MS))
            time.sleep(0.01)


def _survivors(server: Server, prefix: str) -> list[tuple[int, str, str | None]]:
    return [(it["offset"], it["key"], it["value"]) for it in server.records(f"{prefix}compacted")]


def wait_until_compacted(server: Server, prefix: str) -> None:
    wait_until(lambda: _survivors(server, prefix) == _COMPACTED, "the compaction")


def check_compacted(server: Server, prefix: str) -> None:
    assert _survivors(server, prefix) == _COMPACTED


def store_indexed(server: Server, prefix: str) -> None:
    """Batches that are far enough apart for the index, and large enough to skip the journal."""
    with server.kafka(prefix) as peer:
        topic = peer.topic("indexed")
        for number in range(4):
            record = batches.record(0, None, b"%d" % number * 300_000)
            peer.write(topic, batches.build([record], LONG_AGO_MS + number))


def check_indexed(server: Server, prefix: str) -> None:
    for position in ("2", f"@{LONG_AGO_MS + 2}"):
        found = server.cwctl_lines(f"consume {prefix}indexed --exit --from {position}")
        assert [it["value"] == str(it["offset"]) * 300_000 for it in found] == [True, True]
