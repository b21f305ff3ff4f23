"""FGSM and PGD: small changes of a sample that raise a model's loss the most."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mslite._progress import tracked
from mslite._text import choose
from mslite.converter.stored import import_stored
from mslite.errors import Error
from mslite.ir.graph import Graph
from mslite.ir.transforms.autodiff import influenced
from mslite.ir.transforms.weights import weights_as_inputs
from mslite.ir.types import Array
from mslite.learning import graphs
from mslite.learning.splitting import for_one_sample
from mslite.learning.surrogates import differentiable, takes_levels
from mslite.lite import Model
from mslite.lite._trainer import WEIGHTS, _as_label
from mslite.lossy.running import Program
from mslite.replay.cases import Case
from mslite.replay.opening import open_model, runner_of
from mslite.replay.recording import answered_by
from mslite.replay.sets import ReplaySet
from mslite.replay.tags import ADVERSARIAL
from mslite.samples.decisions import decision
from mslite.samples.runner import Runner
from mslite.samples.sample import Picture, Raw, Sample

METHODS = "fgsm", "pgd"
DEFAULT_STEPS, MAX_STEPS = 10, 1000
_REACH = 2.5  # All of PGD's steps together, in epsilons: enough to cross the box, and to turn.


class Attack:
    """Changes each float or pixel of a sample by at most `epsilon`, to make `model` err.

    For pixels, `epsilon` counts levels, or below 1 is a share of all 255. PGD takes `steps` from a
    seeded random start, and FGSM takes one from the sample.
    """

    def __init__(
        self, model: Any, epsilon: float, method: str = "pgd", steps: int | None = None
    ) -> None:
        self._is_pgd = choose(method, METHODS, "attack") == "pgd"
        if not (isinstance(epsilon, Real) and 0 < epsilon < math.inf):
            raise Error(f"an attack needs a positive --epsilon, not {epsilon!r}")
        if steps is not None and not (isinstance(steps, Integral) and 1 <= steps <= MAX_STEPS):
            raise Error(f"an attack takes from 1 to {MAX_STEPS} steps, not {steps!r}")
        self._epsilon: float = float(epsilon)
        self._steps: int = (steps or DEFAULT_STEPS) if self._is_pgd else 1
        self._random: np.random.Generator = np.random.default_rng(0)
        self._runner: Runner = runner_of(open_model(model)[0], 1)
        graph, weights = _with_weights_lifted(self._runner.interpreter.model)
        self._weights: list[Array] = weights
        try:
            self._compile(graph)
        except Error as error:
            raise Error(f"the model cannot be attacked: {error}") from None

    def __call__(self, inputs: Mapping[str, ArrayLike], label: Any = None) -> dict[str, Array]:
        """One sample's inputs, changed. `label` is its class, by default the model's decision."""
        fed = self._runner.feed({name: np.asarray(x) for name, x in inputs.items()})
        changed = self._change(list(fed.values()), self._label(fed, label))
        return dict(zip(fed, changed, strict=True))

    def extend(self, recorded: ReplaySet) -> None:
        """Add a changed copy of each sample, tagged "adversarial", with the model's answer."""
        for index in tracked(range(len(recorded)), len(recorded), "Attacking"):
            if (case := recorded._case(index)).tag != ADVERSARIAL:
                copy = Case(self._copy_of(case.sample), tag=ADVERSARIAL)
                recorded._put(answered_by(self._runner, copy))

    def _copy_of(self, sample: Sample) -> Sample:
        try:
            raw: Raw = self(self._runner.feed(sample.raw), sample.class_among(self._runner.labels))
        except Error as error:
            raise Error(f"sample '{sample.name}': {error}") from None
        source = self._runner.processing.get("image", {}).get("source", "rgb")
        if isinstance(sample.raw, Picture) and isinstance(raw, dict) and source == "rgb":
            raw = Picture(next(iter(raw.values())).reshape(sample.raw.pixels.shape))
        return replace(sample, name=f"{sample.name} (adversarial)", raw=raw)

    def _compile(self, graph: Graph) -> None:
        fed = [port for port in graph.inputs if not port.state]
        count = len(fed) - len(self._weights)
        self._levels = [takes_levels(port) for port in fed[:count]]
        loss = graphs.sample_loss(for_one_sample(differentiable(graph)), count)
        self._classes, summed = loss.classes, graphs.loss_graph(loss, stacks=False)
        sources = [port.value for port in summed.inputs[:count]]
        if summed.outputs[0].value not in influenced(summed.nodes, sources):
            raise Error("no gradient leads from its scores to a float input, or to pixels")
        self._gradient = Program(graphs.gradient_graph(summed, slice(count)))

    def _label(self, inputs: Mapping[str, Array], given: Any) -> Array:
        if given is None:
            outputs = self._runner.run(Sample("", inputs))[1]
            given = decision(outputs, self._runner.roles)
            given = next(iter(outputs.values())) if given is None or given < 0 else given
        label = _as_label(given)
        if label.dtype.kind == "i" and self._classes and not 0 <= label.max() < self._classes:
            raise Error(f"its class is {label.max()}, but the model has {self._classes}")
        return label

    def _change(self, inputs: Sequence[Array], label: Array) -> list[Array]:
        flat, unused = label.reshape(1, -1).astype(np.float32), np.zeros((1, 1), np.float32)
        is_class = label.dtype.kind == "i"
        rest = [*((flat, unused) if is_class else (unused, flat)), np.array(is_class)]
        boxes = {i: box for i, x in enumerate(inputs) if (box := self._box(x, self._levels[i]))}
        # At its own answer, a squared error has no gradient.
        starts_inside, now = self._is_pgd or not is_class, list(inputs)
        stride = min(_REACH / self._steps, 2 if starts_inside else 1)
        for i, (low, high, _) in boxes.items():
            now[i] = self._random.uniform(low, high) if starts_inside else now[i]
        for _ in range(self._steps):
            typed = zip(self._typed(now, inputs), self._levels, strict=True)
            given = [(x.astype(np.float32) if is_levels else x)[None] for x, is_levels in typed]
            gradients = self._gradient([*given, *rest, *self._weights])[2:]
            for i, (low, high, radius) in boxes.items():
                direction = np.sign(np.nan_to_num(gradients[i][0]))
                now[i] = np.clip(now[i] + radius * stride * direction, low, high)
        return self._typed(now, inputs)

    def _box(self, x: Array, is_levels: bool) -> tuple[Array, Array, float] | None:
        """The lowest and the highest that each element may become, and how far those are."""
        if is_levels:
            radius = max(round(self._epsilon * (255 if self._epsilon < 1 else 1)), 1)
            levels, limits = x.astype(np.float32), np.iinfo(x.dtype)
            low, high = np.clip([levels - radius, levels + radius], limits.min, limits.max)
            return low, high, radius
        if x.dtype.kind != "f" or not np.isfinite(x).all():
            return None
        return x - self._epsilon, x + self._epsilon, self._epsilon

    def _typed(self, changed: Sequence[Array], like: Sequence[Array]) -> list[Array]:
        return [
            np.asarray(np.rint(x) if is_levels else x, old.dtype)
            for x, old, is_levels in zip(changed, like, self._levels, strict=True)
        ]


def _with_weights_lifted(model: Model) -> tuple[Graph, list[Array]]:
    """The first graph, which takes any trainable weights as inputs, in a trainer's order."""
    first, *others = import_stored(bytes(model), {})
    stored = [
        port.value.data for graph in others if graph.name == WEIGHTS for port in graph.outputs
    ]
    places = {id(data): place for place, data in enumerate(stored)}
    lifted, weights = weights_as_inputs(first, lambda x: id(x.data) in places)
    own = len(first.inputs)
    order = sorted(range(len(weights)), key=lambda i: places[id(weights[i].data)])
    inputs = lifted.inputs[:own] + [lifted.inputs[own + i] for i in order]
    return replace(lifted, inputs=inputs), [np.asarray(weights[i].data) for i in order]
