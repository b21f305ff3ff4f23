"""Finds a table look-up that an exporter spelled as a product with one-hot rows. It is exact."""

import numpy as np

from mslite._dtypes import DType
from mslite.converter.passes.patterns import constant, either, named, node_of, produced_by
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Value

_MATCHES = produced_by(ops.Equal, "indices", constant("classes"))
_ONE_HOT = either(produced_by(ops.Cast, _MATCHES), produced_by(ops.Where, _MATCHES, 1, 0))


@rewrite(named("y", produced_by(ops.MatMul, named("rows", _ONE_HOT), constant("table"))))
def gather_instead_of_multiplying(
    build: Rewriter, indices: Value, classes: Value, rows: Value, table: Value, y: Value
) -> Value | Declined:
    """one_hot(i) @ table == table[i], or zeros for an index that names no row."""
    node, count = node_of(y), np.asarray(classes.data).size
    if node.op != ops.MatMul() or len(node.inputs) > 2 or table.rank != 2:
        return Declined("needs a plain product with one matrix")
    if not (
        indices.dtype.is_integer
        and indices.shape == (*rows.shape[:-1], 1)
        and classes.shape[-1:] == table.shape[:1] == (count,)
        and np.array_equal(np.asarray(classes.data).ravel(), np.arange(count))
    ):
        return Declined("the rows do not count along their last axis")
    if not np.isfinite(np.asarray(table.data)).all():
        return Declined("zero times a row that is not chosen would be NaN")
    chosen = build.cast(build.reshape(indices, indices.shape[:-1]), DType.INT64)
    # Both -1 and `count` name the row of zeros.
    chosen = build(ops.Min(), build(ops.Max(), chosen, -1), count)
    padded = build(ops.Pad(), table, build.sizes([0, 0, 1, 0]), build.constant(0, table.dtype))
    return build(ops.Gather(axis=0), padded, chosen)
