"""The README's commands, as they are written. Those that install are run by the fixtures."""

import re
import signal

from . import readme
from .processes import COMPILE_SECONDS, ROOT, run, started


def run_block(kind, clone):
    return run(*readme.shell(readme.block(kind)), cwd=clone)


def in_a_terminal(kind, clone):
    # Like a shell at a prompt, this one leaves Ctrl-C to the command and takes its status.
    return started(readme.shell(f"trap : INT\n{readme.block(kind)}"), clone)


def test_every_block_is_of_a_kind_that_is_run():
    assert sorted(readme.blocks()) == sorted(map(readme.block, readme.KINDS))


def test_the_server_serves_kcat_its_metrics_and_the_status_page(clone):
    with in_a_terminal("server", clone) as server:
        server.wait_for_nodes(seconds=COMPILE_SECONDS)
        assert run_block("client", clone) == "hello\n"
        assert "# TYPE corewood_" in run_block("metrics", clone)
        (page,) = re.findall(r"<(http://[^>]+)>", (ROOT / "README.md").read_text())
        assert "<html" in run("curl", "--silent", "--fail", page)
        server.stop(signal.SIGINT)
    assert (clone / "data").is_dir()


def test_the_cluster_has_three_nodes_and_serves_kcat(clone):
    with in_a_terminal("cluster", clone) as cluster:
        cluster.wait_for_nodes(3, seconds=COMPILE_SECONDS)
        assert run_block("client", clone) == "hello\n"
        assert " 3 brokers:" in run("kcat", "-L", "-b", "127.0.0.1:9092")
        cluster.stop(signal.SIGINT)


def test_the_suites_are_those_that_ci_runs():
    steps = re.findall(r"^(?:step|beside) (.*)$", (ROOT / ".ci/run").read_text(), re.MULTILINE)
    for line in readme.block("suites").splitlines():
        command = line.partition("#")[0].strip()
        assert any(f"{step} ".startswith(f"{command} ") for step in [*steps, ".ci/run"]), command
