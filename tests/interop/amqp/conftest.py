"""These tests mostly wait, so they run side by side, and pytest then collects each outcome.

A test takes only `stage` and its other parameters, and no fixtures.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.certificates import Authority

pytest.register_assert_rewrite("amqp.channel", "amqp.load", "amqp.raw")

from amqp.servers import Server, load_kafka_definitions, serving  # noqa: E402
from amqp.stage import Plan, Stage  # noqa: E402

TESTS_AT_ONCE = 16

_HERE = Path(__file__).parent
_OUTCOME = pytest.StashKey[Future[None]]()


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    ours = _ours(items)
    if config.getoption("broker") == "rabbitmq":
        portable = (test for test in ours if not test.get_closest_marker("corewood_only"))
        items[:] = [test for test in portable if _plan(test).nodes == 1]
    elif config.getoption("broker") != "corewood":
        items[:] = [item for item in items if item.path.parent != _HERE]


def _ours(items: list[pytest.Item]) -> list[pytest.Function]:
    return [it for it in items if isinstance(it, pytest.Function) and it.path.parent == _HERE]


def _plan(test: pytest.Function) -> Plan:
    plan = test.callspec.params["stage"]
    assert isinstance(plan, Plan)
    return plan


def _run(
    test: pytest.Function, shared: Mapping[tuple[int, bool], Server], is_reference: bool
) -> None:
    plan = _plan(test)
    with ExitStack() as stack:
        if plan.is_private:
            private = serving(plan.nodes, is_reference, is_private=True, options=plan.options)
            server = stack.enter_context(private)
        else:
            server = shared[plan.nodes, plan.is_secured]
            stack.callback(server.broker.check_running)
        with Stage(plan, server) as stage:
            test.function(**test.callspec.params | {"stage": stage})


@pytest.fixture(scope="package", autouse=True)
def side_by_side(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[None]:
    tests = _ours(request.session.items)
    is_reference = request.config.getoption("broker") == "rabbitmq"
    authority = Authority(tmp_path_factory.mktemp("amqp"))
    shapes = {(it.nodes, it.is_secured) for it in map(_plan, tests) if not it.is_private}
    load_kafka_definitions()
    with ExitStack() as stack:
        shared = {
            (nodes, is_secured): stack.enter_context(
                serving(nodes, is_reference, authority=authority if is_secured else None)
            )
            for nodes, is_secured in shapes
        }
        pool = ThreadPoolExecutor(TESTS_AT_ONCE)
        stack.callback(pool.shutdown, cancel_futures=True)
        for test in sorted(tests, key=lambda test: not test.get_closest_marker("lengthy")):
            test.stash[_OUTCOME] = pool.submit(_run, test, shared, is_reference)
        yield


@pytest.fixture(autouse=True)
def broker_survives() -> None:
    """In place of the one above, which would start a broker that is of no use here."""


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool:
    pyfuncitem.stash[_OUTCOME].result()
    return True
