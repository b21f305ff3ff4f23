"""Reduce and ArgMax."""

import itertools

import numpy as np
import pytest
from kernels.arrays import WIDTHS, extremes, noise
from kernels.machine import Chain, reference
from support.models import normal

from mslite._dtypes import DType
from mslite.ir.operators import (
    NUMBERS,
    ArgMax,
    Elementwise,
    Mul,
    Reduce,
    Reduction,
    Step,
    Sub,
    Where,
)
from mslite.lite.kernels.abi import Fault


@pytest.fixture(params=Reduction, ids=lambda kind: kind.name)
def reduce(request, machine):
    def check(x, start, stop, splits=False):
        op, tolerance = Reduce(kind=request.param, start=start, stop=stop), {}
        is_vector = x.dtype == np.float32 and op.kind != Reduction.PRODUCT
        if x.dtype.kind == "f" and op.kind not in (Reduction.MAX, Reduction.MIN):
            info = np.finfo(x.dtype)
            tolerance = {"rtol": 4 * info.eps, "atol": float(info.smallest_subnormal)}
            if op.kind != Reduction.PRODUCT:  # A sum's error goes by its terms, which may cancel.
                sizes = reference(op, abs(x))
                tolerance["atol"] = 2 * float(info.eps) * sizes[np.isfinite(sizes)].max(initial=0)
        adds = op.kind in (Reduction.SUM, Reduction.MEAN)
        kernel = ("sum_float32" if adds else "extreme_float32") if is_vector else "reduce_any_type"
        machine.check(kernel, op, x, splits=splits, **tolerance)

    return check


def test_tails_along_and_across_the_axis(reduce):
    for width in *WIDTHS, 129:
        reduce(normal(2, width) - 4, 1, 2)  # The zeros past a tail must not win.
        reduce(normal(2, width) + 4, 1, 2)
        reduce(normal(2, 3, width), 1, 2)


def test_every_run_of_axes(reduce):
    for start, stop in itertools.combinations_with_replacement(range(4), 2):
        reduce(normal(2, 3, 5), start, stop)
    reduce(noise(np.float32), 0, 0)


@pytest.mark.parametrize("dtype", sorted(NUMBERS), ids=str)
def test_every_type_and_its_identity(reduce, dtype):
    for shape in (2, 5, 3), (2, 0, 3), (2, 0), (0, 3):
        reduce(noise(dtype.numpy, *shape), 1, 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_and_infinity_in_every_lane(reduce, dtype):
    for value in np.nan, np.inf, -np.inf:
        x = noise(dtype, 20, 19)
        np.fill_diagonal(x, value)
        reduce(x, 0, 1)
        reduce(x, 1, 2)


def test_lines_for_threads(reduce):
    reduce(normal(431, 129), 1, 2, splits=True)
    reduce(normal(3, 257, 35), 1, 2, splits=True)


@pytest.mark.parametrize("shape", [(200_003,), (50_001, 2)])
def test_long_sums_stay_accurate(machine, shape):
    op = Reduce(kind=Reduction.SUM, start=0, stop=1)
    machine.check("sum_float32", op, abs(normal(*shape)), rtol=1e-6)


@pytest.mark.parametrize(
    "shape", [(700, 49, 1), (2, 40_001, 1), (2, 1500, 24), (9, 70, 33), (2, 67, 601), (9, 2, 4099)]
)
@pytest.mark.parametrize("kind", [Reduction.SUM, Reduction.MEAN])
def test_a_sum_absorbs_a_program(machine, shape, kind):
    outer, length, inner = shape
    steps = [(Sub(), (0, 1)), (Mul(), (4, 2)), (Where(), (3, 5, 4))]
    program = Elementwise.of([Step(op, DType.FLOAT32, operands) for op, operands in steps])
    op = Chain(program, Reduce(kind=kind, start=1, stop=2))
    x, flags = normal(*shape), normal(*shape, seed=1) > 0
    for shift, scale in ((inner,), (outer, length, 1)), ((outer, 1, inner), ()):
        operands = x, normal(*shift, seed=2), noise(np.float32, *scale), flags
        slack = 2e-6 * (length if kind == Reduction.SUM else 1)
        machine.check("sum_of_program", op, *operands, atol=slack)
        machine.check_repeatable(op, *operands)
    machine.check_repeatable(op[1], x)


def test_faults_of_an_absorbed_program(machine):
    program = Elementwise.of([Step(Mul(), DType.FLOAT32, (0, 1))])
    op = Chain(program, Reduce(kind=Reduction.SUM, start=0, stop=2))
    machine.check("sum_of_program", op, normal(0, 3), normal(3))
    machine.check_fault(Fault.BROADCAST, op, normal(2, 3), normal(2))
    machine.check_fault(Fault.INVALID, op, normal(70_000, 1), normal(70_000))


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_arg_max_with_ties_and_nan(machine, dtype):
    x = np.random.default_rng(0).choice(extremes(dtype.numpy), (3, 17, 9))
    for axis, smallest, last in itertools.product([1, 2], [False, True], [False, True]):
        machine.check("arg_max", ArgMax(axis=axis, smallest=smallest, last_of_ties=last), x)


def test_arg_max_of_few_and_many(machine):
    machine.check("arg_max", ArgMax(axis=0), normal(1))
    machine.check("arg_max", ArgMax(axis=1), normal(0, 3))
    machine.check("arg_max", ArgMax(axis=1), normal(7, 129, 19), splits=True)
    machine.check_fault(Fault.EMPTY, ArgMax(axis=1), normal(2, 0))
