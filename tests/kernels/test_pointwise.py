"""Each pointwise function, on every type that it takes."""

import numpy as np
import pytest
from kernels.arrays import extremes, ints, noise

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.evaluate import apply_reference
from mslite.ir.operator import OPERATORS, input_counts

FUNCTIONS = [
    op
    for op in OPERATORS.values()
    if issubclass(op, ops.Pointwise) and op not in (ops.Cast, ops.Where)
]
# In units of the type's epsilon. Every other function is rounded correctly.
FROM_C = ops.Pow, ops.Log, ops.Sin, ops.Cos, ops.Log1p, ops.Expm1, ops.Asin, ops.Acos, ops.Atan
RELATIVE_ERRORS = dict.fromkeys(FROM_C, 1) | {
    ops.Exp: 2,
    ops.Erf: 4,
    ops.Tanh: 4,
    ops.Sigmoid: 3,
    ops.Silu: 3,
    ops.HardSwish: 2,
    ops.Gelu: 4,
    ops.GeluTanh: 4,
}
# These multiply `x` by a sum that cancels below zero, so their error there goes by `x`.
CANCELLING = ops.HardSwish, ops.Gelu, ops.GeluTanh


def without_subnormals(x):
    if x.dtype != np.float32:
        return x
    return np.where((x != 0) & (abs(x) < np.finfo(x.dtype).tiny), np.float32(0), x)


def check(machine, op, *operands, **options):
    if machine.flushes_subnormals:
        operands = list(map(without_subnormals, operands))
        if isinstance(op, ops.Mul) and operands[0].dtype == np.float32:
            options["expected"] = without_subnormals(*apply_reference(op, operands))
    dtypes = [DType.of(x.dtype) for x in operands]
    dtypes.append(op.result_dtype(*dtypes))
    program = ops.Elementwise.of([ops.Step(op, dtypes[-1], tuple(range(len(operands))))])
    is_vector = {*dtypes} <= {DType.FLOAT32, DType.BOOL}
    kernel = "elementwise_float32" if is_vector else "elementwise_any_type"
    machine.check(kernel, program, *operands, **options)


def tolerance(function, dtype):
    if function not in RELATIVE_ERRORS or dtype.kind != "f":
        return {}
    error = RELATIVE_ERRORS[function] * float(np.finfo(dtype).eps)
    # The vector exp gives 0 for results that are nearly denormal.
    flushed = 1.1 * float(np.finfo(dtype).tiny) * (88 if function is ops.Silu else 1)
    return {"rtol": error, "atol": 2 * error if function in CANCELLING else flushed}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda op: op.__name__)
def test_extremes_of_every_type(machine, function):
    for dtype in sorted(function.dtypes):
        x = np.concatenate([extremes(dtype.numpy), noise(dtype.numpy, 6)])
        operands = [x] if input_counts(function)[0] == 1 else [x[:, None], x]
        check(machine, function(), *operands, **tolerance(function, x.dtype))


@pytest.mark.parametrize(
    "function",
    [ops.Exp, ops.Erf, ops.Tanh, ops.Sigmoid, ops.Silu, *CANCELLING],
    ids=lambda op: op.__name__,
)
def test_approximations_over_their_range(machine, function):
    sizes = [np.geomspace(1e-30, 1, 500), np.linspace(0, 10, 8000), np.linspace(10, 110, 2000)]
    sizes = np.concatenate([*sizes, np.linspace(87, 89.1, 500)], dtype=np.float32)
    check(machine, function(), np.stack([sizes, -sizes]), **tolerance(function, sizes.dtype))


@pytest.mark.parametrize("function", [ops.Erf, ops.Tanh, ops.Sigmoid], ids=lambda op: op.__name__)
def test_saturating_functions_reach_one_and_never_pass_it(machine, function):
    program = ops.Elementwise.of([ops.Step(function(), DType.FLOAT32, (0,))])
    for trial in machine.run(program, np.linspace(-20, 20, 8001, dtype=np.float32)):
        assert abs(trial.result).max() == trial.result[-1] == 1


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_where(machine, dtype):
    x = extremes(dtype.numpy)
    check(machine, ops.Where(), noise(bool, len(x), len(x)), x[:, None], x)


@pytest.mark.parametrize("source", DType, ids=str)
def test_casts(machine, source):
    values = np.concatenate([extremes(source.numpy), noise(source.numpy, 20)])
    for target in DType:
        x = values
        if source.is_float and target.is_integer:  # Only floats in range have a defined result.
            info = np.iinfo(target.numpy)
            with np.errstate(over="ignore"):
                x = np.concatenate([x, np.array([info.min, 0.75 * info.max], x.dtype)])
            x = x[[info.min <= value <= info.max for value in x.tolist()]]
        check(machine, ops.Cast(to=target), x)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_large_integers_round_to_float32_once(machine, dtype):
    # By way of float64 these would first become ties, and then round the wrong way.
    x = ints(2**60 + 2**36 + 1, 2**60 + 3 * 2**36 - 1, -(2**63) + 2**39 + 2**38 + 1, 2**60 + 2**36)
    x = np.concatenate([x, -x, ints(-(2**63) + 2**39 + 1)]).astype(dtype)
    check(machine, ops.Cast(to=DType.FLOAT32), x)


def test_every_float16_widens_and_its_neighbourhood_rounds_to_even(machine):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(invalid="ignore"):
        check(machine, ops.Cast(to=DType.FLOAT32), halves)
    finite = halves[:0x7C00].astype(np.float32)
    ties = np.append((finite[:-1] + finite[1:])[::7] / 2, np.float32(65520))
    x = np.stack([ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    (expected,) = apply_reference(ops.Cast(to=DType.FLOAT16), [x])
    check(machine, ops.Cast(to=DType.FLOAT16), x, expected=expected)
