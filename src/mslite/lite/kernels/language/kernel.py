"""Declaring a kernel: one way to run an operator."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any

from mslite.ir.operator import OPERATORS, Operator, attribute_types
from mslite.ir.operators.pointwise import Pointwise
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.memory import Bytes, Ints, Struct

# The pointwise functions, whose opcodes appear in programs and as activations.
_FUNCTIONS = {op.__name__: code for code, op in OPERATORS.items() if issubclass(op, Pointwise)}
_enumerate: Any = IntEnum
Opcode = _enumerate("Opcode", _FUNCTIONS)


@dataclass(frozen=True)
class Packing:
    """Rearranges one input into `node.packed`: at load if it is constant, else before each run."""

    operand: int
    size: Callable[[Node], int]
    fill: Callable[[Node], None]


@dataclass(frozen=True)
class Kernel:
    """An instance at the top of a kernel module joins the runtime's table.

    `accepts` sees the declared types once, at load, with -1 for dynamic sizes. Of the kernels that
    accept a node, the one of highest `priority` gets it. `plan` runs for each new shape: it checks
    what the file claims, sets the output's shape, `tasks` and `scratch_bytes`, and returns a
    `Fault`. `run` does one task, on any thread. Without `run`, the output is a view of the input.

    A kernel that `absorbs` an operator also does the work of such a node, if nothing else needs its
    result or it reads only constants. That node's first input takes the place of its result, and
    its other inputs and its attributes follow the kernel's own.
    """

    op: type[Operator]
    accepts: Callable[[Node], bool]
    plan: Callable[[Node], int]
    run: Callable[[Node, int, Bytes], None] | None = None
    state: type[Struct] | None = None
    packing: Packing | None = None
    priority: int = 0
    absorbs: type[Operator] | None = None


@cache
def attributes_of(op: type) -> Any:
    """The struct at `node.attributes`. Each field `x` has an `x_count` beside it."""
    fields: dict[str, Any] = {}
    for name, kind in attribute_types(op).items():
        fields[f"{name}_count"] = int
        fields[name] = Ints if kind == tuple[int, ...] else float if kind is float else int
    return type(f"{op.__name__}Attributes", (Struct,), {"__annotations__": fields})
