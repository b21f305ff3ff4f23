"""One step of an element-wise program, over a block of float32."""

from mslite._dtypes import DType
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Opcode
from mslite.lite.kernels.language.memory import FloatRows, Floats
from mslite.lite.kernels.language.simd import (
    LANES,
    Vec,
    equal,
    load,
    magnitude,
    prefetch,
    select,
    sqrt,
    store,
)
from mslite.lite.kernels.scalar.pointwise import apply_to_floats
from mslite.lite.kernels.scalar.programs import Step
from mslite.lite.kernels.vector.activations import activate, erf, exp, is_activation
from mslite.lite.kernels.vector.fetching import LINE_FLOATS
from mslite.lite.kernels.vector.lanes import load_first, maximum, minimum, store_first

_VECTORIZED_NAMES = (
    "Mul Add Sub Where Less Max Div Min Equal LessEqual And Or Xor Abs Round Sqrt Exp Erf"
)
_VECTORIZED = tuple(int(Opcode[name]) for name in _VECTORIZED_NAMES.split())
# From here on every float32 is whole, so adding this rounds a smaller one, halves to even.
_ALL_WHOLE = 2.0**23
_TURN = 2 * LINE_FLOATS


@inline
def _round(x: Vec) -> Vec:
    size = magnitude(x)
    whole = size + _ALL_WHOLE - _ALL_WHOLE
    signed = select(x > 0.0, whole, whole * select(x < 0.0, -1.0, x))  # A zero keeps its sign.
    return select(size < _ALL_WHOLE, signed, x)


@inline
def _apply(opcode: int, a: Vec, b: Vec, c: Vec) -> Vec:
    if opcode == Opcode.Where:
        return select(a > 0.0, b, c)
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


@inline
def _stream(
    opcode: int, step: Step, registers: FloatRows, count: int, y: Floats, ahead: Floats
) -> None:
    a, b, c = registers[step.operands[0]], registers[step.operands[1]], registers[step.operands[2]]
    for turn in range(0, count, _TURN):
        prefetch(ahead + turn)
        prefetch(ahead + (turn + LINE_FLOATS))
        for i in range(_TURN // LANES):
            at = turn + i * LANES
            store(y + at, _apply(opcode, load(a + at), load(b + at), load(c + at)))


@routine
def run_step(step: Step, registers: FloatRows, count: int, y: Floats, ahead: Floats) -> None:
    """Common functions also fetch as many floats at `ahead` into the cache."""
    opcode, whole = step.opcode, count & -_TURN
    # LLVM would not unroll a loop over so many large bodies.
    if opcode == Opcode.Mul:
        _stream(Opcode.Mul, step, registers, whole, y, ahead)
    elif opcode == Opcode.Add:
        _stream(Opcode.Add, step, registers, whole, y, ahead)
    elif opcode == Opcode.Sub:
        _stream(Opcode.Sub, step, registers, whole, y, ahead)
    elif opcode == Opcode.Where:
        _stream(Opcode.Where, step, registers, whole, y, ahead)
    elif opcode == Opcode.Less:
        _stream(Opcode.Less, step, registers, whole, y, ahead)
    elif opcode == Opcode.Max:
        _stream(Opcode.Max, step, registers, whole, y, ahead)
    elif opcode == Opcode.Min:
        _stream(Opcode.Min, step, registers, whole, y, ahead)
    elif opcode == Opcode.Div:
        _stream(Opcode.Div, step, registers, whole, y, ahead)
    elif opcode == Opcode.Exp:
        _stream(Opcode.Exp, step, registers, whole, y, ahead)
    elif opcode == Opcode.Erf:
        _stream(Opcode.Erf, step, registers, whole, y, ahead)
    else:
        whole = 0
    if whole < count:
        _run_rest(step, registers, whole, count - whole, y + whole)


@routine
def run_leak(x: Floats, limit: Floats, slope: Floats, count: int, y: Floats) -> None:
    """The three steps of PRelu and LeakyRelu at once."""
    for at in range(0, count, LANES):
        left = count - at
        value = load_first(x + at, left)
        is_low = value < load_first(limit + at, left)
        store_first(y + at, select(is_low, value * load_first(slope + at, left), value), left)


@routine
def _run_rest(step: Step, registers: FloatRows, first: int, count: int, y: Floats) -> None:
    opcode, c = step.opcode, registers[step.operands[2]] + first
    a, b = registers[step.operands[0]] + first, registers[step.operands[1]] + first
    for candidate in _VECTORIZED:  # Unrolled, this gives each function a loop of its own.
        if opcode == candidate:
            for at in range(0, count, LANES):
                left = count - at
                x, other = load_first(a + at, left), load_first(b + at, left)
                store_first(y + at, _apply(candidate, x, other, load_first(c + at, left)), left)
            return
    if is_activation(opcode):
        activate(opcode, a, y, 1, count, 0)
    elif opcode == Opcode.Cast:
        for at in range(0, count, LANES):
            x = load_first(a + at, count - at)
            flag = select(equal(x, 0.0), 0.0, 1.0)
            store_first(y + at, flag if step.dtype == DType.BOOL else x, count - at)
    else:
        for i in range(count):
            y[i] = apply_to_floats(opcode, a[i], b[i])
