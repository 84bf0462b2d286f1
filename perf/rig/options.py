"""The command line."""

import argparse
import os
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
KAFKA = ROOT / "tests/interop/kafka"
HOST = "127.0.0.1"
GIGABYTE = 10**9
PORTS = 40

CONTENDERS = {
    "corewood": "Corewood",
    "kafka": "Kafka",
    "flushing": "Flushing Kafka",
    "portable": "Corewood, portable I/O",
    "two-cores": "Corewood, two cores",
}
# By default Linux starts writing back after 35 s, and throttles at a fifth of the memory.
FULL = {"rounds": 5, "seconds": 40.0, "brief": 6.0, "warm_up": 20.0, "gigabytes": 12.0}
QUICK = {"rounds": 1, "seconds": 2.0, "brief": 2.0, "warm_up": 6.0, "gigabytes": 2.0}
# Setting each of these up takes a minute or more.
NOT_QUICK = ("drain", "wide", "replicated", "idle-partitions")


class Options(argparse.Namespace):
    quick: bool
    only: list[str]
    brokers: list[str]
    rounds: int
    seconds: float
    brief: float
    warm_up: float
    gigabytes: float
    cpus: list[int]
    port: int
    directory: Path
    output: Path
    binaries: Path
    builds: bool


def add_places(parser: argparse.ArgumentParser, name: str, ports: int = 0) -> None:
    """The options that say where a script runs. With no `ports`, it has a network of its own."""

    def port(text: str) -> int:
        if not 0 < int(text) <= 65536 - ports:
            raise argparse.ArgumentTypeError(f"has to be from 1 to {65536 - ports}")
        return int(text)

    add, allowed = parser.add_argument, sorted(os.sched_getaffinity(0))
    add("--cpus", type=int, nargs=2, default=allowed[:2], metavar=("BROKER", "LOAD"))
    if ports:
        add("--port", type=port, help=f"the first of {ports} (default: %(default)s)")
    parser.set_defaults(port=19400)
    add("--directory", type=Path, default=TARGET, help="where the data goes (default: target/)")
    add("--output", type=Path, default=TARGET / name, help=f"(default: target/{name}/)")
    add("--binaries", type=Path, metavar="DIRECTORY", help="use these, and build nothing")


def complete(
    parser: argparse.ArgumentParser, options: Options, defaults: Mapping[str, float], *others: str
) -> None:
    """Fills in `defaults`, and checks the places. Those options and `others` have to be above 0."""
    for name in (*defaults, *others):
        if getattr(options, name) is None:
            setattr(options, name, defaults[name])
        elif not getattr(options, name) > 0:
            parser.error(f"--{name.replace('_', '-')} has to be above zero")
    allowed = sorted(os.sched_getaffinity(0))
    if len(set(options.cpus) & set(allowed)) != 2:
        parser.error(f"--cpus needs two different CPUs out of {allowed}")
    options.builds = options.binaries is None
    options.binaries = options.binaries or TARGET / "release"


def parse_options(description: str, workloads: list[str]) -> Options:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--quick", action="store_true", help=f"one short round, without {', '.join(NOT_QUICK)}")
    add("--only", nargs="+", choices=workloads, metavar="WORKLOAD", help="of: %(choices)s")
    add(
        "--brokers",
        nargs="+",
        choices=CONTENDERS,
        default=list(CONTENDERS)[:3],
        metavar="NAME",
        help="of: %(choices)s (default: the first three)",
    )
    add("--rounds", type=int, help="samples of each figure (default: 5)")
    add("--seconds", type=float, help="longest measured run (default: 40)")
    add("--brief", type=float, metavar="SECONDS", help="the same, without write-back (default: 6)")
    add("--warm-up", type=float, metavar="SECONDS", help="of each JVM on each load (default: 20)")
    add("--gigabytes", type=float, help="most that one run writes (default: 12)")
    add_places(parser, "compare", PORTS)
    options = parser.parse_args(namespace=Options())

    complete(parser, options, QUICK if options.quick else FULL)
    left_out = NOT_QUICK if options.quick else ()
    options.only = options.only or [name for name in workloads if name not in left_out]
    options.brokers = [name for name in CONTENDERS if name in options.brokers]
    if "flushing" in options.brokers and "kafka" not in options.brokers:
        parser.error("--brokers needs kafka beside flushing")
    return options
