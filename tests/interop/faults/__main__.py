"""The command line of `run`."""

import argparse
import random
import statistics
import sys
from itertools import cycle, islice
from pathlib import Path

from faults import broken, busy, failover
from faults.cluster import in_namespaces
from faults.nemesis import Nemesis
from faults.network import Network
from faults.storm import weather
from harness.broker import DEFAULT_KAFKA, Broker
from harness.paths import BINARIES

EXAMPLES_MAX = 3


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run", description="Strikes three nodes in namespaces.")
    parser.add_argument(
        "--binaries", type=Path, default=BINARIES, help="built already (default target/debug)"
    )
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--encrypt", action="store_true", help="what the nodes tell each other")
    commands = parser.add_subparsers(dest="command", required=True)
    storm = commands.add_parser("storm", help="faults under load; no record may be lost")
    storm.add_argument("--faults", type=int, default=200, help="how many (default 200)")
    storm.add_argument("--only", help="kinds of fault, with commas")
    storm.add_argument("--broken", action="store_true", help="build a server that acks too early")
    commands.add_parser("rolling", help="a rolling restart under load; no delivery may fail")
    commands.add_parser("busy", help="all the load that it takes; no leader may change")
    timing = commands.add_parser("failover", help="how long writes stop, beside Kafka")
    timing.add_argument("--partitions", type=int, nargs="+", default=[10, 1000])
    timing.add_argument("--only", choices=["corewood", "kafka"])
    options = parser.parse_args()
    for program in (options.binaries / "corewood", options.binaries / "cwctl"):
        if not program.exists():
            parser.error(f"{program} is missing: run `cargo build --workspace`, or give --binaries")
    return options


def check(options: argparse.Namespace) -> bool:
    def storm(nemesis: Nemesis, _: Broker) -> None:
        kinds = options.only.split(",") if options.only else list(nemesis.faults)
        random.Random(options.seed).shuffle(kinds)
        for kind in islice(cycle(kinds), options.faults):
            nemesis.strike(kind)

    def rolling(nemesis: Nemesis, broker: Broker) -> None:
        for node in broker.nodes:
            nemesis.stop(node)
            nemesis.undo()
            nemesis.await_health()

    print(f"seed {options.seed}", flush=True)
    is_storm = options.command == "storm"
    server = broken.build() if is_storm and options.broken else options.binaries / "corewood"
    program, cwctl = in_namespaces(server, options.encrypt), options.binaries / "cwctl"
    history, found = weather(program, cwctl, options.seed, storm if is_storm else rolling)
    failures = history.failures
    print(f"{len(history.acks)} acked, {len(history.reads)} read, {len(failures)} failed")
    if failures and not is_storm:
        found["failed"] = failures
    for kind, cases in found.items():
        print(f"{len(cases)} {kind}, such as {', '.join(cases[:EXAMPLES_MAX])}")
    print("anomalies found" if found else "no anomalies")
    return not found


def time_failover(options: argparse.Namespace) -> None:
    wires = Network()
    ours = in_namespaces(options.binaries / "corewood", options.encrypt)
    for partitions in options.partitions:
        for program in (ours, DEFAULT_KAFKA):
            if options.only in (None, program.name):
                for fault, times in failover.measure(program, wires, partitions):
                    median, spread = statistics.median(times), f"{min(times):.1f}-{max(times):.1f}"
                    print(
                        f"{program.name}, {partitions} partitions, {fault}: "
                        f"{median:.1f} s ({spread})",
                        flush=True,
                    )


if __name__ == "__main__":
    given = parse()
    match given.command:
        case "failover":
            time_failover(given)
        case "busy":
            nodes = in_namespaces(given.binaries / "corewood", given.encrypt)
            sys.exit(not busy.is_undisturbed(nodes, given.binaries))
        case _:
            sys.exit(not check(given))
