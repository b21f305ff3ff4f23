"""A list that a loop has appended to, whose length is known only when the graph runs."""

from __future__ import annotations

from typing import Any

from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.terms import Term, join
from mslite.train.capture import effects
from mslite.train.core.context import current
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, term, wrap

_REMEDY = "only append to it, in every round, and pass it to ops.stack after the loop"


class Rows:
    def __init__(self, stacked: Tensor) -> None:
        self.stacked = stacked

    @staticmethod
    def row(items: list[Any]) -> Value:
        """What one round appends, stacked."""
        if not all(isinstance(x, Tensor) for x in items):
            raise UsageError("a loop that depends on a tensor can append only tensors to a list")
        if len({(x.dtype, x.shape) for x in items}) > 1:
            raise UsageError("the tensors in a list that a loop fills differ in shape or type")
        return join([term(x).reshape(1, *x.shape) for x in items], 0).value

    @staticmethod
    def after(earlier: list[Any], scanned: Value, rounds: Dim | None) -> Rows:
        trips, each, *shape = scanned.shape
        count = trips if rounds is None else rounds
        rows = Rows(wrap(Term(current(), scanned).conform(count * each, *shape)))
        if earlier:
            rows.stacked = _joined(wrap(Rows.row(earlier)), rows.stacked)
        made: Rows = effects.made(rows)
        return made

    def append(self, item: Any) -> None:
        effects.changing(self, "appending to a list")
        self.stacked = _joined(self.stacked, wrap(Rows.row([item])))

    def __getitem__(self, index: Any) -> Any:
        found = self.stacked[index]
        return Rows(found) if isinstance(index, slice) else found

    def __iter__(self) -> Any:
        raise UsageError("the length of this list depends on a tensor", _REMEDY)

    __bool__ = __len__ = __iter__


def append(held: list[Any], item: Any) -> None:
    """`held.append(item)`, which a round can do to a list that was made just outside its loop."""
    book = effects.ledger()
    appended = book.regions[-1].appended
    if appended is not None and id(held) in book.regions[-2].made:
        appended.setdefault(id(held), (held, []))[1].append(item)
        cause = "this list is filled by a loop that depends on a tensor"
        book.spoiled[id(held)] = held, cause, _REMEDY
    else:
        effects.changing(held, "appending to a list")
        effects.remember(held)
        held.append(item)


def _joined(first: Tensor, second: Tensor) -> Tensor:
    if first.dtype != second.dtype:
        raise UsageError("the tensors in a list that a loop fills differ in type")
    return wrap(join([term(first), term(second)], 0))
