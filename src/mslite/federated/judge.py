"""The server's copy of the model: it scores a round's weights, gates them and saves them."""

import hashlib
import math

from mslite._files import PathLike
from mslite.errors import CheckError
from mslite.federated.compression import Vector
from mslite.federated.learner import Learner
from mslite.ir.file.attachments import REPLAY, read_attachments
from mslite.learning.gate import for_gate
from mslite.learning.local import add_samples


class Judge:
    def __init__(
        self, model: PathLike, validation: PathLike | None, replay: PathLike | None
    ) -> None:
        self._learner = learner = Learner(model)
        self._trainer = learner.trainer
        self.layout, self.sizes = learner.layout, learner.sizes
        self.first_weights = learner.first_weights
        content = self._trainer.model._content
        self.checksum = hashlib.sha256(content.data).hexdigest()
        self._samples = range(0) if validation is None else add_samples(self._trainer, validation)
        self._replay = None if replay is None else for_gate(replay, self._trainer.model)
        self._holds_replay = REPLAY in read_attachments(content)
        self.objection(self.first_weights)  # A set for another model must not cost a round.

    def score(self, weights: Vector) -> tuple[float | None, float | None]:
        """The loss and the accuracy on the validation samples."""
        if not self._samples:
            return None, None
        self._learner.weights = weights
        loss, accuracy, _ = self._trainer.evaluate(self._samples)
        return loss if math.isfinite(loss) else None, accuracy

    def objection(self, weights: Vector) -> str:
        """Why these weights may not replace the model's own, if they may not."""
        if not self._samples and not self._replay and not self._holds_replay:
            return ""
        self._learner.weights = weights
        try:
            self._trainer.accept(self._samples, self._replay)
        except CheckError as error:
            return str(error).partition("\n")[0]
        return ""

    def save(self, weights: Vector, path: PathLike) -> None:
        self._learner.weights = weights
        self._trainer.save(path)
