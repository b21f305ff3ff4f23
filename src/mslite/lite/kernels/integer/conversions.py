"""Between float32 and bytes: by one scale, or each row by its own."""

import numpy as np

from mslite._dtypes import DType
from mslite.ir.operators.grids import LEAST_ROW_SPAN, Dequantize, Quantize
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.integer.blocks import (
    element_or,
    is_byte,
    load_first_bytes,
    new_block,
    store_first_bytes,
    unsigning,
)
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Floats
from mslite.lite.kernels.language.simd import LANES, Vec, fma, max_lanes, select, splat, sum_lanes
from mslite.lite.kernels.language.words import (
    BLOCK,
    load_as_floats,
    load_words,
    store_rounded,
    store_words,
)
from mslite.lite.kernels.scalar.planning import ceil_div, copy_shape, divide_work, share
from mslite.lite.kernels.vector.lanes import load_first, store_first

QuantizeAttributes = attributes_of(Quantize)
# So many steps from any zero point are outside every range of bytes.
_FAR = 1024.0


@inline
def _fits(node: Node, real: Tensor, stored: Tensor) -> bool:
    scale, zero = node.inputs[1], node.inputs[2]
    fits = real.dtype == DType.FLOAT32 and scale.dtype == DType.FLOAT32 and real.rank == stored.rank
    return fits and is_byte(stored) and zero.dtype == stored.dtype


@routine
def accepts_quantize(node: Node) -> bool:
    return _fits(node, node.inputs[0], node.outputs[0])


@routine
def accepts_dequantize(node: Node) -> bool:
    return _fits(node, node.outputs[0], node.inputs[0])


@routine
def plan(node: Node) -> int:
    if node.inputs[1].size != 1 or node.inputs[2].size != 1:
        return Fault.MISMATCH
    copy_shape(node.outputs[0], node.inputs[0])
    divide_work(node, ceil_div(node.inputs[0].size, BLOCK), BLOCK)
    return Fault.NONE


@inline
def _round_block(
    x: Floats, y: Bytes, count: int, by: Vec, divides: bool, zero: int, low: int, high: int
) -> None:
    rounded = new_block()
    for at in range(0, BLOCK, LANES):
        steps = load_first(x + at, max(count - at, 0))
        if divides:
            steps = steps / by
            steps = select(steps > -_FAR, steps, -_FAR)  # NaN too.
            steps = select(steps < _FAR, steps, _FAR)
        else:
            steps = steps * by
        store_rounded(rounded + at, steps)
    store_first_bytes(y, load_words(rounded), zero, low, high, count)


@inline
def _round(
    x: Floats, y: Bytes, count: int, by: Vec, divides: bool, zero: int, low: int, high: int
) -> None:
    whole = count & -BLOCK
    for at in range(0, whole, BLOCK):
        _round_block(x + at, y + at, BLOCK, by, divides, zero, low, high)
    if whole < count:
        _round_block(x + whole, y + whole, count & BLOCK - 1, by, divides, zero, low, high)


@inline
def _share_of_elements(node: Node, task: int) -> tuple[int, int]:
    size = node.inputs[0].size
    first, stop = share(node, task, ceil_div(size, BLOCK))
    return first * BLOCK, min(stop * BLOCK, size) - first * BLOCK


@routine
def run_quantize(node: Node, task: int, scratch: Bytes) -> None:
    op, (first, count) = QuantizeAttributes(node.attributes), _share_of_elements(node, task)
    scale, zero = splat(Floats(node.inputs[1].data)[0]), element_or(node.inputs[2], 0, 0)
    x, y = Floats(node.inputs[0].data) + first, node.outputs[0].data + first
    _round(x, y, count, scale, True, zero, op.low, op.high)


@inline
def _restore_block(q: Bytes, y: Floats, count: int, flip: int, zero: int, scale: Vec) -> None:
    centred = new_block()
    store_words(centred, load_first_bytes(q, flip, count) - zero)
    for at in range(0, BLOCK, LANES):
        store_first(y + at, load_as_floats(centred + at) * scale, max(count - at, 0))


@routine
def run_dequantize(node: Node, task: int, scratch: Bytes) -> None:
    flip, (first, count) = unsigning(node.inputs[0]), _share_of_elements(node, task)
    scale, zero = splat(Floats(node.inputs[1].data)[0]), element_or(node.inputs[2], 0, 0) + flip
    q, y, whole = node.inputs[0].data + first, Floats(node.outputs[0].data) + first, count & -BLOCK
    for at in range(0, whole, BLOCK):
        _restore_block(q + at, y + at, BLOCK, flip, zero, scale)
    if whole < count:
        _restore_block(q + whole, y + whole, count & BLOCK - 1, flip, zero, scale)


@routine
def round_row(x: Floats, count: int, target: Bytes, lowest: int, scale: Floats) -> int:
    """As `RoundRows`, to the bytes from `lowest` up. Stores the scale, and gives the zero point."""
    low, high, poison = splat(0.0), splat(0.0), splat(0.0)
    for at in range(0, count, 2 * LANES):
        a, b = (
            load_first(x + at, count - at),
            load_first(x + at + LANES, max(count - at - LANES, 0)),
        )
        least, most = select(a < b, a, b), select(a > b, a, b)
        low, high = select(least < low, least, low), select(most > high, most, high)
        poison += fma(a, 0.0, b * 0.0)
    below = np.float32(max_lanes(0.0 - low))
    span = max(np.float32(max_lanes(high)) + below, np.float32(LEAST_ROW_SPAN))
    gain, zeros = splat(np.float32(255) / span), new_block()  # type: ignore[arg-type]
    store_rounded(zeros, gain * float(below))
    scale[0] = span / np.float32(255) + sum_lanes(poison)  # type: ignore[assignment]
    zero = (zeros[0] & 255) + lowest
    _round(x, target, count, gain, False, zero, lowest, lowest + 255)
    return zero


quantize = Kernel(Quantize, accepts_quantize, plan, run_quantize)
dequantize = Kernel(Dequantize, accepts_dequantize, plan, run_dequantize)
