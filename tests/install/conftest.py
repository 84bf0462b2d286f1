"""What is built serves the whole run. Each test has a network, and may have a machine, to itself.

Pytest makes a session's fixtures before a test's, so cargo still has the network when it downloads.
"""

import ctypes
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from . import readme
from .processes import COMPILE_SECONDS, ROOT, run

CLONE_NEWNET = 0x40000000
STAND_INS = os.environ.get("STAND_IN_BINARIES")


def pytest_configure() -> None:
    mounts = os.readlink("/proc/self/ns/mnt")
    if os.environ.get("OUTER_MOUNTS", mounts) == mounts:
        raise pytest.UsageError("these tests mount over /usr: start them with tests/install/run")
    os.umask(0o022)


@pytest.fixture(scope="session")
def work() -> Iterator[Path]:
    """Outside the checkout, and open to other users, which pytest's own directory is not."""
    with tempfile.TemporaryDirectory(prefix="corewood-install-") as directory:
        os.chmod(directory, 0o755)
        if STAND_INS:
            os.environ["CARGO_TARGET_DIR"] = f"{directory}/target"
        yield Path(directory)


@pytest.fixture(scope="session")
def clone(work: Path) -> Path:
    clone, target = work / "clone", Path(os.environ["CARGO_TARGET_DIR"])
    run("git", "clone", "--quiet", ROOT, clone)
    target.mkdir(parents=True, exist_ok=True)
    (clone / "target").symlink_to(target)
    if not STAND_INS:
        host = run("rustc", "--print", "host-tuple").strip()
        run("cargo", "fetch", "--locked", "--target", host, cwd=clone, seconds=COMPILE_SECONDS)
    return clone


@pytest.fixture(scope="session")
def package(clone: Path) -> Path:
    command = readme.block("package")
    if STAND_INS:
        command = f'{command.strip()} --binaries "$STAND_IN_BINARIES"'
        output = run(*readme.shell(command), cwd=ROOT, env={"DPKG_DEB_COMPRESSOR_TYPE": "none"})
    else:
        output = run(*readme.shell(command), cwd=clone, seconds=COMPILE_SECONDS)
    return Path(output.strip())


@pytest.fixture(scope="session")
def cargo_bin(work: Path) -> Path:
    """Where `cargo install` has put the programs."""
    variables = {"URL": ROOT.as_uri(), "CARGO_INSTALL_ROOT": str(work / "cargo")}
    command = readme.shell(readme.block("cargo-install"))
    run(*command, cwd=work, env=variables, seconds=COMPILE_SECONDS)
    return work / "cargo/bin"


@pytest.fixture(autouse=True)
def network(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Nothing but loopback, on which the usual ports are free."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/self/ns/net") as outer:
        assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        run("ip", "link", "set", "lo", "up")
        monkeypatch.setenv("CARGO_NET_OFFLINE", "true")
        monkeypatch.setenv("no_proxy", "*")
        yield
        assert libc.setns(outer.fileno(), CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())


@pytest.fixture
def machine(work: Path) -> Iterator[None]:
    """This machine, except that changes to it are thrown away."""
    with ExitStack() as stack:
        changes = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=work)))

        def mount(kind: str, options: str, point: str) -> None:
            run("mount", "--no-mtab", "-t", kind, "-o", options, kind, point)
            stack.callback(run, "umount", "--no-mtab", "--lazy", point)

        # It also hides a running systemd from the package's scripts.
        mount("tmpfs", "mode=755", "/run")
        for name in ("etc", "usr", "var"):
            upper, scratch = changes / name, changes / f"{name}-scratch"
            upper.mkdir()
            scratch.mkdir()
            # Unless it is volatile, unmounting it syncs the whole disk.
            layers = f"lowerdir=/{name},upperdir={upper},workdir={scratch}"
            mount("overlay", f"{layers},volatile", f"/{name}")
        in_use = Path("/var/lib/corewood").exists() or Path("/etc/corewood").exists()
        assert not in_use, "Corewood has been installed on this machine; test on another"
        yield
