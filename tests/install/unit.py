"""Does what systemd would with the installed unit, as far as that can be done without it."""

import shlex
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .processes import Command, Server, as_user, run, started

PATH = Path("/usr/lib/systemd/system/corewood.service")


def values(key: str) -> list[str]:
    lines = (line.partition("=") for line in PATH.read_text().splitlines())
    return [value for name, _, value in lines if name == key]


def value(key: str) -> str:
    (only,) = values(key)
    return only


def allowed_calls() -> set[str]:
    groups: dict[str, list[str]] = {}
    for paragraph in run("systemd-analyze", "syscall-filter").split("\n\n"):
        names = [line.strip() for line in paragraph.splitlines() if "#" not in line]
        if names:
            groups[names[0]] = names[1:]

    def expand(names: list[str]) -> set[str]:
        return {call for it in names for call in (expand(groups[it]) if it in groups else [it])}

    allowed: set[str] = set()
    for line in values("SystemCallFilter"):
        calls = expand(line.removeprefix("~").split())
        allowed = allowed - calls if line.startswith("~") else allowed | calls
    return allowed


@contextmanager
def serving(tracer: Command = ()) -> Iterator[Server]:
    """Starts the service, waits until it says that it is ready, and stops it afterwards."""
    user, group = value("User"), value("Group")
    state = Path("/var/lib", value("StateDirectory"))
    state.mkdir(int(value("StateDirectoryMode"), 8), exist_ok=True)
    shutil.chown(state, user, group)

    address = Path("/run/notify")
    address.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind(str(address))
        notify.setblocking(False)
        address.chmod(0o777)
        told: list[str] = []

        def has_told(state: str) -> bool:
            with suppress(BlockingIOError):
                while True:
                    told.extend(notify.recv(4096).decode().splitlines())
            return state in told

        command = [
            *as_user(user, group, {"NOTIFY_SOCKET": str(address)}),
            *("sh", "-c", f'umask {value("UMask")} && exec "$@"', "sh"),
            *tracer,
            *shlex.split(value("ExecStart")),
        ]
        with started(command, Path(value("WorkingDirectory"))) as server:
            server.wait_until(lambda: has_told("READY=1"))
            yield server
            server.stop()
            assert has_told("STOPPING=1")
