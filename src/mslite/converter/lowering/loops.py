"""A counted Loop whose body is a Python function of terms."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Port, Value
from mslite.ir.terms import Term
from mslite.ir.types import TensorType

Capture = Callable[[Term], Term]
Step = Callable[[Term, list[Term], Capture], tuple[list[Term], Term]]


def repeat(
    build: Builder, count: Dim, state: Sequence[Term], step: Step, row_shape: Sequence[Dim]
) -> tuple[list[Term], Term]:
    """The last state, and the rows that the steps give, stacked.

    `step` takes the iteration, the state, and a function that brings an outer term into the body.
    It gives the next state, in the same shapes, and one row.
    """
    if count == 1:
        last, row = step(Term(build, build.constant(0, DType.INT64)), list(state), lambda x: x)
        return last, row.reshape(1, *row_shape)

    body = Builder()
    body.source = build.source
    sizes: defaultdict[Dim, Dim] = defaultdict(dims.unknown)
    captured: dict[Value, Term] = {}

    def take_in(of: TensorType) -> Term:
        # Sizes that are equal outside stay equal inside, which fusion needs to know.
        shape = [n if isinstance(n, int) else sizes[n] for n in of.shape]
        return Term(body, body.input("", of.with_shape(shape)))

    def capture(x: Term) -> Term:
        if x.value not in captured:
            captured[x.value] = take_in(x.value.type)
        return captured[x.value]

    iteration, going = (take_in(TensorType(dtype, ())) for dtype in (DType.INT64, DType.BOOL))
    following, row = step(iteration, [take_in(x.value.type) for x in state], capture)
    outputs = [Port("", x.value) for x in (going, *following, row)]
    counters = build.reshape(build.sizes([count]), ()), build.constant(True)
    *finals, rows = build.emit(
        ops.Loop(body=body.finish(outputs), carried=len(state)),
        [*counters, *(x.value for x in state), *captured],
    )
    last = [Term(build, y).reshape(*x.value.shape) for x, y in zip(state, finals, strict=True)]
    return last, Term(build, build(ops.Reshape(), rows, build.sizes([count, *row_shape])))
