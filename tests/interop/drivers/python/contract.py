"""The driver contract (see README.md) in Python: the record's encoding and the request loop."""

import base64
import json
import sys
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

TIMEOUT_SECONDS = 20
FETCH_WAIT_MS = 100

Json = dict[str, Any]
Header = tuple[str, bytes | None]


class Access(NamedTuple):
    """How clients reach a broker over TLS: by SASL, or with an identity."""

    broker: str
    authority: str
    identity: str | None = None
    """One file with a key and its certificate."""
    mechanism: str | None = None
    user: str | None = None
    password: str | None = None


class Record(NamedTuple):
    partition: int
    key: bytes | None
    value: bytes | None
    headers: tuple[Header, ...] = ()
    timestamp: int | None = None
    """None leaves the time to the producer."""
    offset: int | None = None
    """None until the record is in a log."""

    def to_json(self) -> Json:
        return self._asdict() | {
            "key": _encode(self.key),
            "value": _encode(self.value),
            "headers": [{"key": key, "value": _encode(value)} for key, value in self.headers],
        }

    @classmethod
    def from_json(cls, fields: Json) -> "Record":
        return cls(
            partition=fields["partition"],
            key=_decode(fields["key"]),
            value=_decode(fields["value"]),
            headers=tuple((each["key"], _decode(each["value"])) for each in fields["headers"]),
            timestamp=fields["timestamp"],
            offset=fields["offset"],
        )


def _encode(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


def _decode(text: str | None) -> bytes | None:
    return None if text is None else base64.b64decode(text)


def report(**line: object) -> None:
    print(json.dumps(line), flush=True)


def serve(make_verbs: Callable[[str], object]) -> None:
    """Answers each request with the method that it names, until standard input ends."""
    verbs = make_verbs(sys.argv[1])
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = {"result": getattr(verbs, request.pop("verb"))(**request)}
        except Exception as error:
            traceback.print_exc()
            reply = {"error": repr(error)}
        report(**reply)
