"""The same elements in another shape, or with their axes in another order."""

from mslite.ir import dims
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, term, wrap
from mslite.train.ops._arguments import Axes, Sizes, axes_of, axis_of, listed, shape_of

__all__ = [
    "broadcast_to", "expand_dims", "flatten", "moveaxis", "permute", "ravel", "reshape", "squeeze",
    "swapaxes", "transpose", "unsqueeze",
]  # fmt: skip


def reshape(x: TensorLike, shape: Sizes) -> Tensor:
    """One size may be -1: whatever is left."""
    y, sizes = term(x), shape_of(shape, least=-1)
    known, total = dims.product(n for n in sizes if n != -1), y.size
    if -1 not in sizes:
        fits = dims.may_equal(known, total)
    elif isinstance(known, int) and isinstance(total, int):
        fits = known > 0 and total % known == 0
    else:
        fits = known != 0
    if not fits or sizes.count(-1) > 1:
        raise UsageError(f"cannot reshape a tensor of shape {y.shape} to {sizes}")
    return wrap(y.conform(*sizes))


def flatten(x: TensorLike, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merges the axes from `start_dim` to `end_dim`, both included."""
    y = term(x)
    y = y if y.rank else y.reshape(1)
    start, stop = axis_of(y, start_dim), axis_of(y, end_dim) + 1
    if start >= stop:
        raise UsageError(f"start_dim {start_dim} lies after end_dim {end_dim} in shape {y.shape}")
    return wrap(y.reshape(*y.shape[:start], dims.product(y.shape[start:stop]), *y.shape[stop:]))


def ravel(x: TensorLike) -> Tensor:
    return flatten(x)


def squeeze(x: TensorLike, axis: Axes = None) -> Tensor:
    """Drops these axes of size one, or all that have it. A dynamic axis goes only if named."""
    y = term(x)
    axes = [a for a in axes_of(y, axis) if axis is not None or y.shape[a] == 1]
    if not all(dims.may_equal(y.shape[a], 1) for a in axes):
        raise UsageError(f"cannot squeeze axis {axis} of shape {y.shape}: its size is not 1")
    return wrap(y.conform(*(n for a, n in enumerate(y.shape) if a not in axes)))


def expand_dims(x: TensorLike, axis: Axes) -> Tensor:
    """`axis` says where the new axes of size one lie in the result."""
    y, given = term(x), listed(axis)
    sizes = list(y.shape)
    for added in sorted(axes_of(y, given, len(given))):
        sizes.insert(added, 1)
    return wrap(y.reshape(*sizes))


def transpose(x: TensorLike, axes: Axes = None) -> Tensor:
    """Axis `i` of the result is `axes[i]` of `x`. None reverses them."""
    y = term(x)
    order = range(y.rank)[::-1] if axes is None else axes_of(y, axes)
    if len(order) != y.rank:
        raise UsageError(
            f"the order {axes} does not list every axis of shape {y.shape}",
            "list them all, or exchange two with swapaxes",
        )
    return wrap(y.transpose(*order))


def swapaxes(x: TensorLike, axis1: int, axis2: int) -> Tensor:
    y = term(x)
    a, b, order = axis_of(y, axis1), axis_of(y, axis2), list(range(y.rank))
    order[a], order[b] = b, a
    return wrap(y.transpose(*order))


def moveaxis(x: TensorLike, source: Axes, destination: Axes) -> Tensor:
    y = term(x)
    sources, targets = axes_of(y, listed(source)), axes_of(y, listed(destination))
    if len(sources) != len(targets):
        raise UsageError(f"moveaxis has {len(sources)} sources for {len(targets)} destinations")
    order = [axis for axis in range(y.rank) if axis not in sources]
    for target, axis in sorted(zip(targets, sources, strict=True)):
        order.insert(target, axis)
    return wrap(y.transpose(*order))


def broadcast_to(x: TensorLike, shape: Sizes) -> Tensor:
    """A size of -1 keeps the size that `x` has there."""
    y, sizes = term(x), list(shape_of(shape, least=-1))
    for axis in range(-min(y.rank, len(sizes)), 0):
        sizes[axis] = y.shape[axis] if sizes[axis] == -1 else sizes[axis]
    return wrap(spread(y, tuple(sizes)))


def spread(x: Term, shape: tuple[dims.Dim, ...]) -> Term:
    """Broadcasting in one direction only."""
    pairs = zip(x.shape[::-1], shape[::-1], strict=False)
    if (
        x.rank > len(shape)
        or -1 in shape
        or any(a != 1 and not dims.may_equal(a, b) for a, b in pairs)
    ):
        raise UsageError(f"cannot broadcast shape {x.shape} to {shape}")
    return x.expand(*shape).conform(*shape)


unsqueeze, permute = expand_dims, transpose
