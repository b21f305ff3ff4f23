"""Tensors inside tuples, lists, dicts and dataclasses."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor

MAX_NESTING = 100


class Static:
    """Whatever is no tensor. It equals another of its type and value, or else only itself."""

    def __init__(self, held: Any) -> None:
        self.held = held
        is_plain = isinstance(held, Hashable) and not isinstance(held, Tensor)
        # By its text, NaN equals NaN, and 0.0 differs from -0.0.
        self._key = (
            type(held),
            repr(held) if type(held) is float else held if is_plain else id(held),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class Branch(NamedTuple):
    kind: type
    keys: tuple[Any, ...]
    children: tuple["Structure", ...]


Structure = Branch | Static | None
"""None stands for a leaf. Structures are hashable."""


def is_tensor(x: object) -> bool:
    return isinstance(x, Tensor)


def flatten(tree: Any, is_leaf: Callable[[Any], bool] = is_tensor) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []

    def walk(x: Any, depth: int) -> Structure:
        if is_leaf(x):
            leaves.append(x)
            return None
        if depth > MAX_NESTING:
            raise UsageError(f"a container holds itself, or is nested more than {MAX_NESTING} deep")
        if isinstance(x, tuple | list):
            return Branch(type(x), (), tuple(walk(item, depth + 1) for item in x))
        if isinstance(x, dict):
            items = x
        elif dataclasses.is_dataclass(x) and not isinstance(x, type) and not callable(x):
            items = {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
        else:
            return Static(x)
        return Branch(type(x), tuple(items), tuple(walk(y, depth + 1) for y in items.values()))

    return leaves, walk(tree, 0)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    if isinstance(structure, Static):
        return structure.held
    kind: Any = structure.kind
    children = [_build(child, leaves) for child in structure.children]
    if issubclass(kind, tuple | list):
        return kind(*children) if hasattr(kind, "_fields") else kind(children)
    built = kind.__new__(kind)  # A constructor may want other arguments, or check them.
    for key, child in zip(structure.keys, children, strict=True):
        (kind.__setitem__ if isinstance(built, dict) else object.__setattr__)(built, key, child)
    return built
