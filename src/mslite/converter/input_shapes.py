"""Fits the shapes that the user gives to those that a model declares."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

from mslite.errors import Error, unknown_input
from mslite.ir import dims
from mslite.ir.types import Shape

Shapes: TypeAlias = Mapping[str, Sequence[int]]


def check_input_names(shapes: Shapes, names: Collection[str]) -> None:
    for name in shapes:
        if name not in names:
            raise unknown_input(name, names)


def input_shape(name: str, declared: Sequence[int] | None, shapes: Shapes) -> Shape:
    """A negative size is dynamic, and `declared` is None if not even the rank is known."""
    fixed = shapes.get(name)
    if declared is None:
        if fixed is None:
            raise Error(f"input '{name}' has no declared shape", "give one with --input-shape")
        declared = fixed
    if fixed is None:
        fixed = declared
    if len(fixed) != len(declared) or any(
        n != d and min(n, d) >= 0 for n, d in zip(fixed, declared, strict=True)
    ):
        shown = ", ".join("?" if size < 0 else str(size) for size in declared)
        raise Error(f"input '{name}' has the shape [{shown}], which {list(fixed)} does not fit")
    return tuple(size if size >= 0 else dims.unknown() for size in map(max, fixed, declared))
