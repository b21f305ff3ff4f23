"""Training whose batches the C library's own epochs cannot draw: private, and adversarial."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mslite._progress import tracked
from mslite.errors import Error
from mslite.learning.attacks import Attack
from mslite.learning.local import Lesson, add_lesson
from mslite.lite import Trainer, _native
from mslite.lite._trainer import _guarded, _settings
from mslite.privacy.budget import Budget, noise_for
from mslite.privacy.noise import gaussian_noise, poisson_sample

_WARM_UP = 0.1
_ADVERSARIAL_BATCH_SIZE = 16
# Noise is added once a batch, so large batches drown in it less.
_PRIVATE_SHARE, _PRIVATE_BATCH_SIZES, _PRIVATE_EPOCHS = 0.1, (16, 512), 10


@dataclass(frozen=True)
class Privacy:
    """Each sample's gradient is cut to the length `clip`. `noise` is the deviation of the noise on
    their sum, in clips. By default it is the least with which `budget` lasts for all the epochs.
    """

    budget: Budget
    clip: float = 1.0
    noise: float | None = None

    def __post_init__(self) -> None:
        for name, x in ("clip", self.clip), ("noise", 1 if self.noise is None else self.noise):
            if not (isinstance(x, Real) and 0 < x < math.inf):
                raise Error(f"--{name} must be a positive number, not {x!r}")


def fit_privately(
    trainer: Trainer,
    samples: range,
    privacy: Privacy,
    epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
) -> int:
    """Differentially private steps on added samples, until the epochs or the budget end.

    Gives the number of steps. The loss stays unsaid, as no noise covers it.
    """
    if not samples:
        raise Error("there are no samples")
    usual = int(np.clip(_PRIVATE_SHARE * len(samples), *_PRIVATE_BATCH_SIZES))
    batch_size = min(batch_size or usual, len(samples))
    share, budget = batch_size / len(samples), privacy.budget
    planned = math.ceil((epochs or _PRIVATE_EPOCHS) / share)
    noise = privacy.noise or noise_for(budget, share, planned)
    steps = _affordable(budget, noise, share, planned)

    def add_noise(address: Any, count: int) -> None:
        sums = np.ctypeslib.as_array(address, (count,))
        sums += gaussian_noise(count, noise * privacy.clip)

    settings = _settings(lr)
    settings.clip, settings.batch_size = privacy.clip, batch_size
    settings.add_noise = _native.AddNoise(_guarded(add_noise, trainer._stopper, skipped=1))
    for step in tracked(range(steps), steps, "Training"):
        budget.spend(noise, share)
        settings.pace = _pace(step, steps)
        trainer._step(samples.start + poisson_sample(len(samples), share), settings)
    return steps


def fit_adversarially(
    trainer: Trainer,
    lessons: Sequence[Lesson],
    attack: Attack,
    epochs: int,
    lr: float | None = None,
    batch_size: int | None = None,
) -> None:
    """Each batch holds its samples, and their attacked copies under the current weights."""
    random, kept = np.random.default_rng(0), trainer.sample_count
    count = math.ceil(len(lessons) / (batch_size or _ADVERSARIAL_BATCH_SIZE))
    orders = (random.permutation(len(lessons)) for _ in range(epochs))
    batches = (batch for order in orders for batch in np.array_split(order, count))
    for step, batch in enumerate(tracked(batches, epochs * count, "Training")):
        chosen = [lessons[index] for index in batch]
        for lesson in *chosen, *attacked(trainer, chosen, attack):
            add_lesson(trainer, lesson)
        settings = _settings(lr, pace=_pace(step, epochs * count))
        trainer._step(range(kept, trainer.sample_count), settings)
        trainer.forget(kept)


def attacked(trainer: Trainer, lessons: Sequence[Lesson], attack: Attack) -> list[Lesson]:
    attack._weights = list(trainer.get_weights().values())
    return [x._replace(inputs=attack._change(x.inputs, x.label)) for x in lessons]


def _affordable(budget: Budget, noise: float, share: float, planned: int) -> int:
    low, high = 0, planned
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if budget.allows(noise, share, middle) else (low, middle - 1)
    if not low:
        raise Error(
            f"the privacy budget of epsilon {budget.epsilon:g} does not cover one step",
            "raise the budget or the noise",
        )
    return low


def _pace(step: int, steps: int) -> float:
    """The schedule of msl_trainer_fit."""
    return min((step + 1) / (_WARM_UP * steps + 1), (1 - step / steps) / (1 - _WARM_UP), 1)
