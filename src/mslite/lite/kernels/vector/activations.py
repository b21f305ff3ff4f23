"""exp, erf, tanh and the activations built on them, each within a few units in the last place.

The coefficients, highest power first, are least-squares fits reweighted toward the smallest
largest relative error.
"""

import math

from mslite.ir.operator import OPERATORS
from mslite.ir.operators.pointwise import Activation
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Opcode
from mslite.lite.kernels.language.memory import Floats
from mslite.lite.kernels.language.simd import (
    LANES,
    Vec,
    fma,
    magnitude,
    select,
    shift_into_exponent,
    splat,
)
from mslite.lite.kernels.vector.lanes import clamp, load_first, store_first

_ACTIVATIONS = tuple(code for code, op in OPERATORS.items() if issubclass(op, Activation))

# Adding this rounds to a whole number, which lands in the lowest bits with the exponent's bias.
_ROUNDER = 1.5 * 2**23 + 127
_LOG2_E = 1 / math.log(2)
_LN2_HIGH = 0.693359375  # Few enough bits that its product with the exponent is exact.
_LN2_LOW = math.log(2) - _LN2_HIGH
_EXP_TAIL = (0.00139411566, 0.00836679098, 0.0416663523, 0.166665409, 0.500000005, 1.0, 1.0)
# Below this, exp is taken as 0: denormal weights would make the next product many times slower.
_EXP_UNDERFLOW = -87.3

# Both functions are x * P(x * x) / Q(x * x) up to a limit, past which they round to 1.
_ERF_LIMIT = 3.85
_ERF_P = (2.10825709e-06, 0.000285676359, 0.003674023, 0.0524799924, 0.18789993, 1.12837915)
_ERF_Q = (3.87317613e-05, 0.00114552232, 0.0147850792, 0.113129874, 0.499854851, 1.0)
_TANH_LIMIT = 8.7
_TANH_P = (1.38976869e-08, 2.09938728e-05, 0.00351874641, 0.134004687, 0.999999985)
_TANH_Q = (7.99655018e-07, 0.000332365193, 0.0259649029, 0.467337889, 1.0)
_SQRT_HALF = math.sqrt(0.5)
_TANH_GELU_SCALE = math.sqrt(2 / math.pi)


@inline
def exp_of_nonpositive(x: Vec) -> Vec:
    """Also right up to 88, where the power of two would overflow."""
    shifted = fma(x, _LOG2_E, _ROUNDER)
    exponent = shifted - _ROUNDER
    rest = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, x))
    y = splat(_EXP_TAIL[0])
    for coefficient in _EXP_TAIL[1:]:
        y = fma(y, rest, coefficient)
    return select(x < _EXP_UNDERFLOW, 0.0, y * shift_into_exponent(shifted))


@inline
def exp(x: Vec) -> Vec:
    huge = x > 88.0
    y = exp_of_nonpositive(select(huge, select(x > 89.0, 88.0, x - 1.0), x))
    return select(huge, y * math.e, y)


@inline
def _saturate(x: Vec, y: Vec, limit: float) -> Vec:
    return clamp(select(magnitude(x) > limit, x, y), -1.0, 1.0)


@inline
def erf(x: Vec) -> Vec:
    square, p, q = x * x, splat(_ERF_P[0]), splat(_ERF_Q[0])
    for i in range(1, len(_ERF_P)):
        p, q = fma(p, square, _ERF_P[i]), fma(q, square, _ERF_Q[i])
    return _saturate(x, x * p / q, _ERF_LIMIT)


@inline
def tanh(x: Vec) -> Vec:
    square, p, q = x * x, splat(_TANH_P[0]), splat(_TANH_Q[0])
    for i in range(1, len(_TANH_P)):
        p, q = fma(p, square, _TANH_P[i]), fma(q, square, _TANH_Q[i])
    return _saturate(x, x * p / q, _TANH_LIMIT)


@inline
def sigmoid(x: Vec) -> Vec:
    small = exp_of_nonpositive(0.0 - magnitude(x))
    return select(x < 0.0, small, 1.0) / (small + 1.0)


@inline
def _apply(opcode: int, x: Vec) -> Vec:
    if opcode == Opcode.HardSwish:
        return x * clamp(fma(x, 1 / 6, 0.5), 0.0, 1.0)
    if opcode == Opcode.Gelu:
        return x * fma(erf(x * _SQRT_HALF), 0.5, 0.5)
    if opcode == Opcode.Silu:
        return x * sigmoid(x)
    if opcode == Opcode.Sigmoid:
        return sigmoid(x)
    if opcode == Opcode.GeluTanh:
        inner = x * fma(x * x, 0.044715 * _TANH_GELU_SCALE, _TANH_GELU_SCALE)
        return x * sigmoid(inner + inner)  # 1 + tanh(inner) would cancel below zero.
    return tanh(x)


@inline
def _apply_to_rows(opcode: int, x: Floats, y: Floats, rows: int, width: int, stride: int) -> None:
    if width == stride:
        rows, width = 1, rows * width
    for row in range(rows):
        for at in range(0, width, LANES):
            result = _apply(opcode, load_first(x + (row * stride + at), width - at))
            store_first(y + (row * stride + at), result, width - at)


@inline
def is_activation(opcode: int) -> bool:
    return opcode in _ACTIVATIONS


@routine
def activate(opcode: int, x: Floats, y: Floats, rows: int, width: int, stride: int) -> None:
    for candidate in _ACTIVATIONS:  # Unrolled, this gives each function a loop of its own.
        if opcode == candidate:
            _apply_to_rows(candidate, x, y, rows, width, stride)
