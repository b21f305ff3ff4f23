"""How hard clients train in each round, and how their mean change moves the server's weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mslite.federated.compression import Vector
from mslite.federated.protocol import RejectedError
from mslite.federated.settings import Settings

Moments = dict[str, Vector]
_EPOCHS = 5
# Averaging cancels much of each client's change, so they start faster than one device alone would.
_FIRST_PACE = 4
_MOMENTUM, _SQUARE_DECAY = 0.7, 0.99
_ADAM_RATE, _ADAM_FLOOR = 3, 0.3


def local_epochs(settings: Settings) -> int:
    return settings.epochs or _EPOCHS


def local_pace(settings: Settings, number: int) -> float:
    """A factor on the clients' rate. It falls, so that clients who differ end up in agreement."""
    left = 1 - (number - 1) / settings.rounds
    return _FIRST_PACE * left if settings.lr is None else min(2 * left, 1.0)


def server_step(
    settings: Settings, weights: Vector, change: Vector, moments: Moments, sizes: Sequence[int]
) -> tuple[Vector, Moments]:
    """The new weights and moments. `sizes` are those of the tensors in the vectors."""
    with np.errstate(over="ignore", invalid="ignore"):
        if settings.strategy == "fedadam":
            step, moments = _adam(change, moments, sizes)
        elif settings.strategy == "fedavgm":
            velocity: Any = _MOMENTUM * moments.get("velocity", 0) + change
            step, moments = change + _MOMENTUM * velocity, {"velocity": velocity}  # Nesterov's.
        else:
            step = change
        rate = settings.server_lr or (_ADAM_RATE if settings.strategy == "fedadam" else 1)
        moved = (weights + rate * step).astype(np.float32)
    if not all(np.isfinite(x).all() for x in (moved, *moments.values())):
        raise RejectedError("the weights would overflow")
    return moved, moments


def _adam(change: Vector, moments: Moments, sizes: Sequence[int]) -> tuple[Vector, Moments]:
    """FedAdam, in units of each tensor's usual change, so that one rate suits any model."""
    mean = _MOMENTUM * moments.get("mean", change) + (1 - _MOMENTUM) * change
    square = _SQUARE_DECAY * moments.get("square", change**2) + (1 - _SQUARE_DECAY) * change**2
    parts = np.split(square, np.cumsum(sizes[:-1]))
    usual = np.sqrt([part.sum() / max(part.size, 1) for part in parts]).repeat(sizes)
    step = np.nan_to_num(usual * mean / (np.sqrt(square) + _ADAM_FLOOR * usual))
    return step, {"mean": mean, "square": square}
