"""What is sent through JMS, and what comes back."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple


class Typed(NamedTuple):
    """A value of a Java type that Python lacks."""

    kind: str
    text: str


class Serialized(NamedTuple):
    """The body of an ObjectMessage."""

    value: object


class Blob(NamedTuple):
    url: str


_KINDS = {bool: "Boolean", int: "Integer", float: "Double", str: "String"}
_PARSERS: dict[str, Callable[[str], object]] = {
    "null": lambda _: None,
    "Boolean": lambda text: text == "true",
    "Integer": int,
    "Double": float,
    "String": str,
    "byte[]": bytes.fromhex,
}


def _encode(value: object) -> dict[str, str]:
    if value is None:
        value = Typed("null", "")
    elif isinstance(value, bytes):
        value = Typed("byte[]", value.hex())
    elif not isinstance(value, Typed):
        value = Typed(_KINDS[type(value)], str(value))
    return value._asdict()


def _decode(fields: dict[str, str]) -> object:
    parser = _PARSERS.get(fields["kind"])
    return parser(fields["text"]) if parser else Typed(**fields)


def _encode_body(body: object) -> dict[str, object]:
    values: list[object]
    match body:
        case None:
            kind, values = "none", []
        case Serialized(value):
            kind, values = "object", [value]
        case Blob(url):
            kind, values = "blob", [url]
        case dict():
            kind, values = "map", [part for entry in body.items() for part in entry]
        case list():
            kind, values = "stream", body
        case _:
            kind, values = "bytes" if isinstance(body, bytes) else "text", [body]
    return {"kind": kind, "values": list(map(_encode, values))}


def _decode_body(fields: dict[str, Any]) -> object:
    values = list(map(_decode, fields["values"]))
    match fields["kind"]:
        case "none":
            return None
        case "object":
            return Serialized(values[0])
        case "map":
            return dict(zip(values[::2], values[1::2], strict=True))
        case "stream":
            return values
    return values[0]


class Message(NamedTuple):
    body: object
    """Its type decides that of the message. A dict makes a MapMessage, and a list a stream."""
    properties: Mapping[str, object] = {}
    persistent: bool = True
    priority: int = 4
    time_to_live: int = 0
    correlation_id: str | None = None
    type: str | None = None
    reply_to: str | None = None

    def to_json(self) -> dict[str, object]:
        properties = {name: _encode(value) for name, value in self.properties.items()}
        return self._asdict() | {"body": _encode_body(self.body), "properties": properties}


class Delivery(NamedTuple):
    handle: int
    body: Any
    properties: dict[str, Any]
    id: str
    destination: str
    original_destination: str | None
    reply_to: str | None
    correlation_id: str | None
    type: str | None
    persistent: bool
    priority: int
    timestamp: int
    expiration: int
    redelivered: bool
    delivery_count: int
    received_at: int

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Delivery":
        properties = {name: _decode(value) for name, value in fields["properties"].items()}
        properties.pop("JMSXDeliveryCount", None)
        fields.update(body=_decode_body(fields["body"]), properties=properties)
        return cls(**fields)


def bodies(deliveries: Iterable[Delivery]) -> list[Any]:
    return [each.body for each in deliveries]


def marked(deliveries: Iterable[Delivery]) -> list[str]:
    """Their texts, with a star after each that is redelivered."""
    return [each.body + "*" * each.redelivered for each in deliveries]


def numbers(*bounds: int) -> list[str]:
    return list(map(str, range(*bounds)))
