"""Random, on a key, or on a counter that the interpreter keeps."""

import math

from llvmlite import ir

from mslite._dtypes import DType
from mslite.ir.operators.random import COUNTER_STEP, MIXING_ROUNDS, Random
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import I64, builder, call, inline, instruction, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Address, Bytes, Doubles, Floats, Ints, Struct
from mslite.lite.kernels.scalar.numbers import wrapping_add
from mslite.lite.kernels.scalar.planning import divide_work, share, size_between, take_shape

RandomAttributes = attributes_of(Random)


class Stream(Struct):
    """Unlike other kernels' state, this lasts from run to run, and across changes of shape."""

    has_started: int
    counter: int


@instruction
def _mix(word: int) -> int:
    for shift, factor in MIXING_ROUNDS:
        word = builder().mul(builder().xor(word, builder().lshr(word, I64(shift))), I64(factor))
    return word


@instruction
def _advance(counter: int, steps: int) -> int:
    return builder().add(counter, builder().mul(I64(COUNTER_STEP), steps))


@instruction
def _uniform_single(word: int) -> float:
    """From the highest 24 bits. It needs no float64 arithmetic."""
    whole = builder().uitofp(builder().lshr(word, I64(40)), ir.FloatType())
    return builder().fpext(builder().fmul(whole, ir.FloatType()(2.0**-24)), ir.DoubleType())


@instruction
def _nanoseconds() -> int:
    return call("msl_nanoseconds", I64)


@instruction
def _as_integer(address: Address) -> int:
    return builder().ptrtoint(address, I64)


@inline
def _uniform(counter: int, bits: int) -> float:
    return (_mix(counter) >> (64 - bits) & (1 << bits) - 1) * (1 / (1 << bits))


@routine
def accepts(node: Node) -> bool:
    shape, key, y = node.inputs[0], node.inputs[1], node.outputs[0]
    is_real = y.dtype == DType.FLOAT32 or y.dtype == DType.FLOAT64
    declared = y.dtype == RandomAttributes(node.attributes).dtype
    fits = is_real and declared and shape.dtype == DType.INT64 and shape.rank == 1
    return fits and (not key or key.dtype == DType.INT64)


@routine
def plan(node: Node) -> int:
    key, y = node.inputs[1], node.outputs[0]
    if not take_shape(node, 0) or (key and key.size != 2):
        return Fault.INVALID
    # Without a key, one task moves the stream on.
    divide_work(node, size_between(y, 0, y.rank) if key else 1, 4)
    return Fault.NONE


@inline
def _fill(node: Node, counter: int, first: int, stop: int) -> int:
    y = node.outputs[0]
    singles, doubles, is_single = Floats(y.data), Doubles(y.data), y.dtype == DType.FLOAT32
    if RandomAttributes(node.attributes).normal:
        counter = _advance(counter, 2 * first)
        for i in range(first, stop):
            radius = math.sqrt(-2 * math.log(1 - _uniform(_advance(counter, 1), 53)))
            counter = _advance(counter, 2)
            number = radius * math.cos(2 * math.pi * _uniform(counter, 53))
            if is_single:
                singles[i] = number
            else:
                doubles[i] = number
        return counter
    if is_single:
        for i in range(first, stop):
            singles[i] = _uniform_single(_mix(_advance(counter, i + 1)))
    else:
        for i in range(first, stop):
            doubles[i] = _uniform(_advance(counter, i + 1), 53)
    return _advance(counter, stop)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    stream, op, key = Stream(node.state), RandomAttributes(node.attributes), node.inputs[1]
    first, stop = share(node, task, node.outputs[0].size)
    if key:
        _fill(node, _mix(wrapping_add(_mix(Ints(key.data)[0]), Ints(key.data)[1])), first, stop)
        return
    if not stream.has_started:
        # The address tells apart streams that start within one tick of a coarse clock.
        seed = op.seed if op.seed else wrapping_add(_mix(_nanoseconds()), _as_integer(stream))
        stream.has_started, stream.counter = 1, _mix(seed)
    stream.counter = _fill(node, stream.counter, first, stop)


random = Kernel(Random, accepts, plan, run, Stream)
