"""ONNX's Pad. The modes that repeat the input are gathers."""

from mslite.converter.lowering.axes import spread
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.arithmetic import clip, floored
from mslite.converter.onnx.movement import slice_axis
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


@importer("Pad")
def pad(build: Builder, node: OnnxNode) -> Value:
    x, amounts, mode = node[0], node.vector("pads", 1), node.attribute("mode", "constant")
    fill = node.optional(2) or build.constant(node.attribute("value", 0), x.dtype)
    if amounts is None:
        raise NodeError("the pads are missing")
    amounts = _pads_of_every_axis(build, amounts, node.axes(3) or list(range(x.rank)), x.rank)
    if mode == "constant":
        return build(ops.Pad(), x, amounts, fill)
    listed = amounts.type.elements()
    for axis in range(x.rank):
        if listed[axis] != 0 or listed[x.rank + axis] != 0:
            before, after = (slice_axis(build, amounts, 0, i, i + 1) for i in (axis, x.rank + axis))
            # Negative amounts crop first, so what they remove is never repeated.
            cuts = [build(ops.Min(), amount, 0) for amount in (before, after)]
            size = build(ops.Add(), build(ops.Add(), *cuts), build.sizes([x.shape[axis]]))
            added = (build(ops.Max(), amount, 0) for amount in (before, after))
            indices = build(ops.Sub(), _padding_indices(build, mode, size, *added), cuts[0])
            x = build(ops.Gather(axis=axis), x, indices)
    return x


def _pads_of_every_axis(build: Builder, pads: Value, axes: list[int] | Value, rank: int) -> Value:
    count = axes.type.size if isinstance(axes, Value) else len(axes)
    if not dims.may_equal(pads.type.size, 2 * count):
        raise NodeError("every axis needs two amounts of padding")
    if isinstance(axes, Value):
        sides = (slice_axis(build, pads, 0, side * count, (side + 1) * count) for side in (0, 1))
        return build(ops.Concat(axis=0), *(spread(build, side, axes, rank, 0) for side in sides))
    axes = [normal_axis(axis, rank) for axis in axes]
    # Axes that are not listed take the zero that is appended.
    picks = [
        axes.index(axis) + side * count if axis in axes else -1
        for side in (0, 1)
        for axis in range(rank)
    ]
    padded = build(ops.Concat(axis=0), pads, build.sizes([0]))
    return build(ops.Gather(axis=0), padded, build.sizes(picks))


def _padding_indices(build: Builder, mode: str, size: Value, before: Value, after: Value) -> Value:
    length = build(ops.Add(), build(ops.Add(), size, before), after)
    at, last = build(ops.Sub(), build(ops.Iota(), length), before), build(ops.Sub(), size, 1)
    if mode == "edge":
        return clip(build, at, 0, last)
    if mode == "wrap":
        return floored(build, build(ops.Rem(), at, size), size)
    if mode == "reflect":
        period = build(ops.Max(), build(ops.Mul(), last, 2), 1)
        phase = build(ops.Rem(), build(ops.Abs(), at), period)
        return build(ops.Sub(), last, build(ops.Abs(), build(ops.Sub(), phase, last)))
    raise NodeError(f"the mode '{mode}' is not supported")
