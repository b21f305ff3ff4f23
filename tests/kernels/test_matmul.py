"""MatMul, by constant and by changing matrices."""

import numpy as np
import pytest
from kernels.arrays import CLOSE, WIDTHS, endings, weights
from kernels.machine import Constant
from support.models import normal

from mslite.ir.operators import MatMul, Tanh
from mslite.lite.kernels.abi import Fault


@pytest.fixture(params=["matmul_packed", "matmul_batched"])
def multiply(request, machine):
    def check(a, b, *ending, splits=False, **attributes):
        b = Constant(b) if request.param == "matmul_packed" else b
        machine.check(request.param, MatMul(**attributes), a, b, *ending, splits=splits, **CLOSE)

    return check


@pytest.mark.parametrize("columns", WIDTHS)
def test_every_tile(multiply, columns):
    b, bias = weights(5, columns, depth=5), normal(columns)
    # Between them, these rows take tiles of 8, 6, 4, 2 and 1.
    for rows in 1, 13:
        multiply(normal(rows, 5), b)
    for rows in 8, 11:
        multiply(normal(rows, 5), b.T, bias, normal(rows, columns, seed=3), transpose_b=True)


def test_every_count_of_rows(multiply):
    for rows in range(1, 14):
        multiply(normal(rows, 3), weights(3, 19, depth=3))


@pytest.mark.parametrize("depth", [0, 1, 16, 17, 384, 385, 769])
def test_the_ending_is_applied_once_however_many_slabs(multiply, depth):
    a, b = normal(7, depth), weights(depth, 19, depth=depth)
    ending = normal(19), normal(7, 19, seed=3)
    multiply(a, b, *ending, low=-0.5, high=1.0, activation=Tanh.opcode)
    multiply(a, b.T, transpose_b=True)


def test_endings(multiply):
    for attributes, bias, residual in endings((2, 4, 67)):
        multiply(normal(2, 4, 3), weights(3, 67, depth=3), bias, residual, **attributes)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        (301, 60, 5),  # Blocks of rows.
        (97, 130, 67),
        (11, 1500, 131),  # Blocks of columns, with weights too large for the cache.
        (11, 1500, 70),  # Fewer panels than threads, with AVX-512.
    ],
)
def test_blocks_for_threads(multiply, rows, depth, columns):
    ending = normal(columns), normal(rows, columns, seed=3)
    b = weights(depth, columns, depth=depth)
    multiply(normal(rows, depth), b, *ending, low=0.0, splits=True)


@pytest.mark.parametrize(("a", "b"), [((0, 3), (3, 5)), ((2, 3), (3, 0)), ((0, 2, 3), (3, 5))])
def test_empty_results(multiply, a, b):
    multiply(normal(*a), normal(*b))


def test_nan_and_infinity_stay_in_their_rows_and_survive_a_clip(multiply):
    a = normal(7, 3)
    a[1, 0], a[3, 2], a[6, 1] = np.nan, np.inf, -np.inf
    multiply(a, normal(3, 9))
    multiply(a, normal(3, 9), low=0.0, high=6.0)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((2, 3), (2, 3)),
        ((2, 1), (1, 3)),
        ((), (3,)),
        ((4, 1, 2), (3, 1)),
        ((1, 1), (1,)),
        ((0, 2), (1,)),
        ((2, 1, 2, 1, 2, 1), (2, 1, 2, 1, 2)),
    ],
)
def test_batches_broadcast(machine, a, b):
    a, b = normal(*a, 5, 3), weights(*b, 3, 9, depth=3)
    residual = normal(*(a @ b).shape, seed=3)
    machine.check("matmul_batched", MatMul(), a, Constant(b), normal(9), residual, **CLOSE)
    machine.check("matmul_batched", MatMul(transpose_b=True), a, b.swapaxes(-1, -2), **CLOSE)


def test_a_task_can_start_in_the_middle_of_a_matrix(machine):
    a, b = normal(2, 200, 95), weights(2, 95, 9, depth=95)
    machine.check("matmul_batched", MatMul(), a, b, splits=True, **CLOSE)


@pytest.mark.parametrize(
    ("a", "b"),
    [((5, 3), (5, 9)), ((2, 1, 17, 99), (3, 17, 19)), ((600, 7), (600, 300)), ((0, 3), (0, 2))],
)
def test_a_transposed_left_operand(machine, a, b):
    a, b = normal(*a), weights(*b, depth=b[-2])
    residual = normal(*(a.swapaxes(-1, -2) @ b).shape, seed=3)
    op = MatMul(transpose_a=True, low=-0.5)
    machine.check("matmul_batched", op, a, Constant(b), normal(b.shape[-1]), residual, **CLOSE)
    both = MatMul(transpose_a=True, transpose_b=True)
    machine.check("matmul_batched", both, a, b.swapaxes(-1, -2), **CLOSE)
    a, b = (np.int64(30 * x) for x in (a, b))
    machine.check("matmul_any_type", both, a, b.swapaxes(-1, -2))


@pytest.mark.parametrize(("rows", "columns"), [(199, 37), (7, 531)])
@pytest.mark.parametrize("transposed", [False, True])
def test_threads_change_no_bit(machine, rows, columns, transposed):
    a, b = normal(rows, 300), weights(300, columns, depth=300)
    op = MatMul(transpose_a=transposed, transpose_b=transposed)
    operands = (a.T, b.T) if transposed else (a, b)
    machine.check("matmul_batched", op, *operands, **CLOSE)
    machine.check_repeatable(op, *operands)


def test_faults(machine):
    a, b = normal(2, 3), normal(3, 5)
    machine.check_fault(Fault.FEATURES, MatMul(), normal(2, 4), b)
    machine.check_fault(Fault.FEATURES, MatMul(), normal(2, 4), Constant(b))
    machine.check_fault(Fault.FEATURES, MatMul(transpose_a=True), a, b)
    machine.check_fault(Fault.BROADCAST, MatMul(), normal(2, 2, 3), normal(3, 3, 5))
    machine.check_fault(Fault.MISMATCH, MatMul(), a, b, normal(4))
    machine.check_fault(Fault.MISMATCH, MatMul(), a, Constant(b), None, normal(1, 5))
