"""Faults under load, and the check of what is left."""

import json
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from faults import clients, network, queued, relay
from faults.clients import Clients
from faults.history import Disk, History, Placed, anomalies
from faults.nemesis import Nemesis
from harness import wire
from harness.broker import Broker, Node, Program, running
from harness.queue import GROUP_RESOURCE
from harness.topic import Topic
from harness.waiting import wait_until

PARTITIONS = 6
RECORDS_PER_SECOND = 200
CATCH_UP_SECONDS = 120
DELAYED_PER_SECOND = 50
QUEUE_SETTINGS = {
    "share.auto.offset.reset": "earliest",
    "share.delivery.count.limit": "10000",
    "share.record.lock.duration.ms": "5000",
}
# Small files, so that they roll and wrap.
OPTIONS = ("--journal-size", "16MiB", "--segment-size", "2MiB", "--initial-rebalance-delay", "0s")


def weather(
    program: Program, cwctl: Path, seed: int, storm: Callable[[Nemesis, Broker], None]
) -> tuple[History, dict[str, list[str]]]:
    """Runs `storm` on three busy nodes. Gives what the clients were told, and the anomalies."""
    wires = network.Network()
    with running(replace(program, options=OPTIONS)) as broker:
        nemesis = Nemesis(broker, wires, cwctl, seed)
        nemesis.await_health()
        topic = Topic(broker, PARTITIONS).create()
        with Clients(topic) as busy:
            busy.write(clients.JAVA, RECORDS_PER_SECOND)
            busy.write(clients.LIBRDKAFKA, RECORDS_PER_SECOND)
            busy.read(topic)
            sink = Topic(broker, PARTITIONS).create()
            busy.relay(sink)
            busy.read(sink)
            busy.queue(_queue(broker), DELAYED_PER_SECOND)
            nemesis.faults["kill-client"] = lambda _: busy.relay(sink)

            def writers_read() -> set[str]:
                return {record.key.rpartition("-")[0] for record in busy.history().reads}

            wait_until(lambda: len(writers_read()) == 2, "the clients to begin", CATCH_UP_SECONDS)
            wait_until(lambda: bool(busy.relayed().copies), "a copy", CATCH_UP_SECONDS)
            wait_until(lambda: bool(busy.queued().accepted), "a verdict", CATCH_UP_SECONDS)
            storm(nemesis, broker)
            nemesis.await_health()
            busy.finish_writing()
            ends = {(index, end - 1) for index, end in enumerate(topic.end_offsets())}
            # What it has not read by then is an anomaly.
            with suppress(TimeoutError):
                wait_until(
                    lambda: ends <= {record[1:] for record in busy.history().reads},
                    "the reader",
                    CATCH_UP_SECONDS,
                )
                wait_until(
                    lambda: {it.key for it in busy.history().reads} <= busy.relayed().keys(),
                    "the relay",
                    CATCH_UP_SECONDS,
                )
                wait_until(lambda: not busy.queued().undelivered(), "the worker", CATCH_UP_SECONDS)
            history, relayed, worked = busy.history(), busy.relayed(), busy.queued()
        nemesis.await_health()
        broker.kill()
        disks = [_disk(cwctl, node, topic) for node in broker.nodes]
        found = anomalies(history, disks)
        sources = {it.key for it in disks[0].records}
        for kind, case in (*relay.anomalies(relayed, sources), *queued.anomalies(worked)):
            found.setdefault(kind, []).append(str(case))
        told = Counter(relayed.told.values())
        print(f"{told['committed']} transactions committed, {told['aborted']} aborted")
        print(f"{len(worked.dues)} delayed messages held, {len(worked.accepted)} accepted")
        return history, found


def _queue(broker: Broker) -> Topic:
    """A topic with delays, and a queue of the same name."""
    topic = Topic(broker, PARTITIONS).create({"delayed.delivery.enable": "true"})
    configs = [{"name": name, "value": value} for name, value in QUEUE_SETTINGS.items()]
    group = {"resource_type": GROUP_RESOURCE, "resource_name": topic.name, "configs": configs}
    wire.checked(wire.call(broker, "IncrementalAlterConfigs", 1, resources=[group])["responses"][0])
    return topic


def _disk(cwctl: Path, node: Node, topic: Topic) -> Disk:
    def dump(partition: int, *options: str) -> Iterator[Any]:
        directory = node.data_dir / f"{topic.name}-{partition}"
        command = (str(cwctl), "--json", "segment", "dump", str(directory), *options)
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600)
        return map(json.loads, done.stdout.splitlines())

    fields = ("first_offset", "last_offset", "leader_epoch", "crc")
    partitions = range(topic.partitions)
    return Disk(
        [Placed(it["key"], index, it["offset"]) for index in partitions for it in dump(index)],
        [
            (index, *(batch[name] for name in fields))
            for index in partitions
            for batch in dump(index, "--batches")
        ],
    )
