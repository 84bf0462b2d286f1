"""The patterns of RabbitMQ's tutorials, in a program for each client."""

import sys

import pytest

from amqp.stage import staged
from harness.paths import CACHE, INTEROP
from harness.tools import run
from harness.topic import unique

PROGRAMS = {
    "pika": (sys.executable, INTEROP / "amqp/programs/python/tutorials.py"),
    "go": (CACHE / "amqp-go/tutorials",),
    "java": (
        *("java", "-Xmx256M", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
        *(f"--class-path={CACHE}/amqp-java:{CACHE}/amqp-libraries/*", "Tutorials"),
    ),
}

# A star is for a redelivery. The lines of confirms have the length of the queue.
TRANSCRIPT = """\
work slow task-0
work quick task-1
work quick task-2
work quick task-3
work quick task-0*
fanout first one
fanout first two
fanout second one
fanout second two
direct errors error
direct all info
direct all error
topic kernel kernel.error
topic kernel kernel.disk.error
topic urgent kernel.error
topic urgent cron.error
rpc 3 9
rpc 12 144
confirms alone 10
confirms streamed 510
"""


@pytest.mark.lengthy
@staged()
@pytest.mark.parametrize("client", PROGRAMS)
def test_the_tutorials(stage, client):
    assert run(*PROGRAMS[client], unique(client), *stage.urls()).stdout == TRANSCRIPT
