"""Softmax and LayerNorm."""

import numpy as np
import pytest
from kernels.arrays import CLOSE, WIDTHS
from support.models import normal

from mslite.ir.operators import LayerNorm, Softmax
from mslite.lite.kernels.abi import Fault

NORM = LayerNorm(epsilon=1e-5)
SHAPES = [*((3, width) for width in WIDTHS), (5,), (2, 0), (0, 5), (2, 1, 1025), (1, 50_001)]
# Rounding `x - max` to float32 costs up to half a unit of a difference that may reach 32.
RELATIVE = {"rtol": 3e-6}


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_softmax(machine, shape):
    machine.check("softmax", Softmax(), 3 * normal(*shape), **RELATIVE)


@pytest.mark.parametrize("shift", [-1e4, 1e4])
def test_softmax_far_from_zero(machine, shift):
    machine.check("softmax", Softmax(), normal(3, 19) + shift, **RELATIVE)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, -3e38])
def test_softmax_of_extremes_in_every_lane(machine, value):
    x = normal(20, 19)
    np.fill_diagonal(x, value)
    x[-1] = value
    machine.check("softmax", Softmax(), x, **RELATIVE)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_layer_norm(machine, shape):
    scale, bias = normal(shape[-1], seed=1), normal(shape[-1], seed=2)
    for vectors in (), (scale,), (None, bias), (scale, bias):
        machine.check("layer_norm", NORM, normal(*shape), *vectors, **CLOSE)


@pytest.mark.parametrize(("mean", "spread"), [(1e4, 1), (1e6, 1), (0.1, 0), (0, 1e-6), (0, 1e15)])
def test_layer_norm_keeps_its_precision(machine, mean, spread):
    machine.check("layer_norm", NORM, normal(3, 77) * spread + mean, **CLOSE)


def test_layer_norm_keeps_nan_in_its_row(machine):
    x = normal(4, 19)
    x[0, 18], x[2, 0] = np.nan, np.inf
    machine.check("layer_norm", NORM, x, **CLOSE)


def test_rows_for_threads(machine):
    machine.check("softmax", Softmax(), normal(101, 131), splits=True, **RELATIVE)
    machine.check("layer_norm", NORM, normal(101, 131), splits=True, **CLOSE)


def test_a_scale_of_another_length_is_a_fault(machine):
    machine.check_fault(Fault.MISMATCH, NORM, normal(2, 5), normal(4))
    machine.check_fault(Fault.MISMATCH, NORM, normal(2, 5), None, normal(6))
