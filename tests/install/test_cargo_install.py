"""The programs that `cargo install` takes from a git URL."""

import shutil

from .processes import as_user, read, run, started, write


def test_they_serve_kcat_for_an_ordinary_user(cargo_bin, work):
    home = work / "home"
    home.mkdir()
    shutil.chown(home, "nobody")
    nobody = as_user("nobody", "nogroup", {})
    with started([*nobody, cargo_bin / "corewood"], home) as server:
        server.wait_for_nodes()
        write("hello")
        assert read() == ["hello"]
        assert run(*nobody, cargo_bin / "cwctl", "consume", "installed", "--exit") == "hello\n"
        assert run(*nobody, cargo_bin / "corewood-perf", "--version").startswith("corewood-perf")
        server.stop()
