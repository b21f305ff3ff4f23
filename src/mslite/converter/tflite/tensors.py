"""A TFLite tensor: its type, its quantization and its stored elements."""

import math
from functools import cached_property

import numpy as np

from mslite._dtypes import MAX_RANK, DType
from mslite.converter.lowering.quantized import Grid
from mslite.converter.tflite.flatbuffer import Table
from mslite.converter.tflite.schema import DTYPES, TYPE_NAMES
from mslite.errors import Error
from mslite.ir.types import Array

_WIDENED = {"INT4": DType.INT8, "INT2": DType.INT8, "UINT4": DType.UINT8, "BFLOAT16": DType.FLOAT32}
_PACKED_BITS = {"INT4": 4, "INT2": 2, "UINT4": 4}
_SPARSE_INDEX_TYPES = {1: "<i4", 2: "<u2", 3: "u1"}


def buffer_content(buffer: Table) -> Array:
    """A large model keeps its buffers after the flatbuffer, at an offset."""
    offset, size = buffer.scalar(1, "q"), buffer.scalar(2, "q")
    if offset > 1:
        return np.frombuffer(buffer.content, np.uint8, max(size, 0), offset)
    return buffer.array(0, "u1")


class Tensor:
    """`scales` and `zeros` are empty, one element, or one for each index along `axis`."""

    def __init__(self, table: Table, buffers: list[Array]) -> None:
        self.name, self.shape = table.text(3), table.integers(0)
        self.shape_signature = table.integers(7) or self.shape
        self.type_name = TYPE_NAMES.get(table.scalar(1, "b"), "unknown")
        self.is_variable = bool(table.scalar(5, "b"))
        self._table, self._quantization = table, table.table(4)
        self._content = buffers[table.scalar(2)] if table.scalar(2) else np.empty(0, np.uint8)
        self.scales, self.zeros, self.axis = np.empty(0, np.float32), np.empty(0, np.int64), 0
        if self._quantization:
            self.scales = self._quantization.array(2, "<f4")
            self.zeros, self.axis = self._quantization.array(3, "<i8"), self._quantization.scalar(6)

    @property
    def dtype(self) -> DType:
        dtype = DTYPES.get(self.type_name) or _WIDENED.get(self.type_name)
        if dtype is None:
            raise Error(f"the type {self.type_name} of the tensor '{self.name}' is not supported")
        return dtype

    @property
    def computed_dtype(self) -> DType:
        return DType.FLOAT32 if self.dtype == DType.FLOAT16 else self.dtype

    @property
    def is_constant(self) -> bool:
        if self._table.scalar(10):
            raise Error(f"the tensor '{self.name}' lies in another file, which is not supported")
        return bool(self._content.size) or 0 in self.shape

    @cached_property
    def is_quantized(self) -> bool:
        if self._quantization and self._quantization.scalar(4, "b"):
            raise Error(f"'{self.name}' has blockwise or custom quantization: it is not supported")
        return self.dtype.is_integer and bool(self.scales.any())

    @cached_property
    def grid(self) -> Grid | None:
        """The quantization of a narrow tensor, if all of its elements share it."""
        if not self.is_quantized or self.scales.size > 1 or self.dtype.numpy.itemsize > 2:
            return None
        return Grid(self.dtype, float(self.scales[0]), int(self.zeros[:1].sum()))

    @cached_property
    def stored(self) -> Array:
        if len(self.shape) > MAX_RANK or min(self.shape, default=0) < 0:
            raise Error(f"the tensor '{self.name}' has the shape {self.shape}, which is not valid")
        size, sparsity = math.prod(self.shape), self._table.table(6)
        self._table.budget.spend(max(size * self.dtype.numpy.itemsize, self._content.size))
        elements = self._elements()
        if sparsity:
            return _densify(elements, self.shape, sparsity)
        if elements.size < size:
            raise Error(f"the tensor '{self.name}' has fewer elements than its shape")
        return elements[:size].reshape(self.shape)

    def dequantize(self, stored: Array) -> Array:
        self._table.budget.spend(4 * stored.size)
        # Converters give a bias the axis of its weights, which it does not have.
        is_along = [axis == self.axis or stored.ndim == 1 for axis in range(stored.ndim)]
        along = [-1 if flag else 1 for flag in is_along]
        zeros = self.zeros.reshape(along) if self.zeros.any() else 0
        steps = (stored - np.asarray(zeros, np.int64)).astype(np.float32)
        return np.reshape(steps * self.scales.reshape(along), stored.shape)

    def _elements(self) -> Array:
        if self.type_name in _PACKED_BITS:
            # The first element is in the lowest bits. Shifting down from the top extends the sign.
            bits = _PACKED_BITS[self.type_name]
            at_top = self._content[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
            return np.ravel(at_top.view(self.dtype.numpy) >> (8 - bits))
        if self.type_name == "BFLOAT16":
            return np.asarray(self._content.view("<u2").astype(np.uint32) << 16).view(np.float32)
        stored_dtype = np.uint8 if self.dtype == DType.BOOL else self.dtype.numpy
        return self._content.view(stored_dtype).astype(self.computed_dtype.numpy)


def _densify(elements: Array, shape: list[int], sparsity: Table) -> Array:
    """Each level is an axis of the grid of blocks, or of a block: dense, or in compressed rows."""
    order, blocked, levels = sparsity.integers(0), sparsity.integers(1), sparsity.tables(2)
    rank = len(shape)
    if len(levels) != rank + len(blocked) or sorted(order) != list(range(len(levels))):
        raise ValueError("the levels of a sparse tensor do not match its axes")
    steps = [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    steps += [steps[axis] for axis in blocked]
    for index, axis in enumerate(blocked):
        steps[axis] *= levels[order.index(rank + index)].scalar(1)
    offsets = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.scalar(0, "b"):
            counts, indices = np.diff(_sparse_indices(level, 2)), _sparse_indices(level, 4)
            if counts.sum() != indices.size:
                raise ValueError("the rows of a sparse tensor do not match its indices")
            offsets = np.repeat(offsets, counts) + indices * steps[axis]
        else:
            sparsity.budget.spend(8 * (offsets.size + 1) * abs(level.scalar(1)))
            offsets = np.add.outer(offsets, np.arange(level.scalar(1)) * steps[axis]).ravel()
    dense = np.zeros(math.prod(shape), elements.dtype)
    dense[offsets] = elements[: offsets.size]
    return dense.reshape(shape)


def _sparse_indices(level: Table, type_slot: int) -> Array:
    vector = level.table(type_slot + 1)
    if vector is None:
        raise ValueError("a sparse tensor lacks its indices")
    indices = vector.array(0, _SPARSE_INDEX_TYPES[level.scalar(type_slot, "b")])
    level.budget.spend(8 * indices.size)
    return indices.astype(np.int64)
