"""Spectrogram, against its reference, which is NumPy's transform in float64."""

import numpy as np
import pytest
from kernels.arrays import ints
from support.models import normal

from mslite.ir.operators import Spectrogram
from mslite.lite.kernels.abi import Fault


def every_bin(size):
    return np.ones((size // 2 + 1, 1), np.float32), np.arange(size // 2 + 1)


@pytest.mark.parametrize("size", [1, 2, 3, 8, 30, 49, 106, 400])
def test_sizes_of_every_kind_of_factors(machine, size):
    op = Spectrogram(size=size, hop=3, squared=False)
    machine.check("spectrogram", op, normal(size + 55), normal(size), *every_bin(size), atol=5e-5)


@pytest.mark.parametrize("size", [16, 21])
def test_short_frames_with_emphasis_in_bands(machine, size):
    op = Spectrogram(size=size, hop=7, remove_mean=True, emphasis=0.97)
    bands = abs(normal(4, 3)), ints(-5, 2, 4, 99)
    machine.check("spectrogram", op, normal(90) + 2, normal(11), *bands, rtol=1e-4)


def test_frames_are_divided_among_threads(machine):
    operands = normal(1100), normal(4), *every_bin(4)
    machine.check("spectrogram", Spectrogram(size=4, hop=1), *operands, atol=1e-4, splits=True)


def test_what_does_not_fit_is_refused(machine):
    op = Spectrogram(size=8, hop=4)
    machine.check_fault(Fault.MISMATCH, op, normal(7), normal(8), *every_bin(8))
    machine.check_fault(Fault.INVALID, op, normal(20), normal(9), *every_bin(8))
    machine.check_fault(Fault.INVALID, op, normal(20), normal(8), normal(1, 6), ints(0))
