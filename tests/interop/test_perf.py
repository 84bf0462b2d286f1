"""corewood-perf counts what the broker took, and fails when that cannot be read back."""

import json
import signal
import subprocess
import uuid

import pytest

from harness.paths import BINARIES


@pytest.fixture
def command(broker):
    topic = f"perf-{uuid.uuid4()}"
    target = f"--json --broker {broker.address} --topic {topic}"
    return lambda line: [BINARIES / "corewood-perf", *f"{line} {target}".split()]


def report(command):
    return json.loads(subprocess.check_output(command, timeout=120))


@pytest.mark.parametrize(
    "flags",
    [
        "--acks 0",
        "--acks 1 --keys --compression zstd",
        "--connections 3 --partitions-per-request 2",
        "--set message.timestamp.type=LogAppendTime",
    ],
)
def test_what_is_counted_is_read_back_and_drained(command, flags):
    written = report(command(f"produce --partitions 3 --bytes 500KB {flags}"))
    assert written["check"] == "read_back"
    assert written["bytes"] >= 500_000
    drained = report(command("consume --connections 2"))
    assert (drained["records"], drained["bytes"]) == (written["records"], written["bytes"])


def test_every_consumer_gets_all_that_the_schedule_sends(command):
    done = report(command("latency --partitions 3 --consumers 2 --rate 1MB --bytes 300KB"))
    assert done["tail"]["bytes"] == 2 * done["bytes"]
    assert done["tail"]["latency_ms"]["p50"] > 0
    # A schedule is never early.
    assert done["seconds"] > 0.25


def test_an_interrupted_run_still_reports(command):
    line = command("produce --rate 1MB --duration 100s")
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"MB/s" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        done = json.loads(process.communicate(timeout=60)[0])
    assert done["check"] == "read_back"
    assert done["seconds"] < 100


def test_records_that_it_did_not_write_fail_the_run(command):
    line = command("produce --rate 1MB --duration 100s")
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        subprocess.run(command("produce --bytes 1"), capture_output=True, timeout=60, check=False)
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, output) == (1, b"")
    assert b"unless another client wrote to it" in errors
