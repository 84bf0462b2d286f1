"""A Celery application. `worker` runs its worker, and any other argument is something to try.

BROKER is a URL, QUEUE a name for its queue and its worker, and QUEUE_TYPE is for `x-queue-type`.
"""

import json
import os
import sys
import time
from typing import Any

from celery import Celery

QUEUE = os.environ["QUEUE"]
WORKER = f"{QUEUE}@localhost"
WAIT_SECONDS = 90

app = Celery("tasks", broker=os.environ["BROKER"], backend="rpc://")
app.conf.update(
    task_default_queue=QUEUE,
    task_default_queue_type=os.environ["QUEUE_TYPE"],
    task_default_exchange_type="topic",
    task_acks_late=True,
    control_exchange=QUEUE,
    event_exchange=f"{QUEUE}.events",
    worker_prefetch_multiplier=1,
    broker_transport_options={"confirm_publish": True},
)


def add(first: int, second: int) -> int:
    return first + second


def now() -> float:
    return time.time()


def stumble(task: Any, failures: int) -> int:
    if task.request.retries < failures:
        raise task.retry(exc=ValueError("stumbled"), countdown=1)
    return int(task.request.retries)


ADD = app.task(add, name="add")
NOW = app.task(now, name="now")
STUMBLE = app.task(stumble, name="stumble", bind=True, max_retries=2)


def tasks() -> dict[str, object]:
    sums = [ADD.delay(number, number) for number in range(5)]
    found: dict[str, object] = {"sums": [it.get(WAIT_SECONDS) for it in sums]}
    began = time.time()
    later, retried, doomed = NOW.apply_async(countdown=2), STUMBLE.delay(2), STUMBLE.delay(3)
    found["countdown"] = later.get(WAIT_SECONDS) - began
    found["retries"] = retried.get(WAIT_SECONDS)
    found["given up"] = repr(doomed.get(WAIT_SECONDS, propagate=False))
    found["chain"] = (ADD.s(1, 2) | ADD.s(4)).delay().get(WAIT_SECONDS)
    found["ping"] = app.control.ping([WORKER], WAIT_SECONDS)
    found["registered"] = app.control.inspect([WORKER], WAIT_SECONDS).registered()
    return found


def overtake() -> object:
    """The worker holds tasks that are not due, and has to raise its prefetch count to get more."""
    for _ in range(5):
        NOW.apply_async(countdown=3600)
    return ADD.delay(1, 1).get(WAIT_SECONDS)


if __name__ == "__main__":
    if sys.argv[1] == "worker":
        app.worker_main(["worker", "--concurrency=1", "--task-events", f"--hostname={WORKER}"])
    else:
        print(json.dumps({"tasks": tasks, "overtake": overtake}[sys.argv[1]]()))
