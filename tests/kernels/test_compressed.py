"""Kernels that read narrow or sparse weights, against the float reference of the same weights."""

from dataclasses import replace

import numpy as np
import pytest
from kernels.arrays import CLOSE, WIDTHS, endings, ints, narrow, sparse
from kernels.machine import Constant
from kernels.windows import random_windows, window
from support.models import normal

from mslite.ir import operators as ops
from mslite.ir.transforms.compressed import Stored
from mslite.lite.kernels.abi import Fault

HALF, FLOAT = np.float16, np.float32
FORMS = {
    "4 bits": {"bits": 4, "group": 32},
    "4 bits in short groups": {"bits": 4, "group": 16, "factors": (FLOAT, None)},
    "4 bits in long groups": {"bits": 4, "group": 160, "factors": (FLOAT, HALF)},
    "8 bits": {"bits": 8, "factors": (FLOAT, None)},
    "8 bits in groups": {"bits": 8, "group": 64, "factors": (HALF, FLOAT)},
    "16 bits": {"bits": 16},
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
DENSE = ops.MatMul(transpose_b=True)


def rounded(stored):
    return stored.op.reference(*stored.inputs)


@each_form
def test_rows_widen_exactly(machine, form):
    for depth in 1, 7, 8, 17, 32, 33, 100, 331:
        table = narrow(5, depth, **form)
        machine.check("widen", table.op, *table.inputs, expected=rounded(table))
        for indices in ints(4, -5, 2, 2).reshape(2, 2), np.int32(-1):
            expected = rounded(table)[indices]
            machine.check("gather_widening", ops.Gather(axis=0), table, indices, expected=expected)
    for index in 5, -6:
        machine.check_fault(Fault.INDEX, ops.Gather(axis=0), table, ints(index))


def test_every_float16_widens_exactly(machine):
    halves = np.arange(1 << 16, dtype=np.uint16).view(HALF).reshape(-1, 2)
    words, op = ops.pack_fields(halves, 16), ops.Widen(shape=halves.shape, bits=16)
    machine.check("widen", op, words, expected=halves.astype(FLOAT), splits=True)
    finite = halves[np.isfinite(halves).all(1)]
    weights = Stored(replace(op, shape=finite.shape), (ops.pack_fields(finite, 16),))
    machine.check("matmul_widening", DENSE, np.tile(np.eye(2, dtype=FLOAT), (3, 1)), weights)


@each_form
@pytest.mark.parametrize("rows", [1, 3, 7])
def test_products_around_every_width(machine, form, rows):
    depths = [1, 5, 16, 31, 32, 33, 64, 70, 128, 129, 200, 385, 800, 96, 9, 48]
    for columns, depth in zip(WIDTHS, depths, strict=True):
        weights = narrow(columns, depth, **form)
        machine.check("matmul_widening", DENSE, normal(rows, depth), weights, **CLOSE)


@pytest.mark.parametrize("rows", [2, 9])
def test_endings_apply_once(machine, rows):
    x, weights = normal(rows, 800), narrow(37, 800, bits=4, group=32)
    for attributes, bias, residual in endings((rows, 37)):
        op = replace(DENSE, **attributes)
        machine.check("matmul_widening", op, x, weights, bias, residual, **CLOSE)


@pytest.mark.parametrize("rows", [1, 300])
def test_threads_share_a_product(machine, rows):
    x, weights = normal(rows, 320), narrow(200, 320, bits=4, group=32)
    machine.check("matmul_widening", DENSE, x, weights, splits=True, **CLOSE)
    machine.check_repeatable(DENSE, x, weights)


def test_a_row_of_infinities_spoils_no_other(machine):
    halves = normal(6, 37).astype(HALF)
    halves[3] = np.inf
    weights = Stored(ops.Widen(shape=(6, 37), bits=16), (ops.pack_fields(halves, 16),))
    for rows in 1, 8:
        for trial in machine.run(DENSE, normal(rows, 37), weights):
            assert np.isfinite(trial.result).all(0).tolist() == [i != 3 for i in range(6)]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions(machine, rank):
    windows = zip(random_windows(rank, 6), FORMS.values(), strict=True)
    for at, ((sizes, cells, attributes), form) in enumerate(windows):
        channels, groups = [3, 20, 9][at % 3], 1 + at % 2 * 2
        x, op = normal(2, *sizes, channels * groups), ops.Conv(groups=groups, **attributes)
        weights = narrow(7 * groups, *cells, channels, **form)
        machine.check("conv_widening", op, x, weights, normal(7 * groups), **CLOSE)
        x, op = x[..., :channels], ops.Conv(**attributes)
        machine.check("conv_densified", op, x, sparse(21, *cells, channels, kept=1), **CLOSE)


def test_a_convolution_of_one_pixel(machine):
    op, weights = ops.Conv(groups=2, **window(2)), narrow(22, 1, 1, 70, bits=4, group=32)
    machine.check("conv_widening", op, normal(1, 1, 1, 140), weights, **CLOSE)


@pytest.mark.parametrize("dtype", [FLOAT, HALF, np.int8])
def test_zeros_come_back(machine, dtype):
    for columns, depth in (1, 1), (17, 32), (65, 97):
        weights = sparse(columns, depth, kept=0.9, dtype=dtype)
        machine.check("densify", weights.op, *weights.inputs, expected=rounded(weights))
        machine.check("matmul_densified", DENSE, normal(33, depth), weights, **CLOSE)
    weights = sparse(130, 200, kept=0.05, dtype=dtype)
    machine.check("matmul_sparse", DENSE, normal(60, 200), weights, **CLOSE)


@pytest.mark.parametrize("rows", [8, 13, 17, 29, 36, 47, 56, 57, 64, 65, 200])
def test_sparse_tiles_of_every_width(machine, rows):
    for columns, depth, kept in (97, 193, 0.02), (128, 96, 0):
        weights = sparse(columns, depth, kept=kept)
        machine.check("matmul_sparse", DENSE, normal(rows, depth), weights, **CLOSE)


def test_sparse_endings_and_threads(machine):
    x, weights = normal(50, 100), sparse(403, 100, kept=0.08)
    for attributes, bias, residual in endings((50, 403)):
        op = replace(DENSE, **attributes)
        machine.check("matmul_sparse", op, x, weights, bias, residual, splits=True, **CLOSE)
    machine.check_repeatable(DENSE, x, weights)


@pytest.mark.parametrize(("channels", "stride"), [(1, 1), (3, 2), (8, 1), (33, 2)])
def test_sparse_windows(machine, channels, stride):
    op, cells = ops.Conv(**window(2, stride, 1, 3)), 3 if channels > 8 else 9
    weights = sparse(150, cells, cells, channels, kept=0.03)
    machine.check("conv_sparse", op, normal(2, 15, 14, channels), weights, **CLOSE)


def test_wrong_inputs_are_refused(machine):
    for weights in narrow(90, 90, bits=8), sparse(90, 90, kept=0.02), sparse(90, 90, kept=1):
        machine.check_fault(Fault.FEATURES, DENSE, normal(64, 91), weights)
    op = ops.Conv(**window(1))
    for weights in narrow(90, 1, 90, bits=8), sparse(90, 1, 90, kept=0.02):
        machine.check_fault(Fault.CHANNELS, op, normal(1, 64, 91), weights)
    op, (mask, values) = sparse(3, 5, kept=0.5).op, sparse(3, 5, kept=0.5).inputs
    machine.check_fault(Fault.MISMATCH, op, Constant(mask), values[1:])
