"""Finds the first pass, or the kernel, after which a layer's result is wrong."""

from collections.abc import Sequence
from dataclasses import replace

from mslite.converter.agreement import agrees, run_natively
from mslite.converter.passes import PASSES
from mslite.errors import Error
from mslite.ir.evaluate import EvaluationError, apply_reference, evaluate
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.operators import Random
from mslite.ir.transforms.markers import drop_barriers
from mslite.ir.types import Array
from mslite.lite import Model


def culprit(original: Graph, inputs: Sequence[Array]) -> str:
    graph, cause = replay_passes(original, inputs)
    try:
        return cause or wrong_kernel(graph, inputs) or "no single layer is to blame"
    except Error:
        return "the passes are right, but the runtime fails"


def replay_passes(original: Graph, inputs: Sequence[Array]) -> tuple[Graph, str]:
    """The graph after the last pass that is right, and what the next one does wrong."""
    for index, value in enumerate(y for node in original.nodes for y in node.outputs):
        value.name = value.name or f"#{index}"  # A name follows a value through the passes.
    expected = {value.name: y for value, y in reference_results(original, inputs).items()}
    graph = original
    for optimize in PASSES:
        after = optimize(graph)
        try:
            results = reference_results(after, inputs)
        except EvaluationError as error:
            return graph, f"the pass '{optimize.name}' broke {error}"
        for value, y in results.items():
            if value.name in expected and not agrees(y, expected[value.name]):
                return graph, f"the pass '{optimize.name}' changed {describe(value)}"
        graph = after
    return drop_barriers(graph), ""


def wrong_kernel(graph: Graph, inputs: Sequence[Array]) -> str:
    """Each node's reference gets the kernel's own inputs, so that rounding does not add up."""
    arrays = native_results(graph, inputs)
    arrays |= {port.value: x for port, x in zip(graph.inputs, inputs, strict=True)}
    for node in graph.nodes:
        if not isinstance(node.op, Random):
            operands = [arrays.get(x, x.data) if x else None for x in node.inputs]
            for value, exact in zip(node.outputs, apply_reference(node.op, operands), strict=True):
                if not agrees(arrays[value], exact):
                    return f"the kernel is wrong for {describe(value)}"
    return ""


def reference_results(graph: Graph, inputs: Sequence[Array]) -> dict[Value, Array]:
    results: dict[Value, Array] = {}
    evaluate(graph, inputs, lambda node, value, y: results.setdefault(value, y))
    return results


def native_results(graph: Graph, inputs: Sequence[Array]) -> dict[Value, Array]:
    """Every node's results in an optimized graph, whose states are taken as plain inputs."""
    values = [y for node in graph.nodes for y in node.outputs]
    exposed = replace(
        graph,
        inputs=[replace(port, state="") for port in graph.inputs],
        outputs=[Port(str(index), y) for index, y in enumerate(values)],
    )
    results = (
        run_natively(Model._adopt(write_model([exposed], {})), exposed, inputs) if values else []
    )
    return dict(zip(values, results, strict=True))


def describe(value: Value) -> str:
    return f"{value.producer.op.name} '{value.producer.source}'" if value.producer else value.name
