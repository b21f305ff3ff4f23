"""ONNX's constants, and the operators that only rearrange elements."""

import numpy as np

from mslite._dtypes import DType
from mslite.converter.onnx.arithmetic import clip, floored
from mslite.converter.onnx.node import NodeError, OnnxNode, importer, normal_axis
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value


def slice_axis(build: Builder, x: Value, axis: int, start: Dim, stop: Dim) -> Value:
    return build(ops.Slice(axes=(axis,)), x, *(build.sizes([n]) for n in (start, stop, 1)))


@importer("Constant")
def constant(build: Builder, node: OnnxNode) -> Value:
    for kind, dtype in ("", None), ("_float", DType.FLOAT32), ("_int", DType.INT64):
        for name in node.unread & {f"value{kind}", f"value{kind}s"}:
            return build.constant(node.attribute(name), dtype)
    raise NodeError("only numbers and dense tensors are supported")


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
    return build.reshape(x, (dims.product(x.shape[:axis]), dims.product(x.shape[axis:])))


@importer("Squeeze")
def squeeze(build: Builder, node: OnnxNode) -> Value:
    x, axes = node[0], node.integers("axes", 1)
    if axes is None:
        if not all(isinstance(size, int) for size in x.shape):
            raise NodeError(
                "without axes, the result's rank depends on dynamic sizes",
                "fix the model's input shapes with --input-shape",
            )
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
    return without_axes(build, x, [normal_axis(axis, x.rank) for axis in axes])


def without_axes(build: Builder, x: Value, axes: list[int]) -> Value:
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    if all(x.shape[axis] == 1 for axis in axes):
        return build.reshape(x, kept)
    return build(ops.Reshape(), x, build.sizes(kept))  # A -1 would hide an axis that is not 1.


@importer("Unsqueeze")
def unsqueeze(build: Builder, node: OnnxNode) -> Value:
    sizes, axes = list(node[0].shape), node.integers("axes", 1) or []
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
    x = node[0]
    for axis, count in enumerate(node.integers("repeats", 1) or []):
        if count != 1:
            before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            rows = build.reshape(x, (dims.product(before), 1, size * dims.product(after)))
            repeated = build(ops.Expand(), rows, build.sizes([1, count, 1]))
            x = build.reshape(repeated, (*before, size * count, *after))
    return x


@importer("Concat")
def concat(build: Builder, node: OnnxNode) -> Value:
    return build(ops.Concat(axis=node.axis(node[0].rank)), *node.operands)


@importer("Split")
def split(build: Builder, node: OnnxNode) -> list[Value]:
    x, count = node[0], node.attribute("num_outputs", len(node.output_names))
    axis = node.axis(x.rank, 0)
    lengths = node.vector("split", 1)
    if lengths is None:
        part = (x.shape[axis] + count - 1) // count
        return [slice_axis(build, x, axis, part * i, part * (i + 1)) for i in range(count)]
    parts, start = [], build.sizes([0])
    for i in range(count):
        stop = build(ops.Add(), start, build(ops.Gather(axis=0), lengths, build.sizes([i])))
        parts.append(build(ops.Slice(axes=(axis,)), x, start, stop, build.sizes([1])))
        start = stop
    return parts


@importer("Slice")
def slice_node(build: Builder, node: OnnxNode) -> Value:
    x, starts, stops = node[0], node.vector("starts", 1), node.vector("ends", 2)
    if not (starts and stops):
        raise NodeError("the starts or the ends are missing")
    count = starts.type.elements().size
    axes = node.integers("axes", 3) or range(count)
    steps = node.vector("steps", 4) or build.sizes([1] * count)
    op = ops.Slice(axes=tuple(normal_axis(axis, x.rank) for axis in axes))
    return build(op, x, starts, stops, steps)


@importer("Pad")
def pad(build: Builder, node: OnnxNode) -> Value:
    x, amounts, mode = node[0], node.vector("pads", 1), node.attribute("mode", "constant")
    fill = node.optional(2) or build.constant(node.attribute("value", 0), x.dtype)
    if amounts is None:
        raise NodeError("the pads are missing")
    axes = [normal_axis(axis, x.rank) for axis in node.integers("axes", 3) or range(x.rank)]
    # Axes that are not listed take the zero that is appended.
    picks = [
        axes.index(axis) + side * len(axes) if axis in axes else -1
        for side in (0, 1)
        for axis in range(x.rank)
    ]
    amounts = build(ops.Concat(axis=0), amounts, build.sizes([0]))
    amounts = build(ops.Gather(axis=0), amounts, build.sizes(picks))
    if mode == "constant":
        return build(ops.Pad(), x, amounts, fill)
    listed = amounts.type.elements()
    for axis in range(x.rank):
        if listed[axis] != 0 or listed[x.rank + axis] != 0:
            before, after = (slice_axis(build, amounts, 0, i, i + 1) for i in (axis, x.rank + axis))
            indices = _padding_indices(build, mode, build.sizes([x.shape[axis]]), before, after)
            x = build(ops.Gather(axis=axis), x, indices)
    return x


def _padding_indices(build: Builder, mode: str, size: Value, before: Value, after: Value) -> Value:
    length = build(ops.Add(), build(ops.Add(), size, before), after)
    at, last = build(ops.Sub(), build(ops.Iota(), length), before), build(ops.Sub(), size, 1)
    if mode == "edge":
        return clip(build, at, 0, last)
    if mode == "wrap":
        return floored(build, build(ops.Rem(), at, size), size)
    if mode == "reflect":
        phase = build(ops.Rem(), build(ops.Abs(), at), build(ops.Mul(), last, 2))
        return build(ops.Sub(), last, build(ops.Abs(), build(ops.Sub(), phase, last)))
    raise NodeError(f"the mode '{mode}' is not supported")
