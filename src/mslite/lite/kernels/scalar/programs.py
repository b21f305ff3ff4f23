"""Element-wise programs of any types, a block of 64-bit slots at a time."""

from typing import Annotated

import numpy as np

from mslite._dtypes import MAX_RANK, DType
from mslite.ir.operators.elementwise import (
    MAX_PROGRAM_INPUTS,
    MAX_PROGRAM_STEPS,
    STEP_WORDS,
    Elementwise,
)
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Opcode, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Doubles, Ints, Struct
from mslite.lite.kernels.scalar.numbers import is_float, narrow, truncate, widen
from mslite.lite.kernels.scalar.planning import divide_work, share, size_between
from mslite.lite.kernels.scalar.pointwise import apply_to_floats, apply_to_integers
from mslite.lite.kernels.scalar.walk import (
    Walk,
    broadcast_into,
    finish_walk,
    read_strided,
    start_walk,
)

ElementwiseAttributes = attributes_of(Elementwise)
_LAST_OPCODE = int(max(Opcode))
_BLOCK = 64


class Step(Struct):
    opcode: int
    dtype: int
    operands: Annotated[Ints, 3]


class Program(Struct):
    """`block` elements at a time pass through one register for each input and each step."""

    walk: Annotated[Walk, 1]
    strides: Annotated[Ints, MAX_PROGRAM_INPUTS * MAX_RANK]
    block: int


@inline
def step_count(node: Node) -> int:
    return ElementwiseAttributes(node.attributes).program_count // STEP_WORDS


@inline
def step_at(node: Node, index: int) -> Step:
    return Step(ElementwiseAttributes(node.attributes).program + index * STEP_WORDS)


@routine
def register_dtype(node: Node, register: int) -> int:
    if register < node.input_count:
        return node.inputs[register].dtype
    return step_at(node, register - node.input_count).dtype


@routine
def accepts(node: Node) -> bool:
    steps = step_count(node)
    if node.input_count > MAX_PROGRAM_INPUTS or not 0 < steps <= MAX_PROGRAM_STEPS:
        return False
    for index in range(steps):
        step = step_at(node, index)
        if not (Opcode.Cast <= step.opcode <= _LAST_OPCODE and 0 < step.dtype <= DType.UINT64):
            return False
        for operand in range(3):
            if not 0 <= step.operands[operand] < node.input_count + index:
                return False
    return step_at(node, steps - 1).dtype == node.outputs[0].dtype


@routine
def plan_program(node: Node, block: int, register_bytes: int) -> int:
    program, y = Program(node.state), node.outputs[0]
    start_walk(program.walk, y.rank)
    for index in range(node.input_count):
        x = node.inputs[index]
        if not broadcast_into(program.walk, x.shape, x.rank, program.strides + index * MAX_RANK):
            return Fault.BROADCAST
    finish_walk(program.walk, y, program.strides, node.input_count)
    size, steps = size_between(y, 0, y.rank), step_count(node)
    for index in range(node.input_count):
        if node.inputs[index].size == size:
            node.overwrites |= 1 << index
    divide_work(node, size, steps)
    program.block = min(block, (size + 15) & -16)
    # One more register stages the elements that are being converted.
    node.scratch_bytes = (node.input_count + steps + 1) * program.block * register_bytes
    node.flops = float(size) * steps
    return Fault.NONE


@routine
def plan(node: Node) -> int:
    return plan_program(node, _BLOCK, 8)


@inline
def _cast(source: Ints, dtype: int, to: int, count: int, target: Ints) -> None:
    for i in range(count):
        if is_float(dtype) == is_float(to):
            target[i] = source[i]
        elif to == DType.FLOAT32:  # By way of float64, a large integer would be rounded twice.
            signed, unsigned = np.float32(source[i]), np.float32(np.uint64(source[i]))
            Doubles(target)[i] = float(unsigned if dtype == DType.UINT64 else signed)
        elif is_float(to):
            Doubles(target)[i] = float(np.uint64(source[i])) if dtype == DType.UINT64 else source[i]
        elif to == DType.BOOL:
            target[i] = int(Doubles(source)[i] != 0)
        elif to == DType.UINT64 and Doubles(source)[i] >= 2.0**63:
            target[i] = truncate(Doubles(source)[i] - 2.0**64)
        else:
            target[i] = truncate(Doubles(source)[i])


@inline
def _run_step(step: Step, dtype: int, registers: Ints, block: int, count: int, y: Ints) -> None:
    a, b = registers + step.operands[0] * block, registers + step.operands[1] * block
    if step.opcode == Opcode.Cast:
        _cast(a, dtype, step.dtype, count, y)
    elif step.opcode == Opcode.Where:
        for i in range(count):
            y[i] = b[i] if a[i] else registers[step.operands[2] * block + i]
    elif is_float(dtype):
        for i in range(count):
            result = apply_to_floats(step.opcode, Doubles(a)[i], Doubles(b)[i])
            if is_float(step.dtype):
                Doubles(y)[i] = result
            else:
                y[i] = int(result != 0)
    else:
        for i in range(count):
            y[i] = apply_to_integers(step.opcode, a[i], b[i], dtype)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    program, y, steps = Program(node.state), node.outputs[0], step_count(node)
    block, staged = program.block, scratch
    registers = Ints(scratch) + block
    first, stop = share(node, task, y.size)
    while first < stop:
        count = min(block, stop - first)
        for index in range(node.input_count):
            x, strides = node.inputs[index], program.strides + index * MAX_RANK
            read_strided(program.walk, strides, x.data, x.element_bytes, first, count, staged)
            widen(staged, x.dtype, count, registers + index * block)
        for index in range(steps):
            step, result = step_at(node, index), registers + (node.input_count + index) * block
            _run_step(step, register_dtype(node, step.operands[0]), registers, block, count, result)
            if index == steps - 1:
                narrow(result, step.dtype, count, y.data + first * y.element_bytes)
            else:  # There and back rounds or wraps as the step's own type would.
                narrow(result, step.dtype, count, staged)
                widen(staged, step.dtype, count, result)
        first += count


elementwise_any_type = Kernel(Elementwise, accepts, plan, run, Program)
