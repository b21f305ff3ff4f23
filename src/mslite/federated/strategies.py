"""How hard clients train in each round, and how their mean change moves the server's weights."""

from collections.abc import Sequence

import numpy as np

from mslite.federated.compression import Vector
from mslite.federated.protocol import RejectedError
from mslite.federated.settings import Settings

Moments = dict[str, Vector]
_EPOCHS = 5
# Averaging cancels much of each client's change, so they start faster than one device alone would.
FIRST_PACE = 6
# Adam keeps moving a client that already fits its samples. A slight pull stops that drift.
_PULLS = {"fedadam": 0.02, "fedavg": 0.0, "fedprox": 0.1}
_MOMENTUM, _SQUARE_DECAY, _FLOOR = 0.8, 0.9, 0.5
# Momentum overshoots, so it fades over this share of the rounds, and the last has none.
_FADING_SHARE = 0.3


def local_epochs(settings: Settings) -> int:
    return settings.epochs or _EPOCHS


def local_pull(settings: Settings) -> float:
    return _PULLS[settings.strategy] if settings.proximal is None else float(settings.proximal)


def local_pace(settings: Settings, number: int) -> float:
    """A factor on the clients' rate. It falls, so that clients who differ end up in agreement."""
    left = 1 - (number - 1) / settings.rounds
    return FIRST_PACE * left if settings.lr is None else min(2 * left, 1.0)


def server_step(
    settings: Settings,
    number: int,
    weights: Vector,
    change: Vector,
    moments: Moments,
    sizes: Sequence[int],
) -> tuple[Vector, Moments]:
    """The new weights and moments. `sizes` are those of the tensors in the vectors."""
    with np.errstate(over="ignore", invalid="ignore"):
        if settings.strategy == "fedadam":
            fade = min(1, (1 - number / settings.rounds) / _FADING_SHARE)
            change, moments = _adam(change, moments, sizes, fade)
        moved = (weights + (settings.server_lr or 1) * change).astype(np.float32)
    if not all(np.isfinite(x).all() for x in (moved, *moments.values())):
        raise RejectedError("the weights would overflow")
    return moved, moments


def _adam(
    change: Vector, moments: Moments, sizes: Sequence[int], fade: float
) -> tuple[Vector, Moments]:
    """With Nesterov's momentum, in units of each tensor's usual change, so it suits any scale."""
    square = _SQUARE_DECAY * moments.get("square", change**2) + (1 - _SQUARE_DECAY) * change**2
    parts = np.split(square, np.cumsum(sizes[:-1]))
    usual = np.sqrt([part.sum() / max(part.size, 1) for part in parts]).repeat(sizes)
    even = np.nan_to_num(change * (1 + _FLOOR) * usual / (np.sqrt(square) + _FLOOR * usual))
    velocity = _MOMENTUM * moments.get("velocity", 0) + even
    kept = {"velocity": velocity.astype(np.float32), "square": square.astype(np.float32)}
    return even + fade * _MOMENTUM * velocity, kept
