"""The places of share groups."""

from comparison.peer import Peer, batch
from comparison.workers import ACCEPT, REJECT, RELEASE, Worker, configure, verdict
from formats.server import Server
from formats.sides import wait_for_snapshot
from harness import wire

MESSAGES, FAILURES = 2000, 120


def _fetch(worker: Worker) -> list[tuple[int, int, int]]:
    """The first and last offset of each range that it gets, and the number of the delivery."""
    (partition,) = worker.fetch(max_records=MESSAGES)["responses"][0]["partitions"]
    ranges = partition["acquired_records"]
    return [(it["first_offset"], it["last_offset"], it["delivery_count"]) for it in ranges]


def _successor(server: Server, peer: Peer, suffix: str, group: str) -> Worker:
    topic = peer.name(suffix)
    peer.learn(topic, server.topic_id(topic))
    return Worker(peer, topic, "second", group).join()


def store_cursor(server: Server, prefix: str) -> None:
    with server.kafka(prefix) as peer:
        topic = peer.topic("shared")
        peer.write(topic, batch(4))
        configure(peer, {"share.auto.offset.reset": "earliest"}, "workers")
        worker = Worker(peer, topic, group="workers").join()
        worker.fetch()
        verdicts = (verdict(0, 0, ACCEPT), verdict(1, 1, RELEASE), verdict(2, 2, REJECT))
        wire.checked(worker.acknowledge(*verdicts))
    server.cwctl(f"queue seek {prefix}dismissed --topic {topic} --to 3")
    server.cwctl(f"queue delete {prefix}dismissed")


def check_cursor(server: Server, prefix: str) -> None:
    queue = server.cwctl(f"queue describe {prefix}workers")
    assert [(it["start_offset"], it["lag"]) for it in queue["partitions"]] == [(1, 2)]
    assert [it["value"] for it in queue["settings"]] == ["earliest"]
    assert [it["member_id"] for it in queue["workers"]] == ["first"]
    assert f"{prefix}dismissed" not in [it["name"] for it in server.cwctl("queue list")]
    with server.kafka(prefix) as peer:
        assert _fetch(_successor(server, peer, "shared", "workers"))[0] == (1, 1, 2)


def store_snapshot(server: Server, prefix: str) -> None:
    """One queue's message waits for a retry, while another's failures fill the side log."""
    usual = {"share.auto.offset.reset": "earliest", "share.delivery.count.limit": "10000"}
    with server.kafka(prefix) as peer:
        topic = peer.topic("retried")
        peer.write(topic, batch(MESSAGES))
        configure(peer, usual | {"share.retry.backoff.ms": "1"}, "patient")
        patient = Worker(peer, topic, group="patient").join()
        _fetch(patient)
        wire.checked(patient.acknowledge(verdict(0, 0, RELEASE), verdict(1, MESSAGES - 1, ACCEPT)))

        configure(peer, usual, "failing")
        failing = Worker(peer, topic, group="failing").join()
        for _ in range(FAILURES):
            _fetch(failing)
            wire.checked(failing.acknowledge(verdict(0, MESSAGES - 1, RELEASE)))
    wait_for_snapshot(server, "cursors", topic)


def check_snapshot(server: Server, prefix: str) -> None:
    with server.kafka(prefix) as peer:
        failing = _successor(server, peer, "retried", "failing")
        assert _fetch(failing) == [(0, MESSAGES - 1, FAILURES + 1)]
    (partition,) = server.cwctl(f"queue describe {prefix}patient")["partitions"]
    assert (partition["start_offset"], partition["lag"]) == (0, 1)
