"""How each operator links its result to its inputs. One without a rule pins them all."""

import itertools
from functools import singledispatch
from typing import Any

import numpy as np

from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.graph import Node
from mslite.ir.operator import Operator
from mslite.ir.types import Array, Shape
from mslite.prune.layers import is_layer, loses_whole_groups
from mslite.prune.links import PINNED, Links

_MAX_LABELS = 1 << 20


@singledispatch
def link(op: Operator, links: Links, node: Node) -> Array | None:
    """The labels of the result, or None where the node is not understood."""
    return None


@link.register
def _broadcasting(op: ops.Broadcasting, links: Links, node: Node) -> Array:
    return links.aligned(node.operands, node.outputs[0].rank)


@link.register
def _convolution(op: ops.Conv, links: Links, node: Node) -> Array | None:
    if not is_layer(node):
        return None
    (x, weight, *ending), rank = node.operands, node.outputs[0].rank
    shape: Any = weight.shape
    read = np.broadcast_to(links.only_along(links.of(x), -1).ravel(), op.groups * shape[-1])
    read, written = read.reshape(op.groups, -1), links.fresh(op.groups, shape[0] // op.groups)
    if loses_whole_groups(node):
        links.join(written, links.whole_along(read, [1]))
    else:
        links.whole_along(read, [0])
        links.whole_along(written, [0])
    return links.aligned(ending, rank, written.reshape(*[1] * (rank - 1), -1))


@link.register
def _product(op: ops.MatMul, links: Links, node: Node) -> Array:
    (a, _, *ending), y = node.operands, node.outputs[0]
    if is_layer(node):
        links.only_along(links.of(a), -1)
        columns: Any = y.shape[-1]
        return links.aligned(ending, y.rank, links.fresh(*[1] * (y.rank - 1), columns))
    matrix_axes = y.rank - 2, y.rank - 1
    # The matrices' own axes need not match, so each operand lends only its leading labels.
    labels = np.full((1,) * y.rank, PINNED)
    for at, x in enumerate(x for x in node.operands if x in links.labels):
        own = links.whole_along(links.of(x, y.rank), matrix_axes)
        labels = links.join(labels, own) if at else own
    return links.aligned([x for x in node.operands if x not in links.labels], y.rank, labels)


@link.register
def _attention(op: ops.Attention, links: Links, node: Node) -> Array:
    heads, axis = None, op.head_axes[3]
    for x, own_axis in zip(node.operands, (*op.head_axes[:3], 1), strict=False):
        if x.shape[own_axis] == 1:  # All the heads share it.
            links.pin([x])
        elif x.data is None:
            own = links.only_along(links.of(x), own_axis).ravel()
            heads = own if heads is None else links.join(heads, own)
    heads = np.array(PINNED) if heads is None else heads
    return heads.reshape([-1 if each == axis else 1 for each in range(4)])


@link.register
def _pool(op: ops.MaxPool | ops.AveragePool, links: Links, node: Node) -> Array:
    return links.only_along(links.of(node.operands[0]), -1)


@link.register
def _reduce(op: ops.Reduce, links: Links, node: Node) -> Array:
    return links.whole_along(links.of(node.operands[0]), range(op.start, op.stop))


@link.register
def _normalize(op: ops.Softmax | ops.LayerNorm, links: Links, node: Node) -> Array:
    links.pin(node.inputs[1:])
    return links.whole_along(links.of(node.operands[0]), [-1])


@link.register
def _shape(op: ops.Shape, links: Links, node: Node) -> Array:
    """It goes on giving the sizes from before, and what is shaped by it is mended."""
    return np.array([PINNED])


@link.register
def _transpose(op: ops.Transpose, links: Links, node: Node) -> Array:
    return links.of(node.operands[0]).transpose(op.order)


@link.register
def _expand(op: ops.Expand, links: Links, node: Node) -> Array:
    return links.of(node.operands[0], node.outputs[0].rank)


@link.register
def _slice(op: ops.Slice, links: Links, node: Node) -> Array:
    x, *bounds = node.operands
    labels = links.of(x)
    for at, axis in enumerate(op.axes):
        start, stop, step = (vector.type.elements()[at] for vector in bounds)
        if labels.shape[axis] > 1 and step == 1 and {type(start), type(stop)} == {int}:
            labels = labels[(slice(None),) * axis + (slice(start, stop),)]
        else:
            labels = links.whole_along(labels, [axis])
    return labels


@link.register
def _gather(op: ops.Gather, links: Links, node: Node) -> Array:
    x, indices = node.operands
    links.pin([indices])
    labels = links.of(x)
    if labels.shape[op.axis] > 1 and indices.data is not None and indices.rank <= 1:
        return np.asarray(labels.take(indices.data, op.axis, mode="wrap"))
    return np.asarray(
        links.whole_along(labels, [op.axis]).take(np.zeros((1,) * indices.rank, int), op.axis)
    )


@link.register
def _concat(op: ops.Concat, links: Links, node: Node) -> Array:
    parts = [links.of(x) for x in node.operands]
    sizes: list[Any] = [x.shape[op.axis] for x in node.operands]
    if all(isinstance(n, int) for n in sizes) and any(x.shape[op.axis] > 1 for x in parts):
        common = np.broadcast_shapes(*(np.delete(x.shape, op.axis) for x in parts))
        shapes = [(*common[: op.axis], n, *common[op.axis :]) for n in sizes]
        return np.concatenate(list(map(np.broadcast_to, parts, shapes)), op.axis)
    computed = [links.of(x) for x in node.operands if x.data is None] or parts
    first, *others = (links.whole_along(labels, [op.axis]) for labels in computed)
    for other in others:
        first = links.join(first, other)
    return first


@link.register
def _pad(op: ops.Pad, links: Links, node: Node) -> Array:
    x, pads, fill = node.operands
    links.pin([fill])
    labels = links.of(x)
    for axis, (before, after) in enumerate(pads.type.elements().reshape(2, -1).T):
        if labels.shape[axis] > 1 and all(isinstance(n, int) and n >= 0 for n in (before, after)):
            shapes = ([*labels.shape[:axis], n, *labels.shape[axis + 1 :]] for n in (before, after))
            first, last = (links.fresh(*shape) for shape in shapes)
            labels = np.concatenate([first, labels, last], axis)
        else:
            labels = links.whole_along(labels, [axis])
    return labels


@link.register
def _reshape(op: ops.Reshape, links: Links, node: Node) -> Array | None:
    x, y = node.operands[0], node.outputs[0]
    if x not in links.labels or 0 in x.shape:
        return None
    labels, spread, folded = links.of(x), list(links.of(x).shape), [1] * y.rank
    for old, new in _blocks(x.shape, y.shape):
        sizes: list[Any] = [*(x.shape[axis] for axis in old), *(y.shape[axis] for axis in new)]
        if all(isinstance(size, int) for size in sizes):
            if any(labels.shape[axis] > 1 for axis in old):
                for axis, size in zip(old, sizes, strict=False):
                    spread[axis] = size
                for axis, size in zip(new, sizes[len(old) :], strict=True):
                    folded[axis] = size
        else:
            labels = links.whole_along(labels, old)
            spread = [1 if axis in old else size for axis, size in enumerate(spread)]
    if np.prod(spread) > _MAX_LABELS:
        return None
    return np.broadcast_to(labels, spread).reshape(folded)


def _blocks(before: Shape, after: Shape) -> list[tuple[list[int], list[int]]]:
    """Runs of axes that provably hold the same elements in both shapes, without sizes of one."""
    old, new = ([axis for axis, n in enumerate(shape) if n != 1] for shape in (before, after))
    a, b = [before[axis] for axis in old], [after[axis] for axis in new]
    cuts = [(0, 0)]
    for i, j in itertools.product(range(1, len(a)), range(1, len(b))):
        is_cut = dims.product(a[:i]) == dims.product(b[:j])
        is_cut = is_cut or dims.product(a[i:]) == dims.product(b[j:])
        if is_cut and i > cuts[-1][0] and j > cuts[-1][1]:
            cuts.append((i, j))
    pairs = itertools.pairwise([*cuts, (len(a), len(b))])
    return [(old[i:k], new[j:m]) for (i, j), (k, m) in pairs]
