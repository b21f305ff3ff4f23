"""Checksummed records of named tensors, for replay sets and self-checks. See docs/format.md."""

import math
import struct
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mslite._dtypes import MAX_RANK, DType
from mslite.ir.file.container import CHECKSUM_BYTES, checksum

MAGIC = b"MSLREPLY"
VERSION = 1
START = struct.Struct("<8sQ")
LENGTH = struct.Struct("<Q")
_FIELD = struct.Struct("<BBBxI")


class Part(IntEnum):
    NOTE = 0
    INPUT = 1
    OUTPUT = 2
    SCALE = 3


class Field(NamedTuple):
    part: Part
    name: str
    data: NDArray[Any]


def text_field(name: str, text: str | bytes) -> Field:
    content = text.encode(errors="replace") if isinstance(text, str) else text
    return Field(Part.NOTE, name, np.frombuffer(content, np.uint8))


def encode(fields: Iterable[Field]) -> bytes:
    pieces = []
    for part, name, data in fields:
        label = name.encode(errors="replace")
        pieces.append(_FIELD.pack(part, DType.of(data.dtype), data.ndim, len(label)))
        pieces.append(np.array(data.shape, "<i8").tobytes())
        for content in label, data.tobytes():
            pieces += content, bytes(-len(content) % 8)
    body = b"".join(pieces)
    return b"".join([LENGTH.pack(len(body)), body, checksum(np.frombuffer(body, np.uint8))])


def split(content: bytes) -> Iterator[bytes]:
    """The records of a whole file."""
    at = START.size
    while at + LENGTH.size <= len(content):
        start, at = at, at + LENGTH.size + LENGTH.unpack_from(content, at)[0] + CHECKSUM_BYTES
        yield content[start:at]


def decode(record: bytes) -> list[Field]:
    """Raises ValueError if it is damaged. The tensors are views of `record`."""
    body = np.frombuffer(record, np.uint8)[LENGTH.size : -CHECKSUM_BYTES]
    if len(body) % 8 or checksum(body) != record[-CHECKSUM_BYTES:]:
        raise ValueError("a checksum is wrong")
    fields, at = [], 0

    def take(count: int) -> NDArray[Any]:
        nonlocal at
        start, at = at, at + count + -count % 8
        if count < 0 or at > len(body):
            raise ValueError("a field is cut short")
        return body[start : start + count]

    while at < len(body):
        part, code, rank, name_bytes = _FIELD.unpack(take(_FIELD.size).tobytes())
        shape, dtype = take(8 * rank).view("<i8").tolist(), DType(code).numpy
        if rank > MAX_RANK or min(shape, default=0) < 0:
            raise ValueError("a shape is not valid")
        name = take(name_bytes).tobytes().decode(errors="replace")
        data = take(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)
        fields.append(Field(Part(part), name, data))
    return fields
