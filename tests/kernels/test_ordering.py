"""Scatter, Cumulative, ArgSort, Suppress and Random: kernels whose steps come in an order."""

from itertools import product

import numpy as np
import pytest
from kernels.arrays import CLOSE, extremes, ints, noise
from support.models import normal

from mslite._dtypes import DType
from mslite.ir.evaluate import apply_reference
from mslite.ir.operators import ArgSort, Cumulative, Random, Scatter, Suppress, Update
from mslite.lite.kernels.abi import Fault

DTYPES = list(map(str, DType))


@pytest.mark.parametrize("dtype", DTYPES)
def test_scatter_applies_repeated_indices_in_order(machine, dtype):
    for kind, row in product(Update, [(), (3, 2)]):
        operands = noise(dtype, 5, *row), ints(4, 0, -1, 4, -5, 2), noise(dtype, 6, *row)
        # Each update rounds to the element type, which the float64 reference would not.
        (expected,) = apply_reference(Scatter(kind=kind), operands)
        machine.check("scatter", Scatter(kind=kind), *operands, expected=expected)


def test_scatter_without_updates_copies(machine):
    machine.check("scatter", Scatter(), normal(3, 2), ints(), normal(0, 2))


@pytest.mark.parametrize(("rows", "index"), [(3, 3), (3, -4), (3, 2**32), (3, -(2**63)), (0, 0)])
def test_scatter_out_of_range_is_a_fault(machine, rows, index):
    machine.check_fault(Fault.INDEX, Scatter(), normal(rows, 2), ints(index), normal(1, 2))


@pytest.mark.parametrize("shape", [(2, 2), (1, 3)], ids=str)
def test_scatter_checks_the_shape_of_the_updates(machine, shape):
    machine.check_fault(Fault.MISMATCH, Scatter(), normal(3, 2), ints(0), normal(*shape))


@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "bool"])
def test_cumulative(machine, dtype):
    for axis, *flags in product(range(2), *[(False, True)] * 3):
        op = Cumulative(axis=axis, product=flags[0], exclusive=flags[1], reverse=flags[2])
        machine.check("cumulative", op, noise(dtype, 4, 5))


@pytest.mark.parametrize("inner", [0, 1, 63, 64, 65, 130])
def test_cumulative_around_its_block_of_lines(machine, inner):
    machine.check("cumulative", Cumulative(axis=1), normal(9, 70, inner), splits=inner > 1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_arg_sort_is_stable_at_the_extremes(machine, dtype):
    x = np.random.default_rng(0).choice(extremes(dtype), (2, 61))
    for descending, count in product((False, True), (0, 1, 2, 17, 61)):
        machine.check("arg_sort", ArgSort(descending=descending), x, ints(count))


def test_arg_sort_on_several_threads(machine):
    machine.check("arg_sort", ArgSort(), normal(3, 7, 1500), ints(5), splits=True)


@pytest.mark.parametrize("count", [-1, 4])
def test_arg_sort_cannot_take_more_than_there_is(machine, count):
    machine.check_fault(Fault.INVALID, ArgSort(), normal(2, 3), ints(count))


@pytest.mark.parametrize("boxes", [0, 1, 2, 40])
def test_suppress_with_ties_gaps_and_flat_boxes(machine, boxes):
    corners, scores = normal(2, boxes, 4).round(), normal(2, 3, boxes).round(1)
    scores[scores < -0.5] = np.nan
    for overlap, count in product(np.float32([0, 1 / 3, 1]), (0, 1, 5, 43)):
        machine.check("suppress", Suppress(), corners, scores, overlap, ints(count))


def test_suppress_on_several_threads(machine):
    operands = normal(2, 900, 4), normal(2, 20, 900), np.float32(0.3), ints(4)
    machine.check("suppress", Suppress(), *operands, splits=True)


@pytest.mark.parametrize("shape", [(1, 5, 4), (2, 4, 4), (2, 5, 3)], ids=str)
def test_suppress_checks_the_boxes_against_the_scores(machine, shape):
    operands = normal(*shape), normal(2, 3, 5), np.float32(0.5), ints(2)
    machine.check_fault(Fault.MISMATCH, Suppress(), *operands)


@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.FLOAT64], ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 67)], ids=str)
def test_random_starts_as_its_reference(machine, dtype, shape):
    machine.check("random", Random(dtype=dtype, seed=7), ints(*shape))
    machine.check("random", Random(dtype=dtype, seed=7, normal=True), ints(*shape), **CLOSE)
