"""Headless Chromium, driven by the DevTools protocol over a pipe."""

import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from harness.broker import HOST
from harness.waiting import wait_until

REPLY_SECONDS = 60
WAIT_SECONDS = 60

_FLAGS = (
    *("--headless", "--disable-gpu", "--no-first-run", "--remote-debugging-pipe"),
    *("--disable-dev-shm-usage", "--disable-extensions", "--lang=en-US"),
    # It would call its maker.
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--no-proxy-server"),
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}",
)
# Chromium wants the pipe as its descriptors 3 and 4.
_PLUMBING = ("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh")


class Browser:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._input, self._output = process.stdin, process.stdout
        self._received = b""
        self._last_id = 0
        self.events: list[Any] = []

    def call(self, method: str, session: str | None = None, **parameters: Any) -> Any:
        self._last_id += 1
        request = {"id": self._last_id, "method": method, "params": parameters}
        if session:
            request["sessionId"] = session
        self._input.write(json.dumps(request).encode() + b"\0")
        self._input.flush()

        deadline = time.monotonic() + REPLY_SECONDS
        while (message := self._receive(method, deadline)).get("id") != self._last_id:
            self.events.append(message)
        if "error" in message:
            raise RuntimeError(f"Chromium refused {method}: {message['error']}")
        return message["result"]

    def _receive(self, method: str, deadline: float) -> Any:
        while b"\0" not in self._received:
            if not select.select([self._output], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise TimeoutError(f"Chromium did not answer {method} in {REPLY_SECONDS} s")
            if not (data := os.read(self._output.fileno(), 1 << 16)):
                raise RuntimeError(f"Chromium ended during {method}")
            self._received += data
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)


class Tab:
    """Elements are named by CSS selectors. Clicks and keys arrive as a user's do."""

    def __init__(self, browser: Browser) -> None:
        self._browser = browser
        self._target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        attached = browser.call("Target.attachToTarget", targetId=self._target, flatten=True)
        self._session = attached["sessionId"]
        for domain in ("Log", "Network", "Runtime"):
            self.call(f"{domain}.enable")
        self.resize(1280, 900)

    def close(self) -> None:
        self._browser.call("Target.closeTarget", targetId=self._target)

    def call(self, method: str, **parameters: Any) -> Any:
        return self._browser.call(method, self._session, **parameters)

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def visit(self, url: str) -> None:
        if error := self.call("Page.navigate", url=url).get("errorText"):
            raise RuntimeError(f"Chromium could not open the page: {error}")

    def evaluate(self, script: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{script} failed: {answer['exceptionDetails']}")
        return answer["result"].get("value")

    def each(self, selector: str, function: str) -> list[Any]:
        """What a JavaScript function gives for each element."""
        elements = f"document.querySelectorAll({json.dumps(selector)})"
        return list(self.evaluate(f"Array.from({elements}, {function})"))

    def texts(self, selector: str) -> list[str]:
        return self.each(selector, "it => it.textContent")

    def rows(self, selector: str) -> list[list[str]]:
        """The texts of the children of each element."""
        return self.each(selector, "it => Array.from(it.children, cell => cell.textContent)")

    def wait_for(self, selector: str, text: str = "") -> None:
        try:
            what = f"{selector} with {text!r}"
            wait_until(lambda: any(text in it for it in self.texts(selector)), what, WAIT_SECONDS)
        except TimeoutError as error:
            error.add_note(f"The page says {self.texts('body')}, its console {self.complaints()}")
            raise

    def click(self, selector: str, text: str = "") -> None:
        self.wait_for(selector, text)
        middle = self.evaluate(f"""{{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const it = all.find(it => it.textContent.includes({json.dumps(text)}));
            it.scrollIntoView({{block: "center"}});
            const box = it.getBoundingClientRect();
            ({{x: box.x + box.width / 2, y: box.y + box.height / 2}})
        }}""")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **middle)

    def fill(self, selector: str, text: str) -> None:
        self.wait_for(selector)
        self.each(selector, "it => { it.focus(); it.select(); }")
        self.call("Input.insertText", text=text)

    def press_enter(self) -> None:
        key = {"key": "Enter", "windowsVirtualKeyCode": 13}
        self.call("Input.dispatchKeyEvent", type="keyDown", text="\r", **key)
        self.call("Input.dispatchKeyEvent", type="keyUp", **key)

    def requests(self) -> list[str]:
        """Every address that the tab has asked for."""
        return [it["request"]["url"] for it in self._events("Network.requestWillBeSent")]

    def complaints(self) -> list[str]:
        """All that its console shows, such as exceptions, failed requests and blocked content."""
        entries = [it["entry"] for it in self._events("Log.entryAdded")]
        return [
            *(it["text"] for it in entries if it["level"] in ("warning", "error")),
            *(str(it["exceptionDetails"]) for it in self._events("Runtime.exceptionThrown")),
            *(str(it["args"]) for it in self._events("Runtime.consoleAPICalled")),
        ]

    def _events(self, method: str) -> list[Any]:
        # Events are read only on the way to an answer.
        self.evaluate("null")
        own = (it for it in self._browser.events if it.get("sessionId") == self._session)
        return [it["params"] for it in own if it["method"] == method]


@contextmanager
def chromium() -> Iterator[Browser]:
    if (program := shutil.which("chromium")) is None:
        raise RuntimeError("chromium is not on the PATH: install Debian's package of that name")
    with tempfile.TemporaryDirectory(prefix="chromium-", ignore_cleanup_errors=True) as profile:
        command = [*_PLUMBING, program, *_FLAGS, f"--user-data-dir={profile}"]
        if os.geteuid() == 0:
            command.append("--no-sandbox")  # It does not start as root otherwise.
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"TMPDIR": profile},
            start_new_session=True,
        ) as process:
            try:
                yield Browser(process)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
