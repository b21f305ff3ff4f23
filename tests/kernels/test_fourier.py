"""The Fourier transform, against the sum that defines it."""

import numpy as np
import pytest
from support.models import normal

from mslite.ir.operators import Fourier
from mslite.lite.kernels.abi import Fault


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize(("dtype", "atol"), [("float32", 1e-5), ("float64", 1e-11)])
def test_lengths_of_every_kind_of_factors(machine, inverse, dtype, atol):
    for length in 1, 2, 3, 8, 30, 49, 53, 106:
        x = normal(2, length, 3, 2).astype(dtype)
        turns = np.outer(np.arange(length), np.arange(length)) / length
        matrix = np.exp(2j * np.pi * turns) / length if inverse else np.exp(-2j * np.pi * turns)
        y = matrix @ (x[..., 0] + 1j * x[..., 1])
        expected = np.stack([y.real, y.imag], axis=-1)
        machine.check("fourier", Fourier(inverse=inverse), x, expected=expected, atol=atol)


def test_lines_are_divided_among_threads(machine):
    machine.check("fourier", Fourier(), normal(7, 60, 11, 2), atol=1e-5, splits=True)


@pytest.mark.parametrize("shape", [(0, 4, 1, 2), (2, 0, 1, 2), (2, 4, 0, 2)], ids=str)
def test_empty_input(machine, shape):
    machine.check("fourier", Fourier(), normal(*shape))


@pytest.mark.parametrize("parts", [1, 3])
def test_only_pairs_are_complex(machine, parts):
    machine.check_fault(Fault.INVALID, Fourier(), normal(2, 4, 1, parts))
