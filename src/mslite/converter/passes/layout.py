"""Channels-last layout. The importer wraps each convolution and pooling in transposes; these rules
sink the one after it, f(transpose(x)) == transpose(f(x)), until it cancels the next layer's."""

from collections.abc import Sequence

import numpy as np

from mslite.converter.passes.patterns import constant, either, named, node_of, produced_by
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Value
from mslite.ir.types import Shape

_TRANSPOSED = named("moved", produced_by(ops.Transpose, "x"))


def moves_only_unit_axes(shape: Shape, order: Sequence[int]) -> bool:
    others = [axis for axis in order if shape[axis] != 1]
    return others == sorted(others)


def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))


def _order_of(x: Value) -> tuple[int, ...] | None:
    return x.producer.op.order if x.producer and isinstance(x.producer.op, ops.Transpose) else None


def _is_constant(x: Value) -> bool:
    """Or stored as integers, which a later pass folds."""
    is_stored = x.producer and isinstance(x.producer.op, ops.Dequantize)
    return all(v.data is not None for v in (node_of(x).inputs if is_stored else [x]))


@rewrite(named("y", either(produced_by(ops.Broadcasting), produced_by(ops.Concat))))
def sink_through_operands(build: Rewriter, y: Value) -> Value | Declined:
    node = node_of(y)
    moved = next((x for x in node.inputs if _order_of(x) and x.rank == y.rank), None)
    if moved is None:
        return Declined("no operand is transposed")
    order = node_of(moved).op.order
    back = _inverse(order)

    def is_free(x: Value) -> bool:
        return (
            _is_constant(x)
            or _order_of(x) == order
            # Only an older transpose counts, or two would take turns at sinking for ever.
            or build.has_computed(ops.Transpose(order=back), x, before=moved)
            or moves_only_unit_axes((1,) * (y.rank - x.rank) + x.shape, back)
        )

    if not all(map(is_free, node.inputs)):
        return Declined("another operand would need a transpose of its own")
    op = ops.Concat(axis=order[node.op.axis]) if isinstance(node.op, ops.Concat) else node.op
    operands = [_transposed_back(build, build.with_rank(x, y.rank), order) for x in node.inputs]
    return build.transpose(build(op, *operands), order)


def _transposed_back(build: Rewriter, x: Value, order: tuple[int, ...]) -> Value:
    back = _inverse(order)
    if _order_of(x) != order and moves_only_unit_axes(x.shape, back):
        return build.reshape(x, [x.shape[axis] for axis in back])
    return build.transpose(x, back)


@rewrite(named("y", produced_by(ops.LookUp, _TRANSPOSED)))
def sink_through_table(build: Rewriter, x: Value, moved: Value, y: Value) -> Value:
    return build.transpose(build.amend(y, {0: x}), node_of(moved).op.order)


@rewrite(named("y", produced_by(ops.Reduce, _TRANSPOSED)))
def sink_through_reduce(build: Rewriter, x: Value, moved: Value, y: Value) -> Value | Declined:
    op, order = node_of(y).op, node_of(moved).op.order
    axes = sorted(order[op.start : op.stop])
    if axes and axes[-1] - axes[0] >= len(axes):
        return Declined("the axes would no longer be neighbours")
    return build.transpose(build.reduce(x, op.kind, axes), order)


@rewrite(named("y", produced_by(ops.Slice, _TRANSPOSED)))
def sink_through_slice(build: Rewriter, x: Value, moved: Value, y: Value) -> Value:
    order = node_of(moved).op.order
    axes = tuple(order[axis] for axis in node_of(y).op.axes)
    return build.transpose(build.amend(y, {0: x}, axes=axes), order)


@rewrite(named("y", produced_by(ops.Pad, _TRANSPOSED, constant("pads"))))
def sink_through_pad(build: Rewriter, x: Value, moved: Value, pads: Value, y: Value) -> Value:
    order = node_of(moved).op.order
    amounts = pads.type.elements().reshape(2, -1)[:, np.argsort(order)]
    return build.transpose(build.amend(y, {0: x, 1: build.sizes(amounts.ravel().tolist())}), order)


@rewrite(named("y", produced_by(ops.Gather, _TRANSPOSED, "indices")))
def sink_through_gather(
    build: Rewriter, x: Value, moved: Value, indices: Value, y: Value
) -> Value | Declined:
    if indices.rank != 1:
        return Declined("the rank changes")
    order = node_of(moved).op.order
    return build.transpose(build.amend(y, {0: x}, axis=order[node_of(y).op.axis]), order)


@rewrite(named("y", produced_by(ops.Reshape, _TRANSPOSED)))
def sink_through_squeeze(build: Rewriter, x: Value, moved: Value, y: Value) -> Value | Declined:
    """Exporters write a convolution along one axis as one along two, and drop the spare axis."""
    kept = [axis for axis in node_of(moved).op.order if x.shape[axis] != 1 or axis == 0]
    if y.rank == x.rank or tuple(x.shape[axis] for axis in kept) != y.shape:
        return Declined("it does not just drop the axes of size one")
    if not build.used_once(moved):
        return Declined("the transpose is still needed")
    squeezed = build.reshape(x, [x.shape[axis] for axis in sorted(kept)])
    return build.transpose(squeezed, [sorted(kept).index(axis) for axis in kept])
