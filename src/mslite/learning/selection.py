"""Picks the weights that learn, adds adapters, and makes both into inputs of the graph."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mslite._text import abridged
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value, Weight, unique_name
from mslite.ir.transforms.autodiff import influenced
from mslite.ir.transforms.weights import weights_as_inputs
from mslite.ir.types import Array
from mslite.learning.choice import Choice
from mslite.learning.editing import edited
from mslite.learning.layers import Parameter, head_of, parameters_of, stored_data
from mslite.learning.rates import adapter_rates, fan_in, new_head_rate, rate_of
from mslite.lossy.job import matches

# The passes merge equal constants up to this size, so only a larger one is shared on purpose.
_LARGEST_MERGED_BYTES = 4096


class Selection(NamedTuple):
    learning: list[Parameter]
    adapted: list[Parameter]
    new_head: Node | None


@dataclass(frozen=True)
class Student:
    """`graph` takes the `weights` after its own inputs."""

    graph: Graph
    weights: list[Value]
    rates: list[float]


def select(graph: Graph, choice: Choice, names: Mapping[str, set[str]]) -> Selection:
    """`graph` is `simplified`. `names` are other names of each layer."""
    parameters = parameters_of(graph)
    if not parameters:
        raise Error(
            "the model has no float32 weights before its first output",
            "if it is quantized, convert its float source with both --quant and --trainable",
        )

    def matching(patterns: Sequence[str], among: list[Parameter], what: str) -> list[Parameter]:
        def fits(x: Parameter, pattern: str) -> bool:
            layer = x.node.source
            known = layer, _name_of(x), *names.get(layer, ())
            return any(matches(name, pattern) for name in known)

        for pattern in patterns:
            if not any(fits(x, pattern) for x in among):
                layers = list(dict.fromkeys(x.node.source for x in reversed(among)))
                remedy = f"name some of these, which are last first: {abridged(layers, 12)}"
                raise Error(f"--trainable '{pattern}' matches no {what}", remedy if layers else "")
        return [x for x in among if any(fits(x, pattern) for pattern in patterns)]

    head = head_of(graph) if choice.head else None
    chosen = {x for x in parameters if x.node is head}
    chosen.update(matching(choice.layers, parameters, "layer with weights"))
    chosen.update(matching(choice.biases, [x for x in parameters if x.role == "bias"], "bias"))
    wide = [x for x in parameters if _suits_adapter(x, choice.rank)]
    adapted = matching(choice.adapters, wide, f"layer that is larger than rank {choice.rank}")
    return Selection(
        [x for x in parameters if x in chosen],
        [x for x in adapted if x not in chosen],
        head if choice.has_new_head else None,
    )


def layers_in_float(graph: Graph, selection: Selection, later_too: bool) -> list[str]:
    """The layers whose weights learn, and with `later_too` all that a gradient passes through."""
    nodes = [x.node for x in selection.learning if later_too or x.role != "bias"]
    if later_too:
        nodes += [x.node for x in selection.adapted]
        inside = set(nodes)
        holders = [
            node
            for node in graph.nodes
            if node in inside or any(inside & {*x.all_nodes()} for x in node.subgraphs.values())
        ]
        reached = influenced(graph.nodes, [y for node in holders for y in node.outputs])
        later = [node for node in graph.nodes if not reached.isdisjoint(node.outputs)]
        nodes += Graph([], later, []).all_nodes()
    return list(dict.fromkeys(node.source for node in nodes if node.source))


def as_student(graph: Graph, selection: Selection, rank: int) -> Student:
    taken: set[str] = set()
    rates: dict[Value, float] = {}
    shared: dict[int, Value] = {}
    replaced: dict[Node, dict[int, Value]] = {}
    adapted = {x.node: x for x in selection.adapted}
    layers = {x.node for x in selection.learning} | set(adapted)
    random = np.random.default_rng(0)

    def declare(name: str, data: Array, rate: float) -> Value:
        weight = Weight.of(unique_name(name, taken), np.array(data, np.float32, order="C"))
        rates[weight] = rate
        return weight

    for x in selection.learning:
        data, is_new = stored_data(x.value), x.node is selection.new_head
        is_tied = x.value.data is not None and data.nbytes > _LARGEST_MERGED_BYTES
        if not (weight := shared.get(id(data)) if is_tied else None):
            rate = new_head_rate(x, data) if is_new else rate_of(x, data, len(layers))
            weight = declare(_name_of(x), data, rate)
            if is_tied:
                shared[id(data)] = weight
        replaced.setdefault(x.node, {})[x.position] = weight

    def adapter(build: Builder, frozen: Parameter, x: Value) -> Value:
        """What a low-rank change of the weights adds to the product. It starts as zero."""
        op, data = frozen.node.op, stored_data(frozen.value)
        width, name = fan_in(frozen, data), f"{frozen.node.source}.adapter"
        down_rate, up_rate = adapter_rates(data, width, rank, len(layers))
        inputs, outputs = (width,), (data.size // width,)
        first: Any = ops.MatMul(transpose_b=True)
        if isinstance(op, ops.Conv):
            first, inputs = replace(op, low=-math.inf, high=math.inf, activation=0), data.shape[1:]
        down = declare(f"{name}_down", random.normal(0, width**-0.5, (rank, *inputs)), down_rate)
        up = declare(f"{name}_up", np.zeros((rank, *outputs)), up_rate)
        return build(ops.MatMul(), build(first, x, down), up)

    def edit(build: Builder, node: Node, op: Any, inputs: list[Any]) -> Sequence[Value]:
        for position, weight in replaced.get(node, {}).items():
            inputs[position] = weight
        if node in adapted:
            x, weights, bias, residual = [*inputs, None, None][:4]
            change = adapter(build, adapted[node], inputs[0])
            inputs = [x, weights, bias, build(ops.Add(), change, residual) if residual else change]
        return build.emit(op, inputs)

    lifted, weights = weights_as_inputs(edited(graph, edit), rates.__contains__)
    return Student(lifted, weights, [rates[x] for x in weights])


def _name_of(parameter: Parameter) -> str:
    return f"{parameter.node.source or 'layer'}.{parameter.role}"


def _suits_adapter(parameter: Parameter, rank: int) -> bool:
    op: Any = parameter.node.op
    shape: Any = parameter.value.shape
    is_dense = isinstance(op, ops.MatMul) and not op.transpose_a and len(shape) == 2
    if parameter.position != 1 or not (is_dense or (isinstance(op, ops.Conv) and op.groups == 1)):
        return False
    size = math.prod(shape)
    return bool(rank * (shape[0] + size // shape[0]) < size)
