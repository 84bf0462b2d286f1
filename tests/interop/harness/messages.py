"""Encodes and decodes any Kafka message, by the definitions inside Kafka's installed client jar.

A message is a dictionary with the definition's field names in snake case. Decoding is as strict as
Java's: a null where none is allowed, or a byte left over, is an error.
"""

import functools
import io
import json
import re
import struct
import zipfile
from dataclasses import dataclass
from typing import Any

from harness.paths import CACHE

Message = dict[str, Any]

NO_UUID = bytes(16)

_INTEGERS = {"int8": "b", "int16": "h", "int32": "i", "int64": "q"}
_FIXED = _INTEGERS | {"bool": "?", "float64": "d", "uuid": "16s"}
_EMPTY = {"bool": False, "uuid": NO_UUID, "string": "", "bytes": b"", "records": b""}


@dataclass(frozen=True)
class _Field:
    name: str
    kind: str
    is_array: bool
    nullable: bool
    tag: int | None
    default: Any
    members: "Layout"


@dataclass(frozen=True)
class Layout:
    """One version of a message, or of a structure inside it."""

    fields: tuple[_Field, ...]
    names: frozenset[str]
    """Those of every version, so that one dictionary serves them all and a typo is still caught."""
    flexible: bool

    def encode(self, message: Message) -> bytes:
        if unknown := message.keys() - self.names:
            raise KeyError(f"no version has the fields {unknown}")
        body = b"".join(
            _encode(field, message.get(field.name, field.default))
            for field in self.fields
            if field.tag is None
        )
        tagged = [
            (field.tag, _encode(field, message[field.name]))
            for field in self.fields
            if field.tag is not None and field.name in message
        ]
        if self.flexible:
            body += varint(len(tagged))
            body += b"".join(varint(tag) + varint(len(data)) + data for tag, data in tagged)
        return body

    def decode(self, stream: io.BytesIO) -> Message:
        message = {
            field.name: _decode(field, stream) if field.tag is None else field.default
            for field in self.fields
        }
        by_tag = {field.tag: field for field in self.fields}
        for _ in range(_read_varint(stream) if self.flexible else 0):
            field = by_tag[_read_varint(stream)]
            data = io.BytesIO(_read(stream, _read_varint(stream)))
            message[field.name] = _decode(field, data)
        return message


def api_key(api: str) -> int:
    return int(_definition(f"{api}Request")["apiKey"])


@functools.cache
def layout(name: str, version: int) -> Layout:
    definition = _definition(name)
    return _layout(definition, version, _includes(definition["flexibleVersions"], version))


def varint(number: int) -> bytes:
    more, low = divmod(number, 0x80)
    return bytes([low | 0x80]) + varint(more) if more else bytes([low])


@functools.cache
def _definition(name: str) -> Any:
    (jar,) = (CACHE / "apache-kafka").glob("kafka-clients-*.jar")
    with zipfile.ZipFile(jar) as archive:
        text = archive.read(f"common/message/{name}.json").decode()
    definition = json.loads(re.sub(r"(?m)^\s*//.*", "", text))
    common = {each["name"]: each["fields"] for each in definition.get("commonStructs", [])}

    def expand(fields: Any) -> None:
        for field in fields:
            expand(field.setdefault("fields", common.get(field["type"].removeprefix("[]"), [])))

    expand(definition["fields"])
    return definition


def _includes(versions: str, version: int) -> bool:
    if versions == "none":
        return False
    if versions.endswith("+"):
        return version >= int(versions[:-1])
    first, _, last = versions.partition("-")
    return int(first) <= version <= int(last or first)


def _layout(definition: Any, version: int, flexible: bool) -> Layout:
    every = definition.get("fields", [])
    present = (each for each in every if _includes(each["versions"], version))
    return Layout(
        tuple(_field(each, version, flexible) for each in present),
        frozenset(_snake_case(each["name"]) for each in every),
        flexible,
    )


def _field(definition: Any, version: int, flexible: bool) -> _Field:
    kind = definition["type"].removeprefix("[]")
    is_array = kind != definition["type"]
    nullable = _includes(definition.get("nullableVersions", "none"), version)
    flexible &= _includes(definition.get("flexibleVersions", "0+"), version)
    members = _layout(definition, version, flexible)

    text = str(definition.get("default", "")).lower()
    default: Any
    if text == "null":
        default = None
    elif is_array:
        default = []
    elif members.names:
        default = {member.name: member.default for member in members.fields}
    elif not text:
        default = _EMPTY.get(kind, 0)
    else:
        default = text == "true" if kind == "bool" else int(text, 0)
    name = _snake_case(definition["name"])
    return _Field(name, kind, is_array, nullable, definition.get("tag"), default, members)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _encode(field: _Field, value: Any) -> bytes:
    if not field.is_array:
        return _encode_item(field, value)
    items = b"".join(_encode_item(field, item) for item in value or ())
    return _length(field, "i", value) + items


def _encode_item(field: _Field, value: Any) -> bytes:
    if field.kind in _FIXED:
        return struct.pack(">" + _FIXED[field.kind], value)
    if field.members.names:
        return field.members.encode(value)
    data = value.encode() if isinstance(value, str) else value
    return _length(field, "h" if field.kind == "string" else "i", data) + (data or b"")


def _length(field: _Field, width: str, value: Any) -> bytes:
    length = -1 if value is None else len(value)
    return varint(length + 1) if field.members.flexible else struct.pack(">" + width, length)


def _decode(field: _Field, stream: io.BytesIO) -> Any:
    if not field.is_array:
        return _decode_item(field, stream)
    count = _read_length(field, "i", stream)
    return None if count is None else [_decode_item(field, stream) for _ in range(count)]


def _decode_item(field: _Field, stream: io.BytesIO) -> Any:
    if field.kind in _FIXED:
        return _unpack(_FIXED[field.kind], stream)
    if field.members.names:
        is_null = field.nullable and not field.is_array and _unpack("b", stream) < 0
        return None if is_null else field.members.decode(stream)
    length = _read_length(field, "h" if field.kind == "string" else "i", stream)
    if length is None:
        return None
    data = _read(stream, length)
    return data.decode() if field.kind == "string" else data


def _read_length(field: _Field, width: str, stream: io.BytesIO) -> int | None:
    length: int = _read_varint(stream) - 1 if field.members.flexible else _unpack(width, stream)
    if length < 0 and not field.nullable:
        raise ValueError(f"{field.name} may not be null")
    return None if length < 0 else length


def _read_varint(stream: io.BytesIO) -> int:
    (byte,) = _read(stream, 1)
    return byte if byte < 0x80 else (byte - 0x80) + 0x80 * _read_varint(stream)


def _unpack(code: str, stream: io.BytesIO) -> Any:
    return struct.unpack(">" + code, _read(stream, struct.calcsize(">" + code)))[0]


def _read(stream: io.BytesIO, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ValueError("the message ends too early")
    return data
