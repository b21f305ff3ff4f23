"""Prints docs/onnx-coverage.md."""

import onnx
from onnx_nodes.exclusions import EXCLUSIONS, excluded
from onnx_nodes.suite import node_tests

_INTRODUCTION = """\
# ONNX coverage

<!-- Written by `make onnx-coverage` from tests/onnx_nodes/exclusions.py. -->

mslite passes **{passing:,} of {total:,}** ({share:.1%}) backend node tests of ONNX {version}.

These are all the tests of the default domain whose inputs and outputs are boolean, integer,
float16, float32 or float64 tensors. Each goes through `mslite.convert` and `Interpreter` and is
compared at its own tolerances. Every input stays a run-time input, axes and sizes too.
`pytest tests/onnx_nodes` runs them, and fails if an excluded test passes, other than by chance.

## Exclusions

| Reason | Count | Tests |
|---|---|---|
"""


def page():
    groups, total = excluded(node_tests()), len(node_tests())
    passing = total - len(set().union(*groups.values()))
    version = ".".join(onnx.__version__.split(".")[:2])
    rows = (
        f"| {EXCLUSIONS[pattern]} | {len(names)} | {', '.join(f'`{name}`' for name in names)} |\n"
        for pattern, names in groups.items()
    )
    figures = {"passing": passing, "total": total, "share": passing / total, "version": version}
    return _INTRODUCTION.format(**figures) + "".join(rows)


if __name__ == "__main__":
    print(page(), end="")
