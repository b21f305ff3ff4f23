"""The tuning loop: Adam on the distance between a student's answers and its teacher's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mslite._dtypes import DType
from mslite._progress import tracked
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.operator import Operator
from mslite.ir.terms import Term, total
from mslite.ir.transforms.autodiff import pull_back
from mslite.ir.transforms.batching import batch
from mslite.ir.transforms.inlining import inline, rebuilt, record, same_inputs, with_subgraphs
from mslite.ir.transforms.markers import lower_markers
from mslite.ir.transforms.weights import weights_as_inputs
from mslite.ir.types import Array, TensorType
from mslite.lossy.answers import answers
from mslite.lossy.examples import Examples
from mslite.lossy.running import Program
from mslite.tuning.losses import divergence, may_be_logits, squared_error
from mslite.tuning.trunk import Prepared, giving, image_entry, starting_at
from mslite.tuning.views import varied

_HELD_OUT_EVERY = 10
_MAX_HELD_OUT, _CHECKS = 64, 4
_MOMENTUM, _SQUARE_MOMENTUM, _WARM_UP = 0.9, 0.99, 0.1


class Hint(NamedTuple):
    """An inner value of the student, which should equal these `channels` of the teacher's."""

    student: Value
    teacher: Value
    channels: Array


@dataclass(frozen=True)
class Tuned:
    """The errors are mean squares on the held-out samples, relative to the answers' variance."""

    weights: dict[Value, Array]
    error_before: float
    error_after: float


def distill(
    student: Graph,
    teacher: Graph,
    examples: Examples,
    weights: Sequence[Value],
    *,
    steps: int,
    masks: Mapping[Value, Array] | None = None,
    hints: Sequence[Hint] = (),
    batch_size: int = 8,
    rate: float = 1e-2,
) -> Tuned:
    """New data for `weights`, float32 constants of `student`; `with_constants` puts it in place.

    Both graphs come from before the fusion of pointwise functions, and may have their processing
    baked in. A weight stays zero where its mask is false. `rate` is a step's largest size, relative
    to the root mean square of each tensor. One sample in ten is held out, and the weights that do
    best on those are the result, even if they are the first.
    """
    entry, own_entry = image_entry(teacher), image_entry(student)
    entry = entry if own_entry else None
    samples, learners, judges = Prepared(teacher, examples, entry), *split(len(examples))
    student = giving(student, [*answers(student), *(hint.student for hint in hints)])
    teacher = giving(teacher, [*answers(teacher), *(hint.teacher for hint in hints)])
    if entry and own_entry:
        student, teacher = starting_at(student, own_entry.value), starting_at(teacher, entry.value)
    student, weights = weights_as_inputs(student, set(weights).__contains__)
    lesson, adam = _Lesson(student, teacher, hints), _Adam(weights, masks or {})
    random = np.random.default_rng(0)

    def held_out_errors() -> Array:
        errors, spreads, apart = np.sum(
            [lesson.errors(samples[i], adam.weights) for i in judges], 0
        ).T
        return np.array([np.mean(errors / np.maximum(spreads, 1e-30)), apart.sum()])

    def draw() -> Iterator[list[Array]]:
        while True:
            for i in random.permutation(learners):
                sample = samples[i]
                if entry:
                    other = samples[random.choice(learners)]
                    sample = [varied(sample[0], other[0], entry.height_axis, random)]
                yield sample

    best, drawn = [x.copy() for x in adam.weights], draw()
    lowest = first = held_out_errors() if judges else np.full(2, math.nan)
    for step in tracked(range(steps if judges and weights else 0), steps, "Distilling"):
        gradients = lesson.gradients([next(drawn) for _ in range(batch_size)], adam.weights)
        progress = (step + 0.5) / steps
        adam.step(gradients, rate * min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP)))
        is_check = (step + 1) * _CHECKS // steps > step * _CHECKS // steps
        if is_check and ((errors := held_out_errors()) < lowest).all():
            best, lowest = [x.copy() for x in adam.weights], errors
    return Tuned(dict(zip(weights, best, strict=True)), float(first[0]), float(lowest[0]))


def split(count: int) -> tuple[list[int], list[int]]:
    """The samples to learn from, and those that are held out."""
    judges = range(count)[1 :: max(_HELD_OUT_EVERY, math.ceil(count / _MAX_HELD_OUT))]
    return [i for i in range(count) if i not in judges], list(judges)


def with_constants(graph: Graph, changed: Mapping[Value, Array]) -> Graph:
    """The graph with other data in some constants, those of its subgraphs too."""
    new = {x: replace(x, data=data) for x, data in changed.items()}

    def emit(build: Builder, op: Operator, inputs: Sequence[Value | None]) -> Sequence[Value]:
        op = with_subgraphs(op, lambda held: rebuilt(held, emit))
        return build.emit(op, [x and new.get(x, x) for x in inputs])

    return rebuilt(graph, emit)


class _Lesson:
    """Compiles the comparison of the two graphs. The student takes its weights as inputs."""

    def __init__(self, student: Graph, teacher: Graph, hints: Sequence[Hint]) -> None:
        self._student, self._teacher, self._hints = student, teacher, hints
        self._judge: Program | None = None
        self._single: Program | None = None
        self._stacked: tuple[object, Program] | None = None

    def errors(self, sample: Sequence[Array], weights: Sequence[Array]) -> Array:
        """A row for each answer: its squared error, its spread and its divergence."""
        if not self._judge:
            build, rows = Builder(), []
            inputs = same_inputs(build, self._student)
            found = inline(build, self._student, inputs)
            wanted = inline(build, self._teacher, inputs[: len(sample)])
            for pair in list(zip(found, wanted, strict=True))[: len(found) - len(self._hints)]:
                y, target = (Term(build, x).cast(DType.FLOAT32) for x in pair)
                error, spread = squared_error(y, target)
                apart = divergence(y, target) if may_be_logits(y.value) else error
                rows += [Port("", x.value) for x in (error, spread, apart)]
            self._judge = Program(lower_markers(build.finish(rows)))
        return np.array(self._judge([*sample, *weights]), np.float64).reshape(-1, 3)

    def gradients(self, samples: list[list[Array]], weights: Sequence[Array]) -> list[Array]:
        shapes = {tuple(x.shape for x in sample) for sample in samples}
        if len(shapes) == 1 and (not self._stacked or self._stacked[0] == shapes):
            stacks = [np.stack(column) for column in zip(*samples, strict=True)]
            self._stacked = self._stacked or (shapes, self._compile(stacks))
            return self._stacked[1]([*stacks, *weights])
        self._single = self._single or self._compile(None)
        sums = self._single([*samples[0], *weights])
        for sample in samples[1:]:
            for so_far, gradient in zip(sums, self._single([*sample, *weights]), strict=True):
                so_far += gradient
        return [x / np.float32(len(samples)) for x in sums]

    def _compile(self, stacks: list[Array] | None) -> Program:
        """The gradients for stacks of these shapes, or else for one sample of any shape."""
        build, count = Builder(), len(self._teacher.inputs)
        types = [port.value.type for port in self._student.inputs]
        if stacks:
            types[:count] = [TensorType(DType.of(x.dtype), x.shape) for x in stacks]
        inputs = [build.input(str(i), of) for i, of in enumerate(types)]

        def results(graph: Graph) -> list[Term]:
            own = inputs[: len(graph.inputs)]
            flags = [i < count for i in range(len(own))]
            ys = batch(build, graph, own, flags, len(stacks[0])) if stacks else None
            return [Term(build, y).cast(DType.FLOAT32) for y in ys or inline(build, graph, own)]

        hints: list[Hint | None] = [None] * (len(self._teacher.outputs) - len(self._hints))
        losses = []
        columns = results(self._student), results(self._teacher), [*hints, *self._hints]
        for port, y, target, hint in zip(self._teacher.outputs, *columns, strict=True):
            if hint:
                target = target.take(Term(build, build.constant(hint.channels)), target.rank - 1)
            error, spread = squared_error(y, target)
            losses.append(error / (spread + 1e-12))
            if not hint and may_be_logits(port.value):
                losses.append(divergence(y, target))
        forward = build.finish([Port("loss", total(losses).value)])

        build = Builder()
        inputs = same_inputs(build, forward)
        nodes, (loss,) = record(build, forward, inputs)
        seeds = {loss: build.constant(1, DType.FLOAT32)}
        gradients = enumerate(pull_back(build, nodes, seeds, inputs[count:]))
        return Program(lower_markers(build.finish([Port(str(i), dx) for i, dx in gradients])))


class _Adam:
    def __init__(self, weights: Sequence[Value], masks: Mapping[Value, Array]) -> None:
        self._masks = [masks.get(x) for x in weights]
        self.weights = [np.array(x.data, order="C") for x in weights]
        for x, mask in zip(self.weights, self._masks, strict=True):
            x *= 1 if mask is None else mask
        # Folded normalization leaves each tensor at a scale of its own.
        self._scales = [float(np.sqrt(np.square(x).mean())) for x in self.weights]
        self._means = [np.zeros_like(x) for x in self.weights]
        self._squares = [np.zeros_like(x) for x in self.weights]
        self._steps = 0

    def step(self, gradients: Sequence[Array], rate: float) -> None:
        if not all(np.isfinite(g.sum()) for g in gradients):
            return
        self._steps += 1
        # The moments are sums, which saves a pass over each; these factors make them means.
        rate *= (1 - _MOMENTUM) / (1 - _MOMENTUM**self._steps)
        rate /= math.sqrt((1 - _SQUARE_MOMENTUM) / (1 - _SQUARE_MOMENTUM**self._steps))
        moments = self._means, self._squares, self._scales, self._masks
        for x, g, mean, square, scale, mask in zip(self.weights, gradients, *moments, strict=True):
            mean *= _MOMENTUM
            mean += g
            square *= _SQUARE_MOMENTUM
            square += np.square(g, out=g)
            np.sqrt(square, out=g)
            g += 1e-12
            np.divide(mean, g, out=g)
            g *= rate * scale if mask is None else mask * np.float32(rate * scale)
            x -= g
