"""Tries the default rates faster or slower, where they leave much of the loss."""

import math
from collections.abc import Callable

from mslite.errors import CheckError, Error
from mslite.lite import Trainer

_FACTOR, _MOST_RETRIES = 4.0, 3
_FITTED = 0.2  # The share of its first loss that a fit may leave.
_PROGRESS = 0.85  # A loss that falls less than to this share has hardly moved.


def fit_at_best_pace(trainer: Trainer, samples: range, fit: Callable[[float], None]) -> None:
    """Held-out samples have no say in the pace, so that the gate's verdict is unbiased."""
    start, first = trainer.get_weights(), trainer.evaluate(samples).loss
    if not math.isfinite(first):
        raise Error("the model's loss on these samples is NaN or infinite", "check their scale")

    def loss_at(pace: float) -> float:
        trainer.set_weights(start)
        trainer.reset()
        try:
            fit(pace)
            if math.isfinite(loss := trainer.evaluate(samples).loss):
                return loss
        except CheckError:
            pass
        return math.inf

    pace, lowest = 1.0, loss_at(1)
    factor = _FACTOR if lowest < first else 1 / _FACTOR
    for retry in range(_MOST_RETRIES):
        if lowest <= _FITTED * first:
            return
        best = trainer.get_weights() if lowest < first else {}
        loss = loss_at(pace * factor)
        is_leaving_plateau = _PROGRESS * first < lowest > loss
        if loss < _PROGRESS * lowest or is_leaving_plateau or not best:
            pace, lowest = pace * factor, loss
            continue
        trainer.set_weights(best)
        if retry or loss < lowest:
            return
        factor = 1 / factor  # Faster is worse, so the first pace may have been too fast as well.
