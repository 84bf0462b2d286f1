"""The Debian package, installed by dpkg."""

import pwd
import subprocess
from pathlib import Path

import pytest

from . import unit
from .processes import read, run, write

PROGRAMS = ("corewood", "cwctl", "corewood-perf")
CONFIG = Path("/etc/corewood/corewood.toml")
DATA = Path("/var/lib/corewood")

pytestmark = pytest.mark.usefixtures("machine")


def dpkg(*arguments: str | Path) -> None:
    # Images for containers are set to leave out manuals, and man-db's trigger is slow.
    run("dpkg", "--path-include=*", "--no-triggers", "--force-unsafe-io", *arguments)


def data() -> dict[Path, tuple[int, int, int]]:
    stats = {path: path.stat() for path in DATA.rglob("*")}
    return {path: (stat.st_uid, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()}


def test_it_has_the_programs_with_their_manuals_and_a_sound_unit(package):
    dpkg("--install", package)
    assert run("dpkg", "--verify", "corewood") == ""
    assert "libc6" in run("dpkg-deb", "--field", package, "Depends")
    for program in PROGRAMS:
        assert run(f"/usr/bin/{program}", "--version").startswith(program)
        assert ".symtab" not in run("readelf", "--sections", "--wide", f"/usr/bin/{program}")
        assert ".TH" in run("zcat", f"/usr/share/man/man1/{program}.1.gz")
        completions = f"/usr/share/bash-completion/completions/{program}"
        run("bash", "-c", f"source {completions} && complete -p {program}")
        assert program in Path(f"/usr/share/zsh/vendor-completions/_{program}").read_text()
        assert program in Path(f"/usr/share/fish/vendor_completions.d/{program}.fish").read_text()
    assert Path("/usr/share/doc/corewood/docs/operations.md").exists()

    # It succeeds even if it has to ignore a line, but says so.
    verify = ["systemd-analyze", "verify", "--man=no", unit.PATH]
    verified = subprocess.run(verify, capture_output=True, text=True, timeout=90)
    assert verified.returncode == 0, verified.stderr
    assert "corewood" not in verified.stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit.PATH)


def test_the_service_serves_kcat_within_its_filter_and_no_removal_takes_its_data(package):
    dpkg("--install", package)
    user = pwd.getpwnam("corewood")
    assert user.pw_uid != 0
    with CONFIG.open("a") as config:
        config.write('http-listen = "127.0.0.1:8080"\n')
    edited = CONFIG.read_text()

    summary = Path("/run/calls")
    summary.touch()
    summary.chmod(0o666)
    with unit.serving(["strace", "-f", "-c", "-U", "name", "-o", summary]):
        write("first")
        assert read() == ["first"]
        run("curl", "--silent", "--fail", "http://127.0.0.1:8080/metrics")
    calls = {line.strip() for line in summary.read_text().splitlines()[1:] if "--" not in line}
    assert "sched_setaffinity" in calls
    assert calls - unit.allowed_calls() == {"total"}
    assert [path for path in DATA.rglob("*") if path.stat().st_mode & 0o077] == []

    kept = data()
    dpkg("--install", package)
    dpkg("--remove", "corewood")
    assert not Path("/usr/bin/corewood").exists()
    assert CONFIG.read_text() == edited
    dpkg("--purge", "corewood")
    assert not CONFIG.exists()
    assert data() == kept
    assert pwd.getpwnam("corewood") == user

    dpkg("--install", package)
    with unit.serving():
        write("second")
        assert read() == ["first", "second"]
