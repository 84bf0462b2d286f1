from collections.abc import Iterator

import pytest

pytest.register_assert_rewrite(
    "formats.cluster", "formats.contents", "formats.lone", "formats.server"
)

from activemq.driver import Driver  # noqa: E402


@pytest.fixture(scope="package")
def jms(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Driver]:
    driver = Driver("6", tmp_path_factory.mktemp("formats"))
    yield driver
    driver.kill()
