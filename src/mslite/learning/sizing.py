"""What training will cost, found on a made-up sample before there is any real one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.ir.types import Array
from mslite.learning.facts import Facts
from mslite.lite import Interpreter, Model
from mslite.lite._trainer import FEATURES, GRADIENT, LOSS, WEIGHTS
from mslite.lite._trial import made_up_inputs

# Stacking pays until the products are large, and beyond that it only takes memory.
_STACK_BYTES, _LARGEST_STACK = 8 << 20, 32
_UPDATE_BYTES = 160 << 10  # The optimizer works on a few thousand weights at a time.
# A fit of the default length does about this much arithmetic, within these numbers of samples.
_FIT_FLOPS, _FEWEST_VISITS, _MOST_VISITS = 1e12, 400, 16000


class Trial:
    """A made-up sample's features, and the inputs of the loss for a stack of it."""

    def __init__(self, model: Model, shapes: Mapping[str, Sequence[int]], threads: int | None):
        self.front = Interpreter(model, threads, graph=FEATURES)
        self.inputs = made_up_inputs(self.front, shapes, self.front.run)
        self.features = list(self.front.run(self.inputs).values())
        self.weights = list(Interpreter(model, 1, graph=WEIGHTS).run({}).values())

    def stacked(self, count: int) -> dict[str, Array]:
        labels = [np.zeros((count, 1), np.float32)] * 2
        stacks = [np.repeat(x[None], count, 0) for x in self.features]
        return {str(i): x for i, x in enumerate([*stacks, *labels, np.array(True), *self.weights])}


def plan_length(content: Array, stacks: bool) -> tuple[int, int]:
    """The most samples in a stack, and in a fit. They do not depend on this processor."""
    model = Model._adopt(content, is_baseline=True)
    try:
        trial = Trial(model, {}, 1)
    except Error:
        return 1, _FEWEST_VISITS
    gradient = Interpreter(model, 1, graph=GRADIENT, profile=True)
    gradient.run(trial.stacked(1))
    visits = int(_FIT_FLOPS / max(sum(layer.flops for layer in gradient.layers), 1))
    stack, alone = 1, gradient.memory.total_bytes
    if stacks:
        gradient.prepare(trial.stacked(2))
        each = max(gradient.memory.total_bytes - alone, sum(x.nbytes for x in trial.features), 1)
        # It pays to spend as much on the stack as on the gradients, which each run writes.
        room = max(_STACK_BYTES, sum(x.nbytes for x in trial.weights))
        stack = min(2 ** max(room // each, 1).bit_length() // 2, _LARGEST_STACK)
    return stack, min(max(visits, _FEWEST_VISITS), _MOST_VISITS)


def training_facts(
    model: Model, shapes: Mapping[str, Sequence[int]], threads: int | None
) -> dict[str, Any]:
    """What learns, and the bytes that a trainer needs: for good, and for each sample it keeps."""
    stack, weights = Facts.of(model).stack, Interpreter(model, 1, graph=WEIGHTS).outputs
    tensors: dict[str, Any] = {port.name: port.shape for port in weights}
    facts = {"tensors": tensors, "weights": sum(map(math.prod, tensors.values()))}
    try:
        trial = Trial(model, shapes, threads)
    except Error:
        if shapes:
            raise
        return facts | {"memory_bytes": None}
    work = trial.front.memory.total_bytes
    for graph in LOSS, GRADIENT:
        interpreter = Interpreter(model, threads, graph=graph)
        interpreter.prepare(trial.stacked(stack))
        work += interpreter.memory.total_bytes
    sample = sum(_aligned(x.nbytes) for x in trial.features)
    sample += _aligned(16 + 80 * (len(trial.features) + 1)) + 4 + 24  # Its label and its places.
    # The weights, their gradient, and two moments.
    state = 4 * sum(_aligned(x.nbytes) for x in trial.weights)
    return facts | {
        "memory_bytes": work + state + stack * sample + _UPDATE_BYTES,
        "sample_bytes": sample,
        "input_shapes": {name: x.shape for name, x in trial.inputs.items()},
    }


def _aligned(size: int) -> int:
    return -(-size // 64) * 64
