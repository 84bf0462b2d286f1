"""Running commands and servers, with a bound on every wait."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 90
COMPILE_SECONDS = 3600
BROKER = "127.0.0.1:9092"

Command = Sequence[str | Path]


def run(
    *command: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    seconds: int = PATIENCE_SECONDS,
) -> str:
    """The output of a command that has to succeed. `env` adds to our own variables."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=seconds,
    )
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def as_user(user: str, group: str, variables: Mapping[str, str]) -> Command:
    """Goes before a command, to give it no privileges and the limits that Linux starts with."""
    return [
        *("prlimit", "--nofile=1024:4096", f"--memlock={8 << 20}"),
        *("setpriv", "--reuid", user, "--regid", group, "--clear-groups", "--no-new-privs"),
        *("--bounding-set", "-all", "--inh-caps", "-all"),
        *("env", "-i", "PATH=/usr/local/bin:/usr/bin"),
        *(f"{name}={value}" for name, value in variables.items()),
    ]


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    output: IO[bytes]

    def log(self) -> str:
        return os.pread(self.output.fileno(), 1 << 24, 0).decode(errors="replace")

    def wait_until(self, holds: Callable[[], bool], seconds: int = PATIENCE_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not holds():
            assert self.process.poll() is None, "the server has exited"
            assert time.monotonic() < deadline, f"the server is not ready after {seconds} s"
            time.sleep(0.02)

    def wait_for_nodes(self, nodes: int = 1, seconds: int = PATIENCE_SECONDS) -> None:
        self.wait_until(lambda: self.log().count("bootstrap.servers=") >= nodes, seconds)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        """Signals its whole group, as systemd and a terminal do."""
        os.killpg(self.process.pid, how)
        assert self.process.wait(PATIENCE_SECONDS) == 0


@contextmanager
def started(command: Command, cwd: Path) -> Iterator[Server]:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            # A shell makes its background jobs ignore Ctrl-C, and they would pass that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        server = Server(process, output)
        try:
            yield server
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait(PATIENCE_SECONDS)
            # Pytest shows it if the test has failed.
            print(server.log())


def write(line: str) -> None:
    run("kcat", "-P", "-b", BROKER, "-t", "installed", stdin=f"{line}\n")


def read() -> list[str]:
    consume = ("kcat", "-C", "-b", BROKER, "-t", "installed", "-e", "-X", "fetch.wait.max.ms=10")
    return run(*consume).splitlines()
