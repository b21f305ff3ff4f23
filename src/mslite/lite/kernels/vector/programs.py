"""Element-wise programs of float32 and booleans, which are held as 0.0 and 1.0."""

from mslite._dtypes import MAX_RANK, DType
from mslite.ir.operators.elementwise import MAX_PROGRAM_INPUTS, MAX_PROGRAM_STEPS, Elementwise
from mslite.lite.kernels.abi import Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Opcode
from mslite.lite.kernels.language.memory import Bytes, FloatRows, Floats, Ints, local
from mslite.lite.kernels.language.simd import LANES, Vec, equal, magnitude, select, splat, sqrt
from mslite.lite.kernels.scalar import programs
from mslite.lite.kernels.scalar.planning import share
from mslite.lite.kernels.scalar.pointwise import apply_to_floats
from mslite.lite.kernels.scalar.programs import (
    Program,
    Step,
    plan_program,
    register_dtype,
    step_at,
    step_count,
)
from mslite.lite.kernels.scalar.walk import locate, read_strided
from mslite.lite.kernels.vector.activations import activate, erf, exp, is_activation
from mslite.lite.kernels.vector.lanes import load_first, maximum, minimum, store_first

_BLOCK = 1024
# Finding a row's element takes divisions, which a shorter fill would not repay.
_SHORTEST_FILL = 32
_VECTORIZED_NAMES = "Add Sub Mul Div Min Max Equal Less LessEqual And Or Xor Abs Round Sqrt Exp Erf"
_VECTORIZED = tuple(int(Opcode[name]) for name in _VECTORIZED_NAMES.split())
# From here on every float32 is whole, so adding this rounds a smaller one, halves to even.
_ALL_WHOLE = 2.0**23
_new_registers = local(FloatRows, MAX_PROGRAM_INPUTS + MAX_PROGRAM_STEPS)
_new_position = local(Ints, MAX_RANK)
_new_periods = local(Ints, MAX_PROGRAM_INPUTS)


@routine
def accepts(node: Node) -> bool:
    if not programs.accepts(node):
        return False
    for register in range(node.input_count + step_count(node)):
        dtype = register_dtype(node, register)
        if dtype != DType.FLOAT32 and dtype != DType.BOOL:
            return False
    return True


@routine
def plan(node: Node) -> int:
    return plan_program(node, _BLOCK, 4)


@inline
def _round(x: Vec) -> Vec:
    size = magnitude(x)
    whole = size + _ALL_WHOLE - _ALL_WHOLE
    signed = select(x > 0.0, whole, whole * select(x < 0.0, -1.0, x))  # A zero keeps its sign.
    return select(size < _ALL_WHOLE, signed, x)


@inline
def _apply(opcode: int, a: Vec, b: Vec) -> Vec:
    if opcode == Opcode.Add:
        return a + b
    if opcode == Opcode.Sub:
        return a - b
    if opcode == Opcode.Mul or opcode == Opcode.And:
        return a * b
    if opcode == Opcode.Div:
        return a / b
    if opcode == Opcode.Min:
        return minimum(a, b)
    if opcode == Opcode.Max or opcode == Opcode.Or:
        return maximum(a, b)
    if opcode == Opcode.Equal:
        return select(equal(a, b), 1.0, 0.0)
    if opcode == Opcode.Less:
        return select(a < b, 1.0, 0.0)
    if opcode == Opcode.LessEqual:
        return select(a <= b, 1.0, 0.0)
    if opcode == Opcode.Xor:
        return magnitude(a - b)
    if opcode == Opcode.Abs:
        return magnitude(a)
    if opcode == Opcode.Round:
        return _round(a)
    if opcode == Opcode.Sqrt:
        return sqrt(a)
    return exp(a) if opcode == Opcode.Exp else erf(a)


@routine
def _run_step(step: Step, registers: FloatRows, count: int, y: Floats) -> None:
    opcode, a, b = step.opcode, registers[step.operands[0]], registers[step.operands[1]]
    for candidate in _VECTORIZED:  # Unrolled, this gives each function a loop of its own.
        if opcode == candidate:
            for at in range(0, count, LANES):
                left = count - at
                result = _apply(candidate, load_first(a + at, left), load_first(b + at, left))
                store_first(y + at, result, left)
            return
    if is_activation(opcode):
        activate(opcode, a, y, 1, count, 0)
    elif opcode == Opcode.Where:
        c = registers[step.operands[2]]
        for at in range(0, count, LANES):
            left = count - at
            holds = load_first(a + at, left) > 0.0
            store_first(
                y + at, select(holds, load_first(b + at, left), load_first(c + at, left)), left
            )
    elif opcode == Opcode.Cast:
        for i in range(count):
            y[i] = 1.0 if step.dtype == DType.BOOL and a[i] != 0 else a[i]
    else:
        for i in range(count):
            y[i] = apply_to_floats(opcode, a[i], b[i])


@inline
def _extent_repeated(program: Program, strides: Ints) -> int:
    """For how many results an operand repeats its innermost row, or its one element."""
    walk = program.walk
    if walk.rank == 1:
        return walk.shape[0] if strides[0] == 0 else 0
    inner = walk.shape[walk.rank - 1]
    return inner * walk.shape[walk.rank - 2] if strides[walk.rank - 2] == 0 else 0


@routine
def _read_operand(
    program: Program, x: Tensor, strides: Ints, first: int, count: int, y: Bytes
) -> None:
    walk, position, inner = program.walk, _new_position(), program.walk.rank - 1
    if x.dtype != DType.FLOAT32 or strides[inner] or walk.shape[inner] < _SHORTEST_FILL:
        read_strided(walk, strides, x.data, x.element_bytes, first, count, y)
        return
    done = 0
    while done < count:  # One element stands for each row, as a row's mean or its norm does.
        value = splat(Floats(x.data)[locate(walk, strides, first + done, position)])
        run = min(count - done, walk.shape[inner] - position[inner])
        for at in range(0, run, LANES):
            store_first(Floats(y) + (done + at), value, run - at)
        done += run


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    program, y, steps = Program(node.state), node.outputs[0], step_count(node)
    walk, block, inputs = program.walk, program.block, node.input_count
    registers, valid_until = _new_registers(), _new_periods()
    staged, buffers = scratch, Floats(scratch) + block
    for register in range(inputs + steps):
        registers[register] = buffers + register * block
    for index in range(inputs):
        valid_until[index] = 0
    # Blocks of whole rows let an operand that repeats along them be read only once.
    row = walk.shape[walk.rank - 1] if walk.rank > 1 else 1
    whole_rows = row <= block
    length = block - block % row if whole_rows else block
    first, stop = share(node, task, y.size)
    while first < stop:
        count = min(length, stop - first)
        for index in range(inputs):
            x, strides = node.inputs[index], program.strides + index * MAX_RANK
            if x.size == y.size and x.dtype == DType.FLOAT32:
                registers[index] = Floats(x.data) + first
            elif first + count > valid_until[index]:
                target = Bytes(registers[index]) if x.dtype == DType.FLOAT32 else staged
                _read_operand(program, x, strides, first, count, target)
                for i in range(count if x.dtype == DType.BOOL else 0):
                    registers[index][i] = 1.0 if staged[i] else 0.0
                extent = y.size if x.size == 1 else _extent_repeated(program, strides) * whole_rows
                end = (first // extent + 1) * extent
                valid_until[index] = end if first + count <= end else 0
        if y.dtype == DType.FLOAT32:
            registers[inputs + steps - 1] = Floats(y.data) + first
        for index in range(steps):
            _run_step(step_at(node, index), registers, count, registers[inputs + index])
        for i in range(count if y.dtype == DType.BOOL else 0):
            y.data[first + i] = int(registers[inputs + steps - 1][i] != 0)
        first += count


elementwise_float32 = Kernel(Elementwise, accepts, plan, run, Program, priority=1)
