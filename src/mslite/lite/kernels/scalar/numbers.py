"""Any element type as 64-bit slots, so that rare types share the code of float64 and int64."""

import math

from llvmlite import ir

from mslite._dtypes import DType
from mslite.lite.kernels.language.functions import I64, builder, call, inline, instruction, routine
from mslite.lite.kernels.language.memory import (
    Bytes,
    Doubles,
    Floats,
    Int8s,
    Int16s,
    Int32s,
    Ints,
    UInt16s,
    UInt32s,
    copy_bytes,
)

_DOUBLE = ir.DoubleType()


@inline
def is_float(dtype: int) -> bool:
    return dtype <= DType.FLOAT64


@instruction
def nearest_even(x: float) -> float:
    return call("llvm.rint.f64", _DOUBLE, x)


@instruction
def truncate(x: float) -> int:
    """Toward zero, and saturating: the plain conversion is undefined out of range."""
    return call("llvm.fptosi.sat.i64.f64", I64, x)


@instruction
def wrapping_add(a: int, b: int) -> int:
    return builder().add(a, b)


@instruction
def wrapping_mul(a: int, b: int) -> int:
    return builder().mul(a, b)


@instruction
def _bits_of(x: float) -> int:
    return builder().bitcast(x, I64)


@instruction
def _power_of_two(exponent: int) -> float:
    return builder().bitcast(builder().shl(builder().add(exponent, I64(1023)), I64(52)), _DOUBLE)


@inline
def precedes(a: int, b: int, dtype: int) -> bool:
    """`a < b` for integer slots. A uint64 above the largest int64 looks negative."""
    return (a < b) != (dtype == DType.UINT64 and (a < 0) != (b < 0))


@inline
def _from_half(bits: int) -> float:
    exponent, fraction = bits >> 10 & 31, bits & 1023
    if exponent == 31:
        size = math.nan if fraction else math.inf
    else:
        size = (fraction + (1024 if exponent else 0)) * _power_of_two(max(exponent, 1) - 25)
    return -size if bits >> 15 else size


@inline
def _to_half(x: float) -> int:
    sign = _bits_of(x) >> 48 & 0x8000
    if not abs(x) < 65520:
        return sign | (0x7E00 if math.isnan(x) else 0x7C00)
    exponent = max((_bits_of(x) >> 52 & 2047) - 1023, -14)
    # A fraction that rounds up to 2048 carries into the exponent, as it should.
    fraction = int(nearest_even(abs(x) * _power_of_two(10 - exponent)))
    return sign | ((exponent + 14 << 10) + fraction)


@routine
def widen(source: Bytes, dtype: int, count: int, slots: Ints) -> None:
    """Slots hold a float64 for float types, else an int64."""
    if dtype == DType.FLOAT64 or dtype == DType.INT64 or dtype == DType.UINT64:
        copy_bytes(slots, source, 8 * count)
        return
    for i in range(count):
        if dtype == DType.FLOAT32:
            Doubles(slots)[i] = Floats(source)[i]
        elif dtype == DType.FLOAT16:
            Doubles(slots)[i] = _from_half(UInt16s(source)[i])
        elif dtype == DType.INT32:
            slots[i] = Int32s(source)[i]
        elif dtype == DType.UINT32:
            slots[i] = UInt32s(source)[i]
        elif dtype == DType.INT16:
            slots[i] = Int16s(source)[i]
        elif dtype == DType.UINT16:
            slots[i] = UInt16s(source)[i]
        elif dtype == DType.INT8:
            slots[i] = Int8s(source)[i]
        else:
            slots[i] = source[i] if dtype == DType.UINT8 else int(source[i] != 0)


@routine
def narrow(slots: Ints, dtype: int, count: int, target: Bytes) -> None:
    if dtype == DType.FLOAT64 or dtype == DType.INT64 or dtype == DType.UINT64:
        copy_bytes(target, slots, 8 * count)
        return
    for i in range(count):
        if dtype == DType.FLOAT32:
            Floats(target)[i] = Doubles(slots)[i]
        elif dtype == DType.FLOAT16:
            UInt16s(target)[i] = _to_half(Doubles(slots)[i])
        elif dtype == DType.INT32 or dtype == DType.UINT32:
            UInt32s(target)[i] = slots[i]
        elif dtype == DType.INT16 or dtype == DType.UINT16:
            UInt16s(target)[i] = slots[i]
        else:
            target[i] = int(slots[i] != 0) if dtype == DType.BOOL else slots[i]
