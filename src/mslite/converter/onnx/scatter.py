"""ONNX's gathers and scatters by elements and by coordinates, and its masks."""

from collections.abc import Callable
from functools import partial

from mslite._dtypes import DType
from mslite.converter.lowering import indexing
from mslite.converter.lowering.indexing import positions
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.converter.onnx.tensors import computed_dtype, declared_dtype
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.operators import Update

_UPDATES = {
    "none": Update.REPLACE,
    "add": Update.ADD,
    "mul": Update.MULTIPLY,
    "min": Update.MIN,
    "max": Update.MAX,
}


def _reduced(build: Builder, node: OnnxNode, scatter: Callable[..., Value]) -> Value:
    x, indices, updates, name = node[0], node[1], node[2], node.attribute("reduction", "none")
    if name in _UPDATES:
        return scatter(build, x, indices, updates, kind=_UPDATES[name])
    if name != "mean" or x.dtype == DType.BOOL:
        raise NodeError(f"the reduction '{name}' is not supported for {x.dtype}")
    # The sum may not fit the type that the mean fits.
    wide = {"f": DType.FLOAT64, "i": DType.INT64, "u": DType.UINT64}[x.dtype.numpy.kind]
    terms = [build.cast(part, wide) for part in (x, updates)]
    ones = [build(ops.Expand(), build.constant(1, wide), build.sizes(t.shape)) for t in terms]
    total, count = (scatter(build, a, indices, b, kind=Update.ADD) for a, b in (terms, ones))
    mean = build(ops.Div(), total, count)
    if wide == DType.INT64:  # Rounded down, where Div rounds toward zero.
        too_high = build(ops.Less(), build(ops.Rem(), total, count), 0)
        mean = build(ops.Sub(), mean, build.cast(too_high, wide))
    return build.cast(mean, x.dtype)


@importer("GatherElements")
def gather_elements(build: Builder, node: OnnxNode) -> Value:
    return indexing.gather_elements(build, node[0], node[1], node.axis(node[0].rank, 0))


@importer("GatherND")
def gather_nd(build: Builder, node: OnnxNode) -> Value:
    return indexing.gather_nd(build, node[0], node[1], node.attribute("batch_dims", 0))


@importer("Scatter", "ScatterElements")
def scatter_elements(build: Builder, node: OnnxNode) -> Value:
    axis = node.axis(node[0].rank, 0)
    return _reduced(build, node, partial(indexing.scatter_elements, axis=axis))


@importer("ScatterND")
def scatter_nd(build: Builder, node: OnnxNode) -> Value:
    return _reduced(build, node, indexing.scatter_nd)


@importer("TensorScatter")
def tensor_scatter(build: Builder, node: OnnxNode) -> Value:
    cache, update, starts = node[0], node[1], node.optional(2)
    axis, mode = node.axis(cache.rank, -2), node.attribute("mode", "linear")
    if axis == 0:
        raise NodeError("the axis of the sequence cannot be that of the batch")
    if mode not in ("linear", "circular"):
        raise NodeError(f"the mode '{mode}' is not supported")
    places = positions(build, update.shape[axis], 1)
    if starts:
        places = build(ops.Add(), build.reshape(starts, starts.shape + (1,) * (axis + 1)), places)
    if mode == "circular":
        places = build(ops.Rem(), places, build.sizes([cache.shape[axis]]))
    places = build(ops.Expand(), places, build.sizes([*update.shape[: axis + 1], 1]))
    return indexing.scatter_nd(build, cache, places, update, batch_axes=axis)


@importer("OneHot")
def one_hot(build: Builder, node: OnnxNode) -> Value:
    indices, depth = (build.cast(node[index], DType.INT64) for index in (0, 1))
    depth = build.reshape(depth, ())
    if node.opset >= 11:  # Before, a negative index was out of range.
        wrapped = build(ops.Add(), indices, depth)
        indices = build(ops.Where(), build(ops.Less(), indices, 0), wrapped, indices)
    off, on = (build(ops.Gather(axis=0), node[2], build.constant(at, DType.INT64)) for at in (0, 1))
    return indexing.one_hot(build, indices, depth, off, on, node.axis(indices.rank + 1, -1))


@importer("Compress")
def compress(build: Builder, node: OnnxNode) -> Value:
    x, condition, axis = node[0], node[1], node.attribute("axis", None)
    if condition.rank != 1:
        raise NodeError("the condition is not a vector")
    if axis is None:
        x, axis = build.reshape(x, (x.type.size,)), 0
    chosen = indexing.true_coordinates(build, condition)
    gather = ops.Gather(axis=normal_axis(axis, x.rank))
    return build(gather, x, build.reshape(chosen, chosen.shape[1:]))


@importer("EyeLike")
def eye_like(build: Builder, node: OnnxNode) -> Value:
    x, code = node[0], node.attribute("dtype", None)
    if x.rank != 2:
        raise NodeError("the input is not a matrix")
    diagonal = build(ops.Add(), positions(build, x.shape[0], 1), node.attribute("k", 0))
    ones = build(ops.Equal(), diagonal, positions(build, x.shape[1]))
    return build.cast(ones, x.dtype if code is None else computed_dtype(declared_dtype(code)))
