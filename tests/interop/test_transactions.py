"""librdkafka's transactions, and Kafka's tools on them. The storm in faults/ has Java's."""

import subprocess
from contextlib import contextmanager

from harness.paths import CACHE, INTEROP
from harness.tools import run, table
from harness.topic import Topic, unique

SCRIPT = INTEROP / "drivers" / "python" / "transact.py"


@contextmanager
def transacting(topic, name, *steps, client="confluent-kafka-2.14"):
    """Takes the steps, and keeps the producer alive meanwhile."""
    command = (CACHE / client / "bin" / "python", SCRIPT, topic.broker.address, topic.name, name)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, *steps], text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "done\n"
            yield
        finally:
            process.kill()


def read(topic, level="read_committed"):
    options = ("-C", "-e", "-q", "-X", f"isolation.level={level}")
    return run("kcat", *options, "-b", topic.broker.address, "-t", topic.name).stdout.split()


def test_only_what_is_committed_is_read(broker):
    topic, name = Topic(broker).create(), unique("producer")

    with transacting(topic, name, "a", "commit", "b", "abort", "c", "commit", "d"):
        assert read(topic) == ["a", "c"]
    with transacting(topic, name, "e", "commit", "f", client="confluent-kafka-2.6"):
        assert read(topic) == ["a", "c", "e"]
        assert read(topic, "read_uncommitted") == [*"abcdef"]


def test_kafkas_tool_finds_an_open_transaction_and_aborts_it(broker, tools):
    topic, name = Topic(broker).create(), unique("producer")
    where = f"--topic {topic.name} --partition 0"

    def tool(command):
        return tools.run(f"kafka-transactions {command}")

    with transacting(topic, name, "a", "commit", "b"):
        (listed,) = (row for row in table(tool("list")) if row["TransactionalId"] == name)
        assert listed["TransactionState"] == "Ongoing"
        (described,) = table(tool(f"describe --transactional-id {name}"))
        assert described["TopicPartitions"] == f"{topic.name}-0"
        (producer,) = table(tool(f"describe-producers {where}"))
        assert producer["CurrentTransactionStartOffset"] == "2"

        tool(f"abort {where} --start-offset 2")
        with transacting(topic, unique("other"), "c", "commit", "d"):
            assert read(topic) == ["a", "c"]
