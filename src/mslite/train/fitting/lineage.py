"""What a run's result depends on: its seed, options, data and versions."""

import dataclasses
import platform
from numbers import Real
from typing import Any

import numpy as np

import mslite
from mslite.train.core.randomness import get_seed
from mslite.train.core.tensor import Tensor
from mslite.train.data import Dataset
from mslite.train.data.transform import Transform
from mslite.train.fitting.metrics import name_of
from mslite.train.fitting.steps import Stepper
from mslite.train.nn.cell import Cell
from mslite.train.parallel.world import world


def lineage_of(options: dict[str, Any], epochs: int) -> dict[str, Any]:
    versions = {
        "mslite": mslite.__version__,
        "numpy": np.__version__,
        "python": platform.python_version(),
    }
    return {
        "version": 1,
        "seed": get_seed(),
        "epochs": epochs,
        "options": options,
        "versions": versions,
        "machine": platform.machine(),
    }


def options_of(stepper: Stepper, dataset: Dataset) -> dict[str, Any]:
    """Flat, so that a difference has a name."""
    objective, optimizer = stepper.objective, stepper.optimizer
    options = {
        "data.sha256": dataset.checksum(),
        "data.batches": dataset.length,
        "data.steps": ", ".join(map(_plain, dataset._steps)),
        "ranks": world().size,
        "loss": objective.loss and name_of(objective.loss),
        "metrics": ", ".join(objective.metrics),
        "optimizer": name_of(optimizer),
        "optimizer.clip_norm": optimizer._clip_norm,
        "optimizer.clip_value": optimizer._clip_value,
        "optimizer.accumulate": optimizer._accumulate,
    }
    for index, group in enumerate(optimizer._groups):
        stem = f"optimizer.{index}" if len(optimizer._groups) > 1 else "optimizer"
        settings = {"learning_rate": group.rate, **group.options}
        options |= {f"{stem}.{key}": x for key, x in settings.items()}
    for role, root in ("network", objective.network), ("loss", objective.loss):
        for path, cell in root.cells_and_names() if isinstance(root, Cell) else ():
            if _is_ours(cell):
                stem = f"{role}.{path}".rstrip(".")
                options[stem] = name_of(cell)
                options |= {f"{stem}.{key}": x for key, x in _settings(cell).items()}
    return {key: _plain(x) for key, x in options.items()}


def _is_ours(x: object) -> bool:
    """The attributes of a user's object may be anything, such as a time."""
    return type(x).__module__.startswith("mslite.")


def _settings(holder: object) -> dict[str, Any]:
    def is_plain(x: object) -> bool:
        return all(map(is_plain, x)) if isinstance(x, tuple) else isinstance(x, Real | str)

    public = {key: x for key, x in vars(holder).items() if key[0] != "_" and key != "training"}
    return {key: x for key, x in public.items() if is_plain(x)}


def _plain(x: Any) -> Any:
    if isinstance(x, Tensor):
        return float(str(x.numpy().ravel()[0]))  # The shortest digits that give this float32.
    if isinstance(x, np.generic | np.ndarray):
        return x.tolist()
    if _is_ours(x) and (dataclasses.is_dataclass(x) or isinstance(x, Transform)):
        fields = (f"{key}={_plain(value)}" for key, value in vars(x).items() if key != "ordinal")
        return f"{name_of(x)}({', '.join(fields)})"
    if isinstance(x, tuple):
        return list(map(_plain, x))
    return x if isinstance(x, int | float | str | None) else name_of(x)
