"""The tests' end of the driver contract (see README.md). Many threads share a driver."""

import itertools
import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.driver import ClientError
from harness.paths import CACHE

JAVA, GO = "java", "go"
CLIENTS = (JAVA, GO)

# Well above the drivers' own timeout, so that they get to say what went wrong.
REPLY_SECONDS = 120

Listener = Callable[[str, Any], None]


def _java(home: Path, authority: Path) -> list[str]:
    properties = {
        "user.home": home,
        # Go reads a consumer's starting time as UTC, and Java in this zone.
        "user.timezone": "UTC",
        "rocketmq.log.level": "warn",
        "rocketmq.client.rebalance.waitInterval": 2000,
        "rocketmq.client.rebalance.minInterval": 300,
        "rocketmq.client.rebalance.lockInterval": 1000,
        "tls.test.mode.enable": "false",
        "tls.client.authServer": "true",
        "tls.client.trustCertPath": authority,
    }
    return [
        *("java", "-Xmx512M", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
        *(f"-D{name}={value}" for name, value in properties.items()),
        f"--class-path={CACHE}/rocketmq-java:{CACHE}/rocketmq-libraries/*",
        "Driver",
    ]


class Driver:
    """One process, whose clients keep their logs and offsets in a new directory under `parent`."""

    def __init__(self, client: str, parent: Path, authority: Path) -> None:
        self.listeners: dict[str, Listener] = {}
        self._client = client
        self._home = Path(tempfile.mkdtemp(prefix=f"{client}-", dir=parent))
        self._ids = itertools.count()
        self._replies: dict[int, Future[Any]] = {}
        self._writing = threading.Lock()
        with (self._home / "driver.log").open("wb") as log:
            self._process = subprocess.Popen(
                _java(self._home, authority) if client == JAVA else [CACHE / "rocketmq-go/driver"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"HOME": str(self._home), "ROCKETMQ_GO_LOG_LEVEL": "warn"},
            )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def __str__(self) -> str:
        return f"the {self._client} driver, whose logs are in {self._home},"

    @property
    def is_running(self) -> bool:
        return self._reader.is_alive()

    def kill(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()
            self._reader.join()

    def call(self, verb: str, client: str, **arguments: object) -> Any:
        number = next(self._ids)
        self._replies[number] = future = Future[Any]()
        line = json.dumps({"id": number, "verb": verb, "client": client, **arguments})
        assert self._process.stdin is not None
        with self._writing:
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()
        reply = future.result(REPLY_SECONDS)
        if "error" in reply:
            raise ClientError(f"{self} failed to {verb}: {reply['error']}")
        return reply["result"]

    def _read(self) -> None:
        assert self._process.stdout is not None
        try:
            for line in self._process.stdout:
                if not line.endswith(b"\n"):
                    return  # It was killed while it wrote.
                fields = json.loads(line)
                if "id" in fields:
                    self._replies.pop(fields["id"]).set_result(fields)
                else:
                    listener = self.listeners[fields.pop("client")]
                    listener(*fields.popitem())
        finally:
            for future in list(self._replies.values()):
                future.set_exception(RuntimeError(f"{self} has died"))
