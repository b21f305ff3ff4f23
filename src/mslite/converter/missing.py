"""The one message that lists every operator that a model needs and mslite lacks."""

from collections import defaultdict
from collections.abc import Iterable

from mslite.errors import Error


def refuse_missing(uses: Iterable[tuple[str, str]]) -> None:
    """`uses` has (operator, node name) for each unsupported node. If there is none, all is well."""
    missing = defaultdict(list)
    for operator, node_name in uses:
        missing[operator].append(node_name)
    if missing:
        lines = (f"\n  {op} ({len(at)}x, first at '{at[0]}')" for op, at in sorted(missing.items()))
        raise Error(f"the model uses operators that are not supported:{''.join(lines)}")
