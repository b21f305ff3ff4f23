"""Cuts a student into its frozen front, whose results can be kept, and the part that learns."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.file.write import growing_axis
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.terms import zeros
from mslite.ir.transforms.inlining import from_source, inline
from mslite.learning.layers import is_stored, scores_of
from mslite.learning.selection import Student
from mslite.tuning.trunk import giving


class Parts(NamedTuple):
    front: Graph
    """From one sample to its features."""
    back: Graph
    """From the features and the weights to the scores."""


def for_one_sample(graph: Graph) -> Graph:
    """The scores alone, for a batch of one where that is open, and from fresh streaming states."""
    build, scores = Builder(), scores_of(graph)
    batch = dims.unknowns(scores.shape[0]) if scores.rank else []
    names = {p.axis_names[0] for p in graph.inputs if p.axis_names and _leads(p, batch)}
    updates = {port.name: port for port in graph.outputs}
    inputs = []
    for port in graph.inputs:
        shape = list(port.value.shape)
        if port.state:
            growing = growing_axis(port, updates[port.state])
            sizes = [n if isinstance(n, int) else int(i != growing) for i, n in enumerate(shape)]
            inputs.append(zeros(build, port.value.type.with_shape(sizes)).value)
            continue
        is_named_so = not {*port.axis_names[:1]}.isdisjoint(names - {""})
        if len(shape) > 1 and (_leads(port, batch) or is_named_so):
            shape[0] = 1 if not isinstance(shape[0], int) else shape[0]
        inputs.append(build.input(port.name, port.value.type.with_shape(shape), port.axis_names))
    (y,) = inline(build, giving(graph, [scores]), inputs)
    return build.finish([Port("scores", y)], graph.name)


def _leads(port: Port, batch: list[dims.Atom]) -> bool:
    first = port.value.shape[0] if port.value.rank else 1
    return isinstance(first, dims.Symbolic) and first.atom in batch


def split(student: Student) -> Parts:
    graph = for_one_sample(student.graph)
    own = len(graph.inputs) - len(student.weights)
    learning = {port.value for port in graph.inputs[own:]}
    fixed: set[Value] = set()
    nodes = []
    for node in graph.nodes:
        # Constants that are made on the way, such as expanded weights, are no features.
        is_fixed = all(x.data is not None or x in fixed for x in node.operands)
        if is_fixed and not isinstance(node.op, ops.Random):
            fixed.update(node.outputs)
        elif learning.isdisjoint(node.inputs):
            continue
        else:
            learning.update(node.outputs)
        nodes.append(node)
    read = (x for node in nodes for x in node.operands)
    crossing = [x for x in dict.fromkeys(read) if not (x in learning or x in fixed or is_stored(x))]
    sizes: dict[Dim, Dim] = {n: dims.unknown() for x in crossing for n in _dynamic(x)}
    features = [x for x in crossing if not _is_made_of(x, sizes)]

    build, new = Builder(), {}
    for number, x in enumerate(features):
        of = x.type.with_shape([sizes.get(n, n) for n in x.shape])
        new[x] = build.input(f"feature{number}", of)
    new |= {p.value: build.input(p.name, p.value.type) for p in graph.inputs[own:]}
    for x in crossing:
        if x not in new:
            measured = build.sizes(
                [sizes.get(n, n) for n in x.type.contents or () if n is not None]
            )
            new[x] = build.cast(build.reshape(measured, x.shape), x.dtype)
    for node in nodes:
        with from_source(build, node.source):
            results = build.emit(node.op, [x and new.get(x, x) for x in node.inputs])
        new.update(zip(node.outputs, results, strict=True))
    back = build.finish([Port("scores", new[graph.outputs[0].value])])
    return Parts(giving(replace(graph, inputs=graph.inputs[:own]), features), back)


def _dynamic(x: Value) -> Iterator[Dim]:
    return (size for size in x.shape if not isinstance(size, int))


def _is_made_of(x: Value, sizes: dict[Dim, Dim]) -> bool:
    """Whether it lists sizes that the features show. It must not look as if samples decide it."""
    contents = x.type.contents if x.dtype != DType.BOOL else None
    return bool(contents) and all(isinstance(n, int) or n in sizes for n in contents or ())
