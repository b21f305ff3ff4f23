"""A trainer whose weights are one vector, and a client's round of training with it."""

import math
import zlib

import numpy as np

from mslite._files import PathLike
from mslite.errors import Error
from mslite.federated.compression import Vector, encode
from mslite.federated.protocol import Result, Task, Update, layout_of
from mslite.federated.strategies import FIRST_PACE
from mslite.lite import Score, Trainer

_SMALL_LOSS, _LEAST_RESTRAINT = 0.01, 0.01
_UNTRAINED_LOSS = 1.5


class Learner:
    def __init__(self, model: PathLike, threads: int | None = None) -> None:
        self.trainer = Trainer(model, threads)
        weights = self.trainer.get_weights()
        self.layout = layout_of(weights, self.trainer.model.labels)
        self.shapes = {name: array.shape for name, array in weights.items()}
        self.sizes = [array.size for array in weights.values()]
        self.first_weights = self.weights

    @property
    def weights(self) -> Vector:
        return np.concatenate([x.ravel() for x in self.trainer.get_weights().values()])

    @weights.setter
    def weights(self, vector: Vector) -> None:
        parts = zip(self.shapes.items(), np.split(vector, np.cumsum(self.sizes[:-1])), strict=True)
        self.trainer.set_weights({name: part.reshape(shape) for (name, shape), part in parts})

    def take(self, message: Task | Result) -> Vector:
        """Sets the server's weights."""
        if message.layout != self.layout or len(message.weights) != 4 * sum(self.sizes):
            raise Error(
                "this model's trainable weights or classes are not those of the server's",
                "use a copy of the server's .msl file",
            )
        self.weights = vector = np.frombuffer(message.weights, "<f4")
        return vector

    def train(self, task: Task, samples: range) -> Update:
        pace = task.pace * (1 if task.learning_rate else self._haste(samples))
        start = self.take(task)
        score = self.trainer.evaluate(samples)
        self.trainer.reset()
        self.trainer.fit(
            task.epochs,
            task.learning_rate or None,
            samples=samples,
            seed=task.seed,
            pace=pace * _restraint(score),
            proximal=task.proximal,
        )
        change = self.weights - start
        # Each client must round in a way of its own, for the errors to cancel.
        random = np.random.default_rng([task.seed, zlib.crc32(change.data)])
        return Update(
            round=task.round,
            layout=self.layout,
            change=encode(change, task.bits, random),
            samples=len(samples),
            loss=score.loss,
            accuracy=math.nan if score.accuracy is None else score.accuracy,
        )

    def _haste(self, samples: range) -> float:
        """The server's pace suits random weights. It would undo what a trained model knows, so
        that goes no faster than on one device alone."""
        self.weights = self.first_weights
        loss = self.trainer.evaluate(samples).loss
        return max(loss / _UNTRAINED_LOSS, 1 / FIRST_PACE) if loss < _UNTRAINED_LOSS else 1


def _restraint(score: Score) -> float:
    """Adam's steps do not shrink with the gradient, so they could spoil a classifier that fits."""
    if score.accuracy is None or not 0 <= score.loss < _SMALL_LOSS:
        return 1
    return max(math.sqrt(score.loss / _SMALL_LOSS), _LEAST_RESTRAINT)
