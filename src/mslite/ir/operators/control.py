"""Operators that run subgraphs. A subgraph gets every outer value that it needs as an input."""

from contextvars import ContextVar

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.evaluate import evaluate
from mslite.ir.graph import Graph
from mslite.ir.operator import Operator
from mslite.ir.types import Array, TensorType, require

# The reference only serves checks, where made-up inputs may never let a loop end. Nested loops
# draw on the outermost one's budget, and a node costs one step, or more if its result is large.
MAX_REFERENCE_STEPS = 100_000
_ELEMENTS_PER_STEP = 4096
_steps_left: ContextVar[list[int]] = ContextVar("steps_left")


def either_type(a: TensorType, b: TensorType) -> TensorType:
    """The type of a tensor that is an `a` or a `b`."""
    require(a.dtype == b.dtype and a.rank == b.rank, f"one result can be {a} or {b}")
    sizes = zip(a.shape, b.shape, strict=True)
    return a.with_shape([m if isinstance(m, int) and m == n else dims.unknown() for m, n in sizes])


def _require_scalar(x: TensorType, dtype: DType, role: str) -> None:
    require(x.dtype == dtype and dims.may_equal(x.size, 1), f"the {role} is not one {dtype}")


class If(Operator, opcode=21):
    """The results of one of two subgraphs, which both take the inputs after the condition."""

    then_branch: Graph
    else_branch: Graph
    output_count = -1

    def infer(self, condition: TensorType, *operands: TensorType) -> tuple[TensorType, ...]:
        _require_scalar(condition, DType.BOOL, "condition")
        first, second = self.then_branch.outputs, self.else_branch.outputs
        require(len(first) == len(second), "the branches differ in their number of results")
        pairs = zip(first, second, strict=True)
        return tuple(either_type(a.value.type, b.value.type) for a, b in pairs)

    def reference(self, condition: Array, *operands: Array) -> tuple[Array, ...]:
        return tuple(evaluate(self.then_branch if condition.item() else self.else_branch, operands))


class Loop(Operator, opcode=22):
    """Runs `body` while the condition holds, at most `limit` times.

    The body takes (iteration, condition, *carried, *others) and gives (condition, *carried,
    *scanned). The results are the last carried values, then each scanned value stacked.
    """

    body: Graph
    carried: int
    output_count = -1

    def infer(
        self, limit: TensorType, condition: TensorType, *operands: TensorType
    ) -> tuple[TensorType, ...]:
        _require_scalar(limit, DType.INT64, "trip count")
        going, *results = (port.value.type for port in self.body.outputs)
        for flag in (condition, going):
            _require_scalar(flag, DType.BOOL, "condition")
        finals = map(either_type, operands[: self.carried], results)
        trips = dims.unknown()
        scans = (x.with_shape([trips, *x.detached().shape]) for x in results[self.carried :])
        return (*finals, *scans)

    def reference(self, limit: Array, condition: Array, *operands: Array) -> tuple[Array, ...]:
        token = _steps_left.set(_steps_left.get([MAX_REFERENCE_STEPS]))
        try:
            return self._iterate(limit, condition, operands, _steps_left.get())
        finally:
            _steps_left.reset(token)

    def _iterate(
        self, limit: Array, condition: Array, operands: tuple[Array, ...], budget: list[int]
    ) -> tuple[Array, ...]:
        state, others = list(operands[: self.carried]), operands[self.carried :]
        scanned = [port.value.type for port in self.body.outputs[1 + self.carried :]]
        rows: list[list[Array]] = []
        while len(rows) < limit.item() and condition.item():
            if budget[0] < 0:
                raise ValueError(f"the loop did not end in {len(rows)} iterations")
            counters = np.array(len(rows), np.int64), np.array(True)
            condition, *results = evaluate(self.body, [*counters, *state, *others])
            budget[0] -= (
                1 + len(self.body.nodes) + sum(y.size for y in results) // _ELEMENTS_PER_STEP
            )
            state = results[: self.carried]
            rows.append(results[self.carried :])
        if rows:
            return (*state, *map(np.stack, zip(*rows, strict=True)))
        shapes = [[0, *(n if isinstance(n, int) else 0 for n in x.shape)] for x in scanned]
        return (*state, *(np.empty(s, x.dtype.numpy) for s, x in zip(shapes, scanned, strict=True)))
