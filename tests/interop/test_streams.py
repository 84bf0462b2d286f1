"""Kafka Streams keeps its state in the broker."""

import subprocess
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from contract import Record
from harness import samples
from harness.clients import FRANZ_GO, java
from harness.group import WAIT_SECONDS, committed
from harness.tools import run
from harness.topic import Topic, unique
from harness.waiting import wait_until

PARTITIONS = 2
LINES = [b" ".join(line.split()) for line in samples.text(60_000).splitlines() if line.split()]


@contextmanager
def word_count(application, source, sink, guarantee="at_least_once"):
    """Runs the application with no local state, and ends it with SIGKILL."""
    with TemporaryDirectory() as state_dir:
        arguments = (source.broker.address, application, state_dir, source.name, sink.name)
        # RocksDB unpacks its library there, and would leave it behind when killed.
        program, *options = java("WordCount")
        command = (program, f"-Djava.io.tmpdir={state_dir}", *options, *arguments, guarantee)
        with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
            try:
                yield
            finally:
                process.kill()


def test_a_word_count_is_right_across_restarts(broker, drivers):
    application = unique("word-count")
    source, sink = Topic(broker, PARTITIONS).create(), Topic(broker).create()
    words = Topic(broker, PARTITIONS, f"{application}-words-repartition")
    driver = drivers[FRANZ_GO]
    expected = Counter()

    def count(lines):
        records = [Record(index % PARTITIONS, None, line) for index, line in enumerate(lines)]
        driver.produce(source, records, idempotent=True)
        expected.update(word for line in lines for word in line.split())
        # Once all is committed, a restart has nothing to count a second time.
        for topic in (source, words):
            wait_until(
                lambda topic=topic: committed(application, topic) == topic.end_offsets(),
                f"all of {topic.name} to be committed",
                WAIT_SECONDS,
            )
        updates = driver.consume(sink, sink.end_offsets()[0])
        assert {update.key: int.from_bytes(update.value) for update in updates} == expected

    def restart_broker():
        broker.kill()
        broker.start()
        source.wait_until_served()

    with word_count(application, source, sink):
        count(LINES[0::3])
        restart_broker()
        count(LINES[1::3])
    restart_broker()
    with word_count(application, source, sink):
        count(LINES[2::3])
        wait_until(
            lambda: all(words.start_offsets()), "the counted words to be deleted", WAIT_SECONDS
        )


def test_each_word_is_counted_exactly_once_though_both_sides_are_killed(broker, drivers):
    application = unique("exactly-once")
    source, sink = Topic(broker, PARTITIONS).create(), Topic(broker).create()
    shares = iter(LINES[index::40] for index in range(40))
    expected = Counter()

    def feed():
        lines = next(shares)
        records = [Record(index % PARTITIONS, None, line) for index, line in enumerate(lines)]
        drivers[FRANZ_GO].produce(source, records, idempotent=True)
        expected.update(word for line in lines for word in line.split())

    def keep_busy():
        """Returns while the application is at work, and most likely in a transaction."""
        before = sink.end_offsets()
        feed()
        wait_until(lambda: sink.end_offsets() != before, "a count", WAIT_SECONDS)
        for _ in range(4):
            feed()
            time.sleep(0.03)

    def counts():
        reader = ("kcat", "-C", "-e", "-q", "-b", broker.address, "-t", sink.name)
        printed = run(*reader, "-s", "value=>q", "-f", "%k %s\n").stdout
        found = defaultdict(list)
        for word, count in map(str.split, printed.splitlines()):
            found[word.encode()].append(int(count))
        return found

    for _ in range(2):
        with word_count(application, source, sink, "exactly_once_v2"):
            keep_busy()
            broker.kill()
            broker.start()
            source.wait_until_served()
            keep_busy()
    with word_count(application, source, sink, "exactly_once_v2"):
        wait_until(
            lambda: sum(each[-1] for each in counts().values()) >= expected.total(),
            "every word to be counted",
            WAIT_SECONDS,
        )

    found = counts()
    assert {word: each[-1] for word, each in found.items()} == expected
    assert all(each == sorted(set(each)) for each in found.values())
