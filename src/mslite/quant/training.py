"""Quantization-aware tuning: the quantized graph learns to answer as the float one does.

Each integer weight becomes a real number that is rounded on the way in, with the gradient passing
straight through. Each filter's scale and the biases learn too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.evaluate import apply_reference
from mslite.ir.graph import Graph, Value
from mslite.ir.operator import Operator
from mslite.ir.operators.compressed import pack_fields, unpack_fields
from mslite.ir.terms import Term
from mslite.ir.transforms.inlining import rebuilt
from mslite.ir.transforms.rounding import straight_through
from mslite.ir.types import Array
from mslite.lossy.job import Job
from mslite.quant.fitting import FULL, NARROW
from mslite.tuning.distill import distill, with_constants

_BATCH, _RATE = 8, 1e-2
# The best of several tries on a few held-out samples is this much better by chance.
_LEAST_GAIN = 0.95
# The most that one step moves a weight, in steps of its grid; and a scale or a bias, relatively.
_WEIGHT_STEP, _RELATIVE_STEP = 0.01, 1e-3


@dataclass(frozen=True)
class _Parameter:
    """`start`, moved by a constant of ones that learns. So each kind has its own rate."""

    start: Array
    step: float
    learning: Value

    @staticmethod
    def of(start: Array, step: float) -> "_Parameter":
        ones = Builder().constant(np.ones(start.shape, np.float32))
        return _Parameter(start.astype(np.float32), step / _RATE, ones)

    def term(self, build: Builder) -> Term:
        return (Term(build, self.learning) - 1) * self.step + _constant(build, self.start)

    def learned(self, weights: dict[Value, Array]) -> Array:
        return np.asarray((weights[self.learning] - 1) * np.float32(self.step) + self.start)


class _Weights:
    """A `Dequantize` or a `Widen` of constants, as `(integers * scales + offsets) * gains`."""

    def __init__(self, op: Any, operands: Sequence[Any]) -> None:
        self._op, self._operands, (stored, scales) = op, operands, operands[:2]
        if isinstance(op, ops.Widen):
            integers = unpack_fields(stored.data, op.bits, op.depth).reshape(op.shape)
            self._limits = -(2 ** (op.bits - 1)), 2 ** (op.bits - 1) - 1
            gains = np.ones((op.shape[0], *[1] * (len(op.shape) - 1)))
        else:
            integers, gains = stored.data, np.ones(scales.shape)
            limit = NARROW if np.abs(integers).max() <= NARROW else FULL
            self._limits = -limit, limit
        self._offsets = self._widened(np.zeros_like(integers))
        self._scales = self._widened(np.ones_like(integers)) - self._offsets
        self.parameters = (
            _Parameter.of(integers, _WEIGHT_STEP),
            _Parameter.of(gains, _RELATIVE_STEP),
        )

    @staticmethod
    def can_learn(op: Operator, operands: Sequence[Value | None]) -> bool:
        if not all(x is None or x.data is not None for x in operands):
            return False
        if isinstance(op, ops.Widen):
            return op.bits < 16 and any(operands[1:2])
        return isinstance(op, ops.Dequantize) and getattr(operands[0], "dtype", 0) == DType.INT8

    def term(self, build: Builder) -> Term:
        (real, gains), (low, high) = (x.term(build) for x in self.parameters), self._limits
        grid = build.constant(1, DType.FLOAT32), build.constant(0, DType.INT8)
        rounded = build(ops.Quantize(low=low, high=high), real.value, *grid)
        integers = Term(build, build(ops.Dequantize(), rounded, *grid))
        return (integers * _constant(build, self._scales) + _constant(build, self._offsets)) * gains

    def learned(self, weights: dict[Value, Array]) -> dict[Value, Array]:
        real, gains = (x.learned(weights) for x in self.parameters)
        stored, scales = self._operands[:2]
        gains = gains.reshape(-1, 1) if isinstance(self._op, ops.Widen) else gains
        integers = np.rint(real).clip(*self._limits).astype(np.int8)
        return {
            stored: self._packed(integers),
            scales: (scales.data * gains).astype(scales.data.dtype),
        }

    def _packed(self, integers: Array) -> Array:
        if not isinstance(self._op, ops.Widen):
            return integers
        return pack_fields(integers.reshape(len(integers), -1), self._op.bits)

    def _widened(self, integers: Array) -> Array:
        others = [x and x.data for x in self._operands[1:]]
        return apply_reference(self._op, [self._packed(integers), *others])[0]


def tune(graph: Graph, job: Job) -> Graph:
    examples, uses = job.samples("--tune"), graph.count_uses()
    weights: dict[Value | None, _Weights] = {}
    vectors: dict[Value, _Parameter] = {}

    def emit(build: Builder, op: Operator, inputs: Sequence[Value | None]) -> Sequence[Value]:
        if _Weights.can_learn(op, inputs):
            if inputs[0] not in weights:
                weights[inputs[0]] = _Weights(op, inputs)
            return [weights[inputs[0]].term(build).value]
        inputs = list(inputs)
        for place, x in enumerate(inputs):
            if x and x.data is not None and place in _vector_places(op) and uses[x] == 1:
                vectors[x] = _Parameter.of(x.data, _RELATIVE_STEP * max(np.abs(x.data).mean(), 0.1))
                inputs[place] = vectors[x].term(build).value
        return build.emit(op, inputs)

    student = rebuilt(graph, emit)
    if not weights:
        job.notes.append("Nothing was tuned: the model has no integer weights.")
        return graph
    student = straight_through(student)
    parameters = [*(x for each in weights.values() for x in each.parameters), *vectors.values()]
    steps = math.ceil(job.tune * len(examples) / _BATCH)
    learning = [x.learning for x in parameters]
    tuned = distill(
        student, job.original, examples, learning, steps=steps, batch_size=_BATCH, rate=_RATE
    )
    job.facts["tuning"] = {"epochs": job.tune, "steps": steps}
    if not tuned.error_after < _LEAST_GAIN**2 * tuned.error_before:
        job.notes.append("Tuning brought no clear gain, so the weights are those from before it.")
        return graph
    left = math.sqrt(tuned.error_after / tuned.error_before)
    job.notes.append(f"Tuning for {steps} steps has left {left:.0%} of the error.")
    learned = {x: np.ones_like(x.data) for x in learning} | tuned.weights
    changed = {x: parameter.learned(learned) for x, parameter in vectors.items()}
    for each in weights.values():
        changed |= each.learned(learned)
    return with_constants(graph, changed)


def _vector_places(op: Operator) -> tuple[int, ...]:
    return (2,) if isinstance(op, ops.Linear) else (1, 2) if isinstance(op, ops.LayerNorm) else ()


def _constant(build: Builder, data: Array) -> Term:
    return Term(build, build.constant(data))
