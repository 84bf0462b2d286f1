"""The order of the runs: contenders take turns, so that a slow minute slows them all."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rig import MACHINE, Results, Sample, footprint
from rig.brokers import Broker, running
from rig.load import Contender
from rig.options import Options
from rig.report import headline
from rig.workloads import WORKLOADS, Workload

FOOTPRINTS = {
    "empty": (footprint.empty, ["corewood", "kafka"]),
    # A JVM's resident size shows its heap, and not how much of that is in use.
    "idle-connections": (footprint.idle_connections, ["corewood"]),
    "idle-partitions": (footprint.idle_partitions, ["corewood"]),
}
NAMES = [*(workload.name for workload in WORKLOADS), *FOOTPRINTS]
# For each node. It is both Corewood's default budget for one core and Kafka's default heap.
MEMORY_MEBIBYTES = 1024
BEGAN = time.monotonic()


def run(options: Options, scratch: Path) -> Iterator[Results]:
    """Gives the results so far after each workload."""
    results: Results = {}
    for nodes in (1, 3):
        workloads = [it for it in WORKLOADS if it.name in options.only and it.nodes == nodes]
        with ExitStack() as stack:
            contenders = list(_start(stack, options, scratch, nodes)) if workloads else []
            # The first has a JVM that has compiled nothing yet.
            workloads[:1] = [replace(it, warm_up_share=2) for it in workloads[:1]]
            for workload in workloads:
                for name, sample in _rounds(workload, contenders, options, scratch):
                    _note(results, workload.name, name, sample)
                yield results
    for footprint_name, (measure, programs) in FOOTPRINTS.items():
        if footprint_name in options.only:
            for _ in range(options.rounds if len(programs) > 1 else 1):
                for name in (name for name in programs if name in options.brokers):
                    _note(results, footprint_name, name, measure(Broker(name, options, scratch)))
            yield results


def _start(stack: ExitStack, options: Options, scratch: Path, nodes: int) -> Iterator[Contender]:
    brokers: dict[str, Broker] = {}
    for name in options.brokers:
        program = "kafka" if name == "flushing" else name
        if program not in brokers:
            broker = Broker(program, options, scratch, nodes, MEMORY_MEBIBYTES)
            brokers[program] = stack.enter_context(running(broker))
            broker.free_compilers()
        seconds = options.brief if name == "flushing" else options.seconds
        yield Contender(name, brokers[program], seconds)


def _rounds(
    workload: Workload, contenders: list[Contender], options: Options, scratch: Path
) -> Iterator[tuple[str, Sample]]:
    contenders = [it for it in contenders if workload.includes_kafka or not it.broker.is_kafka]
    if not contenders:
        return
    contenders = [replace(it, size_share=workload.size_share) for it in contenders]
    for contender in contenders:
        # Without a compiler to wait for, it is enough to have touched the memory and the files.
        seconds = options.warm_up * workload.warm_up_share if contender.name == "kafka" else 1
        if contender.name == "kafka":
            contender.prepare_cache(quick_share=0)
        workload.warm_up(replace(contender, seconds=seconds))
    for number in range(options.rounds):
        first = number % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            for each in contenders:
                each.settle()
            contender.prepare_cache(quick_share=1 if workload.is_bulky else 0.2)
            is_last = number == options.rounds - 1
            yield contender.name, workload.run(replace(contender, reads_back=is_last))
        if workload.limit:
            contenders[0].settle()
            yield MACHINE, workload.limit(scratch, options)
    for contender in contenders:
        workload.clean_up(contender)


def _note(results: Results, workload: str, name: str, sample: Sample) -> None:
    results.setdefault(workload, {}).setdefault(name, []).append(sample)
    elapsed = time.monotonic() - BEGAN
    print(f"{elapsed:5.0f} s  {workload}, {name}: {headline(workload, sample)}", file=sys.stderr)
