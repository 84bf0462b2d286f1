"""The loads that running brokers are put under."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from rig import Sample, machine
from rig.brokers import PATIENCE_SECONDS
from rig.load import Contender
from rig.options import Options

# Every producer has acks=all, and five requests in flight unless it says otherwise.
SINGLE = "--record-size 1KiB --batch-size 1MB"
BULK = f"{SINGLE} --partitions 16 --connections 4"
# A busy Java producer sends a batch for every partition, up to 1 MiB a request. Kafka serves
# one request of a connection at a time, so it takes eight to use all of its I/O threads.
FAN_OUT = "--record-size 100 --keys --batch-size 1KiB --partitions-per-request 1000 --connections 8"
ONE_RECORD = "--record-size 100 --batch-size 0"
# The Java producer's default batch size.
STEADY = "--record-size 1KiB --batch-size 16KiB --partitions 16 --connections 4 --rate 50MB"


@dataclass(frozen=True)
class Workload:
    name: str
    flags: str
    """Of `corewood-perf produce`."""
    limit: Callable[[Path, Options], Sample] | None = None
    """Measures what the machine would allow."""
    nodes: int = 1
    warm_up_share: float = 1
    """Less than all where an earlier workload has the JVM compile the same code."""
    size_share: float = 1
    """Less than all where the disk has to hold several runs, or several copies of one."""
    includes_kafka: bool = True

    @property
    def is_bulky(self) -> bool:
        return SINGLE in self.flags

    def warm_up(self, contender: Contender) -> None:
        if self.is_bulky:
            # A JVM compiles what it has run many times, and large batches fill the disk first.
            contender.produce(self.name, self.flags.replace("1MB", "4KiB"))
        self.run(
            replace(contender, seconds=min(contender.seconds, 2)) if self.is_bulky else contender
        )

    def run(self, contender: Contender) -> Sample:
        sample = contender.produce(self.name, self.flags)
        if self.is_bulky:
            contender.delete(self.name)
        return sample

    def clean_up(self, contender: Contender) -> None:
        if not self.is_bulky:
            contender.delete(self.name)


class Drain(Workload):
    """Reads a backlog that is not in memory, beside a steady producer."""

    def warm_up(self, contender: Contender) -> None:
        # Flushing changes how Kafka writes and not how it reads, so both share one backlog.
        if contender.name != "flushing":
            contender.produce("backlog", BULK, PATIENCE_SECONDS)
            # The most recent part would otherwise be in Corewood's own memory.
            contender.produce("newer", BULK, contender.broker.options.brief / 2)
            contender.delete("newer")
        self.run(replace(contender, seconds=1))

    def run(self, contender: Contender) -> Sample:
        machine.drop_cached_segments(contender.broker.data)
        machine.fill_page_cache(contender.broker.scratch)
        alone = contender.produce(self.name, self.flags, contender.broker.options.brief / 2)
        with contender.producing(self.name, self.flags, PATIENCE_SECONDS) as steady:
            time.sleep(0.1)
            reader = replace(contender, name=contender.broker.program)
            drained = reader.drain("backlog", "--connections 4")
            beside = steady.stop()
        return drained | {"alone_p99": alone["ack_p99"], "beside_p99": beside["ack_p99"]}

    def clean_up(self, contender: Contender) -> None:
        contender.delete(self.name)
        if contender.name != "flushing":
            contender.delete("backlog")


class Brief(Workload):
    def run(self, contender: Contender) -> Sample:
        return contender.produce(self.name, self.flags, contender.broker.options.brief / 3)


class Kept(Workload):
    """Both Kafkas share one topic, which is too slow to create and delete for each."""

    def run(self, contender: Contender) -> Sample:
        owner = replace(contender, name=contender.broker.program)
        if contender.name != "flushing":
            return owner.produce(self.name, self.flags)
        alter = ("topic", "alter", owner.topic(self.name))
        owner.broker.cwctl(*alter, "--set", "flush.messages=1")
        owner.settle()
        sample = owner.produce(self.name, self.flags)
        owner.broker.cwctl(*alter, "--unset", "flush.messages")
        return sample

    def warm_up(self, contender: Contender) -> None:
        if contender.name != "flushing":
            self.run(contender)

    def clean_up(self, contender: Contender) -> None:
        pass


WORKLOADS = [
    Workload("one-record", f"{ONE_RECORD} --partitions 16 --connections 64"),
    Brief("lone", f"{ONE_RECORD} --in-flight 1", machine.sync_and_round_trip),
    Workload("end-to-end", f"{STEADY} --consumers 1"),
    Workload("bulk", BULK, machine.durable_writes, warm_up_share=0.25),
    Workload("single", SINGLE, warm_up_share=0.1),
    Workload("tail", f"{BULK} --consumers 4", warm_up_share=0.5),
    Drain("drain", STEADY, size_share=0.4),
    Kept("fan-out", f"{FAN_OUT} --partitions 1000", size_share=0.2),
    # Its target is Corewood's own rate, and Kafka cannot create so many partitions in one request.
    Kept("wide", f"{FAN_OUT} --partitions 10000", size_share=0.1, includes_kafka=False),
    Workload("replicated", f"{BULK} --replicas 3", nodes=3, size_share=1 / 3),
]
