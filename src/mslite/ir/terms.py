"""Values with arithmetic operators, so that a long formula reads as it is printed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.operator import Operator


@dataclass(frozen=True, eq=False)
class Term:
    """Each operation adds a node. A plain number takes the type of the term beside it."""

    build: Builder
    value: Value

    def apply(self, op: Operator, *others: Term | float) -> Term:
        return Term(self.build, self.build(op, self.value, *(self.like(x).value for x in others)))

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

    def cast(self, dtype: DType) -> Term:
        return Term(self.build, self.build.cast(self.value, dtype))

    def reshape(self, *shape: Dim) -> Term:
        return Term(self.build, self.build.reshape(self.value, shape))

    def transpose(self, *order: int) -> Term:
        return Term(self.build, self.build.transpose(self.value, order))

    def along(self, axis: int, rank: int) -> Term:
        """A vector, lined up with one axis of a tensor."""
        return self.reshape(*self.value.shape, *[1] * (rank - 1 - axis))

    def take(self, indices: Term, axis: int = 0) -> Term:
        return self.apply(ops.Gather(axis=axis), indices)

    def slice(self, axis: int, start: Dim, stop: Dim) -> Term:
        bounds = (size_term(self.build, n) for n in (start, stop, 1))
        return self.apply(ops.Slice(axes=(axis,)), *bounds)

    def reduce(self, kind: ops.Reduction, *axes: int) -> Term:
        return Term(self.build, self.build.reduce(self.value, kind, axes))

    def count_up(self) -> Term:
        """The int64 vector 0, 1, ... with as many elements as this one number says."""
        return self.cast(DType.INT64).apply(ops.Iota())


def size_term(build: Builder, size: Dim | Value) -> Term:
    """A size as an int64 vector of one element."""
    if isinstance(size, Value):
        return Term(build, size).reshape(1).cast(DType.INT64)
    return Term(build, build.sizes([size]))


def total(terms: Iterable[Term]) -> Term:
    return reduce(Term.__add__, terms)


def join(terms: Sequence[Term], axis: int) -> Term:
    return terms[0].apply(ops.Concat(axis=axis), *terms[1:])
