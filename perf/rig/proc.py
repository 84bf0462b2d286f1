"""What the kernel knows of a process."""

import os
from contextlib import suppress
from pathlib import Path


def field(pid: int, file: str, name: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return int(dict(line.split(":", 1) for line in lines)[name].split()[0])


def resident_bytes(pid: int) -> int:
    return 1024 * field(pid, "status", "VmRSS")


def disk_bytes_read(pid: int) -> int:
    return field(pid, "io", "read_bytes")


def _name_and_seconds(stat: Path) -> tuple[str, float]:
    name, _, fields = stat.read_text().rpartition(")")
    user, system = fields.split()[11:13]
    return name, (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def cpu_seconds(pid: int) -> float:
    return _name_and_seconds(Path(f"/proc/{pid}/stat"))[1]


def compilers(pid: int) -> dict[int, float]:
    """The CPU time of each of a JVM's compiler threads, which shows whether it is warm."""
    threads = {}
    for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            name, seconds = _name_and_seconds(stat)
            if "CompilerThre" in name:
                threads[int(stat.parent.name)] = seconds
    return threads


def compiler_seconds(pid: int) -> float:
    return sum(compilers(pid).values())
