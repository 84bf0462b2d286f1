"""The limits of the disk and of loopback, and the state of the page cache."""

import json
import os
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import IO, Any

from rig import Sample
from rig.options import GIGABYTE, HOST, Options

MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
ROUND_TRIPS = 5_000


def _fio(scratch: Path, options: Options, *job: str) -> Any:
    command = ["taskset", "-c", str(options.cpus[0]), "fio", "--name=fio", "--output-format=json"]
    command += ["--rw=write", "--direct=1", "--sync=dsync", *job]
    try:
        output = subprocess.check_output(command, cwd=scratch, timeout=options.brief + 120)
    finally:
        (scratch / "fio.0.0").unlink(missing_ok=True)
    return json.loads(output)["jobs"][0]["write"]


def durable_writes(scratch: Path, options: Options) -> Sample:
    """Into a new, preallocated file, as a log's are, with as many in flight as the bulk load."""
    job = ["--ioengine=libaio", "--iodepth=20", "--bs=1M", f"--runtime={options.brief:.0f}"]
    written = _fio(scratch, options, *job, f"--size={options.gigabytes * GIGABYTE:.0f}")
    return {"megabytes_per_second": written["bw_bytes"] / 1e6}


def sync_and_round_trip(scratch: Path, options: Options) -> Sample:
    """The sync overwrites a block, which is the cheapest durable write that there is."""
    job = ["--ioengine=psync", "--bs=4k", "--size=16M", "--overwrite=1", "--runtime=1"]
    sync = _fio(scratch, options, *job)["clat_ns"]["percentile"]["50.000000"] / 1e6
    round_trip = _round_trip_milliseconds(options)
    return {"sync_ms": sync, "round_trip_ms": round_trip, "ack_p50": sync + round_trip}


def _round_trip_milliseconds(options: Options) -> float:
    with socket.create_server((HOST, 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        far, _ = listener.accept()
    command = ["taskset", "-c", str(options.cpus[0]), "cat"]
    with far:
        echo = subprocess.Popen(command, stdin=far.fileno(), stdout=far.fileno())
    times = []
    with echo, near:
        for _ in range(ROUND_TRIPS):
            start = time.perf_counter()
            near.sendall(bytes(200))
            near.recv(200, socket.MSG_WAITALL)
            times.append(time.perf_counter() - start)
    return 1000 * median(times)


def fill_page_cache(scratch: Path) -> None:
    """Leaves no memory free, as on a server that has been up for a day.

    A virtual machine may hand free memory back to its host. Getting it again is many times slower
    than reusing a cached page, and would count against whoever uses the page cache.
    """
    with (scratch / "ballast").open("ab+") as ballast:
        _cache_holes(ballast, MEMORY_BYTES)


def touch_free_memory(scratch: Path, size: int) -> None:
    """A cheaper stand-in for that, just before a run of a few seconds that writes up to `size`.

    The kernel gives out first what was freed last, and takes some seconds to hand it back.
    """
    with tempfile.TemporaryFile(dir=scratch) as ballast:
        _cache_holes(ballast, size)


def _cache_holes(ballast: IO[bytes], size_max: int) -> None:
    """Holes take no disk space and no disk reads."""
    with Path(os.devnull).open("wb") as sink:
        free = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        position = ballast.tell()
        end = position + max(0, min(size_max, free - MEMORY_BYTES // 100))
        ballast.truncate(end)
        while position < end:
            position += os.sendfile(sink.fileno(), ballast.fileno(), position, end - position)


def drop_cached_segments(directory: Path) -> None:
    # The kernel drops only clean pages.
    os.sync()
    for path in directory.rglob("*.log"):
        with suppress(FileNotFoundError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
