"""One broker and one process for each client serve the whole run. Tests make their own topics."""

from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from harness.broker import PROGRAMS, Broker, running
from harness.clients import CLIENTS
from harness.driver import Driver, Drivers
from harness.tools import Tools

pytest.register_assert_rewrite("harness.checks")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--broker", choices=PROGRAMS, default="corewood", help="the broker to test")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("broker") == "kafka":
        items[:] = [item for item in items if not item.get_closest_marker("corewood_only")]


@pytest.fixture(scope="session")
def broker(pytestconfig: pytest.Config) -> Iterator[Broker]:
    with running(PROGRAMS[pytestconfig.getoption("broker")]) as started:
        yield started


@pytest.fixture(scope="session")
def drivers(broker: Broker) -> Iterator[Drivers]:
    by_client = {client: Driver(client, broker.address) for client in CLIENTS}
    with ExitStack() as stack:
        for driver in by_client.values():
            stack.callback(driver.stop)
        yield by_client


@pytest.fixture(scope="session")
def tools(broker: Broker) -> Iterator[Tools]:
    started = Tools(broker)
    yield started
    started.stop()


@pytest.fixture(autouse=True)
def broker_survives(broker: Broker) -> Iterator[None]:
    """Blames a crash on the test that caused it."""
    yield
    broker.check_running()
