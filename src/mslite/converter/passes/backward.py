"""Cheaper forms of what differentiation emits. They run once transposes are out of the way."""

import math

from mslite.converter.passes.patterns import named, node_of, produced_by, scalar
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Value


@rewrite(named("dx", produced_by(ops.ConvInputGradient, "dy", "weight")))
def convolve_by_mirrored_weights(
    build: Rewriter, dy: Value, weight: Value, dx: Value
) -> Value | Declined:
    """At stride 1, the gradient is a convolution that swaps filters and channels."""
    op = node_of(dx).op
    if max(op.strides) > 1 or op.padding != ops.Padding.EXPLICIT:
        return Declined("it has a stride, or padding that depends on the input")
    sizes = [n for n in (*weight.shape, *dx.shape[1:], *dy.shape[1:]) if isinstance(n, int) and n]
    if len(sizes) < 3 * dx.rank - 2:
        return Declined("a size is dynamic or zero, so only the kernel can check the shapes")
    filters, *kernel, depth = sizes[: weight.rank]
    reach = [(cells - 1) * step for cells, step in zip(kernel, op.dilations, strict=True)]
    pads = tuple(full - pad for full, pad in zip(reach * 2, op.pads, strict=True))
    if min(pads) < 0:
        return Declined("some windows lie wholly in the padding")
    cells = math.prod(kernel)
    grouped = build.reshape(weight, (op.groups, filters // op.groups, cells, depth))
    if cells != 1:
        grouped = build(ops.Gather(axis=2), grouped, build.sizes(range(cells)[::-1]))
    swapped = build.transpose(grouped, (0, 3, 2, 1))
    mirrored = build.reshape(swapped, (op.groups * depth, *kernel, filters // op.groups))
    conv = ops.Conv(strides=op.strides, dilations=op.dilations, pads=pads, groups=op.groups)
    return build(conv, dy, mirrored)


_UNPOOLED = named("dx", produced_by(ops.MaxPoolGradient, "x", "dy"))


@rewrite(produced_by(ops.Where, produced_by(ops.Less, scalar("bound"), "x"), _UNPOOLED, 0))
def mask_before_unpooling(
    build: Rewriter, x: Value, dy: Value, dx: Value, bound: Value
) -> Value | Declined:
    """Only a window's maximum gets a gradient, so the smaller, pooled tensor tells the mask."""
    if not build.used_once(dx) or bound.rank > x.rank:
        return Declined("the plain gradient is still needed, or the mask adds axes")
    pooled = build(node_of(dx).op.as_operator(ops.MaxPool), x)
    return build.amend(dx, {1: build(ops.Where(), build(ops.Less(), bound, pooled), dy, 0)})


_CAPPED = produced_by(ops.Less, produced_by(ops.Min, "x", scalar("cap")), "cap")
_BELOW_CAP = named("inner", produced_by(ops.Where, named("test", _CAPPED), "dy", 0))


@rewrite(produced_by(ops.Where, produced_by(ops.Less, scalar("bound"), "x"), _BELOW_CAP, 0))
def mask_by_clipped_result(
    build: Rewriter, x: Value, cap: Value, bound: Value, test: Value, inner: Value, dy: Value
) -> Value:
    """Below the cap, min(x, cap) is x: the gradient of a clip needs only its result."""
    return build(ops.Where(), build(ops.Less(), bound, node_of(test).inputs[0]), inner, 0)
