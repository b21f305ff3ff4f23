"""ONNX's constants, and the operators that only rearrange elements."""

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering import axes as run_time
from mslite.converter.lowering.axes import element, reshape_to, spread
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.node import OnnxNode, importer, known_integers
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value


def slice_axis(build: Builder, x: Value, axis: int, start: Dim, stop: Dim) -> Value:
    return build(ops.Slice(axes=(axis,)), x, *(build.sizes([n]) for n in (start, stop, 1)))


@importer("Constant")
def constant(build: Builder, node: OnnxNode) -> Value:
    if "sparse_value" in node.unread:
        return build.constant(node.attribute("sparse_value"))
    for kind, dtype in ("", None), ("_float", DType.FLOAT32), ("_int", DType.INT64):
        for name in node.unread & {f"value{kind}", f"value{kind}s"}:
            return build.constant(node.attribute(name), dtype)
    raise NodeError("only numbers are supported")


@importer("ConstantOfShape")
def constant_of_shape(build: Builder, node: OnnxNode) -> Value:
    fill = node.attribute("value", np.zeros(1, np.float32))
    return build(ops.Expand(), build.constant(fill.reshape(())), node[0])


@importer("Shape")
def shape(build: Builder, node: OnnxNode) -> Value:
    sizes = build(ops.Shape(), node[0])
    return slice_axis(
        build, sizes, 0, node.attribute("start", 0), node.attribute("end", node[0].rank)
    )


@importer("Size")
def size(build: Builder, node: OnnxNode) -> Value:
    return build.reshape(build.sizes([node[0].type.size]), ())


@importer("Reshape")
def reshape(build: Builder, node: OnnxNode) -> Value:
    x, target = node[0], node[1]
    if node.attribute("allowzero", 0) or target.rank != 1 or not target.type.is_trackable:
        return build(ops.Reshape(), x, target)
    # A zero copies the input's size. Where an element is a known size, it stands for itself.
    listed = list(target.type.elements())
    if 0 not in listed and None not in listed:
        return build(ops.Reshape(), x, target)
    own = build.sizes([*x.shape, *[0] * len(listed)][: len(listed)])
    parts = []
    for axis, size in enumerate(listed):
        part = slice_axis(build, own if size == 0 else target, 0, axis, axis + 1)
        if size is None:
            copied = slice_axis(build, own, 0, axis, axis + 1)
            part = build(ops.Where(), build(ops.Equal(), part, 0), copied, part)
        parts.append(part)
    return build(ops.Reshape(), x, build(ops.Concat(axis=0), *parts))


@importer("Flatten")
def flatten(build: Builder, node: OnnxNode) -> Value:
    x, axis = node[0], node.attribute("axis", 1)
    if abs(axis) > x.rank:
        raise NodeError(f"axis {axis} does not exist in {x.rank} dimensions")
    return build.reshape(x, (dims.product(x.shape[:axis]), dims.product(x.shape[axis:])))


@importer("Squeeze")
def squeeze(build: Builder, node: OnnxNode) -> Value:
    x, axes = node[0], node.axes(1)
    if isinstance(axes, Value):
        return without_axes(build, x, axes)
    if axes is None:
        if not all(isinstance(size, int) for size in x.shape):
            raise NodeError(
                "without axes, the result's rank depends on dynamic sizes",
                "fix the model's input shapes with --input-shape",
            )
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
    return without_axes(build, x, [normal_axis(axis, x.rank) for axis in axes])


def without_axes(build: Builder, x: Value, axes: list[int] | Value) -> Value:
    if isinstance(axes, Value):
        return run_time.squeeze(build, x, axes)
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    if all(x.shape[axis] == 1 for axis in axes):
        return build.reshape(x, kept)
    return build(ops.Reshape(), x, build.sizes(kept))  # A -1 would hide an axis that is not 1.


@importer("Unsqueeze")
def unsqueeze(build: Builder, node: OnnxNode) -> Value:
    sizes, axes = list(node[0].shape), node.axes(1) or []
    if isinstance(axes, Value):
        return run_time.unsqueeze(build, node[0], axes)
    for axis in sorted(normal_axis(axis, len(sizes) + len(axes)) for axis in axes):
        sizes.insert(axis, 1)
    return build.reshape(node[0], sizes)


@importer("Transpose")
def transpose(build: Builder, node: OnnxNode) -> Value:
    return build.transpose(node[0], node.attribute("perm", range(node[0].rank)[::-1]))


@importer("Expand")
def expand(build: Builder, node: OnnxNode) -> Value:
    return build(ops.Expand(), node[0], node[1])


@importer("Tile")
def tile(build: Builder, node: OnnxNode) -> Value:
    x, repeats = node[0], node[1]
    if repeats.shape != (x.rank,):
        raise NodeError("every axis needs one count")
    for axis, count in enumerate(repeats.type.elements()):
        if count != 1:
            before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            rows = build.reshape(x, (dims.product(before), 1, size * dims.product(after)))
            times, one = element(build, repeats, axis), build.sizes([1])
            repeated = build(ops.Expand(), rows, build(ops.Concat(axis=0), one, times, one))
            if count is None:
                length = build(ops.Mul(), times, build.sizes([size]))
                x = reshape_to(build, repeated, [build.sizes(before), length, build.sizes(after)])
            else:
                x = build.reshape(repeated, (*before, size * count, *after))
    return x


def _block_order(node: OnnxNode) -> tuple[int, bool]:
    """The block's size, and whether the channels count through blocks before depths."""
    block, mode = node.attribute("blocksize"), node.attribute("mode", "DCR")
    if node[0].rank != 4 or block < 1 or mode not in ("DCR", "CRD"):
        raise NodeError("it takes four dimensions, a positive block size, and DCR or CRD")
    return block, mode == "DCR"


@importer("DepthToSpace")
def depth_to_space(build: Builder, node: OnnxNode) -> Value:
    block, depth_last = _block_order(node)
    batch, channels, height, width = node[0].shape
    depth = channels // (block * block)
    cells = (block, block, depth) if depth_last else (depth, block, block)
    parts = build(ops.Reshape(), node[0], build.sizes([batch, *cells, height, width]))
    moved = build.transpose(parts, (0, 3, 4, 1, 5, 2) if depth_last else (0, 1, 4, 2, 5, 3))
    return build.reshape(moved, (batch, depth, height * block, width * block))


@importer("SpaceToDepth")
def space_to_depth(build: Builder, node: OnnxNode) -> Value:
    block, depth_last = _block_order(node)
    batch, channels, height, width = node[0].shape
    rows, columns = height // block, width // block
    sizes = build.sizes([batch, channels, rows, block, columns, block])
    order = (0, 3, 5, 1, 2, 4) if depth_last else (0, 1, 3, 5, 2, 4)
    moved = build.transpose(build(ops.Reshape(), node[0], sizes), order)
    return build.reshape(moved, (batch, channels * block * block, rows, columns))


@importer("Concat")
def concat(build: Builder, node: OnnxNode) -> Value:
    return build(ops.Concat(axis=node.axis(node[0].rank)), *node.operands)


@importer("Split")
def split(build: Builder, node: OnnxNode) -> list[Value]:
    x, count = node[0], len(node.output_names)
    axis, lengths = node.axis(x.rank, 0), node.vector("split", 1)
    if node.attribute("num_outputs", count) != count:
        raise NodeError(f"'num_outputs' differs from its {count} outputs")
    if lengths and lengths.shape != (0,):
        return split_by(build, x, axis, lengths, count)
    part = (x.shape[axis] + count - 1) // count
    return [slice_axis(build, x, axis, part * i, part * (i + 1)) for i in range(count)]


def split_by(build: Builder, x: Value, axis: int, lengths: Value, count: int) -> list[Value]:
    known = known_integers(lengths)
    if not dims.may_equal(lengths.type.size, count):
        raise NodeError(f"it has {lengths.type.size} lengths for {count} parts")
    if known and (min(known) < 0 or not dims.may_equal(sum(known), x.shape[axis])):
        raise NodeError(f"the lengths {known} do not add up to {x.shape[axis]}")
    parts, start, lengths = [], build.sizes([0]), build.cast(lengths, DType.INT64)
    for i in range(count):
        length = build.sizes([known[i]]) if known else element(build, lengths, i)
        stop = build(ops.Add(), start, length)
        parts.append(build(ops.Slice(axes=(axis,)), x, start, stop, build.sizes([1])))
        start = stop
    return parts


@importer("Slice")
def slice_node(build: Builder, node: OnnxNode) -> Value:
    x, starts, stops = node[0], node.vector("starts", 1), node.vector("ends", 2)
    if not (starts and stops):
        raise NodeError("the starts or the ends are missing")
    if not starts.type.is_trackable:
        raise NodeError("the number of starts must be small, and known at conversion")
    count = starts.type.elements().size
    axes = node.axes(3) or range(count)
    steps = node.vector("steps", 4) or build.sizes([1] * count)
    if isinstance(axes, Value):
        defaults = (starts, 0), (stops, np.iinfo(np.int64).max), (steps, 1)
        bounds = (spread(build, listed, axes, x.rank, whole) for listed, whole in defaults)
        return build(ops.Slice(axes=tuple(range(x.rank))), x, *bounds)
    op = ops.Slice(axes=tuple(normal_axis(axis, x.rank) for axis in axes))
    return build(op, x, starts, stops, steps)
