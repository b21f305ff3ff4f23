"""Gives a classifier a new last layer, for the user's own classes."""

import os
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from mslite._text import read_labels
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value, Weight
from mslite.learning.editing import edited
from mslite.learning.layers import head_of, is_stored, scores_of, stored_data, weight_names
from mslite.learning.rates import NEW_HEAD_SCALE, magnitude
from mslite.lossy.running import simplified
from mslite.samples.folders import list_folder

MAX_CLASSES = 100_000


def read_classes(given: Any) -> tuple[int, list[str]]:
    """How many, and their names if any: from a number, a list, a file or a folder of samples."""
    if isinstance(given, str) and given.isdecimal() and not os.path.exists(given):
        given = int(given[:18])
    if isinstance(given, str | os.PathLike) and os.path.isdir(given):
        numbers, known = list_folder(given).numbered()
        given = known or max(numbers, default=0) + 1
    elif isinstance(given, str | os.PathLike):
        given = read_labels(given)
    names = list(given) if isinstance(given, list | tuple) else []
    count = int(given) if isinstance(given, Integral) else len(names)
    if not 2 <= count <= MAX_CLASSES:
        raise Error(
            f"--new-head needs from 2 to {MAX_CLASSES} classes",
            "give their number, a file of their names, or a folder with a subfolder for each",
        )
    return count, names


def with_new_head(network: Graph, classes: int) -> Graph:
    """Small seeded weights, in a graph that has no processing yet."""
    graph = simplified(network)
    head, old = head_of(graph), scores_of(graph)
    count, op = head.outputs[0].shape[-1], head.op
    is_plain = isinstance(op, ops.Linear) and getattr(op, "groups", 1) == 1
    if not (is_plain and is_stored(head.operands[1]) and count in old.shape) or head.inputs[3:]:
        raise Error(
            f"the last layer, '{head.source}', does not give the scores {old.type}",
            "train the model's own head, with --trainable head",
        )
    weights = stored_data(head.operands[1])
    shape = list(weights.shape)
    shape[-1 - op.transpose_b if isinstance(op, ops.MatMul) else 0] = classes
    noise = np.random.default_rng(0).normal(0, NEW_HEAD_SCALE * magnitude(weights), shape)
    names, after = weight_names(network), set(head.outputs)

    def edit(build: Builder, node: Node, op: Any, inputs: list[Any]) -> Sequence[Value]:
        if node is head:
            inputs[1:] = map(build.constant, (noise.astype("f4"), np.zeros(classes, "f4")))
        elif not after.isdisjoint(node.inputs):
            after.update(node.outputs)
            if isinstance(op, ops.Reshape) and count in (sizes := list(node.outputs[0].shape)):
                sizes[len(sizes) - 1 - sizes[::-1].index(count)] = classes
                return [build.reshape(inputs[0], sizes)]
        for position, x in enumerate(inputs):  # The passes drop the names that patterns match.
            if x and x.data is not None and x.dtype.is_float and names[node.source]:
                inputs[position] = Weight.of(min(names[node.source]), x.data)
        return build.emit(op, inputs)

    try:
        return edited(graph, edit)
    except Error as error:
        raise Error(
            f"what follows the last layer, '{head.source}', needs its {count} classes: {error}",
            "export the model without that, and give --preprocess a [scores] section instead",
        ) from None
