"""The Dockerfile's user, variables and command, without a container engine. No image is built."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from .processes import BROKER, PATIENCE_SECONDS, ROOT, as_user, read, started, write

DOCKERFILE = (ROOT / "tools/packaging/Dockerfile").read_text()
# What Docker's default profile does to io_uring.
SECCOMP = ["strace", "-f", "--seccomp-bpf", "-o", "/dev/null", "-e", "trace=io_uring_setup"]
SECCOMP += ["-e", "inject=io_uring_setup:error=EPERM"]


def instructions(name: str) -> list[str]:
    return re.findall(rf"^{name} (.*)$", DOCKERFILE, re.MULTILINE)


@pytest.fixture
def container(cargo_bin, machine):
    (owner,), (volume,), (entry,) = map(instructions, ("USER", "VOLUME", "ENTRYPOINT"))
    user, group = owner.split(":")
    assert int(user) != 0
    os.mkdir(volume, 0o700)
    os.chown(volume, int(user), int(group))
    shutil.copy(cargo_bin / "corewood", "/usr/local/bin")
    variables = dict(line.split("=") for line in instructions("ENV"))
    command = [*as_user(user, group, variables), *SECCOMP, *json.loads(entry)]
    return lambda *flags: started([*command, *flags], Path(volume))


def test_it_serves_kcat_without_io_uring_but_only_once_strangers_are_allowed(container):
    with container("--advertise", BROKER) as server:
        assert server.process.wait(PATIENCE_SECONDS) == 2
        assert "allow-anonymous" in server.log()

    with container("--advertise", BROKER, "--allow-anonymous") as server:
        server.wait_for_nodes()
        assert "io=portable" in server.log()
        write("hello")
        assert read() == ["hello"]
        server.stop()
