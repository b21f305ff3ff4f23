"""The graph of a function, with its parameters as named constants."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.export.members import Members, parameter_names
from mslite.export.signature import Signature
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value, Weight
from mslite.ir.terms import Term
from mslite.ir.transforms.inlining import inline, same_inputs, with_subgraphs
from mslite.train.core import randomness
from mslite.train.core.context import array_of
from mslite.train.core.tensor import Parameter, Tensor
from mslite.train.core.tracing import trace

_KEY_RANGE = 2.0**52


def graph_of(network: Callable[..., Any], signature: Signature, members: Members) -> Graph:
    types = signature.symbolic_types()
    traced = trace(lambda *inputs: signature.call(network, inputs), types)
    names = parameter_names(members, traced.free)
    for x in traced.written:
        if x is not randomness.state:
            raise Error(
                f"the exported function assigns to '{names.get(id(x), 'a tensor')}', "
                "but a file holds fixed parameters",
                "take the old value as an input and return the new one; "
                "`mslite convert --state` binds the two",
            )
    build = Builder()
    declared = zip(signature.input_names, types, signature.axis_names, strict=True)
    inputs = [Port(name, build.input(name, of, axes), axes) for name, of, axes in declared]

    def fixed(x: Tensor) -> Value:
        if x is randomness.state:
            return _fresh_key(build)
        if isinstance(x, Parameter):
            return Weight.of(names[id(x)], array_of(x._value), x.requires_grad)
        return build.constant(array_of(x._value))

    given = [*(port.value for port in inputs), *map(fixed, traced.free)]
    results = inline(build, traced.graph, given, partial(_emit_storable, build))
    return build.finish(signature.outputs(traced.structure, results[: traced.result_count], inputs))


def _fresh_key(build: Builder) -> Value:
    """Each run draws other numbers, and the file does not depend on the draws so far."""
    uniform = Term(build, build(ops.Random(dtype=DType.FLOAT64), build.sizes([2])))
    return (uniform * _KEY_RANGE).cast(DType.INT64).value


def _emit_storable(build: Builder, op: Any, inputs: Sequence[Any]) -> Sequence[Value]:
    """Keeps only the markers that decide a gradient."""
    if isinstance(op, ops.Identity | ops.Barrier):
        return inputs
    if isinstance(op, ops.Region):
        return inline(build, op.body, inputs, partial(_emit_storable, build))
    return build.emit(with_subgraphs(op, _storable), inputs)


def _storable(graph: Graph) -> Graph:
    build = Builder()
    results = inline(build, graph, same_inputs(build, graph), partial(_emit_storable, build))
    return build.finish([Port(f"y{at}", y) for at, y in enumerate(results)])
