"""A chain of pointwise functions, run in one pass over memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from mslite._dtypes import DType
from mslite.ir.operator import OPERATORS, Operator, as_tuple, input_counts
from mslite.ir.operators.pointwise import Broadcasting, Cast
from mslite.ir.types import Array, TensorType

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term

MAX_PROGRAM_INPUTS = 8
MAX_PROGRAM_STEPS = 24
STEP_WORDS = 5


class Step(NamedTuple):
    op: Operator
    dtype: DType
    operands: tuple[int, ...]


class Elementwise(Broadcasting, opcode=1):
    """Runs a program of pointwise functions over its broadcast inputs.

    A step is five numbers: the function's opcode, its result's type, and three operands (zero when
    unused). An operand counts through the inputs, then the steps. The last step is the result.
    """

    program: tuple[int, ...]

    @classmethod
    def of(cls, steps: Sequence[Step]) -> Self:
        rows = [
            (op.opcode, int(dtype), *operands, 0, 0)[:STEP_WORDS] for op, dtype, operands in steps
        ]
        return cls(program=tuple(word for row in rows for word in row))

    @property
    def steps(self) -> list[Step]:
        steps = []
        for at in range(0, len(self.program), STEP_WORDS):
            opcode, dtype, *operands = self.program[at : at + STEP_WORDS]
            function: type = OPERATORS[opcode]
            op = Cast(to=DType(dtype)) if function is Cast else function()
            steps.append(Step(op, DType(dtype), tuple(operands[: input_counts(function)[0]])))
        return steps

    def infer(self, *inputs: TensorType) -> TensorType:
        result: TensorType = self._run(inputs, lambda op, operands: op.infer(*operands))[-1]
        return result

    def reference(self, first: Array, *others: Array) -> Array:
        registers = self._run((first, *others), lambda op, xs: np.asarray(op.reference(*xs)))
        return np.asarray(registers[-1])

    def gradient(self, dy: Term, y: Term, *inputs: Term) -> Gradients:
        registers = self._run(inputs, lambda op, operands: operands[0].apply(op, *operands[1:]))
        sums = {len(registers) - 1: dy}
        for at, (op, dtype, operands) in reversed(list(enumerate(self.steps, len(inputs)))):
            if at in sums and dtype.is_float and not op.no_gradient:
                shares = op.gradient(sums[at], registers[at], *(registers[i] for i in operands))
                for i, share in zip(operands, as_tuple(shares), strict=False):
                    if share:
                        sums[i] = sums[i] + share if i in sums else share
        return tuple(map(sums.get, range(len(inputs))))

    def _run(self, inputs: Sequence[Any], apply: Callable[[Operator, list[Any]], Any]) -> Any:
        registers = list(inputs)
        for step in self.steps:
            registers.append(apply(step.op, [registers[i] for i in step.operands]))
        return registers
