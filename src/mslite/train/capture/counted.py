"""Sequences that a Loop node can walk: ranges, a tensor's rows, and enumerate and zip of those."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mslite.ir import dims
from mslite.ir.dims import Symbolic
from mslite.ir.terms import Term
from mslite.train.capture.numbers import Number, is_traced, kind_of
from mslite.train.capture.rows import Rows
from mslite.train.capture.subgraphs import ENDLESS
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, term, wrap


@dataclass(eq=False)
class Counted:
    """An iterator with `count` items, of which `taken` are gone."""

    count: Any
    item: Callable[[Any], Any]
    taken: int = 0

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if not isinstance(self.count, int):
            raise UsageError(
                "the length of this sequence is not known inside jit or export",
                "walk it with a for statement",
            )
        if self.taken >= self.count:
            raise StopIteration
        self.taken += 1
        return self.item(self.taken - 1)


def counted(x: Any) -> Counted | None:
    if isinstance(x, Rows):
        x = x.stacked
    if isinstance(x, range):
        return Counted(len(x), lambda i: x.start + i * x.step)
    if isinstance(x, Tensor) and x.ndim:
        return Counted(x.shape[0], lambda i: x[i] if isinstance(i, int) else _row(x, i))
    return x if isinstance(x, Counted) and not x.taken else None


def counted_range(*bounds: Any) -> Any:
    if not any(map(is_traced, bounds)) or len(bounds) > 3:
        return range(*bounds)
    if any(kind_of(x) is float or getattr(x, "size", 1) != 1 for x in bounds):
        raise UsageError("range takes whole numbers, one each", "cast the tensor to an integer")
    if len(bounds) == 1 and isinstance(bounds[0], Symbolic):
        return Counted(dims.maximum(bounds[0], 0), lambda i: i)
    given = [Number.of(x, int) if is_traced(x) else int(x) for x in bounds]
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    if isinstance(step, int) and step == 1:
        return Counted(_limited(stop - start, Term.at_least, 0), lambda i: start + i)
    count = _limited(-((start - stop) // step), Term.at_least, 0)
    return Counted(count, lambda i: start + i * step)


def counted_count(start: Any = 0, step: Any = 1) -> Any:
    if type(start) is type(step) is int:
        return Counted(ENDLESS, lambda i: start + i * step)
    return itertools.count(start, step)


def counted_enumerate(iterable: Any, start: Any = 0) -> Any:
    if not (inner := counted(iterable)):
        return enumerate(iterable, start)
    return Counted(inner.count, lambda i: (start + i, inner.item(i)))


def counted_reversed(sequence: Any) -> Any:
    if not (inner := counted(sequence)):
        return reversed(sequence)
    last = Number.of(inner.count - 1) if is_traced(inner.count) else inner.count - 1
    return Counted(inner.count, lambda i: inner.item(last - i))


def counted_zip(*iterables: Any, strict: bool = False) -> Any:
    parts = list(filter(None, map(counted, iterables)))
    if not parts or len(parts) < len(iterables) or len(set(map(id, parts))) < len(parts):
        return zip(*iterables, strict=strict)
    counts = [part.count for part in parts]
    if not any(isinstance(n, Tensor) for n in counts) and len(set(counts)) == 1:
        count = counts[0]
    elif strict:
        return zip(*iterables, strict=True)
    elif not any(map(is_traced, counts)):
        count = min(counts)
    else:
        count = counts[0]
        for other in counts[1:]:
            count = _limited(count, Term.at_most, other)
    return Counted(count, lambda i: tuple(part.item(i) for part in parts))


def _row(x: Tensor, index: Number) -> Tensor:
    return wrap(term(x).take(term(index)))


def _limited(x: Any, limit: Callable[[Term, Term], Term], bound: Any) -> Number:
    return Number.of(wrap(limit(term(Number.of(x)), term(Number.of(bound)))))
