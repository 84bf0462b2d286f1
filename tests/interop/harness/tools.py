"""Apache Kafka's command-line tools."""

import subprocess
from pathlib import Path

from harness.broker import Broker
from harness.clients import java
from harness.driver import Process
from harness.paths import INTEROP
from harness.waiting import wait_until

# The class behind each script in Kafka's bin directory, inside org.apache.kafka.tools.
CLASSES = {
    "kafka-acls": "AclCommand",
    "kafka-cluster": "ClusterTool",
    "kafka-configs": "ConfigCommand",
    "kafka-console-consumer": "consumer.ConsoleConsumer",
    "kafka-console-producer": "ConsoleProducer",
    "kafka-console-share-consumer": "consumer.ConsoleShareConsumer",
    "kafka-consumer-groups": "consumer.group.ConsumerGroupCommand",
    "kafka-consumer-perf-test": "ConsumerPerformance",
    "kafka-delete-records": "DeleteRecordsCommand",
    "kafka-get-offsets": "GetOffsetShell",
    "kafka-leader-election": "LeaderElectionCommand",
    "kafka-log-dirs": "LogDirsCommand",
    "kafka-producer-perf-test": "ProducerPerformance",
    "kafka-reassign-partitions": "reassign.ReassignPartitionsCommand",
    "kafka-share-groups": "consumer.group.ShareGroupCommand",
    "kafka-topics": "TopicCommand",
    "kafka-transactions": "TransactionsCommand",
}


def _java(main_class: str, log_level: str) -> tuple[str, ...]:
    program, *options = java(main_class, libraries="apache-kafka")
    logging = f"-Dlog4j2.configurationFile={INTEROP}/apache-kafka/log4j2.properties"
    return (program, logging, f"-Dlog.level={log_level}", *options)


class Tools(Process):
    def __init__(self, broker: Broker, settings: Path | None = None) -> None:
        super().__init__("Kafka's tools", _java("Tools", "OFF"))
        self._server = ["--bootstrap-server", broker.address]
        if settings:
            self._server += ["--command-config", str(settings)]

    def run(self, command: str, status: int = 0) -> str:
        """What an admin tool prints on both of its outputs. They all share one JVM."""
        tool, *arguments = command.split()
        # One wants the server before its subcommand, and another after it.
        place = 0 if tool == "kafka-transactions" else len(arguments)
        arguments[place:place] = self._server
        outcome = self._call("run", tool=CLASSES[tool], arguments=arguments)
        assert outcome["status"] == status, outcome["output"]
        return str(outcome["output"])

    def wait_for(self, command: str, text: str) -> None:
        """Kafka's broker learns of a change a moment after it is confirmed."""
        wait_until(lambda: text in self.run(command), f"{command} to print {text}")

    def run_alone(self, command: str, stdin: str = "") -> str:
        """The standard output of a tool that reads input or prints as its JVM ends."""
        tool, *arguments = command.split()
        program = _java(f"org.apache.kafka.tools.{CLASSES[tool]}", "WARN")
        return run(*program, *arguments, *self._server, stdin=stdin).stdout


def run(*command: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Runs a command that has to succeed."""
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr
    return done


def table(output: str) -> list[dict[str, str]]:
    """The rows under a line of headings. No cell may be empty or hold a space."""
    headings, *rows = (line.split() for line in output.splitlines() if line.strip())
    return [dict(zip(headings, row, strict=True)) for row in rows]
