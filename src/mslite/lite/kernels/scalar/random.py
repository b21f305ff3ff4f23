"""Random, on a counter that the interpreter keeps."""

import math

from mslite._dtypes import DType
from mslite.ir.operators.random import COUNTER_STEP, MIXING_ROUNDS, Random
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import I64, builder, call, inline, instruction, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Address, Bytes, Doubles, Floats, Ints, Struct
from mslite.lite.kernels.scalar.numbers import wrapping_add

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
def _advance(counter: int) -> int:
    return builder().add(counter, I64(COUNTER_STEP))


@instruction
def _nanoseconds() -> int:
    return call("msl_nanoseconds", I64)


@instruction
def _as_integer(address: Address) -> int:
    return builder().ptrtoint(address, I64)


@inline
def _next_uniform(stream: Stream, bits: int) -> float:
    stream.counter = _advance(stream.counter)
    return (_mix(stream.counter) >> (64 - bits) & (1 << bits) - 1) / (1 << bits)


@routine
def accepts(node: Node) -> bool:
    shape, y = node.inputs[0], node.outputs[0]
    is_real = y.dtype == DType.FLOAT32 or y.dtype == DType.FLOAT64
    declared = y.dtype == RandomAttributes(node.attributes).dtype
    return is_real and declared and shape.dtype == DType.INT64 and shape.rank == 1


@routine
def plan(node: Node) -> int:
    shape, y = node.inputs[0], node.outputs[0]
    if shape.size != y.rank:
        return Fault.INVALID
    for axis in range(y.rank):
        y.shape[axis] = Ints(shape.data)[axis]
    node.tasks = 1
    return Fault.NONE


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    stream, op, y = Stream(node.state), RandomAttributes(node.attributes), node.outputs[0]
    if not stream.has_started:
        # The address tells apart streams that start within one tick of a coarse clock.
        seed = op.seed if op.seed else wrapping_add(_mix(_nanoseconds()), _as_integer(stream))
        stream.has_started, stream.counter = 1, _mix(seed)
    for i in range(y.size):
        if op.normal:
            radius = math.sqrt(-2 * math.log(1 - _next_uniform(stream, 53)))
            number = radius * math.cos(2 * math.pi * _next_uniform(stream, 53))
        else:
            number = _next_uniform(stream, 24 if y.dtype == DType.FLOAT32 else 53)
        if y.dtype == DType.FLOAT32:
            Floats(y.data)[i] = number
        else:
            Doubles(y.data)[i] = number


random = Kernel(Random, accepts, plan, run, Stream)
