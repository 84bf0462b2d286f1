"""Starts and stops the brokers."""

import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rig import proc
from rig.options import CONTENDERS, HOST, KAFKA, Options

PATIENCE_SECONDS = 180
API_VERSIONS_REQUEST = struct.pack(">ihhih", 10, 18, 0, 0, -1)
KAFKA_SETTINGS = [
    # Otherwise each run's data would stay on disk for another minute.
    "log.segment.delete.delay.ms=0",
    "log.initial.task.delay.ms=0",
]


@dataclass
class Broker:
    """One node or several, all on the broker's CPU."""

    program: str
    options: Options
    scratch: Path
    nodes: int = 1
    memory_mebibytes: int | None = None
    """Corewood's budget or Kafka's heap, for each node. Otherwise each has its own default."""
    processes: list[subprocess.Popen[bytes]] = field(default_factory=list)

    @property
    def is_kafka(self) -> bool:
        return self.program == "kafka"

    @property
    def is_jvm(self) -> bool:
        return self.is_kafka

    @property
    def data(self) -> Path:
        return self.scratch / self.program

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port(1)}"

    def aim(self, words: list[str]) -> list[str]:
        """The arguments with which corewood-perf runs the command `words` on this broker."""
        return [*words, f"--broker={self.address}"]

    def port(self, node: int) -> int:
        """For clients. The next is for the other nodes."""
        return self.options.port + 8 * list(CONTENDERS).index(self.program) + 2 * (node - 1)

    def start(self) -> None:
        """Returns when every node answers a request."""
        self.data.mkdir(exist_ok=True)
        self.processes = []
        for node in range(1, self.nodes + 1):
            # Whatever else listened here would pass for the broker, and be sent the load.
            socket.create_server((HOST, self.port(node))).close()
            self.processes.append(self._launch(node))
        deadline = time.monotonic() + PATIENCE_SECONDS
        for node, process in enumerate(self.processes, 1):
            while not self._answers(node):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{self.program} did not come to answer on its port")
                time.sleep(0.002)

    def free_compilers(self) -> None:
        """On one saturated CPU, a JVM would take many minutes to compile its hot code."""
        for pid in self.pids:
            for thread in proc.compilers(pid):
                os.sched_setaffinity(thread, self.options.cpus)

    def stop(self) -> None:
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            if (status := process.wait(PATIENCE_SECONDS)) and not self.is_jvm:
                raise RuntimeError(f"corewood exited with status {status} on SIGTERM")

    def kill(self) -> None:
        for process in self.processes:
            if process.poll() is None:
                # The whole group, since Kafka's script may still be waiting for its formatter.
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def connect(self, node: int = 1) -> socket.socket:
        """A connection on which one request has been answered."""
        with socket.create_connection((HOST, self.port(node)), PATIENCE_SECONDS) as connection:
            connection.sendall(API_VERSIONS_REQUEST)
            if not connection.recv(4096):
                raise ConnectionResetError
            return connection.dup()

    def cwctl(self, *arguments: str) -> None:
        command = [str(self.options.binaries / "cwctl"), "--broker", self.address, *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=PATIENCE_SECONDS)

    def _answers(self, node: int) -> bool:
        with suppress(ConnectionError), self.connect(node):
            return True
        return False

    def _command(self, node: int) -> list[str]:
        nodes = range(1, self.nodes + 1)
        peers = ",".join(f"{each}@{HOST}:{self.port(each) + 1}" for each in nodes)
        if self.is_kafka:
            command = [str(KAFKA), "start", "--port", str(self.port(node)), "--voters", peers]
            command += ["--cluster-id", "Y29yZXdvb2QtY29tcGFyZQ", *KAFKA_SETTINGS]
            if self.memory_mebibytes:
                command += ["--heap", f"{self.memory_mebibytes}M"]
        else:
            command = [str(self.options.binaries / "corewood")]
            command += ["--listen", f"{HOST}:{self.port(node)}"]
            if self.nodes > 1:
                command += ["--cluster-listen", f"{HOST}:{self.port(node) + 1}", "--peers", peers]
            if self.memory_mebibytes:
                command += ["--memory", f"{self.memory_mebibytes}MiB"]
            if self.program == "portable":
                command += ["--io", "portable"]
        return [*command, "--node-id", str(node), "--data-dir", str(self.data / str(node))]

    def _launch(self, node: int) -> subprocess.Popen[bytes]:
        cpus = self.options.cpus if self.program == "two-cores" else self.options.cpus[:1]
        environment = {key: it for key, it in os.environ.items() if not key.startswith("COREWOOD_")}
        if self.is_jvm and self.memory_mebibytes:
            environment["JAVA_TOOL_OPTIONS"] = "-XX:+AlwaysPreTouch"
        with (self.data / "output").open("ab") as output:
            return subprocess.Popen(
                ["taskset", "-c", ",".join(map(str, cpus)), *self._command(node)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                process_group=0,
            )


@contextmanager
def running(broker: Broker) -> Iterator[Broker]:
    """Runs a broker on new data. However that ends, stops it and deletes the data."""
    try:
        broker.start()
        yield broker
        # A JVM is only killed: a clean stop would spend minutes on data about to be deleted.
        if not broker.is_jvm:
            broker.stop()
    except Exception:
        with suppress(FileNotFoundError):
            tail = (broker.data / "output").read_text(errors="replace").splitlines()[-20:]
            print(f"The end of the log of {broker.program}:", *tail, sep="\n  ", file=sys.stderr)
        raise
    finally:
        broker.kill()
        shutil.rmtree(broker.data)
