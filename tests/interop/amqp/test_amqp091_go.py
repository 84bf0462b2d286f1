"""amqp091-go's own integration tests, built from the pinned module.

Only those run. The package's other tests need no broker, and some dial fixed addresses.
"""

import re
import subprocess
from pathlib import Path

import pytest

from amqp.management import managed
from amqp.servers import address_of
from amqp.stage import on_one_node, staged, url
from harness.paths import CACHE, INTEROP
from harness.tools import run

pytestmark = pytest.mark.lengthy

LEFT_OUT = {
    "TestConnection_Close_WhenMemoryAlarmIsActive": "rabbitmqctl, to raise a memory alarm",
}

RECOVERY = "recovery_test.go"
SECONDS_MAX = 600

# Many give a delivery 200 ms, which a busy machine does not always keep to.
ATTEMPTS = 4


def integration_tests():
    """The file of each."""
    module = ("-m", "-f", "{{.Dir}}", "github.com/rabbitmq/amqp091-go")
    directory = Path(run("go", "list", "-C", INTEROP / "amqp/programs/go", *module).stdout.strip())
    sources = {file.name: file.read_text() for file in directory.glob("*_test.go")}
    return {
        name: file
        for file, source in sources.items()
        if "//go:build integration" in source
        for name in re.findall(r"(?m)^func (Test\w+)\(t \*testing\.T\)", source)
    }


def attempt(names, address):
    """The outcome of each test, and the output."""
    command = (
        *(CACHE / "amqp-go" / "amqp091.test", "-test.v", f"-test.timeout={SECONDS_MAX}s"),
        f"-test.run=^({'|'.join(names)})$",
    )
    # Nothing is inherited, since another variable names a rabbitmqctl to run.
    environment = {"AMQP_URL": url(address)}
    done = subprocess.run(
        command,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    outcomes = {name: word for word, name in re.findall(r"(?m)^--- ([A-Z]+): (\S+)", done.stdout)}
    return outcomes, done.stdout


def check(names, address):
    assert names
    for _ in range(ATTEMPTS):
        outcomes, output = attempt(names, address)
        names = [name for name in names if outcomes.get(name) != "PASS"]
        if not names:
            return
        print("Not passed yet:", *names)
    pytest.fail(f"{names} did not pass:\n{output}")


@staged()
def test_the_integration_tests_pass(stage):
    tests = integration_tests()
    assert LEFT_OUT.keys() <= tests.keys()

    names = [name for name, file in tests.items() if file != RECOVERY and name not in LEFT_OUT]
    check(names, address_of(stage.next_node()))


@pytest.mark.slow
@on_one_node
def test_those_of_recovery_pass(stage):
    names = [name for name, file in integration_tests().items() if file == RECOVERY]

    with managed(address_of(stage.next_node())) as relay:
        check(names, relay)
