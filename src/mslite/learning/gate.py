"""Readies a replay set for the trainer's gate."""

import warnings

from mslite._files import PathLike
from mslite.lite import Model
from mslite.replay.embedding import for_device
from mslite.replay.opening import runner_of
from mslite.replay.sets import ReplaySet
from mslite.replay.tags import HIGH_RISK


def for_gate(replay: PathLike | ReplaySet, model: Model) -> bytes:
    """What `Trainer.accept` takes."""
    recorded = replay if isinstance(replay, ReplaySet) else ReplaySet(replay)
    if HIGH_RISK not in recorded._head.tags:
        warnings.warn("the replay set has no high-risk samples, so it guards nothing", stacklevel=3)
    return for_device(recorded, runner_of(model, 1))
