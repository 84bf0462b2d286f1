"""These tests mostly wait, so they run side by side, and pytest then collects each outcome.

A test takes only `stage` and its other parameters, and no fixtures.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("activemq.jms", "amqp.channel")

from activemq.driver import Driver  # noqa: E402
from activemq.servers import serving  # noqa: E402
from activemq.stage import Plan, Stage  # noqa: E402
from amqp.servers import load_kafka_definitions  # noqa: E402
from harness.certificates import Authority  # noqa: E402

TESTS_AT_ONCE = 16

_HERE = Path(__file__).parent
_OUTCOME = pytest.StashKey[Future[None]]()


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("broker") == "activemq":
        portable = (test for test in _ours(items) if not test.get_closest_marker("corewood_only"))
        items[:] = [test for test in portable if _plan(test).nodes == 1]
    elif config.getoption("broker") != "corewood":
        items[:] = [item for item in items if item.path.parent != _HERE]


def _ours(items: list[pytest.Item]) -> list[pytest.Function]:
    return [it for it in items if isinstance(it, pytest.Function) and it.path.parent == _HERE]


def _plan(test: pytest.Function) -> Plan:
    plan = test.callspec.params["stage"]
    assert isinstance(plan, Plan)
    return plan


class Company(ExitStack):
    """The servers and drivers that tests share."""

    def __init__(self, is_reference: bool, directory: Path) -> None:
        super().__init__()
        self._is_reference = is_reference
        self._directory = directory

    def start(self, plans: set[Plan]) -> None:
        self._drivers = {it: self._driver(it) for it in {plan.jms for plan in plans}}
        load_kafka_definitions()
        authority = Authority(self._directory)
        self._servers = {
            (nodes, is_secured): self.enter_context(
                serving(nodes, self._is_reference, authority=authority if is_secured else None)
            )
            for nodes, is_secured in {
                (it.nodes, it.is_secured) for it in plans if not it.is_private
            }
        }

    def run(self, test: pytest.Function) -> None:
        plan = _plan(test)
        with ExitStack() as stack:
            if plan.is_private:
                server = stack.enter_context(serving(plan.nodes, self._is_reference, True))
            else:
                server = self._servers[plan.nodes, plan.is_secured]
                stack.callback(server.broker.check_running)
            with Stage(plan, server, self._drivers[plan.jms], self._directory) as stage:
                test.function(**test.callspec.params | {"stage": stage})

    def _driver(self, version: str) -> Driver:
        driver = Driver(version, self._directory)
        self.callback(driver.kill)
        return driver


@pytest.fixture(scope="package", autouse=True)
def side_by_side(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[None]:
    tests = _ours(request.session.items)
    is_reference = request.config.getoption("broker") == "activemq"
    with Company(is_reference, tmp_path_factory.mktemp("activemq")) as company:
        company.start(set(map(_plan, tests)))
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
