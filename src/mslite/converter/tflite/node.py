"""A TFLite operation as its importer sees it, and the table of importers.

An importer that reads `node[i]` computes on real numbers, and the scope quantizes its float
results. One that moves elements, or computes in integers, reads `node.stored(i)`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from mslite._dtypes import DType
from mslite.converter.lowering.quantized import UNBOUNDED, Grid, Range
from mslite.converter.node_errors import NodeError
from mslite.converter.tflite.model import Operation
from mslite.converter.tflite.tensors import Tensor
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term

if TYPE_CHECKING:
    from mslite.converter.tflite.scope import Scope

Importer = Callable[[Builder, "TfliteNode"], Value | Sequence[Value]]
IMPORTERS: dict[str, Importer] = {}
F = TypeVar("F", bound=Importer)

# The fused activations, by their codes.
CLIPS: dict[int, Range] = {0: UNBOUNDED, 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}
_TANH = 4
_in_floats = ContextVar("in_floats", default=False)


@contextmanager
def layers_in_floats() -> Iterator[None]:
    """8-bit layers are imported as float ones between their grids, which a gradient can pass."""
    token = _in_floats.set(True)
    try:
        yield
    finally:
        _in_floats.reset(token)


def importer(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        IMPORTERS.update(dict.fromkeys(names, function))
        return function

    return register


class TfliteNode:
    def __init__(self, operation: Operation, scope: "Scope") -> None:
        self.operation, self.scope, self.build = operation, scope, scope.build
        self.name, self.options, self.outputs = operation.name, operation.options, operation.outputs
        self.input_count = len(operation.inputs)

    def has(self, index: int) -> bool:
        return index < self.input_count and self.operation.inputs[index] is not None

    def tensor(self, index: int) -> Tensor:
        tensor = self.operation.inputs[index] if index < self.input_count else None
        if tensor is None:
            raise NodeError(f"input {index} is missing")
        return tensor

    def stored(self, index: int) -> Value:
        return self.scope.stored(self.tensor(index))

    def __getitem__(self, index: int) -> Value:
        return self.scope.real(self.tensor(index))

    def optional(self, index: int) -> Value | None:
        return self[index] if self.has(index) else None

    def term(self, index: int) -> Term:
        return Term(self.build, self[index])

    def vector(self, index: int) -> Term:
        """An input of sizes or indices, flattened, as int64."""
        value = self.stored(index)
        return Term(self.build, value).reshape(value.type.size).cast(DType.INT64)

    def integers(self, index: int) -> list[int]:
        """As `vector`, for one that must be known at conversion."""
        known = self.stored(index).type.known_integers()
        if known is None:
            raise NodeError(f"input {index} must be a short list that is known at conversion")
        return known

    def byte_grids(self, *indices: int) -> list[Grid]:
        """The grids of these inputs and of the output, if all have 8 bits. Else nothing."""
        grids = [tensor.grid for tensor in (*map(self.tensor, indices), self.outputs[0])]
        narrow = [grid for grid in grids if grid and grid.dtype in ops.BYTE_DTYPES]
        return narrow if len(narrow) == len(grids) and not _in_floats.get() else []

    @property
    def clip(self) -> Range:
        """The fused activation of an integer operation."""
        if self.options["activation"] not in CLIPS:
            raise NodeError(f"the fused activation {self.options['activation']} is not supported")
        return CLIPS[self.options["activation"]]

    def activate(self, y: Term) -> Term:
        """`y` after the fused activation."""
        return y.apply(ops.Tanh()) if self.options["activation"] == _TANH else clip(y, self.clip)


def clip(x: Term, bounds: Range) -> Term:
    low, high = bounds
    x = x.at_least(low) if low > -math.inf else x
    return x.at_most(high) if high < math.inf else x


def without_axes(build: Builder, x: Value, axes: Sequence[int]) -> Value:
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return build(ops.Reshape(), x, build.sizes(kept))


def with_axis(build: Builder, x: Value, axis: int) -> Value:
    return build.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))
