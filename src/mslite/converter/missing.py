"""Operators that mslite lacks: those that the user supplied, and the message for the others."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.graph import Value

Supplied: TypeAlias = Callable[[Builder, Sequence[Any], Mapping[str, Any]], list[Value]]
SUPPLIED: dict[str, Supplied] = {}
"""By the name that the message shows. Each takes a node's inputs and attributes.

An importer looks here before it looks in its own table.
"""


def refuse_missing(uses: Iterable[tuple[str, str]]) -> None:
    """`uses` has (operator, node name) for each node that the importer itself cannot convert."""
    missing = defaultdict(list)
    for operator, node_name in uses:
        if operator not in SUPPLIED:
            missing[operator].append(node_name)
    if missing:
        lines = (f"\n  {op} ({len(at)}x, first at '{at[0]}')" for op, at in sorted(missing.items()))
        raise Error(
            f"the model uses operators that are not supported:{''.join(lines)}",
            "export the model without them, or define them with mslite.register_operator",
        )
