"""Reduce for float32."""

import math

from mslite.ir.operators.reduction import Reduce, Reduction
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import Bytes, Floats
from mslite.lite.kernels.language.simd import (
    LANES,
    Vec,
    first_lanes,
    max_lanes,
    select,
    splat,
    sum_lanes,
)
from mslite.lite.kernels.scalar.planning import all_float32, ceil_div, share
from mslite.lite.kernels.scalar.reduction import (
    Lines,
    ReduceAttributes,
    accepts_reduce,
    plan_reduce,
)
from mslite.lite.kernels.vector.lanes import load_first, maximum, store_first

# Summing runs apart keeps the rounding error of a long sum small.
_RUN = 128


@routine
def accepts(node: Node) -> bool:
    fits = accepts_reduce(node) and all_float32(node)
    return fits and ReduceAttributes(node.attributes).kind != Reduction.PRODUCT


@inline
def _fold(x: Floats, count: int, stride: int, lanes: int, adds: bool, sign: float) -> Vec:
    """The sum of `count` vectors, or the maximum of `sign` times each."""
    result = splat(0.0 if adds else -math.inf)
    for start in range(0, count, _RUN):
        partial = splat(0.0) if adds else result
        for i in range(start, min(start + _RUN, count)):
            value = load_first(x + i * stride, lanes)
            partial = partial + value if adds else maximum(partial, value * sign)
        result = result + partial if adds else partial
    return result


@inline
def _reduce(node: Node, task: int, adds: bool, sign: float, divisor: float) -> None:
    lines, x, y = Lines(node.state), Floats(node.inputs[0].data), Floats(node.outputs[0].data)
    length, inner, vectors = lines.length, lines.inner, ceil_div(lines.inner, LANES)
    first, stop = share(node, task, lines.outer * vectors)
    for piece in range(first, stop):
        if inner == 1:
            row, rest = x + piece * length, length % LANES
            body = _fold(row, length // LANES, LANES, LANES, adds, sign)
            tail = load_first(row + (length - rest), rest)
            if adds:
                y[piece] = sum_lanes(body + tail) / divisor
            else:
                tail = select(first_lanes(rest), tail * sign, -math.inf)
                y[piece] = max_lanes(maximum(body, tail)) / divisor
        else:
            outer, at = piece // vectors, piece % vectors * LANES
            result = _fold(x + (outer * length * inner + at), length, inner, inner - at, adds, sign)
            store_first(y + (outer * inner + at), result / divisor, inner - at)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    kind = ReduceAttributes(node.attributes).kind
    if kind == Reduction.SUM or kind == Reduction.MEAN:
        _reduce(node, task, True, 1.0, Lines(node.state).length if kind == Reduction.MEAN else 1)
    else:
        sign = 1.0 if kind == Reduction.MAX else -1.0
        _reduce(node, task, False, sign, sign)


reduce_float32 = Kernel(Reduce, accepts, plan_reduce, run, Lines, priority=1)
