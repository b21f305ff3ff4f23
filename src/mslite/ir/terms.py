"""Values with arithmetic operators, so that a long formula reads as it is printed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim, product
from mslite.ir.graph import Value
from mslite.ir.operator import Operator
from mslite.ir.parts import Span, Taken
from mslite.ir.types import Shape, TensorType


@dataclass(frozen=True, eq=False)
class Term:
    """Each operation adds a node. A plain number takes the type of the term beside it."""

    build: Builder
    value: Value

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def rank(self) -> int:
        return self.value.rank

    @property
    def size(self) -> Dim:
        return self.value.type.size

    def apply(self, op: Operator, *others: Term | float | None) -> Term:
        operands = (None if x is None else self.like(x).value for x in others)
        return Term(self.build, self.build(op, self.value, *operands))

    def inside(self, build: Builder) -> Term:
        """This term, for use in a graph inside its own."""
        return Term(build, self.value)

    def like(self, other: Term | float) -> Term:
        if isinstance(other, Term):
            return other
        return Term(self.build, self.build.constant(other, self.value.dtype))

    def __add__(self, other: Term | float) -> Term:
        return self.apply(ops.Add(), other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply(ops.Sub(), other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __mul__(self, other: Term | float) -> Term:
        return self.apply(ops.Mul(), other)

    def __truediv__(self, other: Term | float) -> Term:
        """Integers are truncated toward zero."""
        return self.apply(ops.Div(), other)

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __mod__(self, other: Term | float) -> Term:
        """The remainder has the sign of the dividend."""
        return self.apply(ops.Rem(), other)

    def __neg__(self) -> Term:
        return self * -1

    def __abs__(self) -> Term:
        return self.apply(ops.Abs())

    def __lt__(self, other: Term | float) -> Term:
        return self.apply(ops.Less(), other)

    def __le__(self, other: Term | float) -> Term:
        return self.apply(ops.LessEqual(), other)

    def __gt__(self, other: Term | float) -> Term:
        return self.like(other) < self

    def __ge__(self, other: Term | float) -> Term:
        return self.like(other) <= self

    def __and__(self, other: Term) -> Term:
        return self.apply(ops.And(), other)

    __radd__ = __add__
    __rmul__ = __mul__

    def equals(self, other: Term | float) -> Term:
        return self.apply(ops.Equal(), other)

    def floor(self) -> Term:
        return self.apply(ops.Floor())

    def ceil(self) -> Term:
        return -(-self).floor()

    def at_least(self, low: Term | float) -> Term:
        return self.apply(ops.Max(), low)

    def at_most(self, high: Term | float) -> Term:
        return self.apply(ops.Min(), high)

    def clip(self, low: Term | float, high: Term | float) -> Term:
        return self.at_least(low).at_most(high)

    def within(self, low: Term | float, high: Term | float) -> Term:
        return (self >= low) & (self <= high)

    def where(self, condition: Term, otherwise: Term | float) -> Term:
        """This term where the condition holds."""
        return condition.apply(ops.Where(), self, self.like(otherwise))

    def unless(self, condition: Term) -> Term:
        """This term, but zero where the condition holds."""
        return self.like(0).where(condition, self)

    def cast(self, dtype: DType) -> Term:
        return Term(self.build, self.build.cast(self.value, dtype))

    def reshape(self, *shape: Dim) -> Term:
        return Term(self.build, self.build.reshape(self.value, shape))

    def conform(self, *shape: Dim) -> Term:
        """A reshape whose type has these very sizes, where inference would name them otherwise."""
        return self if self.shape == shape else self.apply(ops.Reshape(), self.sizes(*shape))

    def expand(self, *shape: Dim) -> Term:
        return self if self.shape == shape else self.apply(ops.Expand(), self.sizes(*shape))

    def transpose(self, *order: int) -> Term:
        return Term(self.build, self.build.transpose(self.value, order))

    def move(self, axis: int, to: int) -> Term:
        order = [other for other in range(self.rank) if other != axis]
        return self.transpose(*order[:to], axis, *order[to:])

    def along(self, axis: int, rank: int) -> Term:
        """A vector, lined up with one axis of a tensor."""
        return self.reshape(*self.value.shape, *[1] * (rank - 1 - axis))

    def take(self, indices: Term, axis: int = 0) -> Term:
        return self.apply(ops.Gather(axis=axis), indices)

    def put(self, indices: Term, axis: int, size: Dim) -> Term:
        """The transpose of `take`: these slices, added to zeros whose `axis` has `size`."""
        others = (*self.shape[:axis], *self.shape[axis + indices.rank :])
        rows = self.reshape(*others[:axis], indices.size, *others[axis:]).move(axis, 0)
        places = indices.cast(DType.INT64).reshape(indices.size)
        zeros = self.like(0).expand(size, *others)
        return zeros.apply(ops.Scatter(kind=ops.Update.ADD), places, rows).move(0, axis)

    def pad(self, axis: int, before: Dim, after: Dim) -> Term:
        if before == after == 0:
            return self
        amounts = [n if other == axis else 0 for n in (before, after) for other in range(self.rank)]
        return self.apply(ops.Pad(), self.sizes(*amounts), 0)

    def slice(self, axis: int, start: Dim, stop: Dim) -> Term:
        bounds = (size_term(self.build, n) for n in (start, stop, 1))
        return self.apply(ops.Slice(axes=(axis,)), *bounds)

    def reduce(self, kind: ops.Reduction, *axes: int) -> Term:
        return Term(self.build, self.build.reduce(self.value, kind, axes))

    def sum(self, *axes: int) -> Term:
        return self.reduce(ops.Reduction.SUM, *axes)

    def mean(self, *axes: int) -> Term:
        return self.reduce(ops.Reduction.MEAN, *axes)

    def sum_to(self, *shape: Dim) -> Term:
        """The transpose of broadcasting from `shape`."""
        wanted = (1,) * (self.rank - len(shape)) + shape
        x = self.reshape(*(1,) * (len(shape) - self.rank), *self.shape)
        x = x.sum(*(axis for axis, size in enumerate(wanted) if size == 1 != x.shape[axis]))
        for axis, size in enumerate(wanted):
            if not isinstance(size, int) and size != x.shape[axis]:
                # It was repeated if it turns out to be 1, and else this sums one row.
                before, after = x.shape[:axis], x.shape[axis + 1 :]
                rows = x.conform(product(before), x.shape[axis] // size, size * product(after))
                x = rows.sum(1).conform(*before, size, *after)
        return x.conform(*shape)

    @property
    def is_shared(self) -> bool:
        """Whether the first axis, that of a batch's examples, has one row for all of them."""
        return self.shape[0] == 1

    def only(self) -> Term:
        """The one row that the examples share."""
        return self.reshape(*self.shape[1:])

    def for_each(self, examples: Dim) -> Term:
        """A row for each example, even if they share one."""
        return self.expand(examples, *self.shape[1:])

    def widened(self, rank: int) -> Term:
        """Lined up with examples of more axes, as broadcasting would do to each."""
        if self.is_shared:
            return self
        return self.reshape(self.shape[0], *[1] * (rank - self.rank), *self.shape[1:])

    def merged(self, examples: Dim) -> Term:
        """The examples' first axes, end to end."""
        return self.for_each(examples).reshape(examples * self.shape[1], *self.shape[2:])

    def split(self, examples: Dim, each: Dim) -> Term:
        """The inverse of `merged`."""
        return self.conform(examples, each, *self.shape[1:])

    def among_merged(self, examples: Dim, each: Dim) -> Term:
        """Each example's indices of its `each` rows, as indices of the `merged` rows."""
        own, count, end = self.cast(DType.INT64), self.sizes(each), self.sizes(examples * each)
        starts = (self.positions(examples) * count).along(0, self.rank)
        places = starts + (own + count).where(own < 0, own)
        # An index that is out of range stays so, and does not reach another example.
        return places.where(own.within(-count, count - 1), end)

    def preceded_by(self, *sizes: Dim) -> Term:
        """This list of sizes, after some more."""
        return join([self.sizes(*sizes), self], 0)

    def sizes(self, *shape: Dim) -> Term:
        """An int64 vector of these sizes, in this term's graph."""
        return Term(self.build, self.build.sizes(shape))

    def positions(self, count: Dim) -> Term:
        """The int64 vector 0, 1, ... of `count` elements, in this term's graph."""
        return self.sizes(count).count_up()

    def count_up(self) -> Term:
        """The int64 vector 0, 1, ... with as many elements as this one number says."""
        return self.cast(DType.INT64).apply(ops.Iota())


Share: TypeAlias = Term | Taken | Span
Gradients: TypeAlias = Share | tuple[Share | None, ...] | None


def zeros(build: Builder, of: TensorType) -> Term:
    return Term(build, build.constant(0, of.dtype)).expand(*of.shape)


def size_term(build: Builder, size: Dim | Value) -> Term:
    """A size as an int64 vector of one element."""
    if isinstance(size, Value):
        return Term(build, size).reshape(1).cast(DType.INT64)
    return Term(build, build.sizes([size]))


def total(terms: Iterable[Term]) -> Term:
    return reduce(Term.__add__, terms)


def join(terms: Sequence[Term], axis: int) -> Term:
    return terms[0].apply(ops.Concat(axis=axis), *terms[1:]) if terms[1:] else terms[0]
