"""Samples as a model's inputs: read and checked once, and then read again as often as needed."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, overload

import numpy as np

from mslite._progress import tracked
from mslite.errors import Error, quoted
from mslite.ir.file.write import growing_axis
from mslite.ir.graph import Graph
from mslite.ir.types import Array
from mslite.lossy.spool import Spool
from mslite.replay.opening import open_cases
from mslite.replay.sets import ReplaySet
from mslite.samples.rows import LABEL
from mslite.samples.runner import Runner
from mslite.samples.sample import FIRST, Sample
from mslite.samples.sources import read_label, read_raw

# Long enough for a recurrent state to settle, and short enough to see many starts.
_STREAM_LENGTH = 64


class Example(NamedTuple):
    """`inputs` are in the graph's order, streaming states included."""

    name: str
    inputs: list[Array]
    label: int | None = None


@dataclass(frozen=True)
class Examples:
    """A sequence on disk. Its order is shuffled by a fixed seed, so any slice is a fair part."""

    _spool: Spool
    _known: Sequence[Example]
    _order: Sequence[int]

    @staticmethod
    def of(examples: Iterable[Example]) -> "Examples":
        spool, known = Spool(), []
        for example in examples:
            spool.append(example.inputs)
            known.append(example._replace(inputs=[]))
        return Examples(spool, known, np.random.default_rng(0).permutation(len(known)).tolist())

    @property
    def has_labels(self) -> bool:
        return all(self._known[place].label is not None for place in self._order)

    def label(self, index: int) -> int | None:
        return self._known[self._order[index]].label

    def __len__(self) -> int:
        return len(self._order)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> "Examples": ...
    def __getitem__(self, index: int | slice) -> "Example | Examples":
        if isinstance(index, slice):
            return replace(self, _order=self._order[index])
        place = self._order[index]
        return self._known[place]._replace(inputs=self._spool[place])

    def __iter__(self) -> Iterator[Example]:
        return (self[index] for index in range(len(self)))


def read_examples(given: Any, runner: Runner, graph: Graph, purpose: str) -> Examples:
    """`runner` has the float model of `graph`. A streaming state goes on from sample to sample."""

    def read() -> Iterator[Example]:
        for index, sample in enumerate(_samples(given, runner, purpose)):
            try:
                inputs = _inputs(sample, runner, graph, index % _STREAM_LENGTH == 0)
            except Error as error:
                raise Error(f"{purpose} sample '{sample.name}': {error}") from None
            yield Example(sample.name, inputs, sample.class_among(runner.labels))

    examples = Examples.of(read())
    if not examples:
        raise Error(f"there are no {purpose} samples", "give at least one; 100 or more are best")
    return examples


def _inputs(sample: Sample, runner: Runner, graph: Graph, starts_stream: bool) -> list[Array]:
    interpreter, fed = runner.interpreter, runner.feed(sample.raw)
    for name, x in fed.items():
        if x.dtype.kind == "f" and (np.isnan(x).any() or _has_stray_infinity(x)):
            raise Error(f"input '{name}' holds NaN or infinity", "correct or remove the sample")
    if not any(x.size for x in fed.values()):
        raise Error("it is empty", "correct or remove the sample")
    if starts_stream:
        interpreter.reset()
    interpreter.prepare(fed)  # Refuses a wrong shape.
    if not any(port.state for port in graph.inputs):
        return [fed[port.name] for port in graph.inputs]
    before = interpreter.state
    interpreter.run(fed)
    after, outputs = interpreter.state, {port.name: port for port in graph.outputs}
    for port in (port for port in graph.inputs if port.state):
        shape = list(after[port.name].shape)
        if (axis := growing_axis(port, outputs[port.state])) >= 0:
            shape[axis] = 0
            interpreter.reset()  # A cache would grow without end.
        fed[port.name] = before.get(port.name, np.zeros(shape, after[port.name].dtype))
    return [fed[port.name] for port in graph.inputs]


def _has_stray_infinity(x: Array) -> bool:
    """A mask has zeros and minus infinity, and nothing else."""
    return bool(np.isinf(x).any() and not np.isin(x, (0, -np.inf)).all())


def _samples(given: Any, runner: Runner, purpose: str) -> Iterator[Sample]:
    if isinstance(given, str | os.PathLike | ReplaySet):
        count, cases = open_cases(given, runner)
        return (case.sample for case, _ in tracked(cases, count, f"Reading {purpose} samples"))
    if isinstance(given, tuple) and all(hasattr(x, "__array__") for x in given):
        columns = (
            _arrays(given, runner, purpose) if len(given) - 1 == len(runner.input_names) else {}
        )
        given = columns if _is_batch(columns, runner) else given
    if isinstance(given, Mapping) or hasattr(given, "__array__"):
        items = _rows(_arrays(given, runner, purpose), purpose)
    elif (isinstance(given, Iterable) or hasattr(given, "__getitem__")) and not isinstance(
        given, bytes
    ):
        items = (row for item in given for row in _unbatched(item, runner, purpose))
    else:
        remedy = "give a path, an array or a dict of arrays with a sample in each row, or a list"
        raise Error(f"{purpose} samples cannot be {type(given).__name__}", remedy)
    return (_sample(f"item {n}", item, runner) for n, item in enumerate(items))


def _rows(arrays: dict[str, Array], purpose: str) -> Iterator[Any]:
    if len({x.shape[:1] for x in arrays.values()}) > 1 or not all(x.ndim for x in arrays.values()):
        raise Error(f"the {purpose} arrays {quoted(arrays)} do not have one row for each sample")
    return (dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True))


def _unbatched(item: Any, runner: Runner, purpose: str) -> Iterable[Any]:
    """A text or a path comes as a tuple, with its label if it has one; the rest as dicts."""
    listed = item if isinstance(item, tuple | list) else (item,)
    if listed and isinstance(listed[0], str | os.PathLike):
        return [tuple(listed)]
    arrays = _arrays(item, runner, purpose)
    return _rows(arrays, purpose) if _is_batch(arrays, runner) else [arrays]


def _is_batch(arrays: dict[str, Array], runner: Runner) -> bool:
    """Whether they come with a label for each row, as a data loader's batches do."""
    if LABEL not in arrays.keys() - runner.input_names or arrays[LABEL].dtype.kind not in "iu":
        return False
    ranks = {port.name: len(port.shape) for port in runner.interpreter.inputs}
    has_batch = all(x.ndim >= ranks.get(name, 1) for name, x in arrays.items())
    return has_batch and len({x.shape[:1] for x in arrays.values()}) == 1


def _sample(name: str, item: Any, runner: Runner) -> Sample:
    if isinstance(item, dict):
        label = item.pop(LABEL) if LABEL in item.keys() - runner.input_names else None
        return Sample(name, item, *((None, "") if label is None else read_label(label)))
    first, *label = item
    known = read_label(np.asarray(label[0])) if label else (None, "")
    if isinstance(first, str) and "text" in runner.processing:
        return Sample(name, first, *known)
    return Sample(os.fspath(first), read_raw(first), *known)


def _arrays(given: Any, runner: Runner, purpose: str) -> dict[str, Array]:
    """From an array, a dict of them, or a tuple of the inputs that may end in a label."""
    names, named = runner.input_names, given if isinstance(given, Mapping) else {FIRST: given}
    if isinstance(given, tuple | list) and given:
        if len(given) == 2 and isinstance(given[0], Mapping):
            named = {**given[0], LABEL: given[1]}
        elif len(given) - len(names) in (0, 1) and hasattr(given[0], "__array__"):
            named = dict(zip([*names, LABEL], given, strict=False))
    if named.keys() & set(names):
        labels = {LABEL: named["labels"]} if "labels" in named.keys() - names else {}
        named = labels | {key: x for key, x in named.items() if key in (*names, LABEL)}
    try:
        return {str(key): np.asarray(x) for key, x in named.items()}
    except (ValueError, TypeError, RuntimeError) as error:
        raise Error(f"the {purpose} samples are not arrays: {error}") from None
