"""Dense layers, embeddings and dropout."""

from __future__ import annotations

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.core.context import array_of
from mslite.train.core.location import UsageError
from mslite.train.core.randomness import next_key
from mslite.train.core.tensor import Tensor, TensorLike, term, wrap
from mslite.train.ops.network import arguments as check


def dense(x: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """`x @ weight.T + bias`, along the last axis."""
    rows = check.floats(x, "dense")
    matrix = check.weights(weight, rows, "dense", "weights", "out_features", "in_features")
    columns, features = matrix.shape
    if not check.fits(rows.shape[-1:], [features]):
        is_unflattened = rows.rank > 2 and dims.product(rows.shape[1:]) == features
        remedy = f"make the layer with {rows.shape[-1]} input features" if rows.rank else None
        remedy = "flatten the input first, as nn.Flatten() does" if is_unflattened else remedy
        raise check.mismatch("dense", "an input", ["...", features], rows, remedy)
    shift = check.optional(bias, rows, "dense", "a bias", columns)
    if rows.rank == 1:
        return wrap(project(rows.reshape(1, features), matrix, shift).reshape(columns))
    return wrap(project(rows, matrix, shift))


def project(x: Term, weight: Term, bias: Term | None) -> Term:
    return x.apply(ops.MatMul(transpose_b=True), weight, bias)


def embedding(indices: TensorLike, weight: TensorLike, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at `indices`. The one at `padding_idx` gets no gradient."""
    table = check.shaped(check.floats(weight, "embedding"), "embedding", "weights", "rows", "width")
    ids, count = check.integers(indices, "embedding", "indices"), table.shape[0]
    end = ids.sizes(count).reshape().cast(ids.dtype)
    if array_of(ids.value) is None:
        ids = ids.where(ids >= 0, end)  # Gather refuses this, but would count back from the end.
    else:
        rule = f"embedding expects indices from 0 to {count - 1}"
        check.refuse(ids, lambda i: (i < 0).apply(ops.Or(), i >= end), rule)
    y = table.take(ids)
    if padding_idx is None:
        return wrap(y)
    is_padding = ids.equals(padding_row(padding_idx, count)).reshape(*ids.shape, 1)
    return wrap(y.apply(ops.StopGradient()).where(is_padding, y))


def padding_row(padding_idx: int, count: dims.Dim) -> int:
    if not isinstance(count, int) or check.whole(padding_idx, "padding_idx", -count) >= count:
        raise UsageError(f"padding_idx is {padding_idx}, but there are {count} embeddings")
    return int(padding_idx) % count


def dropout(x: TensorLike, p: float = 0.5, training: bool = True) -> Tensor:
    """Zeroes each element with probability `p`, and scales the others by `1 / (1 - p)`."""
    y, p = check.floats(x, "dropout"), check.number(p, "p", 0, 1)
    return wrap(drop(y, p, y.shape, is_image=y.rank == 4) if training else y)


def drop(x: Term, p: float, draws: tuple[dims.Dim, ...], is_image: bool = False) -> Term:
    """Dropout with a mask of shape `draws`, which broadcasts.

    An image's mask is drawn channels-last, so that the transposes around it still cancel.
    """
    if p == 0:
        return x
    shape = (draws[0], *draws[2:], draws[1]) if is_image else draws
    is_kept = x.sizes(*shape).apply(ops.Random(dtype=DType.FLOAT32), term(next_key())) >= p
    return (x * (1 / (1 - p) if p < 1 else 0)).where(is_kept.move(3, 1) if is_image else is_kept, 0)
