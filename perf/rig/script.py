"""What every script that compares brokers does around its measurements."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig.options import GIGABYTE, ROOT, Options
from rig.signals import stop_on_signals

NAME = Path(sys.argv[0]).name


@contextmanager
def orderly() -> Iterator[None]:
    """Ends the script with one line on a signal or a failure, once it has cleaned up."""
    stop_on_signals()
    try:
        yield
    except (OSError, RuntimeError, subprocess.SubprocessError) as error:
        sys.exit(f"{NAME}: {error}")


def install(options: Options, peer: Path | None) -> None:
    """Builds Corewood, and installs the broker that the script `peer` runs."""
    if options.builds:
        subprocess.run(["cargo", "build", "--release", "--workspace"], cwd=ROOT, check=True)
    if peer:
        subprocess.run([peer, "install"], check=True)


@contextmanager
def workplace(options: Options, gigabytes: float) -> Iterator[Path]:
    """Gives a new directory with room for that much data, and deletes it afterwards."""
    options.directory.mkdir(parents=True, exist_ok=True)
    options.output.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(options.directory).free < gigabytes * GIGABYTE:
        raise RuntimeError(f"{options.directory} has too little free space; lower --gigabytes")
    # The load, and this script's own work, stay off the broker's CPU.
    os.sched_setaffinity(0, [options.cpus[1]])
    with tempfile.TemporaryDirectory(prefix=f"{NAME}-", dir=options.directory) as scratch:
        yield Path(scratch)
