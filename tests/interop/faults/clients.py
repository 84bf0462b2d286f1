"""Stock clients that work until their input ends, and write down what they were told.

A writer is run as `PROGRAM BROKERS TOPIC PARTITIONS PER_SECOND`. It is idempotent, uses `acks=all`
and sends record `NAME-n` to partition `n % PARTITIONS`. A reader lacks the last two arguments, and
is the one member of a group. They print these lines, with times in milliseconds since 1970:

    acked KEY PARTITION OFFSET SENT ACKED
    failed KEY REASON
    read KEY PARTITION OFFSET
"""

import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack

from faults import network
from faults.history import Ack, History, Placed
from faults.queued import Queued
from faults.relay import Relayed
from harness.clients import java
from harness.paths import CACHE, INTEROP
from harness.topic import Topic

# It would warn of every retry.
JAVA = tuple(word.replace("LogLevel=warn", "LogLevel=error") for word in java("Steady"))
RELAY = (*JAVA[:-1], "Relay")
DRAIN = (*JAVA[:-1], "Drain")
LIBRDKAFKA = (
    f"{CACHE}/confluent-kafka-2.14/bin/python",
    "-u",
    f"{INTEROP}/drivers/python/steady.py",
)
FINISH_SECONDS = 180


class Clients(ExitStack):
    def __init__(self, topic: Topic) -> None:
        super().__init__()
        self._topic = topic
        self._history = History()
        self._relayed = Relayed()
        self._queued = Queued()
        self._relay: subprocess.Popen[bytes] | None = None
        self._outputs: list[Output] = []
        self._writers: list[subprocess.Popen[bytes]] = []

    def write(self, program: Sequence[str], per_second: int) -> None:
        self._writers.append(self._start(program, self._topic, self._topic.partitions, per_second))

    def relay(self, sink: Topic) -> None:
        """Starts the job that copies the topic to `sink`, having killed the last one."""
        if self._relay:
            self._relay.kill()
        self._relay = self._start(RELAY, self._topic, sink.name)

    def queue(self, topic: Topic, per_second: int) -> None:
        """Starts a writer of delayed messages, and a worker that reads them as a queue."""
        self._writers.append(self._start(LIBRDKAFKA, topic, topic.partitions, per_second, "delays"))
        self._start(DRAIN, topic)

    def read(self, topic: Topic) -> None:
        # The consumer of librdkafka 2.14 can deadlock on its own locks as brokers come and go.
        self._start(JAVA, topic)

    def finish_writing(self) -> None:
        """The writers first wait for the fate of all that they have sent."""
        for process in self._writers:
            process.communicate(timeout=FINISH_SECONDS)
            if process.returncode != 0:
                self._history.exits.append(process.returncode)

    def history(self) -> History:
        """All that they have printed so far."""
        for output in self._outputs:
            for line in output.new_lines():
                match line.split():
                    case ["acked", key, *numbers]:
                        partition, offset, sent, acked = map(int, numbers)
                        self._history.acks.append(Ack(Placed(key, partition, offset), sent, acked))
                    case ["read", key, partition_text, offset_text]:
                        self._history.reads.add(Placed(key, int(partition_text), int(offset_text)))
                    case ["copy", key, partition_text, offset_text, name]:
                        copy = Placed(key, int(partition_text), int(offset_text))
                        self._relayed.copies[copy] = name
                    case ["committing" | "committed" | "aborted" as word, name]:
                        self._relayed.told[name] = word
                    case ["held", key, due]:
                        self._queued.dues[key] = int(due)
                    case ["delivered", key, *numbers]:
                        partition, offset, time = map(int, numbers)
                        self._queued.deliver(Placed(key, partition, offset), time)
                    case ["accepted", key, *numbers]:
                        self._queued.accept(Placed(key, *map(int, numbers)))
                    case _:
                        self._history.failures.append(line)
        return self._history

    def relayed(self) -> Relayed:
        """What the job and its reader have printed so far."""
        self.history()
        return self._relayed

    def queued(self) -> Queued:
        """What the writer of delayed messages and their worker have printed so far."""
        self.history()
        return self._queued

    def _start(
        self, program: Sequence[str], topic: Topic, *arguments: object
    ) -> subprocess.Popen[bytes]:
        brokers = ",".join(node.address for node in self._topic.broker.nodes)
        command = [*network.CLIENTS.wrapper, *program, brokers, topic.name]
        file = self.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        self._outputs.append(Output(file.name))
        process = subprocess.Popen(
            [*command, *map(str, arguments)], stdin=subprocess.PIPE, stdout=file
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process


class Output:
    def __init__(self, path: str) -> None:
        self._path = path
        self._position = 0

    def new_lines(self) -> list[str]:
        with open(self._path, "rb") as file:
            file.seek(self._position)
            whole = file.read().rpartition(b"\n")[0]
        self._position += len(whole) + bool(whole)
        return whole.decode().splitlines()
