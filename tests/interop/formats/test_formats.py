"""The data directories of each released format open, with all that was stored in them.

The archives beside this file are never made again. For a new format, keep the one that the first
test leaves at `PRESENT`.
"""

import tarfile
import tempfile
from pathlib import Path

import pytest

from formats import cluster, lone
from harness.paths import CACHE

pytestmark = pytest.mark.corewood_only

PRESENT = CACHE / "present-format.tar.xz"


def check_all(archive, jms):
    with tempfile.TemporaryDirectory(prefix="data-", dir=CACHE) as directory:
        with tarfile.open(archive) as files:
            files.extractall(directory, filter="data")
        lone.check(Path(directory, "lone"), jms)
        cluster.check(Path(directory, "cluster"), jms)
        cluster.check_survivor(Path(directory, "survivor"), jms)


def test_what_is_stored_today_opens(jms):
    with tempfile.TemporaryDirectory(prefix="data-", dir=CACHE) as directory:
        lone.write(Path(directory, "lone"), jms)
        cluster.write(Path(directory, "cluster"), Path(directory, "survivor"), jms)
        with tarfile.open(PRESENT, "w:xz", format=tarfile.GNU_FORMAT, preset=3) as files:
            files.add(directory, ".")
    check_all(PRESENT, jms)


@pytest.mark.parametrize("version", [1])
def test_a_released_format_opens(version, jms):
    check_all(Path(__file__).with_name(f"{version}.tar.xz"), jms)
