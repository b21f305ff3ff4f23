"""The largest or smallest float32 along some axes."""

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
)
from mslite.lite.kernels.scalar.planning import all_float32, ceil_div, share
from mslite.lite.kernels.scalar.reduction import (
    Lines,
    ReduceAttributes,
    accepts_reduce,
    plan_reduce,
)
from mslite.lite.kernels.vector.lanes import load_first, maximum, store_first


@routine
def accepts(node: Node) -> bool:
    kind = ReduceAttributes(node.attributes).kind
    is_extreme = kind == Reduction.MAX or kind == Reduction.MIN
    return is_extreme and accepts_reduce(node) and all_float32(node)


@inline
def _fold(x: Floats, count: int, stride: int, lanes: int, sign: float) -> Vec:
    """The maximum of `sign` times each of `count` vectors."""
    result = splat(-math.inf)
    for i in range(count):
        result = maximum(result, load_first(x + i * stride, lanes) * sign)
    return result


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    lines, x, y = Lines(node.state), Floats(node.inputs[0].data), Floats(node.outputs[0].data)
    length, inner, vectors = lines.length, lines.inner, ceil_div(lines.inner, LANES)
    sign = 1.0 if ReduceAttributes(node.attributes).kind == Reduction.MAX else -1.0
    first, stop = share(node, task, lines.outer * vectors)
    for piece in range(first, stop):
        if inner == 1:
            row, rest = x + piece * length, length % LANES
            body = _fold(row, length // LANES, LANES, LANES, sign)
            tail = load_first(row + (length - rest), rest)
            tail = select(first_lanes(rest), tail * sign, -math.inf)
            y[piece] = max_lanes(maximum(body, tail)) * sign
        else:
            outer, at = piece // vectors, piece % vectors * LANES
            result = _fold(x + (outer * length * inner + at), length, inner, inner - at, sign)
            store_first(y + (outer * inner + at), result * sign, inner - at)


extreme_float32 = Kernel(Reduce, accepts, plan_reduce, run, Lines, priority=1)
