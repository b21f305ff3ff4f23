"""`Vec`, one register of float32 lanes. A scalar stands for copies of itself wherever one fits."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.typeconv import Conversion
from numba.extending import models, register_model

from mslite.lite.kernels.language.functions import I32, MACHINE_TYPES, builder, call, instruction
from mslite.lite.kernels.language.isa import ISA
from mslite.lite.kernels.language.memory import (
    BYTE,
    Address,
    Bytes,
    Floats,
    Pointer,
    overload_operator,
)

LANES = ISA.lanes
_FLOATS, _INTS, _FLAGS = (ir.VectorType(t, LANES) for t in (ir.FloatType(), I32, ir.IntType(1)))
_BYTES = ir.VectorType(BYTE, LANES)
_SUFFIX = f"v{LANES}f32"


class Mask:
    """The result of comparing vectors, for `select`."""


class Vec:
    __add__: Callable[["Vec", "Vec | float"], "Vec"]
    __radd__: Callable[["Vec", float], "Vec"]
    __sub__: Callable[["Vec", "Vec | float"], "Vec"]
    __rsub__: Callable[["Vec", float], "Vec"]
    __mul__: Callable[["Vec", "Vec | float"], "Vec"]
    __rmul__: Callable[["Vec", float], "Vec"]
    __truediv__: Callable[["Vec", "Vec | float"], "Vec"]
    __rtruediv__: Callable[["Vec", float], "Vec"]
    __lt__: Callable[["Vec", "Vec | float"], Mask]
    __le__: Callable[["Vec", "Vec | float"], Mask]
    __gt__: Callable[["Vec", "Vec | float"], Mask]


class _RegisterType(types.Type):
    def __init__(self, name: str, llvm: Any) -> None:
        self.llvm = llvm
        super().__init__(name)

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self is _VEC and isinstance(other, types.Float) else None


register_model(_RegisterType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
_VEC = MACHINE_TYPES[Vec] = _RegisterType("vec", _FLOATS)
_MASK = MACHINE_TYPES[Mask] = _RegisterType("mask", _FLAGS)


class Vecs(Pointer[Vec]):
    """Locals of this type stay in registers when every loop over them has constant bounds."""


def _broadcast(build: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    return build.shuffle_vector(build.insert_element(empty, scalar, I32(0)), empty, _INTS(None))


lower_cast(types.Float, _RegisterType)(
    lambda context, build, source, target, value: _broadcast(
        build, context.cast(build, value, source, types.float32)
    )
)


def _overload(function: Any, result: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    overload_operator(function, lambda a, b: result(_VEC, _VEC) if _VEC in (a, b) else None)
    lower_builtin(function, _VEC, _VEC)(lambda context, build, _, values: emit(build, *values))


for _name, _opcode in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    for _prefix in "", "i":
        _overload(getattr(operator, _prefix + _name), _VEC, getattr(ir.IRBuilder, _opcode))
_overload(operator.lt, _MASK, lambda build, a, b: build.fcmp_ordered("<", a, b))
_overload(operator.le, _MASK, lambda build, a, b: build.fcmp_ordered("<=", a, b))
_overload(operator.gt, _MASK, lambda build, a, b: build.fcmp_ordered(">", a, b))


def _emitted(value: Any) -> Any:
    """Inside an instruction, an argument is an LLVM value, whatever its annotation says."""
    return value


@instruction
def splat(x: Vec | float) -> Vec:
    return _emitted(x)


@instruction
def load(source: Floats) -> Vec:
    return builder().load(builder().bitcast(source, _FLOATS.as_pointer()), align=4)


@instruction
def store(target: Floats, x: Vec) -> None:
    builder().store(x, builder().bitcast(target, _FLOATS.as_pointer()), align=4)


def _first_lanes(count: Any) -> Any:
    lanes = _INTS(list(range(LANES)))
    return builder().icmp_signed("<", lanes, _broadcast(builder(), builder().trunc(count, I32)))


@instruction
def load_masked(source: Floats, count: int) -> Vec:
    """The first `count` lanes, and zeros. Touches no memory past them."""
    operands = source, I32(4), _first_lanes(count), _FLOATS(None)
    return call(f"llvm.masked.load.{_SUFFIX}.p0", _FLOATS, *operands)


@instruction
def store_masked(target: Floats, x: Vec, count: int) -> None:
    call(f"llvm.masked.store.{_SUFFIX}.p0", ir.VoidType(), x, target, I32(4), _first_lanes(count))


@instruction
def load_flags(source: Bytes) -> Vec:
    """A whole vector of booleans, as 0.0 and 1.0."""
    flags = builder().load(builder().bitcast(source, _BYTES.as_pointer()), align=1)
    return builder().uitofp(builder().icmp_unsigned("!=", flags, _BYTES(None)), _FLOATS)


@instruction
def store_flags(target: Bytes, x: Vec) -> None:
    flags = builder().zext(builder().fcmp_unordered("!=", x, _FLOATS(None)), _BYTES)
    builder().store(flags, builder().bitcast(target, _BYTES.as_pointer()), align=1)


@instruction
def first_lanes(count: int) -> Mask:
    return _first_lanes(count)


@instruction
def prefetch(address: Address) -> None:
    """Ask for a line in the second-level cache. Any address is safe."""
    call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))


@instruction
def fma(a: Vec | float, b: Vec | float, c: Vec | float) -> Vec:
    return call(f"llvm.fmuladd.{_SUFFIX}", _FLOATS, a, b, c)


@instruction
def sqrt(x: Vec) -> Vec:
    return call(f"llvm.sqrt.{_SUFFIX}", _FLOATS, x)


@instruction
def magnitude(x: Vec) -> Vec:
    return call(f"llvm.fabs.{_SUFFIX}", _FLOATS, x)


@instruction
def equal(a: Vec, b: Vec | float) -> Mask:
    return builder().fcmp_ordered("==", a, b)


@instruction
def select(mask: Mask, a: Vec | float, b: Vec | float) -> Vec:
    return builder().select(mask, a, b)


@instruction
def shift_into_exponent(x: Vec) -> Vec:
    """The float whose exponent field is the lowest bits of `x`'s representation."""
    shifted = builder().shl(builder().bitcast(x, _INTS), _INTS([23] * LANES))
    return builder().bitcast(shifted, _FLOATS)


def _transposed(vectors: list[Any], unit: int, span: int) -> list[Any]:
    """Each `span` of lanes holds a square, whose elements are `unit` lanes wide."""

    def interleaved(a: Any, b: Any, skip: int) -> Any:
        order = []
        for lane in range(LANES):
            element, start = lane % span // unit, lane - lane % span + skip
            order.append(start + element // 2 * unit + lane % unit + element % 2 * LANES)
        return builder().shuffle_vector(a, b, _INTS(order))

    half = len(vectors) // 2
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [interleaved(a, b, skip) for a, b in pairs for skip in (0, span // 2)]
    return vectors


@instruction
def transpose_square(square: Vecs) -> None:
    """`LANES` vectors, in place. Shuffles within four lanes are the cheap ones, and come first."""
    first = builder().bitcast(square, _FLOATS.as_pointer())
    slots = [builder().gep(first, [I32(i)]) for i in range(LANES)]
    rows = list(map(builder().load, slots))
    fours = [_transposed(rows[i : i + 4], 1, 4) for i in range(0, LANES, 4)]
    for j in range(4):
        columns = _transposed([four[j] for four in fours], 4, LANES)
        for column, slot in zip(columns, slots[j::4], strict=True):
            builder().store(column, slot)


def _across(x: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for distance in (LANES >> n for n in range(1, LANES.bit_length())):
        x = combine(x, builder().shuffle_vector(x, x, _INTS([i ^ distance for i in range(LANES)])))
    return builder().fpext(builder().extract_element(x, I32(0)), ir.DoubleType())


@instruction
def sum_lanes(x: Vec) -> float:
    return _across(x, builder().fadd)


@instruction
def max_lanes(x: Vec) -> float:
    """The largest lane, or NaN if there is one."""
    return _across(x, lambda a, b: call(f"llvm.maximum.{_SUFFIX}", _FLOATS, a, b))
