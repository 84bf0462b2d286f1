"""A data directory of each released format opens, with all that was stored in it.

The archives beside this file are never made again. For a new format, keep the one that the first
test leaves at `PRESENT`.
"""

import tarfile
from pathlib import Path

import pytest

from formats.contents import CONTENTS, check_policy, store_policy
from formats.server import Server, stopped
from harness.paths import CACHE

pytestmark = pytest.mark.corewood_only

PRESENT = CACHE / "present-format.tar.xz"

# The first ends up in the manifests and in the metadata's snapshot. The second is left in the
# journals and in Raft's log.
ROUNDS = ("old-", "new-")
ENTRIES_PER_SNAPSHOT = 1000


def store_all(server: Server, prefix: str) -> None:
    server.start(is_secured=True)
    store_policy(server, prefix)
    server.broker.stop()
    server.start()
    for store, _ in CONTENTS:
        store(server, prefix)


def check_all(archive: Path) -> None:
    with stopped() as server:
        with tarfile.open(archive) as files:
            files.extractall(server.data_dir, filter="data")
        assert server.cwctl(f"segment verify {server.data_dir}")["vouched"]
        server.start()
        for prefix in ROUNDS:
            for _, check in CONTENTS:
                check(server, prefix)
        server.broker.stop()
        server.start(is_secured=True)
        for prefix in ROUNDS:
            check_policy(server, prefix)
        server.broker.stop()


def test_what_is_stored_today_opens():
    with stopped() as server:
        store_all(server, ROUNDS[0])
        with server.amqp() as channel:
            for _ in range(ENTRIES_PER_SNAPSHOT // 2):
                channel.queue_delete(channel.queue_declare("brief", exclusive=True).method.queue)
        server.broker.stop()
        store_all(server, ROUNDS[1])
        server.broker.kill()
        with tarfile.open(PRESENT, "w:xz", format=tarfile.GNU_FORMAT) as files:
            files.add(server.data_dir, ".")
    check_all(PRESENT)


@pytest.mark.parametrize("version", [1])
def test_a_released_format_opens(version):
    check_all(Path(__file__).with_name(f"{version}.tar.xz"))
