"""The life of a cluster, which is killed while a node is down and a move waits for that.

Its metadata has the ports of the day it was written. Each start names every node that there has
been in `--peers`, which counts for more, and no client asks before the nodes have their new ports.
"""

import shutil
import signal
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from activemq.driver import Driver
from formats.contents import held, topics
from formats.rounds import NEW, OLD, ROUNDS, force_snapshot
from formats.server import Server
from harness import wire
from harness.broker import START_SECONDS, STOP_SECONDS, Node
from harness.waiting import wait_until

DATA_NODES, ABSENT, WITNESS = (1, 2, 3), 3, 4
REMOVED = {OLD: 5, NEW: 6}
INVITED = {OLD: 7, NEW: 8}
VALUES = ["first", "second"]

CONTENTS = (
    (topics.store_records, topics.check_records),
    (held.store_delayed, held.check_delayed),
)


def _cluster(directory: Path, driver: Driver) -> Server:
    server = Server(directory, driver, "--cores", "0", "--leader-return-delay", "0s", nodes=6)
    for node in server.broker.nodes:
        node.command += ["--rack", f"rack-{node.id}"]
    _node(server, WITNESS).command += ["--metadata-only", "true"]
    return server


def _node(server: Server, number: int) -> Node:
    return server.broker.nodes[number - 1]


def _start(server: Server, numbers: Iterable[int]) -> None:
    for number in numbers:
        _node(server, number).launch()
    launched = [it for it in server.broker.nodes if it.is_launched]
    nodes = [it for it in launched if it.id != WITNESS]

    def knows_ports(node: Node) -> bool:
        brokers = wire.call(node, "Metadata", 12, topics=[])["brokers"]
        return {it["port"] for it in brokers} == {it.port for it in nodes}

    def are_up() -> bool:
        known = server.cwctl("cluster status")["nodes"]
        up = {it["cluster_address"] for it in known if it["state"] == "up"}
        return up == {it.cluster_address for it in launched}

    for node in nodes:
        wait_until(node.is_listening, f"node {node.id} to listen", START_SECONDS)
    wait_until(lambda: all(map(knows_ports, nodes)), "the nodes to register", START_SECONDS)
    wait_until(are_up, "the nodes to be up", START_SECONDS)


def _stop(node: Node) -> None:
    node.signal(signal.SIGTERM)
    node.wait()


def _move(server: Server, topic: str, *replicas: int) -> None:
    """Without replicas, it cancels the move."""
    moves = [{"name": topic, "partitions": [{"partition_index": 0, "replicas": replicas or None}]}]
    answer = wire.call(server.broker, "AlterPartitionReassignments", 0, topics=moves)
    wire.checked(answer["responses"][0]["partitions"][0])


def _partition(server: Server, topic: str) -> Any:
    return server.cwctl(f"topic describe {topic}")["partitions"][0]


def _place(server: Server, topic: str, *replicas: int) -> None:
    _move(server, topic, *replicas)

    def has_arrived() -> bool:
        partition = _partition(server, topic)
        return (partition["replicas"], partition["leader"]) == (list(replicas), replicas[0])

    wait_until(has_arrived, f"{topic} to move")


def _store_round(server: Server, prefix: str) -> None:
    server.cwctl(f"topic create {prefix}copied --replicas 3")
    server.cwctl(f"topic create {prefix}hasty --replicas 3 --set flush.mode=async")
    server.cwctl(f"topic create {prefix}moved {prefix}moving --replicas 1")
    for topic in ("copied", "hasty", "moved", "moving"):
        server.produce(prefix + topic, {"value": VALUES[0]})
    _place(server, f"{prefix}moved", 2)
    for topic in ("moved", "moving"):
        _place(server, prefix + topic, 1)
    for store, _ in CONTENTS:
        store(server, prefix)

    server.cwctl(f"cluster drain {REMOVED[prefix]}")
    server.cwctl(f"cluster remove {REMOVED[prefix]}")
    _stop(_node(server, REMOVED[prefix]))
    # Nobody calls a node that has only been invited.
    server.cwctl(f"cluster add {INVITED[prefix]}@{_node(server, REMOVED[prefix]).cluster_address}")


def _wait_until_settled(server: Server) -> None:
    wait_until(lambda: not server.cwctl("cluster status")["unsettled"], "all to be in sync", 60)


def _take_unsettled_snapshot(server: Server) -> None:
    """It has a node that is down, and a move to that, which is then cancelled."""
    _stop(_node(server, ABSENT))
    _move(server, f"{OLD}moved", ABSENT)
    force_snapshot(server)
    _move(server, f"{OLD}moved")
    _start(server, (ABSENT,))
    _wait_until_settled(server)


def write(directory: Path, survivor: Path, driver: Driver) -> None:
    """`survivor` gets a copy of the first node, which is to be promoted at its next start."""
    with _cluster(directory, driver) as server:
        _start(server, range(1, 7))
        server.cwctl("cluster health --wait")
        _store_round(server, OLD)
        _take_unsettled_snapshot(server)
        _store_round(server, NEW)
        _stop(_node(server, ABSENT))
        for prefix in ROUNDS:
            _move(server, f"{prefix}moving", ABSENT)
            for topic in ("copied", "moved", "moving"):
                server.produce(prefix + topic, {"value": VALUES[1]})
        server.broker.kill()
        shutil.copytree(server.data_dir, survivor / "1")
        server.cwctl(f"cluster promote {survivor / '1'} --accept-loss")


def _check_status(server: Server) -> None:
    status = server.cwctl("cluster status")
    fields = ("id", "state", "rack", "holds_data", "votes")
    nodes = [tuple(it[field] for field in fields) for it in status["nodes"]]
    assert nodes[:4] == [
        (1, "up", "rack-1", True, True),
        (2, "up", "rack-2", True, True),
        (ABSENT, "down", "rack-3", True, True),
        (WITNESS, "up", "rack-4", False, True),
    ]
    assert [it[:2] for it in nodes[4:]] == [(it, "invited") for it in INVITED.values()]
    unsettled = {it["topic"]: it for it in status["unsettled"]}
    for prefix in ROUNDS:
        assert unsettled[f"{prefix}moving"]["moving_to"] == [ABSENT]
        copied = unsettled[f"{prefix}copied"]
        assert (sorted(copied["replicas"]), copied["in_sync_min"]) == (list(DATA_NODES), 2)
        assert ABSENT not in copied["in_sync"]


def _check_refused(node: Node) -> None:
    ended = subprocess.run(node.command, capture_output=True, text=True, timeout=STOP_SECONDS)
    assert (ended.returncode, "has been removed" in ended.stderr) == (1, True), ended.stderr


def check(directory: Path, driver: Driver) -> None:
    with _cluster(directory, driver) as server:
        for node in server.broker.nodes:
            assert server.cwctl(f"segment verify {node.data_dir}")["vouched"]
        _start(server, (1, 2, WITNESS))
        _check_status(server)
        _start(server, (ABSENT,))
        _wait_until_settled(server)
        for prefix in ROUNDS:
            for _, check in CONTENTS:
                check(server, prefix)
            for topic in ("copied", "moved", "moving"):
                assert server.values(prefix + topic) == VALUES
            assert server.values(f"{prefix}hasty") == VALUES[:1]
            assert _partition(server, f"{prefix}moved")["replicas"] == [1]
            assert _partition(server, f"{prefix}moving")["replicas"] == [ABSENT]
            _check_refused(_node(server, REMOVED[prefix]))
        server.broker.kill()
        for number in DATA_NODES:
            for prefix in ROUNDS:
                replica = _node(server, number).data_dir / f"{prefix}copied-0"
                found = server.cwctl_lines(f"segment dump {replica}")
                assert [it["value"] for it in found] == VALUES


def check_survivor(directory: Path, driver: Driver) -> None:
    with _cluster(directory, driver) as server:
        _start(server, (1,))
        assert [it["id"] for it in server.cwctl("cluster status")["nodes"] if it["votes"]] == [1]
        for prefix in ROUNDS:
            assert server.values(f"{prefix}moved") == VALUES
