"""Each pointwise function as a C expression in `a`, `b` and `c`."""

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.lite.gpu.source import C_TYPES

_ANY_TYPE: dict[type, str] = {
    ops.Where: "(a) ? (b) : (c)",
    ops.Min: "(a) < (b) || (a) != (a) ? (a) : (b)",
    ops.Max: "(a) > (b) || (a) != (a) ? (a) : (b)",
    ops.Equal: "(a) == (b)",
    ops.Less: "(a) < (b)",
    ops.LessEqual: "(a) <= (b)",
}
_NAMED = (
    *(ops.Floor, ops.Sqrt, ops.Exp, ops.Log, ops.Sin, ops.Cos, ops.Erf),
    *(ops.Log1p, ops.Expm1, ops.Asin, ops.Acos, ops.Atan),
)
# {f} ends a literal.
_FLOATS: dict[type, str] = {
    **{function: f"{function.__name__.lower()}(a)" for function in _NAMED},
    ops.Add: "(a) + (b)",
    ops.Sub: "(a) - (b)",
    ops.Mul: "(a) * (b)",
    ops.Div: "(a) / (b)",
    ops.Rem: "fmod(a, b)",
    ops.Pow: "pow(a, b)",
    ops.Abs: "fabs(a)",
    ops.Round: "rint(a)",
    # Some libraries' tanh stops just short of 1.
    ops.Tanh: "(a) > 19.9{f} ? 1.0{f} : (a) < -19.9{f} ? -1.0{f} : tanh(a)",
    ops.Sigmoid: "1.0{f} / (1.0{f} + exp(-(a)))",
    ops.Silu: "(a) / (1.0{f} + exp(-(a)))",
    ops.HardSwish: "(a) * fmin(fmax(fma(a, 0.16666666666666666{f}, 0.5{f}), 0.0{f}), 1.0{f})",
    ops.Gelu: "0.5{f} * (a) * (1.0{f} + erf((a) * 0.7071067811865476{f}))",
    ops.GeluTanh: "(a) / (1.0{f} + "
    "exp((a) * fma((a) * (a), -0.07135481627260025{f}, -1.5957691216057308{f})))",
}
# Signed overflow is undefined in C, so arithmetic is done in the unsigned type {u}.
_INTEGERS: dict[type, str] = {
    ops.Add: "({u})(a) + ({u})(b)",
    ops.Sub: "({u})(a) - ({u})(b)",
    ops.Mul: "({u})(a) * ({u})(b)",
    ops.Div: "(b) == 0 ? 0 : {signed} && (b) == -1 ? -({u})(a) : ({u})((a) / (b))",
    ops.Rem: "(b) == 0 || ({signed} && (b) == -1) ? 0 : (a) % (b)",
    ops.Pow: "(b) >= 0 ? power(a, b) : (a) == 1 || (a) == -1 ? power(a, (b) & 1) : 0",
    ops.Abs: "(a) < 0 ? -({u})(a) : ({u})(a)",
    ops.BroadcastSize: "(a) == 1 ? (b) : (a)",
    ops.And: "(a) & (b)",
    ops.Or: "(a) | (b)",
    ops.Xor: "(a) ^ (b)",
    ops.ShiftLeft: "(b) < 0 || (b) >= {bits} ? 0 : ({u})(a) << (b)",
    ops.ShiftRight: "(b) < 0 || (b) >= {bits} ? -((a) < 0) : (a) >> (b)",
}
POWER = """FUNCTION u64 power(u64 base, u64 exponent) {
  u64 result = 1;
  for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
  return result;
}"""


def truncated(dtype: DType, to: DType) -> str:
    """From a float to an integer. Out of range, C leaves it open, so this does as the CPU does."""
    f = "" if dtype == DType.FLOAT64 else "f"
    lowest = "(u64)1 << 63"
    signed = f"(a) != (a) ? 0 : (a) < -0x1p63{f} ? {lowest} : (u64)(i64)(a)"
    above = f"({lowest}) - 1"
    if to == DType.UINT64:
        above = f"(a) < 0x3p63{f} ? (u64)(i64)((a) - 0x1p64{f}) : {above}"
    return f"((a) >= 0x1p63{f} ? ({above}) : {signed})"


def computed_as(dtype: DType) -> str:
    return "f32" if dtype == DType.FLOAT16 else C_TYPES[dtype]


def function_of(function: type, dtype: DType) -> str:
    """A macro's body, for operands of `dtype`."""
    text = _ANY_TYPE.get(function) or (_FLOATS if dtype.is_float else _INTEGERS)[function]
    bits = 8 * dtype.numpy.itemsize
    suffix = "" if dtype == DType.FLOAT64 else "f"
    is_signed = int(dtype.numpy.kind == "i")
    return f"({text.format(f=suffix, u=f'u{max(bits, 32)}', signed=is_signed, bits=bits)})"
