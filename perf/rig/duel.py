"""Synchronous sends and consumption, on Corewood and on one broker that runs in a JVM."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from rig import Results, Sample, report
from rig.brokers import Broker, running
from rig.figures import Figure, number
from rig.load import Contender
from rig.options import Options

LONE_SECONDS_SHARE = 0.15
TARGET_RATIO = 3

RATES = [
    Figure("Synchronous sends", "messages/s", "send", "records_per_second"),
    Figure("Consuming that backlog", "messages/s", "consume", "records_per_second"),
]
COSTS = [
    Figure("Broker's CPU to take one", "µs", "send", "broker_microseconds"),
    Figure("Broker's CPU to serve one", "µs", "consume", "broker_microseconds"),
    Figure("Ack under that load, p50", "ms", "send", "ack_p50"),
    Figure("Ack under that load, p99", "ms", "send", "ack_p99"),
    Figure("Ack of a lone sender, p50", "ms", "lone", "ack_p50"),
    Figure("Ack of a lone sender, p99", "ms", "lone", "ack_p99"),
]


def measure(
    options: Options,
    brokers: list[Broker],
    warm_up: Callable[[Contender, float], None],
    take_turn: Callable[[Contender, int], Iterator[tuple[str, Sample]]],
) -> Results:
    """`warm_up` is told for how many seconds, and `take_turn` the number of the round."""
    results: Results = {}
    contenders = [Contender(it.program, it, options.seconds) for it in brokers]
    with ExitStack() as stack:
        for contender in contenders:
            stack.enter_context(running(contender.broker)).free_compilers()
            print(f"Warming {contender.name} up", file=sys.stderr)
            # Without a compiler to wait for, it is enough to have touched the memory and the files.
            warm_up(contender, (1 if contender.broker.is_jvm else 0.1) * options.warm_up)
        for turn in range(options.rounds):
            for contender in contenders[:: -1 if turn % 2 else 1]:
                for each in contenders:
                    each.settle()
                for workload, sample in take_turn(contender, turn):
                    _note(results, workload, contender.name, sample)
    return results


def write(results: Results, options: Options, names: dict[str, str]) -> str:
    """Corewood is the first of the two `names`."""
    return report.write_comparison(results, options, names, _rows(results, names))


def _note(results: Results, workload: str, name: str, sample: Sample) -> None:
    sample["broker_microseconds"] = 1e6 * sample["broker_cpu_seconds"] / sample["records"]
    results.setdefault(workload, {}).setdefault(name, []).append(sample)
    figures = [it for it in RATES + COSTS if it.workload == workload]
    found = ", ".join(f"{number(sample[it.key])} {it.unit}" for it in figures)
    print(f"{workload}, {name}: {found}", file=sys.stderr)


def _rows(results: Results, names: dict[str, str]) -> Iterator[list[str]]:
    for figure in RATES + COSTS:
        cells = [report.spread(figure.values(results, name)) for name in names]
        ours, theirs = (figure.median(results, name) for name in names)
        ratio = judged = ""
        if ours and theirs:
            ratio = number(ours / theirs if figure in RATES else theirs / ours)
            if figure in RATES:
                judged = report.verdict(f"≥ {TARGET_RATIO}", ours / theirs >= TARGET_RATIO)
        yield [figure.title, figure.unit, *cells, ratio, judged]
