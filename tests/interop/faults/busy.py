"""A cluster that is merely busy holds no elections."""

import subprocess
from pathlib import Path

from faults import network
from harness import wire
from harness.broker import Program, running
from harness.topic import Topic

SECONDS = 20
# The number of partitions, the size of a batch, and the batches in a request.
LOADS = ((16, "1MB", 1), (1000, "1KiB", 300))
SMALL_ON_DISK = {"segment.bytes": str(32 << 20), "retention.bytes": "0"}


def is_undisturbed(program: Program, binaries: Path) -> bool:
    network.Network()
    with running(program) as broker:
        topics = [Topic(broker, partitions).create(SMALL_ON_DISK) for partitions, *_ in LOADS]

        def offices() -> list[object]:
            controller = wire.call(broker, "Metadata", 12, topics=[])["controller_id"]
            partitions = [each for topic in topics for each in topic.placement()]
            return [controller, *((it["leader_epoch"], it["isr_nodes"]) for it in partitions)]

        before = offices()
        for topic, (_, batch, together) in zip(topics, LOADS, strict=True):
            command = [str(binaries / "corewood-perf"), "produce", "--broker", broker.address]
            command += ["--topic", topic.name, "--batch-size", batch, "--duration", f"{SECONDS}s"]
            command += ["--connections", "4", "--partitions-per-request", str(together)]
            command += ["--no-read-back", "--quiet"]
            subprocess.run([*network.CLIENTS.wrapper, *command], check=True, timeout=10 * SECONDS)
        changes = sum(old != new for old, new in zip(before, offices(), strict=True))
        print(f"{changes} changes of controller, leader or in-sync set")
        return changes == 0
