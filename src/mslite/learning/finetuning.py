"""`mslite finetune`: tunes a model on local samples, and keeps the result if it is no worse."""

import copy
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mslite._files import PathLike
from mslite._progress import counting, tracked
from mslite.errors import Error
from mslite.learning.attacks import Attack
from mslite.learning.facts import Facts
from mslite.learning.gate import for_gate
from mslite.learning.local import Lesson, add_lesson, read_lessons
from mslite.learning.pacing import fit_at_best_pace
from mslite.learning.stepping import Privacy, attacked, fit_adversarially, fit_privately
from mslite.lite import Model, Score, Trainer
from mslite.lite._interpreter import _positive
from mslite.lite._trainer import _settings
from mslite.lossy.spool import Spool
from mslite.replay.sets import ReplaySet

HELD_OUT_EVERY = 5
_ADVERSARIAL_EPOCHS = 3, 20


@dataclass(frozen=True)
class Tuned:
    """The scores are on the held-out samples. Only private training counts its `steps`."""

    model: Model
    before: Score
    after: Score
    trained_on: int
    steps: int | None = None


def finetune(
    model: Model | PathLike | bytes,
    samples: PathLike,
    *,
    epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    validation: PathLike | None = None,
    replay: PathLike | ReplaySet | None = None,
    privacy: Privacy | None = None,
    attack: Attack | None = None,
    threads: int | None = None,
    device: str = "cpu",
    memory_limit: int | None = None,
) -> Tuned:
    """Tune a trainable model. One sample in five is held out, unless `validation` gives others.

    Raises `mslite.CheckError` if the result is worse on those, or changes its decision on a
    high-risk sample of `replay`, or else of the set that the model holds.
    """
    for name, count in ("epochs", epochs), ("batch_size", batch_size):
        _positive(name, count, 2**31)
    _settings(lr)
    if privacy and attack:
        raise Error("private training cannot be adversarial too", "leave out one of them")
    with Trainer(model, threads, device, memory_limit=memory_limit) as trainer:
        recorded = None if replay is None else for_gate(replay, trainer.model)
        lessons = _Lessons(trainer, samples)
        if validation is None:
            learners, judges = _split_by_content(lessons) if privacy else _split(lessons)
        else:
            learners, judges = lessons, _Lessons(trainer, validation)
        held_out, steps = _add(trainer, judges), None
        if attack:
            # Each model meets the samples that were made against it, and against the other.
            _add(trainer, attacked(trainer, judges, attack))
            usual = np.clip(Facts.of(trainer.model).visits // len(learners), *_ADVERSARIAL_EPOCHS)
            fit_adversarially(trainer, learners, attack, epochs or int(usual), lr, batch_size)
            held_out = range(_add(trainer, attacked(trainer, judges, attack)).stop)
        elif privacy:
            steps = fit_privately(trainer, _add(trainer, learners), privacy, epochs, lr, batch_size)
        else:
            _fit(trainer, _add(trainer, learners), lr, epochs=epochs, batch_size=batch_size)
        trainer.forget(held_out.stop)
        trainer.reset()
        before, after = trainer.accept(held_out, recorded)
        return Tuned(trainer.to_model(), before, after, len(learners), steps)


class _Lessons(Sequence[Lesson]):
    """Their inputs wait on disk, as decoded pictures are far larger than their features."""

    def __init__(self, trainer: Trainer, samples: PathLike) -> None:
        self._spool = Spool()
        self.known: list[tuple[int, Lesson]] = []
        for lesson in read_lessons(trainer, samples):
            self._spool.append(lesson.inputs)
            self.known.append((len(self.known), lesson._replace(inputs=[])))

    def __len__(self) -> int:
        return len(self.known)

    def __getitem__(self, index: Any) -> Any:
        place, lesson = self.known[index]
        return lesson._replace(inputs=self._spool[place])

    def some(self, indices: Sequence[int]) -> "_Lessons":
        part = copy.copy(self)
        part.known = [self.known[index] for index in indices]
        return part


def _split(lessons: _Lessons) -> tuple[_Lessons, _Lessons]:
    """Seeded. Each class is held out alike, and keeps a sample to learn from."""
    if len(lessons) < 2:
        raise Error("one sample cannot be both learned from and held out", "give --validation")
    order = np.random.default_rng(0).permutation(len(lessons)).tolist()
    classes: defaultdict[bytes, list[int]] = defaultdict(list)
    for index in order:
        label = lessons.known[index][1].label
        classes[label.tobytes() if label.dtype.kind == "i" else b""].append(index)
    shared = [index for members in classes.values() if members[1:] for index in members] or order
    held = set(shared[min(HELD_OUT_EVERY, len(shared)) - 1 :: HELD_OUT_EVERY])
    return lessons.some(sorted(set(order) - held)), lessons.some(sorted(held))


def _split_by_content(lessons: _Lessons) -> tuple[_Lessons, _Lessons]:
    """Each sample decides its own side, for a budget counts on one sample moving no other."""
    learners, judges = list[int](), list[int]()
    for index, lesson in enumerate(lessons):
        digest = hashlib.sha256(b"".join(x.tobytes() for x in lesson.inputs)).digest()
        (learners if int.from_bytes(digest) % HELD_OUT_EVERY else judges).append(index)
    if not learners or not judges:
        raise Error("there are too few samples to hold some out", "give --validation")
    return lessons.some(learners), lessons.some(judges)


def _add(trainer: Trainer, lessons: Sequence[Lesson]) -> range:
    first = trainer.sample_count
    for lesson in tracked(lessons, len(lessons), "Running the frozen layers"):
        add_lesson(trainer, lesson)
    return range(first, trainer.sample_count)


def _fit(trainer: Trainer, samples: range, lr: float | None, **length: Any) -> None:
    def fit(pace: float) -> None:
        with counting("Training") as on_count:
            trainer.fit(lr=lr, samples=samples, pace=pace, on_epoch=on_count, **length)

    if lr is None:
        fit_at_best_pace(trainer, samples, fit)
    else:
        fit(1)
