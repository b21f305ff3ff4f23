"""Programs and reductions of integers, an element at a time.

A quantized softmax needs them, and the kernels for any type would bring most of libm along.
"""

from mslite._dtypes import DType
from mslite.ir.operators.elementwise import MAX_PROGRAM_INPUTS, MAX_PROGRAM_STEPS, Elementwise
from mslite.ir.operators.reduction import Reduce, Reduction
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Opcode
from mslite.lite.kernels.language.memory import Bytes, Ints, local
from mslite.lite.kernels.micro.broadcasting import plan_broadcast, source_of
from mslite.lite.kernels.micro.registers import PRIORITY, Int32, i32
from mslite.lite.kernels.scalar import programs, reduction
from mslite.lite.kernels.scalar.numbers import is_float
from mslite.lite.kernels.scalar.planning import copy_shape, size_between
from mslite.lite.kernels.scalar.pointwise import apply_to_integers
from mslite.lite.kernels.scalar.programs import register_dtype, step_at, step_count
from mslite.lite.kernels.scalar.reduction import ReduceAttributes

_new_registers = local(Ints, MAX_PROGRAM_INPUTS + MAX_PROGRAM_STEPS)


@routine
def _wrapped(number: int, dtype: Int32) -> int:
    if dtype == DType.BOOL:
        return int(number != 0)
    spare = 64 - (8 << (dtype - DType.INT8 & 3))  # Signed, then unsigned, each from 8 bits to 64.
    return (
        number << spare >> spare
        if dtype < DType.UINT8 or not spare
        else number & ~(-1 << 64 - spare)
    )


@routine
def _load(x: Tensor, index: Int32) -> int:
    number, width = 0, i32(x.element_bytes)
    for byte in range(width):
        number = number << 8 | x.data[(index + 1) * width - 1 - byte]
    return _wrapped(number, x.dtype)


@routine
def _store(y: Tensor, index: Int32, number: int) -> None:
    number, width = _wrapped(number, y.dtype), i32(y.element_bytes)
    for byte in range(width):
        y.data[index * width + byte] = number
        number >>= 8


@routine
def accepts_program(node: Node) -> bool:
    if not programs.accepts(node):
        return False
    for register in range(i32(node.input_count + step_count(node))):
        if is_float(register_dtype(node, register)):
            return False
    return True


@routine
def plan_program(node: Node) -> int:
    return plan_broadcast(node, node.input_count)


@routine
def run_program(node: Node, task: int, scratch: Bytes) -> None:
    y, registers = node.outputs[0], _new_registers()
    inputs, steps = i32(node.input_count), i32(step_count(node))
    for at in range(i32(y.size)):
        for index in range(inputs):
            registers[index] = _load(node.inputs[index], source_of(node.inputs[index], y, at))
        for index in range(steps):
            step = step_at(node, index)
            result, b = registers[step.operands[0]], registers[step.operands[1]]
            if i32(step.opcode) == Opcode.Where:
                result = b if result else registers[step.operands[2]]
            elif i32(step.opcode) != Opcode.Cast:
                dtype = register_dtype(node, step.operands[0])
                result = apply_to_integers(step.opcode, result, b, dtype)
            registers[inputs + index] = _wrapped(result, step.dtype)
        _store(y, at, registers[inputs + steps - 1])


@routine
def accepts_reduce(node: Node) -> bool:
    return not is_float(node.inputs[0].dtype) and reduction.accepts_reduce(node)


@routine
def plan_reduce(node: Node) -> int:
    op, y = ReduceAttributes(node.attributes), node.outputs[0]
    copy_shape(y, node.inputs[0])
    for axis in range(i32(op.start), i32(op.stop)):
        y.shape[axis] = 1
    node.tasks = 1
    return Fault.NONE


@inline
def _identity(kind: Int32, x: Tensor) -> tuple[int, int]:
    """The function that combines two elements, and what reducing nothing gives."""
    least = 0 if x.dtype >= DType.UINT8 or x.dtype == DType.BOOL else -1 << 8 * x.element_bytes - 1
    if kind == Reduction.MAX:
        return Opcode.Max, least
    if kind == Reduction.MIN:
        return Opcode.Min, _wrapped(~least, x.dtype)
    return (Opcode.Mul, 1) if kind == Reduction.PRODUCT else (Opcode.Add, 0)


@routine
def run_reduce(node: Node, task: int, scratch: Bytes) -> None:
    op, x = ReduceAttributes(node.attributes), node.inputs[0]
    length, inner = i32(size_between(x, op.start, op.stop)), i32(size_between(x, op.stop, x.rank))
    opcode, identity = _identity(op.kind, x)
    for outer in range(i32(size_between(x, 0, op.start))):
        for lane in range(inner):
            total = identity
            for index in range(length):
                element = _load(x, (outer * length + index) * inner + lane)
                total = apply_to_integers(opcode, total, element, x.dtype)
            if op.kind == Reduction.MEAN:
                total = apply_to_integers(Opcode.Div, total, length, x.dtype)
            _store(node.outputs[0], outer * inner + lane, total)


elementwise_integers = Kernel(
    Elementwise, accepts_program, plan_program, run_program, priority=PRIORITY
)
reduce_integers = Kernel(Reduce, accepts_reduce, plan_reduce, run_reduce, priority=PRIORITY)
