"""Builds record batches, sound or faulty, and reads the headers of fetched ones."""

import functools
import gzip
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from harness.messages import varint

# In the order of their numbers in a batch's attributes.
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")

_HEADER = struct.Struct(">qiibIhiqqqhii")
_LENGTH_COUNTS_FROM = 12
_CHECKSUM_COVERS_FROM = 21


class Batch(NamedTuple):
    base_offset: int = 0
    length: int = 0
    leader_epoch: int = -1
    magic: int = 2
    checksum: int = 0
    attributes: int = 0
    last_offset_delta: int = 0
    first_timestamp: int = 0
    max_timestamp: int = 0
    producer_id: int = -1
    producer_epoch: int = -1
    first_sequence: int = -1
    record_count: int = 0
    payload: bytes = b""
    """The records, still compressed."""

    @property
    def next_offset(self) -> int:
        return self.base_offset + self.last_offset_delta + 1

    @property
    def codec(self) -> str:
        return CODECS[self.attributes & 0b111]

    def sealed(self) -> "Batch":
        """With the right length and checksum."""
        data = bytes(self)
        length = len(data) - _LENGTH_COUNTS_FROM
        return self._replace(length=length, checksum=_crc32c(data[_CHECKSUM_COVERS_FROM:]))

    def __bytes__(self) -> bytes:
        return _HEADER.pack(*self[:-1]) + self.payload


def record(
    index: int,
    key: bytes | None = b"key",
    value: bytes | None = b"value",
    headers: Sequence[tuple[str, bytes]] = (),
) -> bytes:
    """A record `index` offsets into its batch, and ten times as many milliseconds."""
    body = b"\0" + _signed(10 * index) + _signed(index) + _sized(key) + _sized(value)
    body += _signed(len(headers))
    body += b"".join(_sized(name.encode()) + _sized(data) for name, data in headers)
    return _sized(body)


def build(records: Sequence[bytes], timestamp: int, codec: str = "none", **header: Any) -> bytes:
    """`header` overrides fields, to name a producer or to make the batch a faulty one."""
    batch = Batch(
        attributes=CODECS.index(codec),
        last_offset_delta=len(records) - 1,
        first_timestamp=timestamp,
        max_timestamp=timestamp + 10 * (len(records) - 1),
        record_count=len(records),
        payload=_compress(b"".join(records), codec),
    )
    return bytes(batch._replace(**header).sealed()._replace(**header))


def split(data: bytes) -> list[Batch]:
    """The whole batches. A Fetch response may end with part of another."""
    batches = []
    start = 0
    while start + _HEADER.size <= len(data):
        batch = Batch(*_HEADER.unpack_from(data, start))
        end = start + _LENGTH_COUNTS_FROM + batch.length
        if end > len(data):
            break
        batches.append(batch._replace(payload=data[start + _HEADER.size : end]))
        start = end
    return batches


def _compress(data: bytes, codec: str) -> bytes:
    if codec == "zstd":
        # The standard library lacks zstd. This is a frame of one segment, in one stored block.
        frame_header = b"\x28\xb5\x2f\xfd\xa0" + len(data).to_bytes(4, "little")
        return frame_header + (len(data) << 3 | 1).to_bytes(3, "little") + data
    return {"none": data, "gzip": gzip.compress(data, mtime=0)}[codec]


def _signed(number: int) -> bytes:
    return varint(number << 1 ^ number >> 63)


def _sized(data: bytes | None) -> bytes:
    return _signed(-1) if data is None else _signed(len(data)) + data


def _crc32c(data: bytes) -> int:
    checksum = 0xFFFFFFFF
    for byte in data:
        checksum = checksum >> 8 ^ _remainder(checksum & 0xFF ^ byte)
    return checksum ^ 0xFFFFFFFF


@functools.cache
def _remainder(byte: int) -> int:
    for _ in range(8):
        byte = byte >> 1 ^ (0x82F63B78 if byte & 1 else 0)
    return byte
