"""Attention."""

import itertools

import numpy as np
import pytest
from kernels.arrays import CLOSE, WIDTHS
from support.models import normal

from mslite.ir.operators import Attention
from mslite.lite.kernels.abi import Fault


@pytest.fixture
def attend(machine):
    def check(q, k, v, mask=None, head_axes=(1, 1, 1, 1), splits=False):
        """The shapes are [batch, heads, tokens, features], whatever the layout."""
        op = Attention(scale=max(q[3], 1) ** -0.5, head_axes=head_axes)
        arrays = [normal(*x, seed=i).swapaxes(1, head_axes[i]) for i, x in enumerate([q, k, v])]
        machine.check("attention", op, *arrays, mask, splits=splits, **CLOSE)

    return check


@pytest.mark.parametrize("size", [0, *WIDTHS, 385])
def test_tails_of_each_axis(attend, size):
    attend((1, 2, size, 3), (1, 2, 5, 3), (1, 2, 5, 2))
    attend((1, 2, 7, 3), (1, 2, size, 3), (1, 2, size, 2), normal(1, 1, 7, size))
    attend((1, 2, 7, size), (1, 2, 5, size), (1, 2, 5, size))


def test_head_layouts(attend):
    for axes in itertools.product([1, 2], repeat=4):
        attend((2, 3, 25, 5), (2, 3, 7, 5), (2, 3, 7, 4), normal(2, 3, 25, 7), axes)


def test_masks_broadcast(attend):
    for shape in itertools.product([1, 2], [1, 3], [1, 25], [1, 7]):
        attend((2, 3, 25, 5), (2, 3, 7, 5), (2, 3, 7, 4), normal(*shape))


def test_batches_heads_and_queries_broadcast(attend):
    attend((2, 3, 5, 4), (2, 1, 7, 4), (2, 1, 7, 4))
    attend((1, 1, 5, 4), (2, 1, 7, 4), (1, 3, 7, 4), head_axes=(2, 2, 2, 2))
    attend((1, 1, 1, 4), (1, 1, 7, 4), (1, 1, 7, 4), normal(2, 3, 26, 7))


@pytest.mark.parametrize("hidden", [-np.inf, -1e4, np.finfo(np.float32).min])
def test_causal_masks(attend, hidden):
    mask = np.triu(np.full((1, 1, 19, 19), hidden, np.float32), 1)
    attend((1, 2, 19, 4), (1, 2, 19, 4), (1, 2, 19, 4), mask)


def test_a_query_that_sees_no_key_spoils_no_other(attend):
    mask = np.zeros((1, 1, 5, 7), np.float32)
    mask[..., 2, :] = -np.inf
    attend((1, 2, 5, 4), (1, 2, 7, 4), (1, 2, 7, 4), mask)


def test_a_query_that_sees_no_key_can_give_zeros(machine):
    mask, x = np.zeros((1, 1, 19, 19), np.float32), normal(1, 2, 19, 4)
    mask[..., 2, :] = -np.inf
    machine.check("attention", Attention(scale=0.5, clears_nan=True), x, x, x, mask, **CLOSE)


def test_a_task_can_start_in_the_middle_of_a_head(attend):
    attend((1, 2, 50, 65), (1, 2, 65, 65), (1, 2, 65, 3), splits=True)


def test_faults(machine):
    op, x = Attention(scale=1.0), normal(1, 2, 3, 4)
    machine.check_fault(Fault.FEATURES, op, x, normal(1, 2, 3, 5), x)
    machine.check_fault(Fault.FEATURES, op, x, x, normal(1, 2, 2, 4))
    machine.check_fault(Fault.BROADCAST, op, x, normal(1, 3, 3, 4), x)
    machine.check_fault(Fault.BROADCAST, op, x, x, x, normal(1, 1, 3, 2))
    machine.check_fault(Fault.BROADCAST, op, x, x, x, normal(1, 1, 2, 3))
