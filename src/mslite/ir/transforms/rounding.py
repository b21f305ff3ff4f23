"""Lets gradients through quantization, for tuning a model that is about to be quantized."""

from collections.abc import Sequence
from typing import Any

from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Value
from mslite.ir.terms import Term
from mslite.ir.transforms.inlining import rebuilt, with_subgraphs


def straight_through(graph: Graph) -> Graph:
    """The same results, but `Dequantize(Quantize(x))` has the gradient of its clip alone.

    So `x` gets the gradient where the grid reaches it, and a scale that is not constant gets the
    rounding error's share (learned step size quantization).
    """

    def emit(build: Builder, op: Any, inputs: Sequence[Any]) -> Sequence[Value]:
        rounding = inputs[0].producer if isinstance(op, ops.Dequantize) else None
        if not (rounding and isinstance(rounding.op, ops.Quantize)):
            return build.emit(with_subgraphs(op, straight_through), inputs)
        x, scale, zero = (Term(build, value) for value in rounding.operands)
        held = rounding.op.in_floats(x, scale, zero).cast(x.dtype).apply(ops.StopGradient())
        steps = x / scale
        moved = steps + zero.cast(x.dtype)
        is_reached = moved.within(rounding.op.low - 0.5, rounding.op.high + 0.5)
        q = held + (steps - steps.apply(ops.StopGradient())).where(is_reached, 0)
        return [ops.Dequantize().spelled_out(q, *(Term(build, v) for v in inputs[1:])).value]

    return rebuilt(graph, emit)
