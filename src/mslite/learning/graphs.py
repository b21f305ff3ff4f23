"""The training graphs. lite/core/training runs them, and relies on the order of their ports.

| Graph    | Takes                                          | Gives                        |
|----------|------------------------------------------------|------------------------------|
| features | one sample                                     | what the frozen front makes  |
| loss     | stacked features, stacked labels, the weights  | the sums of loss and correct |
| gradient | the same                                       | those, and summed gradients  |
| update   | a run of weights, their moments, the settings  | the new weights and moments  |
| weights  | nothing                                        | the stored weights           |
"""

from dataclasses import replace
from typing import NamedTuple

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.terms import Term
from mslite.ir.transforms.autodiff import pull_back
from mslite.ir.transforms.batching import batch
from mslite.ir.transforms.inlining import inline, record, same_inputs
from mslite.ir.transforms.markers import lower_markers
from mslite.ir.transforms.rounding import straight_through
from mslite.ir.transforms.variation import varying_values
from mslite.ir.types import TensorType
from mslite.learning.loss import class_loss, logits_of, squared_loss
from mslite.lite._trainer import FEATURES, GRADIENT, LOSS, UPDATE, WEIGHTS


class SampleLoss(NamedTuple):
    """`graph` takes the classes, the targets and which of them count, after the `features`."""

    graph: Graph
    features: int
    classes: int
    targets: int


def sample_loss(back: Graph, features: int) -> SampleLoss:
    build = Builder()
    inputs = [build.input(port.name, port.value.type) for port in back.inputs[:features]]
    classes, targets = (
        Term(build, build.input(name, TensorType(DType.FLOAT32, (dims.unknown(),))))
        for name in ("classes", "targets")
    )
    is_class = Term(build, build.input("is_class", TensorType(DType.BOOL, ())))
    inputs += [build.input(port.name, port.value.type) for port in back.inputs[features:]]
    (scores,) = inline(build, back, inputs)
    build.source = "(loss)"
    logits = logits_of(build, scores)
    loss, correct = class_loss(logits, classes)
    loss = loss.where(is_class, squared_loss(Term(build, scores), targets))
    graph = build.finish([Port("loss", loss.value), Port("correct", correct.value)])
    size = scores.type.size
    return SampleLoss(
        straight_through(graph), features, logits.classes, size if isinstance(size, int) else 0
    )


def can_stack(loss: SampleLoss) -> bool:
    """Otherwise the samples of a stack would take turns in a loop, which gains nothing."""
    graph = loss.graph
    varying = varying_values(graph, [i < loss.features + 2 for i in range(len(graph.inputs))])
    return all(
        not node.subgraphs
        and (hasattr(node.op, "batched") or isinstance(node.op, ops.Shape))
        and not any(node.inputs[at] in varying for at in node.op.shape_operands)
        for node in graph.nodes
        if node.subgraphs or not varying.isdisjoint(node.inputs)
    )


def loss_graph(loss: SampleLoss, stacks: bool) -> Graph:
    build, stacked = Builder(), loss.features + 2
    size = dims.unknown() if stacks else 1
    inputs = [
        build.input(str(i), x.type.with_shape([size] * (i < stacked) + list(x.shape)))
        for i, x in enumerate(port.value for port in loss.graph.inputs)
    ]
    if stacks:
        rows = batch(build, loss.graph, inputs, [i < stacked for i in range(len(inputs))], size)
        sums = [Term(build, y).sum(0).reshape().value for y in rows]
    else:
        inputs[:stacked] = [Term(build, x).conform(*x.shape[1:]).value for x in inputs[:stacked]]
        sums = inline(build, loss.graph, inputs)
    return build.finish([Port("loss", sums[0]), Port("correct", sums[1])], LOSS)


def gradient_graph(loss: Graph, sources: slice) -> Graph:
    """The outputs of `loss`, and the first one's gradient for those of its inputs."""
    build = Builder()
    inputs = same_inputs(build, loss)
    nodes, results = record(build, loss, inputs)
    seeds = {results[0]: build.constant(1, DType.FLOAT32)}
    gradients = enumerate(pull_back(build, nodes, seeds, inputs[sources]))
    ports = [replace(port, value=y) for port, y in zip(loss.outputs, results, strict=True)]
    ports += [Port(f"gradient{i}", dx) for i, dx in gradients]
    return lower_markers(build.finish(ports, GRADIENT))


def features_graph(front: Graph) -> Graph:
    return replace(front, name=FEATURES)


def update_graph() -> Graph:
    """Adam, or with a `root_scale` of 0 and a `floor` of 1, SGD with momentum."""
    build, size = Builder(), dims.unknown()
    build.source = "(optimizer)"

    def declare(names: str, *shape: dims.Dim) -> list[Term]:
        of = TensorType(DType.FLOAT32, shape)
        return [Term(build, build.input(name, of)) for name in names.split()]

    weight, mean, square, total, anchor = declare("weight mean square sum anchor", size)
    share, pull, keep_mean, keep_square, root_scale, floor, rate = declare(
        "share pull keep_mean keep_square root_scale floor rate"
    )
    gradient = total * share + (weight - anchor) * pull
    mean = mean * keep_mean + gradient
    # Clipped, because a denormal is slow, and infinity times a root_scale of 0 is NaN.
    square = (square * keep_square + gradient * gradient).clip(1e-30, 1e36)
    weight = weight - rate * mean / (square.apply(ops.Sqrt()) * root_scale + floor)
    results = {"new_weight": weight, "new_mean": mean, "new_square": square}
    return build.finish([Port(name, y.value) for name, y in results.items()], UPDATE)


def weights_graph(weights: list[Value]) -> Graph:
    return Graph([], [], [Port(x.name, Value(x.type, data=x.data)) for x in weights], WEIGHTS)
