"""Operators that rearrange elements without reading them."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.operator import NO_FLOATS, Operator
from mslite.ir.parts import Span
from mslite.ir.types import (
    Array,
    OperandError,
    TensorType,
    broadcast_shapes,
    require,
    require_axis,
)

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term

# Exporters write "to the end" as the largest int32 or int64.
_OPEN_END = 2**31 - 1


def listed_sizes(vector: TensorType) -> list[Dim | None]:
    """The elements of a shape operand."""
    require(
        vector.dtype == DType.INT64 and vector.rank == 1 and vector.is_trackable,
        "a list of sizes must be a short int64 vector whose length is known at conversion",
    )
    return list(vector.elements())


class Shape(Operator, opcode=2):
    """The sizes of `x`, as an int64 vector."""

    no_gradient = NO_FLOATS

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(DType.INT64, (x.rank,), x.shape)

    def reference(self, x: Array) -> Array:
        return np.array(x.shape, np.int64)


class Reshape(Operator, opcode=3):
    """The same elements in another shape. One size may be -1: whatever is left."""

    shape_operands = (1,)

    def infer(self, x: TensorType, shape: TensorType) -> TensorType:
        listed = listed_sizes(shape)
        require(listed.count(-1) <= 1, "only one size can be -1")
        require(all(n >= -1 for n in listed if isinstance(n, int)), "a size is negative")
        known = [n for n in listed if n is not None and n != -1]
        rest = dims.product(known)
        if len(listed) - len(known) == 1 and rest != 0:
            sizes = [x.size // rest if n is None or n == -1 else n for n in listed]
        else:
            sizes = [dims.unknown() if n is None or n == -1 else n for n in listed]
        result = x.with_shape(sizes)
        require(dims.may_equal(result.size, x.size), f"the elements do not fill the shape {listed}")
        if x.contents is not None and result.is_trackable:
            return result.holding(x.elements())
        return result

    def reference(self, x: Array, shape: Array) -> Array:
        return x.reshape(shape.tolist())

    def gradient(self, dy: Term, y: Term, x: Term, shape: Term) -> Gradients:
        return dy.conform(*x.shape)

    def batched(self, examples: Dim, x: Term, shape: Term) -> Term:
        if None in listed_sizes(shape.value.type):
            return x.apply(self, shape.preceded_by(examples))
        # A batch without examples could not tell what -1 stands for.
        each = self.infer(x.value.type.with_shape(x.shape[1:]), shape.value.type)
        return x.conform(examples, *each.shape)


class Transpose(Operator, opcode=4):
    """Axis `i` of the result is axis `order[i]` of `x`."""

    order: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        require(sorted(self.order) == list(range(x.rank)), f"{self.order} does not order its axes")
        result = x.with_shape([x.shape[axis] for axis in self.order])
        return result if x.contents is None else result.holding(self.reference(x.elements()))

    def reference(self, x: Array) -> Array:
        return x.transpose(self.order)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy.transpose(*np.argsort(self.order))

    def batched(self, examples: Dim, x: Term) -> Term:
        return x.transpose(0, *(axis + 1 for axis in self.order))


class Expand(Operator, opcode=5):
    """`x` broadcast against a shape."""

    shape_operands = (1,)
    broadcasts = True

    def infer(self, x: TensorType, shape: TensorType) -> TensorType:
        sizes = tuple(dims.unknown() if n is None else n for n in listed_sizes(shape))
        require(all(n >= 0 for n in sizes if isinstance(n, int)), "a size is negative")
        merged = list(broadcast_shapes(x.shape, sizes))
        for axis, listed in enumerate(listed_sizes(shape), len(merged) - len(sizes)):
            if listed is None and not isinstance(merged[axis], int):
                merged[axis] = dims.unknown()  # Only the result can tell this size.
        result = x.with_shape(merged)
        if x.contents is not None and result.is_trackable:
            return result.holding(np.broadcast_to(x.elements(), result.elements().shape))
        return result

    def reference(self, x: Array, shape: Array) -> Array:
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.tolist())))

    def gradient(self, dy: Term, y: Term, x: Term, shape: Term) -> Gradients:
        return dy

    def batched(self, examples: Dim, x: Term, shape: Term) -> Term:
        listed = len(listed_sizes(shape.value.type))
        rank = max(x.rank, listed + 1)
        return x.widened(rank).apply(self, shape.preceded_by(*[1] * (rank - listed)))


class Slice(Operator, opcode=6):
    """`x[start:stop:step]` along each of `axes`. Negative bounds count from the end; all clamp."""

    axes: tuple[int, ...]
    shape_operands = (1, 2, 3)

    def infer(
        self, x: TensorType, starts: TensorType, stops: TensorType, steps: TensorType
    ) -> TensorType:
        bounds = [listed_sizes(vector) for vector in (starts, stops, steps)]
        require(
            {len(listed) for listed in bounds} == {len(self.axes)} == {len(set(self.axes))},
            "every axis needs one start, one end and one step",
        )
        sizes = list(x.shape)
        for axis, start, stop, step in zip(self.axes, *bounds, strict=True):
            require_axis(axis, x)
            require(step != 0, "a step is 0")
            sizes[axis] = _slice_length(sizes[axis], start, stop, step)
        result = x.with_shape(sizes)
        is_static = all(isinstance(bound, int) for listed in bounds for bound in listed)
        if is_static and x.contents is not None and result.is_trackable:
            return result.holding(self.reference(x.elements(), *map(np.array, bounds)))
        return result

    def reference(self, x: Array, starts: Array, stops: Array, steps: Array) -> Array:
        for axis, *bounds in zip(self.axes, starts, stops, steps, strict=True):
            taken = slice_range(x.shape[axis], *map(int, bounds))
            cut = slice(taken.start, None if taken.stop < 0 else taken.stop, taken.step)
            x = x[(slice(None),) * axis + (cut if taken else slice(0),)]
        return x.copy()

    def gradient(
        self, dy: Term, y: Term, x: Term, starts: Term, stops: Term, steps: Term
    ) -> Gradients:
        bounds = (vector.value.type.elements() for vector in (starts, steps))
        for at, (axis, start, step) in enumerate(zip(self.axes, *bounds, strict=True)):
            size = x.shape[axis]
            first = _clamped(start, size)
            if step == 1 and first is not None:
                stop = first + dy.shape[axis]
                if at == len(self.axes) - 1 and isinstance(first, int) and isinstance(stop, int):
                    return Span(dy, axis, first, stop)
                dy = dy.pad(axis, first, size - stop)
            else:
                own = (vector.slice(0, at, at + 1) for vector in (starts, stops, steps))
                dy = dy.put(x.positions(size).apply(Slice(axes=(0,)), *own), axis, size)
        return dy

    def batched(self, examples: Dim, x: Term, *bounds: Term) -> Term:
        return x.apply(Slice(axes=tuple(axis + 1 for axis in self.axes)), *bounds)


def slice_range(size: int, start: int, stop: int, step: int) -> range:
    start, stop = (bound + size if bound < 0 else bound for bound in (start, stop))
    if step > 0:
        return range(min(max(start, 0), size), min(max(stop, 0), size), step)
    return range(min(max(start, 0), size - 1), min(max(stop, -1), size - 1), step)


def _clamped(bound: Dim | None, size: Dim) -> Dim | None:
    """Where the bound of a forward slice lies, if that is known."""
    if isinstance(bound, int) and abs(bound) >= _OPEN_END:
        return size if bound > 0 else 0
    if isinstance(bound, int) and bound <= 0:
        return bound and dims.maximum(size + bound, 0)
    return dims.minimum(bound, size) if bound and dims.is_nonnegative(bound) else None


def _slice_length(size: Dim, start: Dim | None, stop: Dim | None, step: Dim | None) -> Dim:
    if not isinstance(step, int):
        return dims.unknown()
    if isinstance(size, int) and isinstance(start, int) and isinstance(stop, int):
        return len(slice_range(size, start, stop, step))
    first, last = _clamped(start, size), _clamped(stop, size)
    if first is None or last is None or not 0 < step < _OPEN_END:
        return dims.unknown()
    span = last if first == 0 else dims.maximum(last - first, 0)
    return (span + step - 1) // step


class Concat(Operator, opcode=7):
    """The inputs joined along `axis`."""

    axis: int

    def infer(self, first: TensorType, *others: TensorType) -> TensorType:
        require_axis(self.axis, first)
        sizes = list(first.shape)
        for other in others:
            require(other.dtype == first.dtype, "the inputs differ in type")
            require(other.rank == first.rank, "the inputs differ in rank")
            for axis, size in enumerate(other.shape):
                if axis == self.axis:
                    sizes[axis] += size
                elif not dims.may_equal(size, sizes[axis]):
                    raise OperandError(f"the inputs differ along axis {axis}")
                elif isinstance(size, int):
                    sizes[axis] = size
        result, parts = first.with_shape(sizes), (first, *others)
        if result.is_trackable and all(part.is_trackable for part in parts):
            return result.holding(self.reference(*(part.elements() for part in parts)))
        return result

    def reference(self, first: Array, *others: Array) -> Array:
        return np.concatenate([first, *others], self.axis)

    def gradient(self, dy: Term, y: Term, *parts: Term) -> Gradients:
        edges = itertools.accumulate((part.shape[self.axis] for part in parts), initial=0)
        return tuple(dy.slice(self.axis, *bounds) for bounds in itertools.pairwise(edges))

    def batched(self, examples: Dim, *parts: Term) -> Term:
        first, *others = (part.for_each(examples) for part in parts)
        return first.apply(Concat(axis=self.axis + 1), *others)


class Pad(Operator, opcode=8):
    """`x` surrounded by `fill`. `pads` lists each axis's start, then each end; negatives crop."""

    shape_operands = (1,)

    def infer(self, x: TensorType, pads: TensorType, fill: TensorType) -> TensorType:
        listed = listed_sizes(pads)
        require(len(listed) == 2 * x.rank, "every axis needs two amounts of padding")
        require(fill.dtype == x.dtype and fill.size == 1, "the fill is not one element of its type")
        sizes = [
            dims.unknown() if before is None or after is None else size + before + after
            for size, before, after in zip(x.shape, listed[: x.rank], listed[x.rank :], strict=True)
        ]
        require(all(n >= 0 for n in sizes if isinstance(n, int)), "it crops more than there is")
        return x.with_shape(sizes)

    def reference(self, x: Array, pads: Array, fill: Array) -> Array:
        amounts = pads.reshape(2, -1).T
        if (amounts.sum(1) + x.shape < 0).any():
            raise ValueError("it crops more than there is")
        padded = np.pad(x, amounts.clip(0), constant_values=fill.ravel()[0]) if x.ndim else x
        cuts = zip((-amounts).clip(0), padded.shape, strict=True)
        return padded[tuple(slice(before, size - after) for (before, after), size in cuts)]

    def gradient(self, dy: Term, y: Term, x: Term, pads: Term, fill: Term) -> Gradients:
        is_fill = x.like(0).expand(*x.shape).apply(self, pads, 1)
        return dy.apply(self, -pads, 0), None, (dy * is_fill).sum(*range(x.rank))

    def batched(self, examples: Dim, x: Term, pads: Term, fill: Term) -> Term:
        before, after = (pads.slice(0, at, at + x.rank - 1) for at in (0, x.rank - 1))
        amounts = before.preceded_by(0).apply(Concat(axis=0), after.preceded_by(0))
        if fill.is_shared:
            return x.apply(self, amounts, fill)
        is_inside = x.like(1).expand(1, *x.shape[1:]).apply(self, amounts, 0).equals(1)
        return x.apply(self, amounts, 0).where(is_inside, fill.conform(examples).along(0, x.rank))
