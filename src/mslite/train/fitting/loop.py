"""The epochs and steps of one call of `fit`, and how a checkpoint takes them up again."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.train.checkpoints import file, state
from mslite.train.core.randomness import get_seed
from mslite.train.fitting.batches import Batches
from mslite.train.fitting.callbacks import Callback, Run
from mslite.train.fitting.curves import Curves
from mslite.train.fitting.lineage import lineage_of, options_of
from mslite.train.fitting.metrics import means
from mslite.train.fitting.progress import Progress
from mslite.train.fitting.steps import Stepper
from mslite.train.parallel.exchange import is_true_anywhere, require_same
from mslite.train.parallel.world import world

_ARRAYS = f"{state.PREFIX}callbacks/"
_AFRESH = "name another checkpoint to start afresh; load_checkpoint takes the weights from this one"


@dataclass
class Loop:
    run: Run
    stepper: Stepper
    batches: Batches
    validate: Callable[[], dict[str, float]] | None
    callbacks: Sequence[Callback]
    checkpoint: Path | None
    checkpoint_every: int | None
    progress: Progress
    earlier_epochs: int
    """Those of the model's earlier runs, whose orders of the data this one does not repeat."""

    def __post_init__(self) -> None:
        self._options: dict[str, Any] = {}
        self._curves: Curves | None = None
        self._start_epoch()

    def train(self, log_dir: Path | None) -> None:
        run = self.run
        if self.checkpoint or log_dir or world().size > 1:
            self._options = options_of(self.stepper, self.batches.dataset)
            require_same(json.dumps(self._options), "data or options")
        self._resume()
        with ExitStack() as stack:
            if log_dir and world().rank == 0:
                self._curves = Curves(log_dir, lineage_of(self._options, run.epochs), run.step + 1)
                stack.callback(self._curves.close)
            self._tell("on_train_begin")
            while run.epoch < run.epochs and not run._is_stopped:
                self._train_epoch()
                self._save()
            self._tell("on_train_end")

    def _start_epoch(self) -> None:
        self._steps_in_epoch = 0
        self._sums = self.stepper.objective.tally(None)

    def _train_epoch(self) -> None:
        run, names = self.run, self.stepper.objective.metrics
        with self.progress.epoch(run.epoch + 1, self._steps_in_epoch):
            epoch = self.earlier_epochs + run.epoch
            with closing(self.batches.of_this_rank(epoch, self._steps_in_epoch)) as batches:
                for batch in batches:
                    place = f"epoch {run.epoch + 1}, batch {self._steps_in_epoch + 1}"
                    sums = self.stepper.step(batch, f"step {run.step + 1} ({place})")
                    run.step, run.metrics = run.step + 1, means(names, sums)
                    self._steps_in_epoch, self._sums = self._steps_in_epoch + 1, self._sums + sums
                    self.progress.show_step(self._steps_in_epoch, means(names, self._sums))
                    self._tell("on_step_end")
                    if run._is_stopped:
                        return
                    if self.checkpoint_every and run.step % self.checkpoint_every == 0:
                        self._save()
            run.metrics = means(names, self._sums)
            if self.validate:
                run.metrics |= {f"val_{name}": x for name, x in self.validate().items()}
        for name, value in run.metrics.items():
            run.history.setdefault(name, []).append(value)
        run.epoch += 1
        self._start_epoch()
        self.progress.show_epoch(run.metrics)
        self._tell("on_epoch_end")

    def _tell(self, event: str) -> None:
        for callback in (*self.callbacks, self._curves):
            if callback:
                getattr(callback, event)(self.run)
        self.run._is_stopped = is_true_anywhere(self.run._is_stopped)

    def _save(self) -> None:
        if not self.checkpoint:
            return
        if self._curves:
            self._curves.flush()
        run = self.run
        position = {
            "epoch": run.epoch,
            "step": run.step,
            "steps_in_epoch": self._steps_in_epoch,
            "earlier_epochs": self.earlier_epochs,
            "sums": self._sums.tolist(),
            "history": {name: list(map(float, values)) for name, values in run.history.items()},
        }
        facts = {"position": position, "lineage": lineage_of(self._options, run.epochs)}
        arrays = {_ARRAYS + name: np.asarray(x) for name, x in run.arrays.items()}
        network, optimizer = run.model.network, self.stepper.optimizer
        state.save(self.checkpoint, network, optimizer, file.Stored(arrays, facts))

    def _resume(self) -> None:
        path, run = self.checkpoint, self.run
        if not path:
            return
        stored = file.read(path) if path.exists() else None
        require_same(json.dumps(stored and stored.facts), f"files at '{path}'")
        if stored is None:
            return
        if not {"position", "lineage"} <= stored.facts.keys():
            raise Error(
                f"'{path}' was not written by fit, so it has no place to resume at", _AFRESH
            )
        position, earlier = stored.facts["position"], stored.facts["lineage"]["options"]
        if changes := [
            f"{key} was {earlier[key]} and is now {value}"
            for key, value in self._options.items()
            if earlier.get(key, value) != value
        ]:
            raise Error(f"'{path}' is from another run: {'; '.join(changes)}", _AFRESH)
        state.restore(path, stored, run.model.network, self.stepper.optimizer)
        run.epoch, run.step, run.history = position["epoch"], position["step"], position["history"]
        for name, array in stored.arrays.items():
            if name.startswith(_ARRAYS):
                run.arrays[name.removeprefix(_ARRAYS)] = array.copy()
        self._steps_in_epoch, self._sums = position["steps_in_epoch"], np.array(position["sums"])
        self.earlier_epochs = position["earlier_epochs"]
        self.progress.say(
            f"Resuming from '{path}' with its seed {get_seed()}: "
            f"{run.epoch} of {run.epochs} epochs and {run.step} steps are done"
        )
        if self._options["data.sha256"] is None:
            self.progress.say("A generator has no checksum, so its data is taken to be the same")
