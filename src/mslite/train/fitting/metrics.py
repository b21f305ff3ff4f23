"""Measures of a network's outputs, and their means over batches of any sizes."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mslite.errors import Error, quoted
from mslite.ir.types import Array
from mslite.train.core.location import UsageError

Metric: TypeAlias = Callable[[Any, Array], Any]
"""Gives a batch's mean, or a value for each thing that counts."""

Metrics: TypeAlias = str | Metric | Iterable[str | Metric] | Mapping[str, str | Metric]


def named_metrics(given: Metrics | None, loss: object) -> dict[str, Metric]:
    built_in: dict[str, Metric] = {
        "accuracy": partial(_accuracy, loss, 1),
        "top5_accuracy": partial(_accuracy, loss, 5),
        "mae": lambda outputs, labels: np.abs(_errors(outputs, labels)),
        "mse": lambda outputs, labels: np.square(_errors(outputs, labels)),
    }
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        listed = [given] if isinstance(given, str) or callable(given) else given or ()
        pairs = [(x if isinstance(x, str) else name_of(x), x) for x in listed]
    metrics: dict[str, Metric] = {}
    for name, metric in pairs:
        found = built_in.get(metric) if isinstance(metric, str) else metric
        if not callable(found):
            remedy = f"give a function of outputs and labels, or one of {quoted(built_in)}"
            raise UsageError(f"{metric!r} is no metric", remedy)
        if name in metrics or name == "loss":
            raise UsageError(f"two measures are called {name!r}", "name the metrics in a dict")
        metrics[str(name)] = found
    return metrics


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def tally(metrics: Iterable[Metric], loss: tuple[float, float], outputs: Any, labels: Any) -> Array:
    """A row of sum and count for the loss, and one for each metric. Tallies add up."""
    rows = [loss]
    for metric in metrics:
        values = np.asarray(metric(outputs, labels))
        if values.dtype.kind not in "biuf":
            raise Error(f"the metric {name_of(metric)} gave {values!r}", "return numbers")
        weight = 1 if values.ndim else len(labels)
        rows.append((float(values.sum(dtype=np.float64)) * weight, values.size * weight))
    return np.array(rows, np.float64)


def means(names: Iterable[str], sums: Array) -> dict[str, float]:
    pairs = zip(("loss", *names), sums.tolist(), strict=True)
    return {name: total / count if count else math.nan for name, (total, count) in pairs}


def _first(outputs: Any) -> Array:
    if isinstance(outputs, Mapping):
        outputs = list(outputs.values())
    return np.asarray(outputs[0] if isinstance(outputs, tuple | list) else outputs)


def _errors(outputs: Any, labels: Array) -> Array:
    found = _first(outputs)
    if found.squeeze().shape != labels.squeeze().shape:
        raise _misfit(found, labels)
    return found.astype(np.float64) - labels.reshape(found.shape)


def _accuracy(loss: object, top: int, outputs: Any, labels: Array) -> Any:
    scores, kind = _first(outputs), name_of(loss).lower()
    is_binary = kind.startswith(("bce", "binary_cross_entropy"))
    if is_binary or scores.size == len(scores) == labels.size:
        if scores.size != labels.size:
            raise _misfit(scores, labels)
        threshold = 0.5 if is_binary and "logits" not in kind else 0
        return (scores.ravel() > threshold) == (labels.ravel() > 0.5)
    # Classes lie along axis 1, as the losses have them, or else along the last.
    axis = 1
    if labels.shape == scores.shape:
        labels = labels.argmax(1)
    elif labels.shape == (len(scores), 1, *scores.shape[2:]):
        labels = labels[:, 0]
    elif labels.shape != (len(scores), *scores.shape[2:]):
        axis = -1
        if labels.shape != scores.shape[:-1]:
            raise _misfit(scores, labels)
    counts = labels != getattr(loss, "ignore_index", -100)
    if top == 1:
        return (scores.argmax(axis) == labels)[counts]
    best = np.argsort(-scores, axis, kind="stable").take(range(min(top, scores.shape[axis])), axis)
    return (best == np.expand_dims(labels, axis)).any(axis)[counts]


def _misfit(outputs: Array, labels: Array) -> Error:
    return Error(
        f"a metric cannot compare outputs of shape {outputs.shape} with labels of {labels.shape}",
        "give the metric as a function of your own",
    )
