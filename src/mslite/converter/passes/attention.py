"""Finds attention, and lets it read and write heads where they lie."""

import math

from mslite._dtypes import DType
from mslite.converter.passes.patterns import either, named, node_of, produced_by, scalar, scalar_of
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Node, Value

_SWAP_HEADS = ops.Transpose(order=(0, 2, 1, 3))
# Added to a fill this far down, any plausible score is lost in the rounding.
_ABSORBING_FILL = -1e30


def _is_plain_product(node: Node | None) -> bool:
    return node is not None and node.op == ops.MatMul() and len(node.inputs) == 2


def _without_scale(x: Value) -> tuple[Value, float]:
    """`x` as a tensor and the constant factor that was applied to it."""
    node = x.producer
    if node and isinstance(node.op, ops.Mul | ops.Div):
        divides = isinstance(node.op, ops.Div)
        for tensor, factor in (node.operands, node.operands[::-1])[: 2 - divides]:
            number = scalar_of(factor)
            if number and math.isfinite(number) and tensor.rank == x.rank:
                return tensor, 1 / number if divides else number
    return x, 1.0


_MASKED = either(
    produced_by(ops.Add, "scores", "mask"),
    produced_by(ops.Where, "hidden", scalar("fill"), "scores"),
    produced_by(ops.Where, "visible", "scores", scalar("fill")),
    "scores",
)
_WEIGHTS = named("weights", produced_by(ops.Softmax, _MASKED))
_IS_NAN = produced_by(ops.Xor, produced_by(ops.Equal, _WEIGHTS, "weights"), 1)
_CLEARED = named("cleared", produced_by(ops.Where, _IS_NAN, 0, "weights"))


@rewrite(produced_by(ops.MatMul, either(_WEIGHTS, _CLEARED), "v", where=_is_plain_product))
def recognize_attention(
    build: Rewriter,
    weights: Value,
    scores: Value,
    v: Value,
    mask: Value | None = None,
    hidden: Value | None = None,
    visible: Value | None = None,
    fill: Value | None = None,
    cleared: Value | None = None,
) -> Value | Declined:
    """softmax(a q @ b k.T * c + mask) @ v, up to rounding."""
    product, scale = _without_scale(scores)
    if not _is_plain_product(product.producer):
        return Declined("the scores are no product of queries and keys")
    (q, q_scale), (k, k_scale) = map(_without_scale, node_of(product).inputs)
    rank = weights.rank
    if v.dtype != DType.FLOAT32 or rank > 4 or {q.rank, k.rank, v.rank} != {rank}:
        return Declined("needs float32 operands of one rank, with at most two batch axes")
    inner = (cleared or weights, scores, product, *node_of(weights).inputs)
    if not all(map(build.used_once, inner)) or not build.used_once(weights, 3 if cleared else 1):
        return Declined("the scores or the weights are still needed")
    if k.shape[-1] == 1:
        return Declined("the mask could broadcast the one key")
    if fill:
        if not scalar_of(fill) <= _ABSORBING_FILL:
            return Declined("filling differs from adding unless the fill is huge")
        mask = build(ops.Where(), *((hidden, fill, 0) if hidden else (visible, 0, fill)))
    build.source = node_of(weights).source
    k = build.transpose(k, [*range(rank - 2), rank - 1, rank - 2])
    operands = (x and build.with_rank(x, 4) for x in (q, k, v, mask))
    y = build(ops.Attention(scale=scale * q_scale * k_scale, clears_nan=bool(cleared)), *operands)
    return build.reshape(y, y.shape[4 - rank :])


@rewrite(
    produced_by(
        ops.MatMul,
        named(
            "guarded",
            produced_by(ops.Where, "empty", 0, named("weights", produced_by(ops.Softmax))),
        ),
        "v",
        where=_is_plain_product,
    )
)
def zero_rows_after_the_product(
    build: Rewriter, guarded: Value, empty: Value, weights: Value, v: Value
) -> Value | Declined:
    """where(empty, 0, weights) @ v == where(empty, 0, weights @ v), while v is finite.

    ONNX's Attention guards fully masked rows in this way, which hides it from the rule above.
    """
    if empty.shape[-1:] != (1,) or guarded.shape != weights.shape:
        return Declined("the condition does not pick whole rows of the weights")
    if not build.used_once(guarded):
        return Declined("the guarded weights are still needed")
    return build(ops.Where(), empty, 0, build(ops.MatMul(), weights, v))


@rewrite(named("y", produced_by(ops.Attention)))
def read_heads_in_place(build: Rewriter, y: Value) -> Value | Declined:
    node = node_of(y)
    for index, x in enumerate(node.inputs[:3]):
        if x.producer and x.producer.op == _SWAP_HEADS:
            return _swap_heads(build, y, index, {index: x.producer.inputs[0]})
    return Declined("no operand is transposed")


@rewrite(
    produced_by(
        ops.Transpose, named("y", produced_by(ops.Attention)), where=lambda n: n.op == _SWAP_HEADS
    )
)
def write_heads_in_place(build: Rewriter, y: Value) -> Value | Declined:
    return _swap_heads(build, y, 3, {}) if build.used_once(y) else Declined("it is still needed")


def _swap_heads(build: Rewriter, y: Value, operand: int, inputs: dict[int, Value | None]) -> Value:
    axes = list(node_of(y).op.head_axes)
    axes[operand] = 3 - axes[operand]
    return build.amend(y, inputs, head_axes=tuple(axes))
