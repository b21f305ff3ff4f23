"""Element-wise programs of float32 and booleans, which are held as 0.0 and 1.0."""

from typing import Annotated

from mslite._dtypes import MAX_RANK, DType
from mslite.ir.operators.elementwise import MAX_PROGRAM_INPUTS, MAX_PROGRAM_STEPS, Elementwise
from mslite.lite.kernels.abi import Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Opcode
from mslite.lite.kernels.language.memory import Bytes, FloatRows, Floats, Ints, Struct, local
from mslite.lite.kernels.language.simd import LANES, load, load_flags, splat, store, store_flags
from mslite.lite.kernels.scalar import programs
from mslite.lite.kernels.scalar.planning import share
from mslite.lite.kernels.scalar.programs import (
    Program,
    plan_program,
    register_dtype,
    step_at,
    step_count,
)
from mslite.lite.kernels.scalar.walk import Walk, locate, read_strided
from mslite.lite.kernels.vector.lanes import store_first
from mslite.lite.kernels.vector.steps import run_leak, run_step

# The registers of a long program then still fit in the first-level cache.
BLOCK = 512
FLOATS_AHEAD = 3 * BLOCK
_SHORTEST_FILL = 8
_new_position = local(Ints, MAX_RANK)
_new_last_reads = local(Ints, MAX_PROGRAM_INPUTS + MAX_PROGRAM_STEPS)


class Evaluation(Struct):
    """A task's progress. An operand that repeats stays in its buffer while it is the same.

    That is for results below `valid_until`, in blocks of up to `filled` that start at `column`.
    """

    size: int
    buffers: Floats
    column: int
    registers: Annotated[Ints, MAX_PROGRAM_INPUTS + MAX_PROGRAM_STEPS]
    valid_until: Annotated[Ints, MAX_PROGRAM_INPUTS]
    filled: Annotated[Ints, MAX_PROGRAM_INPUTS]
    streams: Annotated[Ints, MAX_PROGRAM_INPUTS + 1]


new_evaluation = local(Evaluation)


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
    return plan_program(node, BLOCK, 4)


@routine
def start_evaluation(node: Node, state: Evaluation, size: int, scratch: Bytes) -> None:
    """A step's result takes the place of an earlier one that it is the last to read."""
    inputs, block, last_reads = node.input_count, Program(node.state).block, _new_last_reads()
    registers = FloatRows(state.registers)
    state.size, state.buffers, state.column = size, Floats(scratch), 0
    for index in range(inputs):
        state.valid_until[index] = 0
    for index in range(step_count(node)):
        for operand in range(3):
            last_reads[step_at(node, index).operands[operand]] = index
    for index in range(step_count(node)):
        registers[inputs + index] = state.buffers + (inputs + index + 1) * block
        for operand in range(3):
            read = step_at(node, index).operands[operand]
            if read >= inputs and last_reads[read] == index:
                registers[inputs + index] = registers[read]


@inline
def _extent_repeated(walk: Walk, strides: Ints) -> int:
    """For how many results an operand repeats its innermost row, or its one element."""
    if walk.rank == 1:
        return walk.shape[0] if strides[0] == 0 else 0
    inner = walk.shape[walk.rank - 1]
    return inner * walk.shape[walk.rank - 2] if strides[walk.rank - 2] == 0 else 0


@inline
def _read_flags(flags: Bytes, count: int, y: Floats) -> None:
    whole = count & -LANES
    for at in range(0, whole, LANES):
        store(y + at, load_flags(flags + at))
    for at in range(whole, count):
        y[at] = 1.0 if flags[at] else 0.0


@inline
def _fill_rows(walk: Walk, x: Floats, strides: Ints, first: int, count: int, y: Floats) -> None:
    """One element stands for each row, as a row's mean or its norm does."""
    position, inner = _new_position(), walk.rank - 1
    done = rows_left = offset = 0
    while done < count:
        if rows_left:
            offset += strides[inner - 1]
            rows_left -= 1
            position[inner] = 0
        else:
            offset = locate(walk, strides, first + done, position)
            rows_left = walk.shape[inner - 1] - 1 - position[inner - 1] if inner else 0
        value, run = splat(x[offset]), min(count - done, walk.shape[inner] - position[inner])
        for at in range(0, run, LANES):
            store_first(y + (done + at), value, run - at)
        done += run


@routine
def _read_operand(
    walk: Walk, x: Tensor, strides: Ints, first: int, count: int, y: Floats, staged: Bytes
) -> None:
    if x.dtype == DType.BOOL:
        read_strided(walk, strides, x.data, 1, first, count, staged)
        _read_flags(staged, count, y)
    elif strides[walk.rank - 1] or walk.shape[walk.rank - 1] < _SHORTEST_FILL:
        read_strided(walk, strides, x.data, 4, first, count, Bytes(y))
    else:
        _fill_rows(walk, Floats(x.data), strides, first, count, y)


@inline
def _ends_in_leak(node: Node) -> bool:
    """Whether the last steps are `where(x < limit, x * slope, x)`."""
    first = step_count(node) - 3
    if first < 0:
        return False
    test, product, choice = step_at(node, first), step_at(node, first + 1), step_at(node, first + 2)
    x, tested = test.operands[0], node.input_count + first
    is_shaped = test.opcode == Opcode.Less and product.opcode == Opcode.Mul
    reads_x = product.operands[0] == x == choice.operands[2] and product.operands[1] != tested
    chooses = choice.operands[0] == tested and choice.operands[1] == tested + 1
    return is_shaped and reads_x and chooses and choice.opcode == Opcode.Where


@routine
def evaluate(node: Node, state: Evaluation, first: int, stop: int, y: Floats) -> int:
    """Store one block of results at `y`, from `first` on, and return how many."""
    program, inputs, steps = Program(node.state), node.input_count, step_count(node)
    walk, block, registers = program.walk, program.block, FloatRows(state.registers)
    streams, streamed = FloatRows(state.streams), 0
    row = walk.shape[walk.rank - 1] if walk.rank > 1 else 1
    column = first % row
    # Blocks of whole rows let an operand that repeats along them be read only once.
    count = min(block - block % row if row <= block else min(block, row - column), stop - first)
    for index in range(inputs):
        x, strides = node.inputs[index], program.strides + index * MAX_RANK
        is_float, buffer = x.dtype == DType.FLOAT32, state.buffers + (index + 1) * block
        registers[index] = buffer
        is_stale = first + count > state.valid_until[index] or count > state.filled[index]
        if x.size == state.size and is_float:
            registers[index] = Floats(x.data) + first
            streams[streamed], streamed = registers[index] + FLOATS_AHEAD, streamed + 1
        elif x.size == state.size:
            _read_flags(x.data + first, count, buffer)
        elif row > block and is_float and strides[walk.rank - 1]:
            registers[index] = Floats(x.data) + locate(walk, strides, first, _new_position())
        elif is_stale or (column != state.column and x.size > 1):
            _read_operand(walk, x, strides, first, count, buffer, Bytes(state.buffers))
            extent = state.size if x.size == 1 else _extent_repeated(walk, strides)
            end = (first // extent + 1) * extent if extent else 0
            state.valid_until[index] = end if first + count <= end else 0
            state.filled[index] = count
    state.column, streams[streamed] = column, y + FLOATS_AHEAD
    # Memory would idle while the steps work in the cache, so each fetches part of a later block.
    leaks = _ends_in_leak(node)
    for index in range(steps - 3 * leaks):
        target = registers[inputs + index] if index < steps - 1 else y
        ahead = streams[index] if index <= streamed else target
        run_step(step_at(node, index), registers, count, target, ahead)
    if leaks:
        test, product = step_at(node, steps - 3).operands, step_at(node, steps - 2).operands
        run_leak(registers[test[0]], registers[test[1]], registers[product[1]], count, y)
    return count


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    y, state = node.outputs[0], new_evaluation()
    start_evaluation(node, state, y.size, scratch)
    first, stop = share(node, task, y.size)
    while first < stop:
        if y.dtype == DType.FLOAT32:
            first += evaluate(node, state, first, stop, Floats(y.data) + first)
            continue
        results, flags = Floats(scratch), y.data + first
        count = evaluate(node, state, first, stop, results)
        for at in range(0, count & -LANES, LANES):
            store_flags(flags + at, load(results + at))
        for at in range(count & -LANES, count):
            flags[at] = int(results[at] != 0)
        first += count


elementwise_float32 = Kernel(Elementwise, accepts, plan, run, Program, priority=1)
