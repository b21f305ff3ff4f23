"""TFLite's operators that make or follow indices."""

from mslite._dtypes import DType
from mslite.converter.lowering import indexing
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.tflite.compressed import as_stored
from mslite.converter.tflite.node import TfliteNode, importer, with_axis
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term, join, size_term


def _indices(build: Builder, node: TfliteNode, index: int) -> Value:
    indices = node.stored(index)
    return indices if indices.dtype == DType.INT32 else build.cast(indices, DType.INT64)


@importer("GATHER")
def gather(build: Builder, node: TfliteNode) -> Value:
    x, indices, batch_axes = node.stored(0), _indices(build, node, 1), node.options["batch_dims"]
    axis = normal_axis(node.options["axis"], x.rank)
    batch_axes += indices.rank if batch_axes < 0 else 0
    if not 0 <= batch_axes <= min(axis, indices.rank):
        raise NodeError("the batch axes do not come before the axis")
    if batch_axes == 0:
        return build(ops.Gather(axis=axis), x if axis else as_stored(node, x), indices)
    shape = (*x.shape[:axis], *indices.shape[batch_axes:], *x.shape[axis + 1 :])
    batch, count = dims.product(x.shape[:batch_axes]), dims.product(indices.shape[batch_axes:])
    outer, inner = dims.product(x.shape[batch_axes:axis]), dims.product(x.shape[axis + 1 :])
    rows = Term(build, x).reshape(batch, outer, x.shape[axis], inner).transpose(0, 2, 1, 3)
    picked = indexing.gather_nd(build, rows.value, build.reshape(indices, (batch, count, 1)), 1)
    return Term(build, picked).transpose(0, 2, 1, 3).reshape(*shape).value


@importer("EMBEDDING_LOOKUP")
def embedding_lookup(build: Builder, node: TfliteNode) -> Value:
    ids, tensor = _indices(build, node, 0), node.tensor(1)
    is_real = node.outputs[0].dtype.is_float
    if is_real and not tensor.grid:
        return build(ops.Gather(axis=0), as_stored(node, node[1]), ids)
    rows = build(ops.Gather(axis=0), node.stored(1), ids)  # The table stays small.
    return tensor.grid.dequantize(build, rows) if is_real and tensor.grid else rows


@importer("GATHER_ND")
def gather_nd(build: Builder, node: TfliteNode) -> Value:
    return indexing.gather_nd(build, node.stored(0), node.stored(1))


@importer("SCATTER_ND")
def scatter_nd(build: Builder, node: TfliteNode) -> Value:
    updates = node.stored(1)
    zeros = build(ops.Expand(), build.constant(0, updates.dtype), node.vector(2).value)
    return indexing.scatter_nd(build, zeros, node.stored(0), updates, ops.Update.ADD)


@importer("SPARSE_TO_DENSE")
def sparse_to_dense(build: Builder, node: TfliteNode) -> Value:
    indices = node.stored(0)
    indices = indices if indices.rank == 2 else build.reshape(indices, (indices.type.size, 1))
    dense = build(ops.Expand(), build.reshape(node.stored(3), ()), node.vector(1).value)
    values = build(ops.Expand(), node.stored(2), build.sizes(indices.shape[:1]))
    return indexing.scatter_nd(build, dense, indices, values)


@importer("SEGMENT_SUM", "UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_PROD")
def segments(build: Builder, node: TfliteNode) -> Value:
    x, ids, is_product = node.term(0), node.vector(1), node.name.endswith("PROD")
    count = node.vector(2) if node.has(2) else ids.reduce(ops.Reduction.MAX, 0).at_least(-1) + 1
    row = x.shape[node.stored(1).rank :]
    # A negative id drops its row, into one more segment at the end.
    shape = join([count + 1, Term(build, build.sizes(row))], 0)
    start = x.like(int(is_product)).apply(ops.Expand(), shape)
    op = ops.Scatter(kind=ops.Update.MULTIPLY if is_product else ops.Update.ADD)
    y = start.apply(op, ids.at_least(-1), x.reshape(ids.size, *row))
    return y.slice(0, 0, -1).value


@importer("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(build: Builder, node: TfliteNode) -> Value:
    x, update, starts = node.stored(0), Term(build, node.stored(1)), node.vector(2)
    inside = Term(build, build.constant(True))
    for axis, (size, length) in enumerate(zip(x.shape, update.shape, strict=True)):
        if size != length:
            start = starts.slice(0, axis, axis + 1).clip(0, size_term(build, size - length))
            at, last = size_term(build, size).count_up() - start, size_term(build, length - 1)
            inside &= at.within(0, last).along(axis, x.rank)
            update = update if length == 1 else update.take(at.clip(0, last), axis)
    return update.where(inside, Term(build, x)).value


@importer("REVERSE_SEQUENCE")
def reverse_sequence(build: Builder, node: TfliteNode) -> Value:
    x = node.stored(0)
    time, batch = (normal_axis(node.options[name], x.rank) for name in ("seq_dim", "batch_dim"))
    at = size_term(build, x.shape[time]).count_up().along(time, x.rank)
    lengths = node.vector(1).along(batch, x.rank)
    sources = (lengths - 1 - at).where(at < lengths, at)
    everywhere = build(ops.Expand(), sources.value, build.sizes(x.shape))
    return indexing.gather_elements(build, x, everywhere, time)


@importer("TOPK_V2")
def top_k(build: Builder, node: TfliteNode) -> list[Value]:
    x = node.stored(0)
    values, indices = indexing.top_k(build, x, node.vector(1).value, x.rank - 1)
    return [values, build.cast(indices, node.outputs[1].dtype)]


@importer("ONE_HOT")
def one_hot(build: Builder, node: TfliteNode) -> Value:
    indices, on, off = node.stored(0), node.stored(2), node.stored(3)
    axis = normal_axis(node.options["axis"], indices.rank + 1)
    return indexing.one_hot(build, indices, node.vector(1).value, off, on, axis)


@importer("WHERE")
def where(build: Builder, node: TfliteNode) -> Value:
    flags = build.cast(node.stored(0), DType.BOOL)
    return build.transpose(indexing.true_coordinates(build, flags), (1, 0))


@importer("RANGE")
def range_node(build: Builder, node: TfliteNode) -> Value:
    start, limit, delta = (node.term(index).reshape() for index in range(3))
    if start.dtype.is_float:
        count = ((limit - start) / delta).ceil()
    else:
        count = (limit - start + delta - delta / abs(delta)) / delta
    return (count.at_least(0).count_up().cast(start.dtype) * delta + start).value


@importer("MATRIX_DIAG", "MATRIX_SET_DIAG")
def diagonal(build: Builder, node: TfliteNode) -> Value:
    entries = node.stored(node.input_count - 1)
    rest = node.stored(0) if node.has(1) else build.constant(0, entries.dtype)
    height, width = rest.shape[-2:] if node.has(1) else (entries.shape[-1],) * 2
    rows, columns = indexing.positions(build, height, 1), indexing.positions(build, width)
    if height != entries.shape[-1]:  # A tall matrix has an entry for each column.
        entries = with_axis(build, entries, entries.rank - 1)
    else:
        entries = with_axis(build, entries, entries.rank)
    return build(ops.Where(), build(ops.Equal(), rows, columns), entries, rest)
