"""MindSpore's primitives that pick elements by index, or make tensors."""

from mslite._dtypes import DType
from mslite.converter.mindir.arithmetic import promoted
from mslite.converter.mindir.primitive import (
    Item,
    elements,
    integer,
    primitive,
    tensor,
    vector,
)
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.calls import OnnxCalls
from mslite.ir import dims
from mslite.ir.graph import Value


@primitive("Gather", "GatherV2", "SparseGatherV2")
def gather(op: OnnxCalls, x: Value, indices: Item, axis: Item = 0, batch_dims: int = 0) -> Item:
    at, indices = normal_axis(integer(axis), x.rank), tensor(op, indices)
    batch_dims += indices.rank if batch_dims < 0 else 0
    if not batch_dims:
        return op.Gather(x, indices, axis=at)
    if not 0 < batch_dims <= at:
        raise NodeError(f"axis {at} is one of the {batch_dims} batch axes")
    # GatherND picks along the axis that follows the batch axes.
    rest = [*range(batch_dims, at), *range(at + 1, x.rank)]
    moved = op.build.transpose(x, [*range(batch_dims), at, *rest])
    positions = op.Unsqueeze(op.build.cast(indices, DType.INT64), [-1])
    y = op.GatherND(moved, positions, batch_dims=batch_dims)
    after = indices.rank + at - batch_dims
    picked, between = range(batch_dims, indices.rank), range(indices.rank, after)
    return op.build.transpose(y, [*range(batch_dims), *between, *picked, *range(after, y.rank)])


@primitive("Embedding")
def embedding(
    op: OnnxCalls,
    indices: Value,
    table: Value,
    padding: Item = None,
    max_norm: Item = None,
    *_: Item,
) -> Item:
    if max_norm is not None:
        raise NodeError("max_norm is not supported")
    return op.Gather(table, indices)


@primitive("IndexSelect", "SelectExt", "SelectExtView")
def select_along(op: OnnxCalls, x: Value, dim: Item, indices: Item) -> Item:
    return gather(op, x, indices, dim)


@primitive("GatherD")
def gather_elements(op: OnnxCalls, x: Value, dim: Item, indices: Value) -> Item:
    return op.GatherElements(x, indices, axis=integer(dim))


@primitive("GatherNd")
def gather_slices(op: OnnxCalls, x: Value, indices: Value) -> Item:
    return op.GatherND(x, op.build.cast(indices, DType.INT64))


@primitive("TensorScatterUpdate")
def scatter_slices(op: OnnxCalls, x: Value, indices: Value, updates: Value) -> Item:
    return op.ScatterND(x, op.build.cast(indices, DType.INT64), updates)


@primitive("OneHot")
def one_hot(
    op: OnnxCalls, indices: Value, depth: Item, on: Item, off: Item, axis: int = -1
) -> Item:
    """A negative index is off everywhere, where ONNX's would count from the end."""
    axis = normal_axis(axis, indices.rank + 1)
    classes = op.Range(0, tensor(op, depth, DType.INT64.numpy), 1)
    classes = op.build.reshape(classes, classes.shape + (1,) * (indices.rank - axis))
    chosen = op.Unsqueeze(op.build.cast(indices, DType.INT64), [axis])
    return op.Where(op.Equal(chosen, classes), *promoted(op, on, off))


@primitive("Range")
def steps(op: OnnxCalls, start: Item, end: Item, step: Item, maxlen: Item = None) -> Item:
    return op.Range(*promoted(op, start, end, step))


@primitive("FillV2", "FillScalar", "FillTensor")
def filled(op: OnnxCalls, shape: Item, fill: Item, dtype: Item = None) -> Item:
    return op.Expand(tensor(op, fill, dtype), vector(op, shape))


@primitive("Ones")
def ones(op: OnnxCalls, shape: Item, dtype: Item = None) -> Item:
    return filled(op, shape, 1.0, dtype)


@primitive("Zeros")
def zeros(op: OnnxCalls, shape: Item, dtype: Item = None) -> Item:
    return filled(op, shape, 0.0, dtype)


@primitive("OnesLike", "OnesLikeExt")
def ones_like(op: OnnxCalls, x: Value, dtype: Item = None) -> Item:
    return ones(op, op.Shape(x), x.dtype.numpy if dtype is None else dtype)


@primitive("ZerosLike", "ZerosLikeExt")
def zeros_like(op: OnnxCalls, x: Value, dtype: Item = None) -> Item:
    return zeros(op, op.Shape(x), x.dtype.numpy if dtype is None else dtype)


@primitive("TensorShape", "DynamicShape")
def shape_vector(op: OnnxCalls, x: Value) -> Item:
    return op.Shape(x)


@primitive("Size")
def size(op: OnnxCalls, x: Value) -> Item:
    return elements(op, op.build.sizes([dims.product(x.shape)]))[0]
