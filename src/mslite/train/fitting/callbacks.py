"""Hooks into `Model.fit`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mslite.errors import quoted
from mslite.ir.types import Array
from mslite.train.core.location import UsageError
from mslite.train.core.options import require_number, whole

if TYPE_CHECKING:
    from mslite.train.fitting.model import Model


@dataclass
class Run:
    """Where a call of `fit` stands. `epoch` and `step` count what is finished."""

    model: Model
    epochs: int
    epoch: int = 0
    step: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    """Those of the last step, or at an epoch's end, of the epoch."""
    history: dict[str, list[float]] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    """What callbacks put here goes into checkpoints, and is back after a resume."""
    _is_stopped: bool = False

    def stop(self) -> None:
        """End training before the next step."""
        self._is_stopped = True


class Callback:
    """Override what you need. Under MPI, callbacks run on every rank."""

    def on_train_begin(self, run: Run) -> Any: ...

    def on_step_end(self, run: Run) -> Any: ...

    def on_epoch_end(self, run: Run) -> Any: ...

    def on_train_end(self, run: Run) -> Any: ...


class EarlyStopping(Callback):
    """Stops once `monitor` has not improved by more than `min_delta` in `patience` epochs.

    `mode` is "min" or "max"; it can be left out for the loss and the built-in metrics.
    """

    _BEST = "best/"

    def __init__(
        self,
        monitor: str = "val_loss",
        *,
        patience: int = 3,
        min_delta: float = 0.0,
        mode: str | None = None,
        restore_best: bool = True,
    ) -> None:
        whole(patience, "patience")
        require_number("min_delta", min_delta)
        if mode is None and monitor.endswith(("loss", "mae", "mse", "accuracy")):
            mode = "max" if monitor.endswith("accuracy") else "min"
        if mode not in ("min", "max"):
            raise UsageError(
                f"is a lower or a higher {monitor!r} better?", "pass mode='min' or 'max'"
            )
        self._monitor, self._patience, self._min_delta = monitor, patience, min_delta
        self._sign, self._restores = 1 if mode == "min" else -1, restore_best

    def on_train_begin(self, run: Run) -> None:
        if self._epochs_since_best(run) >= self._patience:  # A finished run is being resumed.
            run.stop()

    def on_epoch_end(self, run: Run) -> None:
        if self._monitor not in run.history:
            raise UsageError(
                f"early stopping watches {self._monitor!r}, which is not measured",
                f"give fit validation data, or watch one of {quoted(run.history)}",
            )
        waited = self._epochs_since_best(run)
        if waited >= self._patience:
            run.stop()
        elif waited == 0 and self._restores:
            weights = run.model.network.parameters_dict()
            run.arrays |= {self._BEST + name: x.numpy() for name, x in weights.items()}

    def on_train_end(self, run: Run) -> None:
        for name, x in run.model.network.parameters_dict().items():
            if self._restores and self._BEST + name in run.arrays:
                x.assign(run.arrays[self._BEST + name])

    def _epochs_since_best(self, run: Run) -> int:
        best, waited = math.inf, 0
        for value in run.history.get(self._monitor, ()):
            is_better = self._sign * value < best - self._min_delta
            best, waited = (self._sign * value, 0) if is_better else (best, waited + 1)
        return waited
