"""A counted loop around a Python function, for decompositions whose steps depend on a size."""

from collections.abc import Callable, Sequence

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Port, Value
from mslite.ir.types import TensorType


def repeat(
    build: Builder,
    count: Dim,
    step: Callable[..., Sequence[Value]],
    carried: Sequence[Value],
    others: Sequence[Value] = (),
) -> Sequence[Value]:
    """`carried = step(builder, iteration, *carried, *others)`, `count` times. Shapes must stay."""
    body = Builder()
    body.source = build.source
    iteration = body.input("iteration", TensorType(DType.INT64, ()))
    going = body.input("condition", TensorType(DType.BOOL, ()))
    inputs = [body.input(f"x{i}", x.type.detached()) for i, x in enumerate([*carried, *others])]
    results = [going, *step(body, iteration, *inputs)]
    graph = body.finish([Port(f"y{i}", y) for i, y in enumerate(results)])
    limit = build.reshape(build.sizes([count]), ())
    finals = build.emit(
        ops.Loop(body=graph, carried=len(carried)), [limit, build.constant(True), *carried, *others]
    )
    return [build.reshape(y, x.shape) for y, x in zip(finals, carried, strict=True)]
