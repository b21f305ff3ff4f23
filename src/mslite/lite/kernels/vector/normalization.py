"""Softmax and LayerNorm, a row at a time."""

import math

from mslite.ir.operators.reduction import LayerNorm, Softmax
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Floats
from mslite.lite.kernels.language.simd import (
    LANES,
    Vec,
    first_lanes,
    fma,
    max_lanes,
    select,
    splat,
    sum_lanes,
)
from mslite.lite.kernels.scalar.planning import (
    all_float32,
    copy_shape,
    divide_work,
    keeps_type_and_rank,
    last_size,
    optional_floats,
    share,
)
from mslite.lite.kernels.vector.activations import exp_of_nonpositive
from mslite.lite.kernels.vector.lanes import load_first, store_first

LayerNormAttributes = attributes_of(LayerNorm)
# Long sums move to float64 this often, so that their error does not grow with their length.
_FLOAT32_RUN = 1024


@inline
def _only_first(x: Vec, count: int, filler: float) -> Vec:
    return select(first_lanes(min(count, LANES)), x, filler)


@routine
def softmax_row(x: Floats, y: Floats, length: int, scale: float, mask: Floats) -> None:
    """`y = softmax(x * scale + mask)`, where `mask` may be null."""
    top = splat(-math.inf)
    for at in range(0, length, LANES):
        score = load_first(x + at, length - at) * scale
        if mask:
            score += load_first(mask + at, length - at)
        store_first(y + at, score, length - at)
        score = _only_first(score, length - at, -math.inf)
        top = select(score > top, score, top)
    shift, total = splat(max_lanes(top)), 0.0
    for start in range(0, length, _FLOAT32_RUN):
        sums = splat(0.0)
        for at in range(start, min(start + _FLOAT32_RUN, length), LANES):
            weight = exp_of_nonpositive(load_first(y + at, length - at) - shift)
            store_first(y + at, weight, length - at)
            sums += _only_first(weight, length - at, 0.0)
        total += sum_lanes(sums)
    reciprocal = splat(1 / total)
    for at in range(0, length, LANES):
        store_first(y + at, load_first(y + at, length - at) * reciprocal, length - at)


@routine
def accepts(node: Node) -> bool:
    return all_float32(node) and keeps_type_and_rank(node) and node.inputs[0].rank > 0


@routine
def plan(node: Node) -> int:
    x = node.inputs[0]
    for index in range(1, node.input_count):
        if node.inputs[index] and node.inputs[index].size != last_size(x):
            return Fault.MISMATCH
    copy_shape(node.outputs[0], x)
    divide_work(node, x.size // last_size(x), 2 * last_size(x))
    node.overwrites, node.flops = 1, 5.0 * x.size
    return Fault.NONE


@routine
def run_softmax(node: Node, task: int, scratch: Bytes) -> None:
    x, y, length = (
        Floats(node.inputs[0].data),
        Floats(node.outputs[0].data),
        last_size(node.inputs[0]),
    )
    first, stop = share(node, task, node.inputs[0].size // length)
    for row in range(first, stop):
        softmax_row(x + row * length, y + row * length, length, 1.0, Floats(0))


@inline
def _moments(x: Floats, length: int, centre: Vec) -> tuple[float, float]:
    """The means of `x - centre` and of its square."""
    total = square_total = 0.0
    for start in range(0, length, _FLOAT32_RUN):
        sums = squares = splat(0.0)
        for at in range(start, min(start + _FLOAT32_RUN, length), LANES):
            offset = _only_first(load_first(x + at, length - at) - centre, length - at, 0.0)
            sums, squares = sums + offset, fma(offset, offset, squares)
        total, square_total = total + sum_lanes(sums), square_total + sum_lanes(squares)
    return total / length, square_total / length


@routine
def run_layer_norm(node: Node, task: int, scratch: Bytes) -> None:
    length, epsilon = last_size(node.inputs[0]), LayerNormAttributes(node.attributes).epsilon
    scale, bias = optional_floats(node, 1, 0), optional_floats(node, 2, 0)
    first, stop = share(node, task, node.inputs[0].size // length)
    for row in range(first, stop):
        x, y = (
            Floats(node.inputs[0].data) + row * length,
            Floats(node.outputs[0].data) + row * length,
        )
        # The second pass works on small offsets, so a large mean cancels nothing.
        centre = splat(_moments(x, length, splat(0.0))[0])
        rest, square = _moments(x, length, centre)
        gain = 1 / math.sqrt(max(square - rest * rest, 0.0) + epsilon)
        for at in range(0, length, LANES):
            result = (load_first(x + at, length - at) - centre - rest) * gain
            if scale:
                result *= load_first(scale + at, length - at)
            if bias:
                result += load_first(bias + at, length - at)
            store_first(y + at, result, length - at)


softmax = Kernel(Softmax, accepts, plan, run_softmax)
layer_norm = Kernel(LayerNorm, accepts, plan, run_layer_norm)
