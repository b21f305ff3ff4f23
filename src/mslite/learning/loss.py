"""One sample's loss: the cross-entropy of a class, or the squared error from given floats."""

from dataclasses import replace
from typing import NamedTuple

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Node, Value
from mslite.ir.terms import Term, join

_SQUASHING = ops.Softmax, ops.Sigmoid
_MOVING = ops.Reshape, ops.Transpose, ops.Slice, ops.Cast
_TO_CHANNELS_FIRST = ops.Transpose(order=(0, 3, 1, 2))
_ROUNDING = ops.Quantize, ops.Dequantize


class Logits(NamedTuple):
    """[rows, classes]. Each class has its own sigmoid if they `are_independent`."""

    rows: Term
    are_independent: bool

    @property
    def classes(self) -> int:
        count = self.rows.shape[1]
        return max(count, 2) if isinstance(count, int) else 0


def logits_of(build: Builder, scores: Value) -> Logits:
    """The scores again, without the softmax or the sigmoid that ends the model."""
    x, moves, has_sigmoid = _unsquashed(build, scores)
    if moves and moves[-1].op == _TO_CHANNELS_FIRST:  # A map of scores keeps its classes last.
        moves.pop()
    for node in moves:
        x = build(node.op, x, *node.inputs[1:])
    y = Term(build, x).cast(DType.FLOAT32)
    count = y.shape[-1] if y.rank else 1
    if count == 1 and y.rank == 4 and y.shape[2] == 1:  # Pooled maps, with channels first.
        count = y.shape[1]
    return Logits(y.conform(y.size // count, count), has_sigmoid or count == 1)


def _unsquashed(build: Builder, scores: Value) -> tuple[Value, list[Node], bool]:
    """The logits, the nodes that move them to the output, and whether a sigmoid lies between.

    The logits keep a grid of their own, so that the loss is that of the model as it runs.
    """
    x, moves, is_rounded = scores, list[Node](), False
    found = x, moves, False
    while node := x.producer:
        op, exponent = node.op, _behind_spelled_softmax(node)
        if isinstance(op, ops.Linear) and op.activation == ops.Sigmoid.opcode:
            return build(replace(op, activation=0), *node.inputs), moves, True
        if isinstance(op, _SQUASHING) or exponent:
            return exponent or node.operands[0], moves, isinstance(op, ops.Sigmoid)
        if not isinstance(op, _MOVING + _ROUNDING):
            break
        x, is_rounded = node.operands[0], is_rounded or isinstance(op, _ROUNDING)
        if not isinstance(op, (ops.Cast, *_ROUNDING)):
            moves = [node, *moves]
        found = found if is_rounded else (x, moves, False)
    return found


def _behind_spelled_softmax(node: Node) -> Value | None:
    """The `x` of `exp(x) / sum(exp(x))`, as JAX and older exporters write it."""
    if not isinstance(node.op, ops.Div) or not (powers := node.operands[0].producer):
        return None
    total = node.operands[1]
    while total.producer and isinstance(total.producer.op, ops.Reshape | ops.Reduce | ops.Expand):
        total = total.producer.operands[0]
    return (
        powers.operands[0] if isinstance(powers.op, ops.Exp) and total in powers.outputs else None
    )


def class_loss(logits: Logits, classes: Term) -> tuple[Term, Term]:
    """The mean loss of the rows, and the share that is right. There is a class for each or all."""
    z, wanted = logits.rows, classes.expand(logits.rows.shape[0]).along(0, 2)
    if z.shape[1] == 1:  # One score stands for the second of two classes.
        z = join([z * 0, z], 1)
    is_wanted = z.positions(z.shape[1]).cast(DType.FLOAT32).equals(wanted)
    top = z.reduce(ops.Reduction.MAX, 1).apply(ops.StopGradient())
    if logits.are_independent and logits.rows.shape[1] != 1:
        against = (-z).where(is_wanted, z)
        peak = against.at_least(0).apply(ops.StopGradient())
        sums = (against - peak).apply(ops.Exp()) + (-peak).apply(ops.Exp())
        loss = (peak + sums.apply(ops.Log())).sum(1)
    else:
        shifted = z - top
        loss = shifted.apply(ops.Exp()).sum(1).apply(ops.Log()) - shifted.where(is_wanted, 0).sum(1)
    # The first of the highest scores is the decision, as it is everywhere else.
    places = z.positions(z.shape[1]).cast(DType.FLOAT32).expand(*z.shape)
    best = places.where(z >= top, float("inf")).reduce(ops.Reduction.MIN, 1)
    return _mean(loss), _mean(best.equals(wanted).cast(DType.FLOAT32))


def squared_loss(scores: Term, targets: Term) -> Term:
    size = dims.product(scores.shape)
    error = scores.cast(DType.FLOAT32).conform(size) - targets.expand(size)
    return _mean(error * error)


def _mean(x: Term) -> Term:
    return x.mean(*range(x.rank)).reshape()
