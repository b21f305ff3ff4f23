"""Makes the file of a trainable model, in which a trainer need only overwrite the weights."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mslite.converter.pipeline import optimize
from mslite.converter.self_check.making import make_self_check
from mslite.converter.sparse import store_sparse
from mslite.errors import Error
from mslite.ir.file import attachments
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph
from mslite.ir.transforms.markers import drop_barriers, lower_markers
from mslite.ir.transforms.weights import constants_of
from mslite.ir.types import Array
from mslite.learning import graphs
from mslite.learning.facts import VERSION, Facts
from mslite.learning.selection import Student
from mslite.learning.sizing import plan_length
from mslite.learning.splitting import split
from mslite.lite import Model


def trainable_model(
    student: Student,
    others: Sequence[Graph],
    manifest: Mapping[str, Any],
    attached: Mapping[str, bytes],
) -> Model:
    """`others` are the model's further graphs, ready to run. They keep the old weights."""
    front, back = split(student)
    count = len(student.weights)
    try:
        loss = graphs.sample_loss(back, len(front.outputs))
        stacks = graphs.can_stack(loss)
        summed = graphs.loss_graph(loss, stacks)
        gradient = graphs.gradient_graph(summed, slice(-count, None))
    except Error as error:
        raise Error(f"these layers cannot learn: {error}", "train only later ones") from None
    training = [graphs.features_graph(front), lower_markers(summed), gradient]
    training = [*map(_ready, training), _ready(graphs.update_graph())]
    inference = [_ready(student.graph), *others]
    _share_constants([*inference, *training])
    inference[0] = _with_weights_stored(inference[0], student)
    every = [*inference, *training, graphs.weights_graph(student.weights)]

    bare = write_model(every, manifest)
    stack, visits = plan_length(bare, stacks)
    facts = Facts(VERSION, stack, visits, loss.classes, loss.targets)
    own = {
        attachments.SELF_CHECK: make_self_check(inference, bare),
        attachments.TRAINING: facts.encode(student.rates),
    }
    return Model._adopt(write_model(every, manifest, {**attached, **own}))


def _ready(graph: Graph) -> Graph:
    return store_sparse(drop_barriers(optimize(graph)))


def _with_weights_stored(graph: Graph, student: Student) -> Graph:
    """The passes saw them as inputs, so nothing else in the graph has been made of them."""
    own = len(graph.inputs) - len(student.weights)
    for port, weight in zip(graph.inputs[own:], student.weights, strict=True):
        port.value.data = weight.data
    return replace(graph, inputs=graph.inputs[:own])


def _share_constants(every: Sequence[Graph]) -> None:
    """The passes have made the same frozen weights for each graph. A file stores an array once."""
    arrays: dict[object, Array] = {}
    known: dict[int, Array] = {}
    constants = [(x, x.data) for graph in every for x in constants_of(graph) if x.data is not None]
    for x, data in constants:
        if id(data) not in known:
            digest = hashlib.sha256(np.ascontiguousarray(data).data).digest()
            known[id(data)] = arrays.setdefault((data.dtype, data.shape, digest), data)
        x.data = known[id(data)]
