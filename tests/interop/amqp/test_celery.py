"""A Celery worker, with its caller at another node."""

import json
import os
import signal
import subprocess

import pytest

from amqp.stage import staged
from harness.paths import CACHE, INTEROP
from harness.tools import run
from harness.topic import unique

pytestmark = pytest.mark.lengthy

APPLICATION = (CACHE / "celery/bin/python", INTEROP / "amqp/programs/python/celery_tasks.py")


def try_out(stage, queue, queue_type, trial):
    def command(url):
        return ("env", f"BROKER={url}", f"QUEUE={queue}", f"QUEUE_TYPE={queue_type}", *APPLICATION)

    urls = stage.urls()
    with subprocess.Popen([*command(urls[0]), "worker"], process_group=0) as worker:
        try:
            found = json.loads(run(*command(urls[-1]), trial).stdout)
            assert worker.poll() is None
        finally:
            os.killpg(worker.pid, signal.SIGKILL)
    return found


@staged()
@pytest.mark.parametrize("queue_type", ["classic", pytest.param("quorum", marks=pytest.mark.slow)])
def test_tasks_retries_countdowns_and_control(stage, queue_type):
    """With a quorum queue, Celery delays a task in a chain of 28 queues with times to live."""
    queue = unique("celery")

    found = try_out(stage, queue, queue_type, "tasks")

    assert found.pop("countdown") >= 1.99
    assert found == {
        "sums": [0, 2, 4, 6, 8],
        "retries": 2,
        "given up": "ValueError('stumbled')",
        "chain": 7,
        "ping": [{f"{queue}@localhost": {"ok": "pong"}}],
        "registered": {f"{queue}@localhost": ["add", "now", "stumble"]},
    }


@pytest.mark.corewood_only
@staged(nodes=[3])
def test_tasks_that_are_not_due_hold_up_no_other(stage):
    assert try_out(stage, unique("celery"), "classic", "overtake") == 2
