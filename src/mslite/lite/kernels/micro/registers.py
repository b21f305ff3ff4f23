"""Numbers of 32 bits, and the DSP instructions, which see one as two halves or as four bytes.

Numba widens the result of every integer operator to 64 bits, which here takes two registers. LLVM
narrows it again where it ends in `i32`, in an index or in a parameter of type `Int32`.
"""

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types

from mslite.lite.kernels.language.functions import (
    I32,
    MACHINE_TYPES,
    builder,
    call,
    inline,
    instruction,
)
from mslite.lite.kernels.language.memory import Address

if TYPE_CHECKING:
    Int32 = int
    Float32 = float
else:
    Int32, Float32 = type("Int32", (), {}), type("Float32", (), {})
MACHINE_TYPES[Int32], MACHINE_TYPES[Float32] = types.int32, types.float32
# Above that of every kernel that is meant for larger processors.
PRIORITY = 10


@instruction
def i32(x: Int32) -> Int32:
    return x


@instruction
def f32(x: Float32) -> Float32:
    return x


@instruction
def to_float(x: Int32) -> Float32:
    return builder().sitofp(x, ir.FloatType())


@instruction
def multiply_add(a: Float32, b: Float32, c: Float32) -> Float32:
    return call("llvm.fma.f32", ir.FloatType(), a, b, c)


@instruction
def quotient(a: Int32, b: Int32) -> Int32:
    """Of numbers that are not negative."""
    return builder().udiv(a, b)


@instruction
def shifted_down(x: Int32, bits: Int32) -> Int32:
    return builder().ashr(x, bits)


@instruction
def shifted_up(x: Int32, bits: Int32) -> Int32:
    return builder().shl(x, bits)


@instruction
def differ(a: Address, b: Address) -> bool:
    return builder().icmp_unsigned("!=", a, b)


@instruction
def unlikely(condition: bool) -> bool:
    return call("llvm.expect.i1", ir.IntType(1), condition, ir.IntType(1)(0))


@inline
def clipped(x: Int32, low: Int32, high: Int32) -> Int32:
    return min(max(x, low), high)


@instruction
def load_word(source: Address) -> Int32:
    """At any alignment."""
    return builder().load(builder().bitcast(source, I32.as_pointer()), align=1)


@instruction
def store_word(target: Address, x: Int32) -> None:
    builder().store(x, builder().bitcast(target, I32.as_pointer()), align=1)


def _rotated(x: Any) -> Any:
    return call("llvm.fshr.i32", I32, x, x, I32(8))


@instruction
def even_bytes(x: Int32, is_signed: bool) -> Int32:
    """Bytes 0 and 2, widened to halves."""
    return builder().select(is_signed, *(call(f"llvm.arm.{s}xtb16", I32, x) for s in "su"))


@instruction
def odd_bytes(x: Int32, is_signed: bool) -> Int32:
    turned = _rotated(x)
    return builder().select(is_signed, *(call(f"llvm.arm.{s}xtb16", I32, turned) for s in "su"))


@instruction
def add_even_bytes(halves: Int32, x: Int32) -> Int32:
    """The bytes are unsigned."""
    return call("llvm.arm.uxtab16", I32, halves, x)


@instruction
def add_odd_bytes(halves: Int32, x: Int32) -> Int32:
    return call("llvm.arm.uxtab16", I32, halves, _rotated(x))


@instruction
def smlad(a: Int32, b: Int32, total: Int32) -> Int32:
    """Adds the product of the low halves, and that of the high ones."""
    return call("llvm.arm.smlad", I32, a, b, total)
