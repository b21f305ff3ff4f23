"""A network with its loss, optimizer and metrics."""

import inspect
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mslite._files import PathLike
from mslite.errors import Error
from mslite.train.core.location import UsageError
from mslite.train.core.options import whole
from mslite.train.core.program import open_device
from mslite.train.core.trees import flatten, unflatten
from mslite.train.data import Dataset
from mslite.train.fitting.batches import Batch, Batches, Data, is_batched
from mslite.train.fitting.callbacks import Callback, Run
from mslite.train.fitting.loop import Loop
from mslite.train.fitting.metrics import Metrics, means, named_metrics
from mslite.train.fitting.progress import Progress
from mslite.train.fitting.steps import Loss, Objective, Stepper
from mslite.train.nn.cell import Cell
from mslite.train.nn.optimizer import Optimizer
from mslite.train.parallel.world import world


class Model:
    """Trains `network` to lower `loss(network(*inputs), labels)`.

    Without a loss, the network takes the whole batch and returns the loss itself. Without
    `jit`, it runs line by line, for a debugger. On a `device`, the weights stay there.
    """

    def __init__(
        self,
        network: Cell,
        loss: Loss | None = None,
        optimizer: Optimizer | None = None,
        metrics: Metrics | None = None,
        *,
        jit: bool = True,
        device: str = "cpu",
    ) -> None:
        if device != "cpu" and not jit:
            raise UsageError(f"only jitted steps run on '{device}'", "leave out jit=False")
        if device != "cpu":
            open_device(device)
        if not isinstance(network, Cell):
            raise UsageError(f"a model needs an instance of nn.Cell, not {network!r}")
        if isinstance(loss, type | Optimizer) or not (loss is None or callable(loss)):
            raise UsageError(f"{loss!r} is no loss", "pass one such as nn.CrossEntropyLoss()")
        if not isinstance(optimizer, Optimizer | None):
            remedy = "pass one such as nn.Adam(network.trainable_params())"
            raise UsageError(f"{optimizer!r} is no optimizer", remedy)
        self._objective = Objective(network, loss, named_metrics(metrics, loss), jit, device)
        if optimizer and set(map(id, optimizer.parameters)).isdisjoint(
            id(x) for cell in self._objective.cells() for x in cell.parameters_dict().values()
        ):
            raise UsageError("the optimizer holds the parameters of another network")
        self._stepper = optimizer and Stepper(self._objective, optimizer)
        self._predict = self._objective.compiled(network)
        self._epochs_done = 0

    @property
    def network(self) -> Cell:
        return self._objective.network

    @property
    def optimizer(self) -> Optimizer | None:
        return self._stepper.optimizer if self._stepper else None

    def fit(
        self,
        data: Data,
        *,
        epochs: int = 1,
        batch_size: int | None = None,
        shuffle: bool | None = None,
        validation: Data | None = None,
        callbacks: Callback | Iterable[Callback] = (),
        checkpoint: PathLike | None = None,
        checkpoint_every: int | None = None,
        log_dir: PathLike | None = None,
        progress: bool = True,
    ) -> dict[str, list[float]]:
        """Train, or resume from `checkpoint` if it exists. Returns each measure for each epoch.

        `data` is a batched dataset, or arrays with the labels last. Arrays are shuffled and cut
        into batches of 32, unless `shuffle` and `batch_size` say otherwise.
        """
        if not self._stepper:
            raise UsageError("the model has no optimizer", "give one to Model")
        whole(epochs, "epochs", least=0)
        if checkpoint_every is not None:
            whole(checkpoint_every, "checkpoint_every")
            if checkpoint is None:
                raise UsageError("checkpoint_every needs a checkpoint to write to")
        hooks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
        if not all(isinstance(x, Callback) for x in hooks):
            raise UsageError("callbacks must be instances of train.Callback")
        shuffle = not isinstance(data, Dataset) if shuffle is None else shuffle
        batches, held_out = Batches(data, batch_size, shuffle), None
        if validation is not None:
            held_out = Batches(validation, None if is_batched(validation) else batch_size)
        with world().failing_together(), self._mode(is_training=True):
            self._stepper.prepare()
            loop = Loop(
                run=Run(self, int(epochs)),
                stepper=self._stepper,
                batches=batches,
                validate=(lambda: self._evaluate(held_out)) if held_out else None,
                callbacks=hooks,
                checkpoint=None if checkpoint is None else _checkpoint_file(checkpoint),
                checkpoint_every=checkpoint_every,
                progress=Progress(epochs, batches.steps, progress and world().rank == 0),
                earlier_epochs=self._epochs_done,
            )
            loop.train(None if log_dir is None else _made(_path(log_dir)))
        self._epochs_done = loop.earlier_epochs + loop.run.epoch
        return loop.run.history

    def evaluate(self, data: Data, *, batch_size: int | None = None) -> dict[str, float]:
        """The mean loss and metrics. Under MPI, every rank must call this, and does a share."""
        with world().failing_together():
            return self._evaluate(Batches(data, batch_size))

    def predict(self, data: Data, *, batch_size: int | None = None) -> Any:
        """The outputs for all samples, as arrays. A dataset's labels are left aside."""
        batches, parts, structure = Batches(data, batch_size), [], None
        with self._mode(is_training=False):
            for batch in batches.all():
                inputs = self._without_labels(batch) if isinstance(data, Dataset) else batch
                leaves, structure = flatten(self._predict(*inputs))
                parts.append([np.atleast_1d(x.numpy()) for x in leaves])
        try:
            return unflatten(structure, map(np.concatenate, zip(*parts, strict=True)))
        except ValueError:
            raise UsageError(
                "the outputs of different batches differ in shape",
                "pad the batches alike, or call the network on each",
            ) from None

    def _evaluate(self, batches: Batches) -> dict[str, float]:
        sums = self._objective.evaluate(None)
        with self._mode(is_training=False), closing(batches.of_this_rank(0, 0)) as own:
            for batch in own:
                sums += self._objective.evaluate(batch)
        return means(self._objective.metrics, world().sum(sums))

    def _without_labels(self, batch: Batch) -> Batch:
        try:
            inspect.signature(self.network.construct).bind(*batch[:-1])
        except TypeError:
            return batch
        return batch[:-1] or batch

    @contextmanager
    def _mode(self, is_training: bool) -> Iterator[None]:
        roots = self._objective.cells()
        before = [(cell, cell.training) for root in roots for _, cell in root.cells_and_names()]
        try:
            for root in roots:
                root.set_train(is_training)
            yield
        finally:
            for cell, training in before:
                cell.training = training


def _checkpoint_file(given: PathLike) -> Path:
    path = _path(given)
    if path.is_file() or (path.suffix in (".safetensors", ".ckpt") and not path.is_dir()):
        return _made(path.parent) / path.name
    return _made(path) / "checkpoint.safetensors"


def _path(given: PathLike) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"{given!r} is not a path")
    return Path(given)


def _made(folder: Path) -> Path:
    """Fails now, and not after the first epoch."""
    if world().rank == 0:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            raise Error(f"cannot make the folder '{folder}': {error}") from None
        if not os.access(folder, os.W_OK):
            raise Error(f"cannot write in the folder '{folder}'")
    return folder
