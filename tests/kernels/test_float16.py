"""Arm's products in float16. Small integers are exact in it, so most cases allow no error."""

import numpy as np
import pytest
from kernels.arrays import WIDTHS, weights
from kernels.machine import Constant, Machine, reference
from kernels.windows import random_windows, window
from support.models import normal
from support.tools import require_tool

from mslite.ir.operators import Conv, MatMul, Silu
from mslite.lite.builder.toolchain import Toolchain

CONV, MATMUL = "conv_indirect_float16", "matmul_packed_float16"


@pytest.fixture(scope="module")
def core(build_driver):
    cross = Toolchain("aarch64-unknown-linux-gnu", (require_tool("aarch64-linux-gnu-gcc"),))
    command = ["env", "IN_FLOAT16=1", require_tool("qemu-aarch64"), "-cpu", "cortex-a76"]
    machine = Machine("dotprod", [*command, build_driver(cross, "-static")])
    yield machine
    machine.close()


def integers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(np.float32)


def check_exactly(core, kernel, op, x, weight, **options):
    shape = reference(op, x, weight).shape
    ending = integers(shape[-1], seed=1), integers(*shape, seed=2)
    core.check(kernel, op, x, Constant(weight), *ending, **options)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(("channels", "filters", "groups"), [(1, 2, 1), (3, 17, 1), (18, 6, 2)])
def test_windows(core, rank, channels, filters, groups):
    for sizes, cells, attributes in random_windows(rank, 6):
        x, weight = integers(2, *sizes, channels), integers(filters, *cells, channels // groups)
        check_exactly(core, CONV, Conv(**attributes, groups=groups), x, weight)


@pytest.mark.parametrize("size", [*WIDTHS, 130])
@pytest.mark.parametrize("transposed", [False, True])
def test_tails_of_rows_depth_and_columns(core, size, transposed):
    for rows, depth, columns in (size, 5, 3), (13, size, 17), (5, 9, size):
        weight = integers(columns, depth) if transposed else integers(depth, columns)
        op = MatMul(transpose_b=transposed, low=-9, high=20)
        check_exactly(core, MATMUL, op, integers(rows, depth), weight)


def test_threads_share_rows_or_columns(core):
    check_exactly(core, MATMUL, MatMul(), integers(2, 300), integers(300, 100), splits=True)
    op = Conv(**window(2, pads=1))
    check_exactly(core, CONV, op, integers(1, 11, 11, 4), integers(20, 3, 3, 4), splits=True)


def test_a_deep_layer_keeps_its_precision(core):
    op, operands = MatMul(activation=Silu.opcode), (normal(3, 4608), weights(4608, 16, depth=4608))
    core.check(MATMUL, op, operands[0], Constant(operands[1]), atol=6e-3)
    ones = np.ones((1, 4096), np.float32)  # In float16 alone, the sum would stop at 2048.
    core.check(MATMUL, MatMul(), ones, Constant(ones.T.copy()))
