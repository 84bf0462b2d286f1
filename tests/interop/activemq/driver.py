"""The tests' end of the JVM that holds a JMS client. Many threads share it."""

import itertools
import json
import subprocess
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.driver import ClientError
from harness.paths import CACHE

WAIT_SECONDS = 60

_OPTIONS = (
    *("-Xmx768M", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
    # Otherwise the client listens on every interface, only to make its ids unique.
    "-Dactivemq.idgenerator.localport=-1",
    "-Dorg.apache.activemq.SERIALIZABLE_PACKAGES=java.lang",
)


class Driver:
    def __init__(self, version: str, directory: Path) -> None:
        self._log = directory / f"activemq-{version}.log"
        self._ids = itertools.count()
        self._replies: dict[int, Future[Any]] = {}
        self._writing = threading.Lock()
        classes = CACHE / f"activemq-{version}"
        command = ["java", *_OPTIONS, f"-Dactivemq.idgenerator.hostname=client-{version}"]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*command, f"--class-path={classes}:{classes}-libraries/*", "Driver"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def kill(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()
            self._reader.join()

    def call(self, verb: str, target: int = 0, **arguments: object) -> Any:
        number = next(self._ids)
        self._replies[number] = future = Future[Any]()
        line = json.dumps({"id": number, "verb": verb, "target": target, **arguments})
        assert self._process.stdin is not None
        with self._writing:
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()
        try:
            reply = future.result(2 * WAIT_SECONDS)
        except TimeoutError:
            raise TimeoutError(f"{verb} hangs: see {self._log}") from None
        if "error" in reply:
            raise ClientError(reply["error"])
        return reply["result"]

    def _read(self) -> None:
        assert self._process.stdout is not None
        try:
            for line in self._process.stdout:
                if line.endswith(b"\n"):
                    reply = json.loads(line)
                    self._replies.pop(reply["id"]).set_result(reply)
        finally:
            for future in list(self._replies.values()):
                future.set_exception(RuntimeError(f"the driver has died: see {self._log}"))
