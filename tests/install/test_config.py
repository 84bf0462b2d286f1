"""The package's configuration file, held against the server."""

import os
import re
import tomllib

from .processes import ROOT, run, started

CONFIG = (ROOT / "tools/packaging/debian/corewood.toml").read_text()
# An example has no space after its #.
UNCOMMENTED = re.sub(r"^#(?=\S)", "", CONFIG, flags=re.MULTILINE)


def test_each_key_is_a_setting(cargo_bin):
    usage = run(cargo_bin / "corewood", "--help")
    settings = set(re.findall(r"^ +--([a-z-]+)", usage, re.MULTILINE))
    keys = set(tomllib.loads(UNCOMMENTED)) | set(re.findall(r"([a-z-]+) = ", CONFIG))
    assert {"data-dir", "auth", "allow-anonymous"} <= keys
    assert keys - settings == set()


def test_the_server_starts_with_all_the_examples_at_once(cargo_bin, tmp_path):
    for directory in ("/etc/corewood", "/var/lib/corewood"):
        assert directory in UNCOMMENTED
    config = UNCOMMENTED.replace("/etc/corewood", ".").replace("/var/lib/corewood", "data")
    (tmp_path / "corewood.toml").write_text(config)
    (tmp_path / "admin-password").write_text(run("openssl", "rand", "-hex", "16"))
    (tmp_path / "cluster-secret").write_text(run("openssl", "rand", "-hex", "32"))
    run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", "/CN=broker-1.example.com"),
        *("-keyout", "server.key", "-out", "server.crt"),
        cwd=tmp_path,
    )
    for node in (1, 2, 3):
        run("ip", "address", "add", f"10.0.0.{node}/32", "dev", "lo")

    # This machine may lack the CPUs of the example. A value that is overridden is still checked.
    cpu = str(min(os.sched_getaffinity(0)))
    command = [cargo_bin / "corewood", "--config", "corewood.toml", "--cores", cpu]
    with started(command, tmp_path) as server:
        server.wait_until(lambda: "is starting" in server.log())
        server.stop()
