"""Algebraic identities. All are exact, except that zero may lose its sign."""

import math

from mslite.converter.passes.patterns import constant, either, named, node_of, produced_by
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Value


@rewrite(
    either(
        produced_by(ops.Add, "x", 0),
        produced_by(ops.Sub, "x", 0),
        produced_by(ops.Mul, "x", 1),
        produced_by(ops.Div, "x", 1),
        produced_by(ops.Pow, "x", 1),
        produced_by(ops.Max, "x", -math.inf),
        produced_by(ops.Min, "x", math.inf),
        produced_by(ops.Concat, "x", where=lambda node: len(node.inputs) == 1),
    )
)
def drop_neutral_operand(build: Rewriter, x: Value) -> Value:
    """x + 0 == x, and its like."""
    return x


@rewrite(
    named(
        "y",
        either(*(produced_by(op, "x") for op in (ops.Cast, ops.Reshape, ops.Expand, ops.Reduce))),
    )
)
def drop_when_type_is_unchanged(build: Rewriter, x: Value, y: Value) -> Value | Declined:
    """These operators do nothing if their result has the input's type and shape."""
    return x if (x.dtype, x.shape) == (y.dtype, y.shape) else Declined("the type changes")


@rewrite(named("y", produced_by(ops.Slice, "x", "starts", "stops", constant("steps"))))
def drop_whole_slice(
    build: Rewriter, x: Value, y: Value, starts: Value, stops: Value, steps: Value
) -> Value | Declined:
    """x[:] == x."""
    if x.shape != y.shape or min(steps.type.known_integers() or [1]) < 0:
        return Declined("it drops or reverses elements")
    return x


@rewrite(produced_by(ops.Pad, "x", constant("pads")))
def drop_empty_padding(build: Rewriter, x: Value, pads: Value) -> Value | Declined:
    return Declined("it pads") if any(pads.type.known_integers() or []) else x


@rewrite(named("y", produced_by(ops.Where, "condition", "x", "x")))
def drop_choice_between_equals(
    build: Rewriter, condition: Value, x: Value, y: Value
) -> Value | Declined:
    """where(c, x, x) == x. It is what remains of stopping a gradient for some elements."""
    return x if x.shape == y.shape else Declined("the condition broadcasts it")


@rewrite(produced_by(ops.Reshape, produced_by(ops.Reshape, "x"), "shape"))
def merge_reshapes(build: Rewriter, x: Value, shape: Value) -> Value:
    return build(ops.Reshape(), x, shape)


@rewrite(
    named("outer", produced_by(ops.Transpose, named("inner", produced_by(ops.Transpose, "x"))))
)
def merge_transposes(build: Rewriter, x: Value, inner: Value, outer: Value) -> Value:
    return build.transpose(x, [node_of(inner).op.order[axis] for axis in node_of(outer).op.order])


_STORED = named("x", produced_by(ops.Dequantize, *map(constant, ("q", "scale", "zero"))))


@rewrite(named("y", produced_by(ops.Transpose, _STORED)))
def transpose_stored_weights(build: Rewriter, x: Value, y: Value, **operands: Value) -> Value:
    """Folding leaves them as integers, for the integer layers."""
    order = node_of(y).op.order
    moved = (build.transpose(build.with_rank(v, y.rank), order) for v in node_of(x).inputs)
    return build.amend(x, dict(enumerate(moved)))


@rewrite(produced_by(ops.Sub, "x", constant("c")))
def add_negated_constant(build: Rewriter, x: Value, c: Value) -> Value | Declined:
    """x - c == x + -c, so that other rules need to know only addition."""
    if not c.dtype.is_float:
        return Declined("only float arithmetic is fused")
    return build(ops.Add(), x, build(ops.Mul(), c, -1))


@rewrite(produced_by(ops.Pow, "x", 2))
def square_by_multiplying(build: Rewriter, x: Value) -> Value:
    return build(ops.Mul(), x, x)


@rewrite(produced_by(ops.Pow, "x", 3))
def cube_by_multiplying(build: Rewriter, x: Value) -> Value:
    """Up to rounding."""
    return build(ops.Mul(), build(ops.Mul(), x, x), x)
