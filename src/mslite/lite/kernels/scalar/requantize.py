"""Scales int32 sums down to narrow integers, with integer arithmetic alone."""

from mslite._dtypes import DType
from mslite.ir.operators.quantized import MAX_SHIFT, Requantize
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Int8s, Int16s, Int32s, UInt16s
from mslite.lite.kernels.scalar.planning import copy_shape, divide_work, last_size, share

RequantizeAttributes = attributes_of(Requantize)


@inline
def _channels(x: Tensor) -> int:
    return last_size(x) if x.rank else 1


@routine
def accepts(node: Node) -> bool:
    for index in range(3):
        if node.inputs[index].dtype != DType.INT32:
            return False
    zero, y = node.inputs[3], node.outputs[0]
    is_byte = y.dtype == DType.INT8 or y.dtype == DType.UINT8
    is_narrow = is_byte or y.dtype == DType.INT16 or y.dtype == DType.UINT16
    return is_narrow and zero.dtype == y.dtype and y.rank == node.inputs[0].rank


@routine
def plan(node: Node) -> int:
    x = node.inputs[0]
    for index in range(1, 3):
        if node.inputs[index].size != 1 and node.inputs[index].size != _channels(x):
            return Fault.MISMATCH
    if node.inputs[3].size != 1:
        return Fault.MISMATCH
    copy_shape(node.outputs[0], x)
    divide_work(node, x.size, 4)
    return Fault.NONE


@inline
def _zero_point(zero: Tensor) -> int:
    if zero.element_bytes == 1:
        return Int8s(zero.data)[0] if zero.dtype == DType.INT8 else zero.data[0]
    return Int16s(zero.data)[0] if zero.dtype == DType.INT16 else UInt16s(zero.data)[0]


@inline
def _shift_rounding_to_even(product: int, shift: int) -> int:
    if shift == 0:
        return product
    # Just under a half is added; an odd quotient adds the rest, and so rounds a tie up.
    return (product + ((1 << (shift - 1)) - 1) + ((product >> shift) & 1)) >> shift


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    op, x, y = RequantizeAttributes(node.attributes), node.inputs[0], node.outputs[0]
    sums, target, is_byte = Int32s(x.data), y.data, y.element_bytes == 1
    multipliers, multiplier_step = Int32s(node.inputs[1].data), int(node.inputs[1].size > 1)
    shifts, shift_step = Int32s(node.inputs[2].data), int(node.inputs[2].size > 1)
    zero, low, high, channels = _zero_point(node.inputs[3]), op.low, op.high, max(_channels(x), 1)
    first, stop = share(node, task, x.size)
    channel = first % channels
    for i in range(first, stop):
        product = sums[i] * multipliers[channel * multiplier_step]
        shift = min(max(shifts[channel * shift_step], 0), MAX_SHIFT)
        result = min(max(_shift_rounding_to_even(product, shift) + zero, low), high)
        if is_byte:
            target[i] = result
        else:
            UInt16s(target)[i] = result
        channel = channel + 1 if channel + 1 < channels else 0


requantize = Kernel(Requantize, accepts, plan, run)
