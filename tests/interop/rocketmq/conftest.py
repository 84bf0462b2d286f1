"""These tests mostly wait, so they all run side by side, and pytest then collects each outcome.

A test takes only `stage` and its other parameters, and no fixtures.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.certificates import Authority
from rocketmq.driver import CLIENTS, GO, Driver
from rocketmq.servers import load_kafka_definitions, serving
from rocketmq.stage import Plan, Stage

pytest.register_assert_rewrite("rocketmq.order")

TESTS_AT_ONCE = 32

_HERE = Path(__file__).parent
_OUTCOME = pytest.StashKey[Future[None]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--reference", action="store_true", help="test Apache RocketMQ")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "slow: waits for too long to be part of CI")
    config.addinivalue_line("markers", "lengthy: waits for 10 s or more, and so starts first")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def applies(test: pytest.Function) -> bool:
        if not config.getoption("reference"):
            return bool(config.getoption("broker") == "corewood")
        return _plan(test).nodes == 1 and not test.get_closest_marker("corewood_only")

    left_out = {test for test in _ours(items) if not applies(test)}
    items[:] = [item for item in items if item not in left_out]


def _ours(items: list[pytest.Item]) -> list[pytest.Function]:
    return [it for it in items if isinstance(it, pytest.Function) and it.path.parent == _HERE]


def _plan(test: pytest.Function) -> Plan:
    plan = test.callspec.params["stage"]
    assert isinstance(plan, Plan)
    return plan


class Company(ExitStack):
    """The servers and drivers that tests share."""

    def __init__(self, plans: set[Plan], is_reference: bool, directory: Path) -> None:
        super().__init__()
        self._plans = plans
        self._is_reference = is_reference
        self._directory = directory
        self._authority = Authority(directory)

    def start(self) -> None:
        self._drivers = {client: self._shared_driver(client) for client in CLIENTS}
        # Go's client has one switch for TLS in the whole process.
        self._secured_drivers = self._drivers | {GO: self._shared_driver(GO)}
        load_kafka_definitions()
        shapes = {(plan.nodes, plan.is_secured) for plan in self._plans if not plan.is_private}
        self._servers = {
            (nodes, is_secured): self.enter_context(
                serving(nodes, self._is_reference, False, self._authority if is_secured else None)
            )
            for nodes, is_secured in shapes
        }

    def run(self, test: pytest.Function) -> None:
        plan = _plan(test)
        drivers = self._secured_drivers if plan.is_secured else self._drivers
        with ExitStack() as stack:
            if plan.is_private:
                server = stack.enter_context(serving(plan.nodes, self._is_reference, True))
            else:
                server = self._servers[plan.nodes, plan.is_secured]
                stack.callback(server.broker.check_running)
            with Stage(plan, server, drivers, self._new_driver) as stage:
                test.function(**test.callspec.params | {"stage": stage})

    def _new_driver(self, client: str) -> Driver:
        return Driver(client, self._directory, self._authority.certificate)

    def _shared_driver(self, client: str) -> Driver:
        driver = self._new_driver(client)
        self.callback(driver.kill)
        return driver


@pytest.fixture(scope="package", autouse=True)
def side_by_side(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[None]:
    tests = _ours(request.session.items)
    plans, is_reference = set(map(_plan, tests)), request.config.getoption("reference")
    with Company(plans, is_reference, tmp_path_factory.mktemp("rocketmq")) as company:
        company.start()
        pool = ThreadPoolExecutor(TESTS_AT_ONCE)
        company.callback(pool.shutdown, cancel_futures=True)
        for test in sorted(tests, key=lambda test: not test.get_closest_marker("lengthy")):
            test.stash[_OUTCOME] = pool.submit(company.run, test)
        yield


@pytest.fixture(autouse=True)
def broker_survives() -> None:
    """In place of the one above, which would start a broker that is of no use here."""


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool:
    pyfuncitem.stash[_OUTCOME].result()
    return True
