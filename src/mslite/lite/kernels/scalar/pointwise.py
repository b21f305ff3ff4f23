"""Each pointwise function on one number. Rare functions of floats come from the C library."""

import math

import numpy as np
from llvmlite import ir

from mslite._dtypes import DType
from mslite.lite.kernels.language.functions import call, inline, instruction, routine
from mslite.lite.kernels.language.kernel import Opcode
from mslite.lite.kernels.scalar.numbers import nearest_even, precedes, wrapping_add, wrapping_mul

_DOUBLE = ir.DoubleType()
_TANH_GELU_SCALE = math.sqrt(2 / math.pi)


@instruction
def _fmod(a: float, b: float) -> float:
    return call("fmod", _DOUBLE, a, b)


@instruction
def _floor(x: float) -> float:
    return call("llvm.floor.f64", _DOUBLE, x)


@routine
def apply_to_floats(opcode: int, a: float, b: float) -> float:
    if opcode == Opcode.Add:
        return a + b
    if opcode == Opcode.Sub:
        return a - b
    if opcode == Opcode.Mul:
        return a * b
    if opcode == Opcode.Div:
        return a / b
    if opcode == Opcode.Rem:
        return _fmod(a, b)
    if opcode == Opcode.Pow:
        return math.pow(a, b)
    if opcode == Opcode.Min:
        return a if a < b or math.isnan(a) else b
    if opcode == Opcode.Max:
        return a if a > b or math.isnan(a) else b
    if opcode == Opcode.Equal:
        return 1.0 if a == b else 0.0
    if opcode == Opcode.Less:
        return 1.0 if a < b else 0.0
    if opcode == Opcode.LessEqual:
        return 1.0 if a <= b else 0.0
    if opcode == Opcode.Abs:
        return abs(a)
    if opcode == Opcode.Floor:
        return _floor(a)
    if opcode == Opcode.Round:
        return nearest_even(a)
    if opcode == Opcode.Sqrt:
        return math.sqrt(a)
    if opcode == Opcode.Exp:
        return math.exp(a)
    if opcode == Opcode.Log:
        return math.log(a)
    if opcode == Opcode.Sin:
        return math.sin(a)
    if opcode == Opcode.Cos:
        return math.cos(a)
    if opcode == Opcode.Erf:
        return math.erf(a)
    if opcode == Opcode.Tanh:
        return math.tanh(a)
    if opcode == Opcode.Sigmoid:
        return 1 / (1 + math.exp(-a))
    if opcode == Opcode.Silu:
        return a / (1 + math.exp(-a))
    if opcode == Opcode.HardSwish:
        return a * min(max(a / 6 + 0.5, 0.0), 1.0)
    if opcode == Opcode.Gelu:
        return a / 2 * (1 + math.erf(a / math.sqrt(2.0)))
    if opcode == Opcode.GeluTanh:
        return a / 2 * (1 + math.tanh(_TANH_GELU_SCALE * (a + 0.044715 * a * a * a)))
    if opcode == Opcode.Log1p:
        return math.log1p(a)
    if opcode == Opcode.Expm1:
        return math.expm1(a)
    if opcode == Opcode.Asin:
        return math.asin(a)
    if opcode == Opcode.Acos:
        return math.acos(a)
    if opcode == Opcode.Atan:
        return math.atan(a)
    return math.nan


@inline
def _divide(a: int, b: int, dtype: int) -> int:
    if dtype == DType.UINT64:
        return int(np.int64(np.uint64(a) // np.uint64(b)))
    if b == -1:  # The processor traps on the smallest int64 over -1.
        return wrapping_mul(a, -1)
    return a // b + int(a % b != 0 and (a < 0) != (b < 0))


@inline
def _power(base: int, exponent: int, dtype: int) -> int:
    if exponent < 0 and dtype != DType.UINT64 and base != 1 and base != -1:
        return 0
    result, bits = 1, np.uint64(exponent)
    while bits:
        if bits & np.uint64(1):
            result = wrapping_mul(result, base)
        base, bits = wrapping_mul(base, base), bits >> np.uint64(1)
    return result


@inline
def _shift_right(a: int, count: int, dtype: int) -> int:
    if not 0 <= count < 64:
        return -1 if precedes(a, 0, dtype) else 0
    return int(np.int64(np.uint64(a) >> np.uint64(count))) if dtype == DType.UINT64 else a >> count


@routine
def apply_to_integers(opcode: int, a: int, b: int, dtype: int) -> int:
    if opcode == Opcode.Add:
        return wrapping_add(a, b)
    if opcode == Opcode.Sub:
        return wrapping_add(a, wrapping_mul(b, -1))
    if opcode == Opcode.Mul:
        return wrapping_mul(a, b)
    if opcode == Opcode.Div:
        return _divide(a, b, dtype)
    if opcode == Opcode.Rem:
        return wrapping_add(a, wrapping_mul(wrapping_mul(_divide(a, b, dtype), b), -1)) if b else 0
    if opcode == Opcode.Pow:
        return _power(a, b, dtype)
    if opcode == Opcode.Min:
        return a if precedes(a, b, dtype) else b
    if opcode == Opcode.Max:
        return b if precedes(a, b, dtype) else a
    if opcode == Opcode.BroadcastSize:
        return b if a == 1 else a
    if opcode == Opcode.Equal:
        return int(a == b)
    if opcode == Opcode.Less:
        return int(precedes(a, b, dtype))
    if opcode == Opcode.LessEqual:
        return int(not precedes(b, a, dtype))
    if opcode == Opcode.And:
        return a & b
    if opcode == Opcode.Or:
        return a | b
    if opcode == Opcode.Xor:
        return a ^ b
    if opcode == Opcode.Abs:
        return wrapping_mul(a, -1) if precedes(a, 0, dtype) else a
    # Slots are sign-extended and results wrap, so a count past a narrow type's width needs no care.
    if opcode == Opcode.ShiftLeft:
        return a << b if 0 <= b < 64 else 0
    if opcode == Opcode.ShiftRight:
        return _shift_right(a, b, dtype)
    return 0
