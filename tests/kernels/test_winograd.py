"""3x3 convolution by Winograd's method, against the plain sum in float64."""

import numpy as np
import pytest
from kernels.arrays import endings, weights
from kernels.machine import Constant, reference
from kernels.windows import window
from support.models import normal

from mslite.ir.operators import Conv

WINOGRAD, PADDED = "conv_winograd", Conv(**window(2, pads=1))
# Results reach about 4. The transforms' errors go with the largest result, not with each one.
CLOSE = {"atol": 2e-5}


def filters(count, channels):
    return Constant(weights(count, 3, 3, channels, depth=9 * channels))


@pytest.mark.parametrize(
    ("x", "count"),
    [
        ((1, 8, 8, 16), 16),
        ((1, 7, 7, 70), 67),  # Slabs and panels, each with a tail.
        ((3, 11, 14, 17), 19),  # Enough tiles for the tasks to share transformed weights.
        ((1, 20, 23, 65), 33),  # The same, with several slabs.
        ((4, 15, 16, 67), 70),  # Too many weights to share, and several blocks of tiles.
        ((1, 1, 9, 16), 16),  # The direct method is cheaper.
        ((0, 8, 8, 16), 16),
    ],
)
def test_shapes(machine, x, count):
    machine.check(WINOGRAD, PADDED, normal(*x), filters(count, x[-1]), **CLOSE)


@pytest.mark.parametrize("pads", [0, 2, (0, 1, 3, 0), (7, 0, 0, 5)])
def test_padding(machine, pads):
    op = Conv(**window(2, pads=pads))
    machine.check(WINOGRAD, op, normal(2, 13, 14, 16), filters(17, 16), **CLOSE)


def test_endings(machine):
    x, weight = normal(1, 11, 8, 16), filters(21, 16)
    for attributes, bias, residual in endings((1, 11, 8, 21)):
        op = Conv(**window(2, pads=1), **attributes)
        machine.check(WINOGRAD, op, x, weight, bias, residual, **CLOSE)


@pytest.mark.parametrize("x", [(1, 8, 8, 40), (2, 16, 16, 16)])
def test_threads_change_no_bit(machine, x):
    machine.check_repeatable(PADDED, normal(*x), filters(70, x[-1]))


def test_the_error_stays_near_rounding_on_deep_positive_inputs(machine):
    x, weight = np.abs(normal(1, 8, 8, 512)), filters(16, 512)
    largest = np.abs(reference(PADDED, x, weight)).max()
    machine.check(WINOGRAD, PADDED, x, weight, atol=5e-6 * largest)


def test_nan_reaches_its_windows_and_no_other_tile(machine):
    x, weight = normal(1, 8, 12, 16), filters(16, 16)
    x[0, 1, 1, 3] = np.nan
    for trial in machine.run(PADDED, x, weight):
        assert np.isnan(trial.result[0, :3, :3]).all()
        assert np.isnan(trial.result).sum() == np.isnan(trial.result[0, :4, :4]).sum()


@pytest.mark.parametrize("changes", [{"strides": (1, 2)}, {"dilations": (2, 1)}])
def test_other_windows_are_direct(machine, changes):
    op = Conv(**window(2, **changes))
    machine.check("conv_indirect", op, normal(1, 9, 9, 16), filters(16, 16), **CLOSE)


def test_changing_weights_are_direct(machine):
    machine.check("conv_indirect", PADDED, normal(1, 8, 8, 16), filters(16, 16).data, **CLOSE)
