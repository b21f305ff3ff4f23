"""What declaring an operator means, and the table of all of them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar, dataclass_transform, get_type_hints

OPERATORS: dict[int, type[Operator]] = {}
NO_FLOATS = "its result is never a float"


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Operator:
    """An operator's fields are its attributes, and its methods take the node's inputs.

    Files store the opcode and the attributes' names, so neither can change. Older files lack a
    new attribute: zero, or an empty list, must mean the old behaviour.
    """

    opcode: ClassVar[int]
    output_count: ClassVar[int] = 1
    """-1 where subgraphs decide."""
    shape_operands: ClassVar[tuple[int, ...]] = ()
    """The inputs whose values, not only their shapes, decide the shape of the result."""

    infer: ClassVar[Callable[..., Any]]
    """Input types to the output's type (or a tuple of them). Raises `OperandError`."""
    reference: ClassVar[Callable[..., Any]]
    """Input arrays to the output (or a tuple of them): the definition that kernels must meet."""
    gradient: ClassVar[Callable[..., Any]]
    """The terms `dy`, `y` and the inputs, to the leading inputs' gradients: a term or a tuple.

    `dy` is the gradient of the result `y`, and None is zero. What nothing needs is dropped later.
    """
    no_gradient: ClassVar[str] = ""
    """Why no gradient passes, for an operator without a rule."""
    broadcasts: ClassVar[bool] = False
    """Whether a gradient is still to be summed over the axes that its input is repeated along."""
    batched: ClassVar[Callable[..., Any]]
    """The number of examples and the inputs' terms, to the result for all the examples.

    The inputs and the result have a new first axis, of size 1 for an input that the examples share.
    Shape operands are shared, and lack it. Without a rule, or where it gives None, a loop runs.
    """

    def __init_subclass__(cls, opcode: int | None = None) -> None:
        dataclass(frozen=True, kw_only=True)(cls)
        if opcode is not None:
            if OPERATORS.setdefault(opcode, cls) is not cls:
                raise ValueError(f"opcode {opcode} belongs to {OPERATORS[opcode].__name__}")
            cls.opcode = opcode

    @property
    def name(self) -> str:
        return type(self).__name__


def as_tuple(results: Any) -> tuple[Any, ...]:
    """What an operator's method gives: one result, or a tuple of them."""
    return results if isinstance(results, tuple) else (results,)


@cache
def attribute_types(operator: type[Any]) -> dict[str, Any]:
    hints = get_type_hints(operator)
    return {field.name: hints[field.name] for field in fields(operator)}


@cache
def input_counts(operator: type[Operator]) -> tuple[int, int | None]:
    """How many inputs an operator needs, and how many it can take (None for any number)."""
    _, *inputs = inspect.signature(operator.reference).parameters.values()
    named = [p for p in inputs if p.kind is not p.VAR_POSITIONAL]
    required = sum(p.default is p.empty for p in named)
    return required, len(named) if len(named) == len(inputs) else None
