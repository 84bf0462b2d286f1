"""Runs corewood-perf against one contender."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from rig import Sample, machine, proc
from rig.brokers import PATIENCE_SECONDS, Broker
from rig.options import GIGABYTE


@dataclass(frozen=True)
class Contender:
    """Flushing Kafka is the same warm JVM as Kafka, with topics of its own."""

    name: str
    broker: Broker
    seconds: float
    reads_back: bool = False
    size_share: float = 1

    def produce(self, topic: str, flags: str, seconds: float = 0, size: int = 0) -> Sample:
        with self.producing(topic, flags, seconds, size) as run:
            return run.finish()

    @contextmanager
    def producing(self, topic: str, flags: str, seconds: float, size: int = 0) -> Iterator["Run"]:
        """A bound of zero stands for the usual one."""
        words = ["produce", *flags.split(), f"--duration={(seconds or self.seconds) * 1000:.0f}ms"]
        usual_size = self.size_share * self.broker.options.gigabytes * GIGABYTE
        words += [f"--bytes={size or usual_size:.0f}"]
        words += [] if self.reads_back else ["--no-read-back"]
        words += ["--set=flush.messages=1"] if self.name == "flushing" else []
        with self._running(topic, words) as run:
            yield run

    def consume(self, topic: str, flags: str, wrapper: tuple[str, ...] = ()) -> Sample:
        with self._running(topic, ["consume", *flags.split()], wrapper) as run:
            return run.finish()

    def run(self, topic: str, line: str) -> Sample:
        """Any command of corewood-perf, without the flags that `produce` adds."""
        with self._running(topic, line.split()) as run:
            return run.finish()

    def drain(self, topic: str, flags: str) -> Sample:
        """Yields the CPU to any other load, whose latency would otherwise be the generator's."""
        return self.consume(topic, flags, ("chrt", "--idle", "0"))

    def topic(self, name: str) -> str:
        return f"{name}-{self.name}"

    def delete(self, topic: str) -> None:
        """Waits until the files are gone, so that the work falls into no other run."""
        self.broker.cwctl("topic", "delete", self.topic(topic))
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._has_segments(topic):
            if time.monotonic() > deadline:
                raise RuntimeError(f"{self.broker.program} did not delete its files")
            time.sleep(0.05)

    def settle(self) -> None:
        """Keeps earlier runs' write-back and queued compilations out of the next."""
        os.sync()
        for _ in range(50):
            before = sum(map(proc.cpu_seconds, self.broker.pids))
            time.sleep(0.2)
            if sum(map(proc.cpu_seconds, self.broker.pids)) - before < 0.025:
                break

    def prepare_cache(self, quick_share: float) -> None:
        """Only for those that write to the page cache, since filling it may take minutes.

        A quick run readies only that share of the most that a run may write.
        """
        broker = self.broker
        if broker.program not in ("kafka", "portable"):
            return
        if broker.options.quick:
            size = quick_share * broker.options.gigabytes * GIGABYTE
            machine.touch_free_memory(broker.scratch, int(size))
        else:
            machine.fill_page_cache(broker.scratch)

    def _has_segments(self, topic: str) -> bool:
        with suppress(FileNotFoundError):
            return any(self.broker.data.glob(f"*/**/{self.topic(topic)}*"))
        return True

    @contextmanager
    def _running(
        self, topic: str, words: list[str], wrapper: tuple[str, ...] = ()
    ) -> Iterator["Run"]:
        broker = self.broker
        command = [*wrapper, str(broker.options.binaries / "corewood-perf"), *broker.aim(words)]
        command += ["--json", "--quiet"]
        command += [f"--topic={self.topic(topic)}", *(f"--broker-pid={it}" for it in broker.pids)]
        before = _counters(broker)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                yield Run(process, broker, " ".join(words), before)
            finally:
                process.kill()


@dataclass(frozen=True)
class Run:
    process: subprocess.Popen[bytes]
    broker: Broker
    command: str
    before: dict[str, float]

    def stop(self) -> Sample:
        self.process.send_signal(signal.SIGINT)
        return self.finish()

    def finish(self) -> Sample:
        output, _ = self.process.communicate(timeout=3 * PATIENCE_SECONDS)
        if self.process.returncode:
            raise RuntimeError(f"corewood-perf {self.command} failed on {self.broker.program}")
        sample: Sample = json.loads(output)
        for name, count in _counters(self.broker).items():
            sample[name] = max(0, count - self.before[name])
        tail = sample.get("tail") or {}
        for name, latency in ("ack", sample["ack_latency_ms"]), ("end", tail.get("latency_ms")):
            sample |= {f"{name}_{rank}": value for rank, value in (latency or {}).items()}
        if tail:
            sample["consumed_megabytes_per_second"] = tail["bytes"] / 1e6 / sample["seconds"]
        return sample | {"command": self.command}


def _counters(broker: Broker) -> dict[str, float]:
    return {
        "broker_disk_bytes_read": sum(map(proc.disk_bytes_read, broker.pids)),
        "broker_compiler_seconds": sum(map(proc.compiler_seconds, broker.pids)),
    }
