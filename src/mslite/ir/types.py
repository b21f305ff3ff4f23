"""What is known of a tensor before the model runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.dims import Dim

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[Dim, ...]

# Shape arithmetic works on short lists; anything longer is data.
MAX_TRACKED_ELEMENTS = 32
TRACKED_DTYPES = (DType.INT64, DType.INT32, DType.BOOL)


class OperandError(Exception):
    """An operator's inputs do not fit it. The builder adds the node's name."""


@dataclass(frozen=True)
class TensorType:
    """`contents` lists the elements of a small integer tensor, with None for an unknown one."""

    dtype: DType
    shape: Shape
    contents: tuple[Dim | None, ...] | None = None

    @staticmethod
    def of(array: Array) -> TensorType:
        bare = TensorType(DType.of(array.dtype), array.shape)
        return bare.holding(array.astype(np.int64)) if bare.is_trackable else bare

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return dims.product(self.shape)

    @property
    def is_trackable(self) -> bool:
        small = all(isinstance(n, int) and n <= MAX_TRACKED_ELEMENTS for n in self.shape)
        return small and self.dtype in TRACKED_DTYPES and self.size in range(MAX_TRACKED_ELEMENTS)

    def elements(self) -> Array:
        """The contents of a trackable tensor as an object array, for NumPy to move about."""
        array = np.full([n for n in self.shape if isinstance(n, int)], None, object)
        if self.contents:
            array.flat[:] = self.contents
        return array

    def holding(self, elements: Array) -> TensorType:
        return TensorType(self.dtype, self.shape, tuple(np.ravel(elements).tolist()))

    def known_integers(self) -> list[int] | None:
        if self.contents is None:
            return None
        known = [element for element in self.contents if isinstance(element, int)]
        return known if len(known) == len(self.contents) else None

    def with_shape(self, shape: Sequence[Dim]) -> TensorType:
        return TensorType(self.dtype, tuple(shape))

    def detached(self) -> TensorType:
        """This type as another graph sees it: static sizes stay, the others are new unknowns."""
        return self.with_shape([n if isinstance(n, int) else dims.unknown() for n in self.shape])

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


def require(condition: object, cause: str) -> None:
    if not condition:
        raise OperandError(cause)


def require_axis(axis: int, x: TensorType) -> None:
    require(0 <= axis < x.rank, f"axis {axis} does not exist in {x.rank} dimensions")


def broadcast_shapes(*shapes: Shape) -> Shape:
    result: list[Dim] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            merged = dims.broadcast(result[axis], size)
            if merged is None:
                raise OperandError(f"sizes {result[axis]} and {size} do not broadcast")
            result[axis] = merged
    return tuple(result)
