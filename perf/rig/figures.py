"""What is reported of each workload, and what Corewood aims for."""

from dataclasses import dataclass
from statistics import median

from rig import MACHINE, Results

RATE = "megabytes_per_second"


@dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    workload: str
    key: str

    def values(self, results: Results, name: str) -> list[float]:
        samples = results.get(self.workload, {}).get(name, [])
        return [sample[self.key] for sample in samples if self.key in sample]

    def median(self, results: Results, name: str) -> float | None:
        return median(values) if (values := self.values(results, name)) else None


THROUGHPUT = [
    BULK := Figure("Bulk, 16 partitions", "MB/s", "bulk", RATE),
    SINGLE := Figure("Bulk, one connection and partition", "MB/s", "single", RATE),
    FAN_OUT := Figure("Fan-out, 1,000 partitions", "MB/s", "fan-out", RATE),
    WIDE := Figure("Fan-out, 10,000 partitions", "MB/s", "wide", RATE),
    ONE := Figure("One record per request", "requests/s", "one-record", "requests_per_second"),
    TAIL := Figure("Four consumers on the tail", "MB/s", "tail", f"consumed_{RATE}"),
    DRAIN := Figure("Draining a cold backlog", "MB/s", "drain", RATE),
    REPLICATED := Figure("Three nodes, three replicas", "MB/s", "replicated", RATE),
]
LATENCY = [
    LONE := Figure("One lone ack, p50", "ms", "lone", "ack_p50"),
    Figure("End to end at 50 MB/s, p50", "ms", "end-to-end", "end_p50"),
    P99 := Figure("End to end at 50 MB/s, p99", "ms", "end-to-end", "end_p99"),
    P99_9 := Figure("End to end at 50 MB/s, p99.9", "ms", "end-to-end", "end_p99_9"),
    ALONE := Figure("Ack before the drain, p99", "ms", "drain", "alone_p99"),
    BESIDE := Figure("Ack during the drain, p99", "ms", "drain", "beside_p99"),
]
FOOTPRINT = [
    READY := Figure("Empty server, ready in", "ms", "empty", "ready_ms"),
    MEMORY := Figure("Empty server, memory", "MB", "empty", "megabytes"),
    PARTITION := Figure(
        "100,000 idle partitions, each", "KiB", "idle-partitions", "kibibytes_each"
    ),
    PARTITIONS_CPU := Figure("100,000 idle partitions, CPU", "%", "idle-partitions", "cpu_percent"),
    CLIENT := Figure("10,000 idle connections, each", "KiB", "idle-connections", "kibibytes_each"),
    CLIENTS_CPU := Figure("10,000 idle connections, CPU", "%", "idle-connections", "cpu_percent"),
]
FIGURES = [*THROUGHPUT, *LATENCY, *FOOTPRINT]


@dataclass(frozen=True)
class Target:
    figure: Figure
    bound: float
    """The least for a throughput, and the most for anything else."""
    against: str | None = "kafka"
    """Whose figure Corewood's is divided by, if anyone's."""
    other: Figure | None = None
    """That figure, if it is not the same one."""

    def measured(self, results: Results) -> float | None:
        ours = self.figure.median(results, "corewood")
        theirs = (self.other or self.figure).median(results, self.against) if self.against else 1
        return None if ours is None or not theirs else ours / theirs

    def is_met_by(self, measured: float) -> bool:
        return measured >= self.bound if self.figure in THROUGHPUT else measured <= self.bound


TARGETS = [
    Target(BULK, 1.5),
    Target(BULK, 0.5, MACHINE),
    Target(SINGLE, 1),
    Target(FAN_OUT, 2),
    Target(FAN_OUT, 20, "flushing"),
    Target(WIDE, 0.5, "corewood", FAN_OUT),
    Target(ONE, 3),
    Target(LONE, 1.5, MACHINE),
    Target(P99, 0.5, "flushing"),
    Target(P99_9, 1),
    Target(TAIL, 1.2),
    Target(DRAIN, 1.2),
    Target(BESIDE, 2, "corewood", ALONE),
    Target(REPLICATED, 1.5),
    Target(READY, 1 / 20),
    Target(MEMORY, 1 / 10),
    Target(PARTITION, 4, None),
    Target(PARTITIONS_CPU, 1, None),
    Target(CLIENT, 16, None),
    Target(CLIENTS_CPU, 1, None),
]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"
