"""Softmax and LayerNorm, a few rows at a time."""

import math

from mslite.ir.operators.reduction import LayerNorm, Softmax
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Floats, local
from mslite.lite.kernels.language.simd import (
    LANES,
    Vec,
    first_lanes,
    load,
    max_lanes,
    select,
    splat,
    store,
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
_GROUP_ROWS, _GROUP_FLOATS = 8, 2048
_new_numbers = local(Floats, _GROUP_ROWS)


@inline
def _only_first(x: Vec, count: int, filler: float) -> Vec:
    return select(first_lanes(min(count, LANES)), x, filler)


@inline
def _group_size(length: int) -> int:
    """Each phase of a short row waits on the last, so a phase takes several rows in turn."""
    return max(min(_GROUP_FLOATS // max(length, 1), _GROUP_ROWS), 1)


@inline
def _scale_scores(x: Floats, y: Floats, length: int, scale: float, mask: Floats) -> float:
    """Returns the largest."""
    top, whole = splat(-math.inf), length & -LANES
    for at in range(0, whole, LANES):
        score = load(x + at) * scale + load(mask + at) if mask else load(x + at) * scale
        store(y + at, score)
        top = select(score > top, score, top)
    if whole < length:
        score = load_first(x + whole, length - whole) * scale
        if mask:
            score += load_first(mask + whole, length - whole)
        store_first(y + whole, score, length - whole)
        score = _only_first(score, length - whole, -math.inf)
        top = select(score > top, score, top)
    return max_lanes(top)


@inline
def _exponentiate(y: Floats, length: int, shift: Vec) -> float:
    """Returns the sum."""
    total, whole = 0.0, length & -LANES
    for start in range(0, whole, _FLOAT32_RUN):
        sums = splat(0.0)
        for at in range(start, min(start + _FLOAT32_RUN, whole), LANES):
            weight = exp_of_nonpositive(load(y + at) - shift)
            store(y + at, weight)
            sums += weight
        total += sum_lanes(sums)
    if whole < length:
        weight = exp_of_nonpositive(load_first(y + whole, length - whole) - shift)
        store_first(y + whole, weight, length - whole)
        total += sum_lanes(_only_first(weight, length - whole, 0.0))
    return total


@routine
def softmax_rows(
    x: Floats, y: Floats, rows: int, length: int, stride: int, scale: float, mask: Floats, step: int
) -> None:
    """`y = softmax(x * scale + mask)`. The mask may be null, and its rows lie `step` apart."""
    numbers, size, first = _new_numbers(), _group_size(length), 0
    while first < rows:
        count, group = min(size, rows - first), y + first * stride
        for i in range(count):
            source, added = x + (first + i) * stride, mask + (first + i) * step if mask else mask
            numbers[i] = _scale_scores(source, group + i * stride, length, scale, added)
        for i in range(count):
            numbers[i] = 1 / _exponentiate(group + i * stride, length, splat(numbers[i]))
        for i in range(count):
            row, reciprocal = group + i * stride, splat(numbers[i])
            for at in range(0, length, LANES):
                store_first(row + at, load_first(row + at, length - at) * reciprocal, length - at)
        first += count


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
    x, y = Floats(node.inputs[0].data), Floats(node.outputs[0].data)
    length = last_size(node.inputs[0])
    first, stop = share(node, task, node.inputs[0].size // length)
    start = first * length
    softmax_rows(x + start, y + start, stop - first, length, length, 1.0, Floats(0), 0)


@inline
def _moments(x: Floats, length: int, centre: Vec) -> tuple[float, float]:
    """The means of `x - centre` and of its square."""
    total = square_total = 0.0
    for start in range(0, length, _FLOAT32_RUN):
        stop = min(start + _FLOAT32_RUN, length)
        sums = squares = splat(0.0)
        for at in range(start, stop & -LANES, LANES):
            offset = load(x + at) - centre
            sums, squares = sums + offset, squares + offset * offset
        rest = stop % LANES
        if rest:
            offset = _only_first(load_first(x + (stop - rest), rest) - centre, rest, 0.0)
            sums, squares = sums + offset, squares + offset * offset
        total, square_total = total + sum_lanes(sums), square_total + sum_lanes(squares)
    return total / length, square_total / length


@routine
def run_layer_norm(node: Node, task: int, scratch: Bytes) -> None:
    length, epsilon = last_size(node.inputs[0]), LayerNormAttributes(node.attributes).epsilon
    scale, bias = optional_floats(node, 1, 0), optional_floats(node, 2, 0)
    centres, rests, gains = _new_numbers(), _new_numbers(), _new_numbers()
    first, stop = share(node, task, node.inputs[0].size // length)
    while first < stop:
        count = min(_group_size(length), stop - first)
        x = Floats(node.inputs[0].data) + first * length
        y = Floats(node.outputs[0].data) + first * length
        for i in range(count):
            centres[i] = _moments(x + i * length, length, splat(0.0))[0]
        for i in range(count):
            # The second pass works on small offsets, so a large mean cancels nothing.
            rest, square = _moments(x + i * length, length, splat(centres[i]))
            rests[i], gains[i] = rest, 1 / math.sqrt(max(square - rest * rest, 0.0) + epsilon)
        for i in range(count):
            centre, rest, gain = centres[i], rests[i], gains[i]
            for at in range(0, length, LANES):
                result = (load_first(x + at, length - at) - centre - rest) * gain
                if scale:
                    result *= load_first(scale + at, length - at)
                if bias:
                    result += load_first(bias + at, length - at)
                store_first(y + at, result, length - at)
            x, y = x + length, y + length
        first += count


softmax = Kernel(Softmax, accepts, plan, run_softmax)
layer_norm = Kernel(LayerNorm, accepts, plan, run_layer_norm)
