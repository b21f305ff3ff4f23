"""Joining tensors, and taking them apart."""

import itertools
from collections.abc import Iterable, Sequence

from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.terms import Term, join
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, term, wrap
from mslite.train.ops._arguments import Size, axis_of, listed, size_of, whole
from mslite.train.ops._promotion import promoted

__all__ = [
    "cat", "chunk", "concat", "concatenate", "hstack", "split", "stack", "unbind", "unstack",
    "vstack",
]  # fmt: skip


def concatenate(tensors: Iterable[TensorLike], axis: int | None = 0) -> Tensor:
    parts = _parts(tensors, "concatenate")
    if axis is None:
        parts, axis = [x.reshape(x.size) for x in parts], 0
    axis = axis_of(parts[0], axis)
    _require_alike(parts, "concatenate", axis)
    return wrap(join(parts, axis) if len(parts) > 1 else parts[0])


def stack(tensors: Iterable[TensorLike], axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    parts = _parts(tensors, "stack")
    axis = axis_of(parts[0], axis, added=1)
    _require_alike(parts, "stack", None)
    parts = [x.reshape(*x.shape[:axis], 1, *x.shape[axis:]) for x in parts]
    return wrap(join(parts, axis) if len(parts) > 1 else parts[0])


def hstack(tensors: Iterable[TensorLike]) -> Tensor:
    """Joins along the second axis, or vectors along their only one."""
    parts = [x if x.rank else x.reshape(1) for x in _parts(tensors, "hstack")]
    return concatenate(map(wrap, parts), min(parts[0].rank - 1, 1))


def vstack(tensors: Iterable[TensorLike]) -> Tensor:
    """Joins along the first axis. A vector counts as a row."""
    parts = _parts(tensors, "vstack")
    return concatenate(wrap(x if x.rank > 1 else x.reshape(1, x.size)) for x in parts)


def split(x: TensorLike, indices_or_sections: int | Sequence[Size], axis: int = 0) -> list[Tensor]:
    """Into a number of equal parts, or at a list of places, as NumPy has it."""
    y = term(x)
    axis = axis_of(y, axis)
    size, places = y.shape[axis], listed(indices_or_sections)
    if places and places[0] is indices_or_sections:
        count = _count(places[0])
        if isinstance(size, int) and size % count:
            raise UsageError(
                f"axis {axis} of shape {y.shape} does not split into {count} equal parts",
                "list the places to cut at, or use chunk",
            )
        # The reshape stops a run whose dynamic size does not divide.
        y = y.conform(*y.shape[:axis], size // count * count, *y.shape[axis + 1 :])
        return _cut(y, axis, [size // count * i for i in range(1, count)])
    return _cut(y, axis, [size_of(n, "a place", least=-(2**63)) for n in places])


def chunk(x: TensorLike, chunks: int, axis: int = 0) -> list[Tensor]:
    """Into `chunks` parts or fewer, of which only the last may be smaller, as PyTorch has it."""
    y, count = term(x), _count(chunks)
    axis = axis_of(y, axis)
    size = y.shape[axis]
    step = (size + count - 1) // count
    if isinstance(size, int) and isinstance(step, int) and size:
        count = -(-size // step)
    return _cut(y, axis, [step * i for i in range(1, count)])


def unstack(x: TensorLike, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices along `axis`, without it."""
    y = term(x)
    axis = axis_of(y, axis)
    count = whole(y.shape[axis], "the size of the axis to unstack")
    return tuple(wrap(y.take(y.sizes(i).reshape(), axis)) for i in range(count))


def _parts(tensors: Iterable[TensorLike], function: str) -> list[Term]:
    if not isinstance(tensors, Iterable) or not (parts := list(tensors)):
        raise UsageError(f"{function} takes a list of one or more tensors")
    return promoted(*parts)


def _require_alike(parts: Sequence[Term], function: str, but_along: int | None) -> None:
    first = parts[0].shape
    for shape in (x.shape for x in parts[1:]):
        others = (axis for axis in range(len(first)) if axis != but_along)
        if len(shape) != len(first) or not all(dims.may_equal(first[a], shape[a]) for a in others):
            along = "" if but_along is None else f" along axis {but_along}"
            raise UsageError(f"cannot {function} shapes {first} and {shape}{along}")


def _count(parts: object) -> int:
    if (count := whole(parts, "the number of parts")) < 1:
        raise UsageError(f"cannot cut a tensor into {count} parts")
    return count


def _cut(x: Term, axis: int, places: Sequence[Dim]) -> list[Tensor]:
    edges = itertools.pairwise([0, *places, x.shape[axis]])
    return [wrap(x.slice(axis, start, stop)) for start, stop in edges]


concat = cat = concatenate
unbind = unstack
