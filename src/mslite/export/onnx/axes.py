"""Lowers the reductions, scans and scatters that ONNX defines otherwise, or not at all."""

from mslite.export.onnx.lowering import lowers
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.terms import Term

# An axis of unknown size is taken to be shorter than 2**32.
_MOST_DOUBLINGS = 32


@lowers(ops.Reduce)
def reduce(op: ops.Reduce, x: Term) -> Term | None:
    if op.start == op.stop:
        return x
    if op.kind != ops.Reduction.MEAN or x.dtype.is_float:
        return None
    count = x.sizes(dims.product(x.shape[op.start : op.stop]))
    return (x.cast(count.dtype).sum(*range(op.start, op.stop)) / count).cast(x.dtype)


@lowers(ops.Cumulative)
def running_product(op: ops.Cumulative, x: Term) -> Term | None:
    """Each step doubles the run of factors that an element holds."""
    if not op.product:
        return None
    size = x.shape[op.axis]
    places = x.positions(size)
    last = x.sizes(size - 1)

    def earlier(y: Term, distance: int) -> Term:
        origin = places + distance if op.reverse else places - distance
        exists = origin.within(0, last)
        return y.take(origin.where(exists, 0), op.axis).where(exists.along(op.axis, x.rank), 1)

    y = earlier(x, 1) if op.exclusive else x
    for step in range((size - 1).bit_length() if isinstance(size, int) else _MOST_DOUBLINGS):
        y = y * earlier(y, 1 << step)
    return y.conform(*x.shape)


class ScatterRows(ops.Scatter):
    """A `Scatter` whose result does not depend on the order of its updates."""


@lowers(ops.Scatter)
def settle_repeated_rows(op: ops.Scatter, x: Term, indices: Term, updates: Term) -> Term | None:
    """ONNX does not say which of two replacements wins, so both become the last."""
    if isinstance(op, ScatterRows):
        return None
    known = indices.value.data
    is_distinct = indices.size == 1 or (
        known is not None and known.min(initial=0) >= 0 and len(set(known.tolist())) == known.size
    )
    if op.kind == ops.Update.REPLACE and not is_distinct:
        turns, nobody = x.positions(indices.shape[0]), indices.like(0).expand(x.shape[0])
        writers = nobody.apply(ScatterRows(kind=ops.Update.MAX), indices, turns)
        updates = updates.take(writers.take(indices))
    return x.apply(ScatterRows(kind=op.kind), indices, updates)
