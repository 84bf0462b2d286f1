"""A log that has been repaired, and one that is offline until it is."""

import json
import subprocess
from pathlib import Path

from formats.server import Server
from harness import batches
from harness.paths import BINARIES
from harness.waiting import wait_until

KAFKA_STORAGE_ERROR = 56
VALUES = ["before", "struck", "after"]


def _segment(server: Server, topic: str) -> Path:
    return server.data_dir / f"{topic}-0" / f"{0:020}.log"


def _is_offline(server: Server) -> bool:
    with server.kafka("") as peer:
        answer = peer.exchange("Fetch", 12, peer.reading("offline", {"fetch_offset": 2}))
    return bool(answer["responses"][0]["partitions"][0]["error_code"] == KAFKA_STORAGE_ERROR)


def store(server: Server) -> None:
    """It begins and ends with the server stopped. Only the manifest knows what is offline."""
    server.start()
    for topic in ("repaired", "offline"):
        for value in VALUES:
            server.produce(topic, {"value": value})
    server.broker.stop()
    repaired, offline = _segment(server, "repaired"), _segment(server, "offline")
    repaired.write_bytes(repaired.read_bytes().replace(b"struck", b"STRUCK"))
    server.cwctl(f"segment repair {server.data_dir} --apply")
    backup = offline.read_bytes()
    first, second, third = batches.split(backup)[:3]
    offline.write_bytes(
        b"".join(map(bytes, (first, second._replace(magic=9), third))).ljust(len(backup), b"\0")
    )
    server.start()
    wait_until(lambda: _is_offline(server), "the damage to be found")
    server.broker.stop()
    offline.write_bytes(backup)


def check_files(server: Server) -> None:
    """Nothing else is wrong with the whole directory."""
    command = [str(BINARIES / "cwctl"), "--json", "segment", "verify", str(server.data_dir)]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, timeout=120).stdout)
    faults = [(it["kind"], Path(it["file"]).parent.name) for it in report["faults"]]
    assert (report["vouched"], faults) == (True, [("offline", "offline-0")])


def check(server: Server) -> None:
    """It leaves the server stopped."""
    found = [(it["offset"], it["value"]) for it in server.records("repaired")]
    assert found == [(0, "before"), (2, "after")]
    (lost,) = server.data_dir.glob("quarantine/*/repaired-0/*.lost-1-1")
    assert b"STRUCK" in lost.read_bytes()
    assert _is_offline(server)
    server.broker.stop()
    server.cwctl(f"segment repair {server.data_dir} --apply")
    server.start()
    assert server.values("offline") == VALUES
    server.broker.stop()
