"""The one source of random numbers: a seed, and a count of the draws so far."""

import secrets
from numbers import Integral

import numpy as np

from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Parameter, Tensor

# As a parameter it advances inside jit as it does outside, and goes into checkpoints.
state = Parameter(np.array([secrets.randbits(32), 0], np.int64))


def set_seed(seed: int) -> None:
    """Make initial weights, dropout, `ops.rand` and unseeded shuffles repeatable."""
    if not isinstance(seed, Integral) or not 0 <= seed < 2**63:
        raise UsageError(f"a seed is a whole number from 0 to 2**63 - 1, not {seed!r}")
    state.assign([seed, 0])


def get_seed() -> int:
    return int(state.numpy()[0])


def next_key() -> Tensor:
    """A key for the `Random` operator."""
    key = Tensor(state)
    state.assign(key + np.array([0, 1], np.int64))
    return key


def next_generator() -> np.random.Generator:
    """For what is drawn outside any graph, such as initial weights."""
    return np.random.default_rng(next_key().numpy())
