"""Stopping a run whose data leaves what the conversion could support."""

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


def unless(build: Builder, x: Value, failure: Value, reason: str) -> Value:
    """`x`, unless the one boolean `failure` holds. The run's error then shows the reason."""
    source, build.source = build.source, f"{build.source} ({reason})"
    index = build.cast(build.reshape(failure, ()), DType.INT64)
    checked = build(ops.Gather(axis=0), build.with_rank(x, x.rank + 1), index)
    build.source = source
    return checked
