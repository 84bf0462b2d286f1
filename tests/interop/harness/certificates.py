"""A certificate authority for one test run."""

import subprocess
from pathlib import Path

from harness.broker import HOST


class Authority:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.certificate, self._key = self._make("authority")

    def issue(self, name: str) -> Path:
        """One file with a key and its certificate, for a client or for a server on loopback."""
        certificate, key = self._make(
            name,
            *("-CA", self.certificate, "-CAkey", self._key),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-addext", f"subjectAltName=IP:{HOST}"),
        )
        both = key.with_suffix(".pem")
        both.touch(0o600)
        both.write_bytes(key.read_bytes() + certificate.read_bytes())
        return both

    def _make(self, name: str, *options: str | Path) -> tuple[Path, Path]:
        certificate, key = self._directory / f"{name}.crt", self._directory / f"{name}.key"
        command: list[str | Path] = ["openssl", "req", "-x509", "-noenc", "-days", "2"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-subj", f"/O=Corewood/CN={name}", "-out", certificate, "-keyout", key]
        done = subprocess.run([*command, *options], capture_output=True, timeout=60, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"openssl made no certificate for {name}: {done.stderr.decode()}")
        return certificate, key
