"""What a broker takes when it has nothing to do. Each measurement has a new broker."""

import time
from contextlib import ExitStack

from rig import Sample, proc
from rig.brokers import PATIENCE_SECONDS, Broker, running
from rig.load import Contender

PARTITIONS = 100_000
CONNECTIONS = 10_000
SETTLING_SECONDS = 2


def empty(broker: Broker) -> Sample:
    """Times the second start, since before the first Kafka needs a tool to format its directory."""
    with running(broker):
        broker.stop()
        began = time.monotonic()
        broker.start()
        ready = time.monotonic() - began
        time.sleep(SETTLING_SECONDS)
        return {"ready_ms": 1000 * ready, "megabytes": proc.resident_bytes(broker.pids[0]) / 1e6}


def idle_partitions(broker: Broker) -> Sample:
    """Each holds a record. The restart leaves out the buffers that writing those has filled."""
    with running(broker):
        before = proc.resident_bytes(broker.pids[0])
        contender = Contender(broker.program, broker, PATIENCE_SECONDS)
        flags = f"--partitions {PARTITIONS} --partitions-per-request 1000"
        # A batch of one such record has 170 bytes.
        contender.produce(
            "idle", f"{flags} --record-size 100 --batch-size 0", size=170 * PARTITIONS
        )
        broker.stop()
        broker.start()
        return _idle(broker, before, PARTITIONS)


def idle_connections(broker: Broker) -> Sample:
    with running(broker), ExitStack() as connections:
        before = proc.resident_bytes(broker.pids[0])
        for _ in range(CONNECTIONS):
            connections.enter_context(broker.connect())
        return _idle(broker, before, CONNECTIONS)


def _idle(broker: Broker, resident_before: int, count: int) -> Sample:
    pid, seconds = broker.pids[0], broker.options.brief
    time.sleep(SETTLING_SECONDS)
    before = proc.cpu_seconds(pid)
    time.sleep(seconds)
    return {
        "cpu_percent": 100 * (proc.cpu_seconds(pid) - before) / seconds,
        "kibibytes_each": (proc.resident_bytes(pid) - resident_before) / count / 1024,
    }
