"""`x[key]` and `x[key] = value`, by NumPy's rules."""

from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering.indexing import row_major_offsets, true_coordinates
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.dims import Dim, Symbolic
from mslite.ir.terms import Term, join, size_term
from mslite.ir.types import OperandError, broadcast_shapes
from mslite.train.core.context import array_of, current
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, term, wrap
from mslite.train.ops._arguments import is_traced, whole
from mslite.train.ops._promotion import beside
from mslite.train.ops.shapes import spread

_END = 2**62


@dataclass(frozen=True)
class _Key:
    """One entry for each axis of `shape`, in which new axes are added and a mask's are merged.

    An entry is a slice, integers, or a flat mask. If those that are no slices are `separated`,
    their axes come first in the result.
    """

    shape: list[Dim]
    entries: list[slice | Term]
    separated: bool


def get_item(x: Tensor, key: Any) -> Tensor:
    y = term(x)
    parsed = _parse(y, key)
    return wrap(_select(y.reshape(*parsed.shape), parsed.entries, parsed.separated))


def set_item(x: Tensor, key: Any, value: TensorLike) -> None:
    y = term(x)
    parsed, new = _parse(y, key), beside(y, value)
    shape, entries = parsed.shape, list(parsed.entries)
    # The axes at the end that are taken whole make up the rows that are written.
    while entries and _is_whole(entries[-1]):
        entries.pop()
    leading, row = shape[: len(entries)], shape[len(entries) :]
    chosen = [(axis, entry) for axis, entry in enumerate(entries) if not _is_whole(entry)]
    if not chosen:
        result = _fitted(new, tuple(shape))
    elif len(chosen) == 1 and _is_mask(mask := chosen[0][1]) and new.rank <= len(row):
        # Every chosen row gets the same, so no shape need depend on the mask.
        flags = mask.along(chosen[0][0], len(shape))
        same = new if new.rank == 0 else _fitted(new, tuple(row))
        result = same.where(flags, y.reshape(*shape))
    else:
        count = dims.product(leading)
        places = _select(y.positions(count).reshape(*leading), entries, parsed.separated)
        rows = _fitted(new, (*places.shape, *row)).reshape(places.size, *row)
        result = y.reshape(count, *row).apply(ops.Scatter(), places.reshape(places.size), rows)
    current().write(x, result.conform(*y.shape).value)


def indices_into(x: Term, axis: int, indices: Any) -> Term:
    """Integers that Gather takes. Known ones are checked now, and the rest at run time."""
    return _checked(_as_index(indices), x.shape[axis], axis, x)


def _as_index(item: Any) -> Term:
    if isinstance(item, list | tuple | range) and not len(item):
        item = np.zeros(0, np.int64)
    if not isinstance(
        item, Tensor | Symbolic | int | np.generic | np.ndarray | list | tuple | range
    ):
        raise UsageError(
            f"{item!r} is not an index", "use integers, slices, None, ..., or a boolean mask"
        )
    return term(item)


def _checked(indices: Term, size: Dim, axis: int, x: Term) -> Term:
    if not indices.dtype.is_integer:
        raise UsageError(f"indices must be integers, not {indices.dtype}", "cast them to int64")
    known = array_of(indices.value)
    if isinstance(size, int) and known is not None and known.size:
        for index in int(known.min()), int(known.max()):
            if not -size <= index < size:
                raise UsageError(
                    f"index {index} is out of range for axis {axis} of shape {x.shape}"
                )
    return indices if indices.dtype == DType.INT32 else indices.cast(DType.INT64)


def _parse(x: Term, key: Any) -> _Key:
    items = [
        item if item is None or item is ... or isinstance(item, slice) else _as_index(item)
        for item in (key if isinstance(key, tuple) else (key,))
    ]
    used = sum(i.rank if _is_mask(i) else 1 for i in items if i is not None and i is not ...)
    ellipses = sum(item is ... for item in items)
    if ellipses > 1:
        raise UsageError("an index can have only one ellipsis")
    if used > x.rank:
        raise UsageError(f"{used} indices are too many for a tensor of shape {x.shape}")
    shape: list[Dim] = []
    entries: list[slice | Term] = []
    axis = 0
    for item in items if ellipses else [*items, ...]:
        if item is None:
            shape.append(1)
            entries.append(slice(None))
            continue
        count = x.rank - used if item is ... else item.rank if _is_mask(item) else 1
        sizes = x.shape[axis : axis + count]
        if not isinstance(item, Term):
            entries += [item] if isinstance(item, slice) else [slice(None)] * count
        elif not _is_mask(item):
            entries.append(_checked(item, sizes[0], axis, x))
        elif all(map(dims.may_equal, item.shape, sizes)):
            entries.append(item.conform(dims.product(sizes)))
            sizes = (dims.product(sizes),)
        else:
            raise UsageError(f"a mask of shape {item.shape} does not fit {x.shape} at axis {axis}")
        shape += sizes
        axis += count
    places = [place for place, item in enumerate(items) if isinstance(item, Term)]
    return _Key(shape, entries, bool(places) and places[-1] - places[0] >= len(places))


def _select(x: Term, entries: list[slice | Term], separated: bool) -> Term:
    # Single indices go first: they leave the least for the rest to copy.
    for axis, entry in reversed(list(enumerate(entries))):
        if isinstance(entry, Term) and entry.rank == 0:
            x = x.take(entry, axis)
    entries = [entry for entry in entries if isinstance(entry, slice) or entry.rank]
    x = _sliced(
        x, {a: e for a, e in enumerate(entries) if isinstance(e, slice) and not _is_whole(e)}
    )
    arrays = {
        a: _places(e) if _is_mask(e) else e for a, e in enumerate(entries) if isinstance(e, Term)
    }
    if not arrays:
        return x
    first, others = 0 if separated else min(arrays), [a for a in range(x.rank) if a not in arrays]
    x = x.transpose(*others[:first], *arrays, *others[first:])
    if len(arrays) == 1:
        return x.take(arrays[min(arrays)], first)
    try:
        broadcast_shapes(*(array.shape for array in arrays.values()))
    except OperandError:
        shapes = " and ".join(str(array.shape) for array in arrays.values())
        raise UsageError(f"indices of shapes {shapes} do not broadcast") from None
    sizes, rest = x.shape[first : first + len(arrays)], x.shape[first + len(arrays) :]
    offsets = row_major_offsets(x.build, sizes, [array.value for array in arrays.values()])
    return x.reshape(*x.shape[:first], dims.product(sizes), *rest).take(
        Term(x.build, offsets), first
    )


def _sliced(x: Term, slices: dict[int, slice]) -> Term:
    if not slices:
        return x
    bounds = [_bounds(x, x.shape[axis], entry) for axis, entry in slices.items()]
    vectors = [
        join([_vector(x, n) for n in column], 0)
        if any(isinstance(n, Term) for n in column)
        else x.sizes(*column)
        for column in zip(*bounds, strict=True)
    ]
    y = x.apply(ops.Slice(axes=tuple(slices)), *vectors)
    # Inference does not see that reversing a dynamic axis keeps its size.
    reversed_axes = [
        axis for axis, own in zip(slices, bounds, strict=True) if own == (-1, -_END, -1)
    ]
    return y.conform(*(x.shape[a] if a in reversed_axes else n for a, n in enumerate(y.shape)))


def _bounds(x: Term, size: Dim, entry: slice) -> tuple[Any, Any, Any]:
    start, stop = _bound(entry.start), _bound(entry.stop)
    step = 1 if entry.step is None else _clamped(whole(entry.step, "a slice's step"))
    if step == 0:
        raise UsageError("a slice's step cannot be 0")
    if step > 0:
        return 0 if start is None else start, _END if stop is None else stop, step
    stop = -_END if stop is None else stop
    if start is None:
        return -1, stop, step
    # From before the first element NumPy takes nothing, where Slice would start at the first.
    if isinstance(start, int) and start >= 0:
        return start, stop, step
    if isinstance(start, int) and isinstance(size, int):
        return start, _END if start < -size else stop, step
    is_before = _vector(x, start) + _vector(x, size) < 0
    return start, _vector(x, _END).where(is_before, _vector(x, stop)), step


def _bound(given: Any) -> Any:
    if given is None or isinstance(given, Symbolic):
        return given
    if is_traced(given) and given.size == 1 and given.dtype.kind in "iu":
        return term(given)
    return _clamped(whole(given, "a slice's bound"))


def _clamped(n: int) -> int:
    return max(-_END, min(n, _END))


def _vector(x: Term, bound: Dim | Term) -> Term:
    return size_term(x.build, bound.value if isinstance(bound, Term) else bound)


def _places(mask: Term) -> Term:
    found = Term(mask.build, true_coordinates(mask.build, mask.value))
    return found.reshape(found.shape[1])


def _fitted(value: Term, shape: tuple[Dim, ...]) -> Term:
    extra = max(value.rank - len(shape), 0)
    if all(size == 1 for size in value.shape[:extra]):
        value = value.reshape(*value.shape[extra:])
    return spread(value, shape)


def _is_mask(item: object) -> TypeGuard[Term]:
    return isinstance(item, Term) and item.dtype == DType.BOOL


def _is_whole(entry: slice | Term) -> bool:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None
