"""Element-wise programs: broadcasting, blocks, and chains of steps."""

import itertools

import numpy as np
import pytest
from kernels.arrays import WIDTHS, noise
from support.models import normal

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.evaluate import apply_reference
from mslite.ir.operators import MAX_PROGRAM_INPUTS, MAX_PROGRAM_STEPS, Elementwise, Step
from mslite.lite.kernels.abi import Fault

KERNELS = {DType.FLOAT32: "elementwise_float32", DType.INT16: "elementwise_any_type"}
on_both_kernels = pytest.mark.parametrize("dtype", KERNELS, ids=str)


def check_exactly(machine, kernel, steps, *operands, splits=False):
    """Each step rounds to its own type, so the reference is not widened."""
    op = Elementwise.of(steps)
    (expected,) = apply_reference(op, operands)
    machine.check(kernel, op, *operands, expected=expected, splits=splits)


def subtract(machine, dtype, a, b, splits=False):
    a, b = noise(dtype.numpy, *a), np.flip(noise(dtype.numpy, *b))
    check_exactly(machine, KERNELS[dtype], [Step(ops.Sub(), dtype, (0, 1))], a, b, splits=splits)


@on_both_kernels
def test_tails(machine, dtype):
    for size in 0, *WIDTHS, 1023, 1024, 1025:
        subtract(machine, dtype, (size,), (size,))
        subtract(machine, dtype, (), (size,))


@on_both_kernels
def test_every_pattern_of_broadcasting(machine, dtype):
    for a, b in itertools.combinations(itertools.product([1, 2], [1, 3], [1, 5]), 2):
        subtract(machine, dtype, a, b)
    for a, b in ((), ()), ((2, 0, 1), (3,)), ((2, 1) * 4, (1, 2) * 4):
        subtract(machine, dtype, a, b)


@on_both_kernels
@pytest.mark.parametrize("shape", [(3, 811, 7), (5, 4, 1025), (17, 2, 512), (41, 27, 15)], ids=str)
def test_operands_that_repeat_across_blocks_and_tasks(machine, dtype, shape):
    for other in itertools.product(*([1, size] for size in shape)):
        subtract(machine, dtype, shape, other, splits=True)


def test_a_boolean_that_repeats_across_blocks(machine):
    x, steps = normal(3, 811, 7), [Step(ops.Where(), DType.FLOAT32, (0, 1, 2))]
    for shape in (), (7,), (3, 1, 7), (811, 1), x.shape:
        condition = noise(bool, *shape)
        check_exactly(machine, "elementwise_float32", steps, condition, x, normal(7), splits=True)


@on_both_kernels
def test_the_longest_program(machine, dtype):
    inputs = [noise(dtype.numpy, 8, 3, 67)[i, : 1 + i % 2 * 2] for i in range(MAX_PROGRAM_INPUTS)]
    functions = itertools.cycle([ops.Sub(), ops.Mul(), ops.Add(), ops.Max(), ops.Sub()])
    steps = [
        Step(next(functions), dtype, (i, MAX_PROGRAM_INPUTS + i - 1))
        for i in range(MAX_PROGRAM_STEPS)
    ]
    check_exactly(machine, KERNELS[dtype], steps, *inputs)


def test_booleans_between_floats(machine):
    steps = [
        Step(ops.Less(), DType.BOOL, (0, 1)),
        Step(ops.Xor(), DType.BOOL, (2, 3)),
        Step(ops.Where(), DType.FLOAT32, (4, 0, 1)),
        Step(ops.Cast(to=DType.FLOAT32), DType.FLOAT32, (3,)),
        Step(ops.LessEqual(), DType.BOOL, (5, 6)),
    ]
    inputs = normal(61, 19), normal(19), noise(bool, 61, 19)
    for count in range(1, len(steps) + 1):
        check_exactly(machine, "elementwise_float32", steps[:count], *inputs)


@pytest.mark.parametrize("dtype", [DType.INT8, DType.UINT32, DType.FLOAT16], ids=str)
def test_each_step_wraps_or_rounds_to_its_own_type(machine, dtype):
    steps = [Step(ops.Mul(), dtype, (0, 0)), Step(ops.Cast(to=DType.FLOAT64), DType.FLOAT64, (1,))]
    check_exactly(machine, "elementwise_any_type", steps, noise(dtype.numpy, 131))


def test_shapes_that_do_not_broadcast_are_a_fault(machine):
    for dtype in DType.FLOAT32, DType.FLOAT64:
        op = Elementwise.of([Step(ops.Add(), dtype, (0, 1))])
        machine.check_fault(Fault.BROADCAST, op, noise(dtype.numpy, 2, 3), noise(dtype.numpy, 2))


@pytest.mark.parametrize("choice", list(itertools.permutations([0, 5, 2], 2)))
@pytest.mark.parametrize("factors", [(0, 2), (2, 0), (2, 2)])
def test_a_leak_and_programs_that_only_look_like_one(machine, factors, choice):
    x, floats = noise(np.float32, 41, 19), DType.FLOAT32
    steps = [
        Step(ops.Abs(), floats, (2,)),
        Step(ops.Less(), DType.BOOL, (0, 1)),
        Step(ops.Mul(), floats, factors),
        Step(ops.Where(), floats, (4, *choice)),
    ]
    check_exactly(machine, KERNELS[floats], steps, x, np.float32(0.25), normal(19))
