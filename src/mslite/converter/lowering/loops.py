"""A counted Loop whose body is a Python function of terms."""

from collections.abc import Callable, Sequence

from mslite._dtypes import DType
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.terms import Term, size_term
from mslite.ir.transforms.inlining import Subgraph
from mslite.ir.transforms.nesting import iterate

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

    def advance(iteration: Term, current: list[Term]) -> tuple[None, list[Term], list[Term]]:
        body = iteration.build
        assert isinstance(body, Subgraph)
        following, row = step(iteration, current, lambda x: Term(body, body.capture(x.value)))
        return None, following, [row]

    last, (rows,) = iterate(size_term(build, count).reshape(), state, advance)
    return last, rows.conform(count, *row_shape)
