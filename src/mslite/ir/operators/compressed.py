"""Weights in fewer bits, or without their zeros.

Each operator gives an ordinary float32 tensor to an ordinary product or `Gather`. A back end that
finds such a pair need never make that tensor.
"""

import math

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.operator import Operator
from mslite.ir.types import Array, TensorType, require

WORD_BITS = 32
GROUP_MULTIPLE = 16
_FACTOR_DTYPES = (DType.FLOAT16, DType.FLOAT32)


def pack_fields(fields: Array, bits: int) -> Array:
    """Each row of a matrix as uint32 words, filled from their lowest bits up, then with zeros."""
    padded = np.pad(fields, [(0, 0), (0, -fields.shape[1] % (WORD_BITS // bits))])
    if bits == 1:
        padded = np.packbits(padded, axis=1, bitorder="little")
    elif bits == 4:
        padded = padded[:, 0::2] & 15 | padded[:, 1::2] << 4
    return np.ascontiguousarray(padded).view(np.uint32)


def unpack_fields(words: Array, bits: int, count: int) -> Array:
    """The first `count` fields of each row: bool for 1 bit, int8 for 4 and 8, float16 for 16."""
    fields: Array = np.ascontiguousarray(words).view(np.float16 if bits == 16 else np.int8)
    if bits == 1:
        fields = np.unpackbits(fields.view(np.uint8), axis=1, bitorder="little").view(bool)
    elif bits == 4:
        fields = np.stack([fields << 4 >> 4, fields >> 4], 2).reshape(len(words), -1)
    return fields[:, :count]


class Compressed(Operator):
    """Float32 weights of `shape`, stored by rows: one for each index of the first axis."""

    shape: tuple[int, ...]
    no_gradient = "compressed weights are frozen"

    @property
    def depth(self) -> int:
        """The weights in a row."""
        return math.prod(self.shape[1:])

    def check_words(self, words: TensorType, bits: int) -> TensorType:
        require(len(self.shape) >= 2 and min(self.shape) > 0, "it needs two axes, and elements")
        self.check_rows(words, (DType.UINT32,), -(-self.depth * bits // WORD_BITS), "words")
        return TensorType(DType.FLOAT32, self.shape)

    def check_rows(
        self, x: TensorType | None, dtypes: tuple[DType, ...], count: int, role: str
    ) -> None:
        shape = self.shape[0], count
        require(
            x is None
            or (x.dtype in dtypes and x.rank == 2 and all(map(dims.may_equal, x.shape, shape))),
            f"the {role} are not {' or '.join(map(str, dtypes))} of shape {list(shape)}",
        )


class Widen(Compressed, opcode=80):
    """`(field - zero) * scale`, for the fields that `pack_fields` puts in `words`.

    A field is a signed integer of 4 or 8 `bits`, or a float16 of 16. `scales` and `zeros` are
    [rows, groups], with one element for each `group` neighbours in a row: a multiple of 16, or 0
    for the whole row. An omitted scale is 1, and an omitted zero 0.
    """

    bits: int
    group: int = 0

    @property
    def groups(self) -> int:
        return -(-self.depth // (self.group or self.depth))

    def infer(
        self, words: TensorType, scales: TensorType | None = None, zeros: TensorType | None = None
    ) -> TensorType:
        require(self.bits in (4, 8, 16), "a field has 4, 8 or 16 bits")
        require(self.group >= 0 == self.group % GROUP_MULTIPLE, "a group is a multiple of 16")
        result = self.check_words(words, self.bits)
        self.check_rows(scales, _FACTOR_DTYPES, self.groups, "scales")
        self.check_rows(zeros, _FACTOR_DTYPES, self.groups, "zeros")
        return result

    def reference(
        self, words: Array, scales: Array | None = None, zeros: Array | None = None
    ) -> Array:
        weights = unpack_fields(words, self.bits, self.depth).astype(np.float32)
        each = np.arange(self.depth) // self.group if self.group else [0]
        if zeros is not None:
            weights -= zeros.astype(np.float32)[:, each]
        if scales is not None:
            weights *= scales.astype(np.float32)[:, each]
        return weights.reshape(self.shape)


class Densify(Compressed, opcode=81):
    """Zeros, but for `values`, in order, where `mask` has a bit set (see `pack_fields`).

    The values are float32, float16 or int8. `scales`, [rows, 1], multiplies each row.
    """

    def infer(
        self, mask: TensorType, values: TensorType, scales: TensorType | None = None
    ) -> TensorType:
        result = self.check_words(mask, 1)
        require(
            values.dtype in (*_FACTOR_DTYPES, DType.INT8) and values.rank == 1,
            "the values are not a vector of float32, float16 or int8",
        )
        self.check_rows(scales, _FACTOR_DTYPES, 1, "scales")
        return result

    def reference(self, mask: Array, values: Array, scales: Array | None = None) -> Array:
        is_kept = unpack_fields(mask, 1, self.depth)
        if is_kept.sum() != values.size:
            raise ValueError("the mask does not have one bit for each value")
        weights = np.zeros(is_kept.shape, np.float32)
        weights[is_kept] = values
        if scales is not None:
            np.multiply(weights, scales.astype(np.float32), out=weights, where=is_kept)
        return weights.reshape(self.shape)
