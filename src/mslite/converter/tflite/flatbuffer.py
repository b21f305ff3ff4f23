"""Reads tables from a flatbuffer that may be damaged or hostile."""

import struct
from typing import Any

import numpy as np
from flatbuffers import flexbuffers, number_types, table

from mslite.errors import Error
from mslite.ir.types import Array

# What reading or converting nonsense raises.
MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, struct.error)
_SCALARS = {
    "b": number_types.Int8Flags,
    "i": number_types.Int32Flags,
    "q": number_types.Int64Flags,
    "f": number_types.Float32Flags,
}
# Offsets can share their target, so a small file could describe any amount of data.
MAX_GROWTH, MAX_EXTRA_BYTES = 64, 1 << 24
_TABLE_BYTES = 256


class Budget:
    """The memory that reading a file may still take."""

    def __init__(self, file_bytes: int) -> None:
        self._left_bytes = MAX_GROWTH * file_bytes + MAX_EXTRA_BYTES

    def spend(self, count: int) -> None:
        self._left_bytes -= count
        if self._left_bytes < 0:
            raise Error(f"the model expands to more than {MAX_GROWTH} times the size of its file")


class Table:
    """Fields go by their slot. An absent one reads as its default, or as empty."""

    def __init__(self, content: bytes, position: int, budget: Budget) -> None:
        budget.spend(_TABLE_BYTES)
        self.content, self.budget, self._table = content, budget, table.Table(content, position)

    @staticmethod
    def root(content: bytes) -> "Table":
        return Table(content, int.from_bytes(content[:4], "little"), Budget(len(content)))

    def scalar(self, slot: int, kind: str = "i", default: float = 0) -> Any:
        offset = self._offset(slot)
        return self._table.Get(_SCALARS[kind], self._table.Pos + offset) if offset else default

    def array(self, slot: int, dtype: str) -> Array:
        """A view of the file."""
        offset = self._offset(slot)
        if not offset:
            return np.empty(0, dtype)
        count, start = self._table.VectorLen(offset), self._table.Vector(offset)
        return np.frombuffer(self.content, dtype, count, start)

    def integers(self, slot: int) -> list[int]:
        array = self.array(slot, "<i4")
        self.budget.spend(8 * array.size)
        return list(array.tolist())

    def text(self, slot: int) -> str:
        array = self.array(slot, "u1")
        self.budget.spend(array.size)
        # Names end at a null byte, in LiteRT as in the C core.
        return array.tobytes().partition(b"\0")[0].decode(errors="replace")

    def table(self, slot: int) -> "Table | None":
        offset = self._offset(slot)
        return self._follow(self._table.Pos + offset) if offset else None

    def tables(self, slot: int) -> list["Table"]:
        count = self.array(slot, "<u4").size
        start = self._table.Vector(self._offset(slot)) if count else 0
        return [self._follow(start + 4 * index) for index in range(count)]

    def _offset(self, slot: int) -> int:
        return int(self._table.Offset(4 + 2 * slot))

    def _follow(self, position: int) -> "Table":
        return Table(self.content, self._table.Indirect(position), self.budget)


def read_flat_map(content: bytes, budget: Budget) -> dict[str, Any]:
    """The numbers, strings and lists of them in a FlexBuffers map. Nesting could be endless."""

    def plain(item: Any) -> Any:
        budget.spend(len(content))  # No string is longer.
        is_plain = item.IsBool or item.IsNumeric or item.IsString
        return item.Value if is_plain else None

    def read(item: Any) -> Any:
        if item.IsMap or not (item.IsVector or item.IsTypedVector):
            return plain(item)
        vector = item.AsVector if item.IsVector else item.AsTypedVector
        return [plain(vector[index]) for index in range(len(vector))]

    entries = flexbuffers.GetRoot(content).AsMap
    return {key.AsKey: read(entries[index]) for index, key in enumerate(entries.Keys)}
