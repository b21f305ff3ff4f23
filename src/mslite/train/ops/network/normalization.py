"""Normalization over the batch, over features and over groups of channels."""

from __future__ import annotations

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Parameter, Tensor, TensorLike, wrap
from mslite.train.ops._promotion import widened
from mslite.train.ops.network import arguments as check


def batch_norm(
    x: TensorLike,
    running_mean: TensorLike | None,
    running_var: TensorLike | None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each channel, axis 1, by the running statistics.

    In training it goes by the batch's own, and moves the running ones `momentum` toward them.
    """
    who, given = "batch_norm", check.floats(x, "batch_norm")
    momentum, eps = check.number(momentum, "momentum", 0, 1), check.number(eps, "eps", 0)
    if given.rank < 2:
        raise check.mismatch(who, "an input", ["batch", "channels", "..."], given)
    vectors = {"weights": weight, "a bias": bias, "a mean": running_mean, "a variance": running_var}
    scale, shift, mean, variance = (
        check.optional(vector, given, who, role, given.shape[1]) for role, vector in vectors.items()
    )
    y = given.move(1, given.rank - 1)
    if training:
        y, mean, variance = _centre(y, running_mean, running_var, momentum)
    if mean is None or variance is None:
        raise UsageError("batch_norm needs running_mean and running_var, unless it is training")
    gain = (scale or variance.like(1)) / (variance + eps).apply(ops.Sqrt())
    y = y * gain + ((shift or gain.like(0)) - mean * gain)
    return wrap(y.move(y.rank - 1, 1))


def _centre(
    x: Term, running_mean: TensorLike | None, running_var: TensorLike | None, momentum: float
) -> tuple[Term, Term, Term]:
    """`x` less its mean, and the mean and the variance of that. Channels come last.

    Centring first keeps the variance free of cancellation. The centre counts as a constant, and
    the mean that is left, zero, carries its gradient. That is exact to any order, and the gradient
    then takes two sums over the batch, not three.
    """
    axes, count, channels = range(x.rank - 1), dims.product(x.shape[:-1]), x.shape[-1]
    if count in (0, 1):
        raise UsageError(
            f"in training, batch_norm needs several values for each channel, but got {count}",
            "use larger batches, drop a last batch of one, or call set_train(False)",
        )
    mean = x.mean(*axes).reshape(channels)
    centre = mean.apply(ops.StopGradient())
    centred, rest = x - centre, mean - centre
    variance = (centred * centred).mean(*axes).reshape(channels) - rest * rest
    n = x.sizes(count).cast(x.dtype)
    unbiased = variance.apply(ops.StopGradient()) * (n / (n - 1))
    for running, fresh in (running_mean, centre), (running_var, unbiased):
        if isinstance(running, Parameter):
            running.assign(wrap(check.floats(running, "") * (1 - momentum) + fresh * momentum))
        elif running is not None:
            raise UsageError("in training, the running statistics must be Parameters, or None")
    return centred, rest, variance


def layer_norm(
    x: TensorLike,
    normalized_shape: check.Sizes,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes over the last axes, which have `normalized_shape`."""
    given = check.floats(x, "layer_norm")
    rows, scale, shift = _flattened("layer_norm", given, normalized_shape, weight, bias)
    return wrap(_standardized(rows, eps, scale, shift).reshape(*given.shape))


def _standardized(
    x: Term, eps: float, scale: Term | None = None, shift: Term | None = None
) -> Term:
    """Along the last axis."""
    eps = check.number(eps, "eps", 0)
    if x.dtype != DType.FLOAT64:
        vectors = (vector and widened(vector) for vector in (scale, shift))
        return widened(x).apply(ops.LayerNorm(epsilon=eps), *vectors).cast(x.dtype)
    centred = x - x.mean(x.rank - 1)
    y = centred / ((centred * centred).mean(x.rank - 1) + eps).apply(ops.Sqrt())
    y = y * scale if scale else y
    return y + shift if shift else y


def rms_norm(
    x: TensorLike,
    normalized_shape: check.Sizes,
    weight: TensorLike | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divides by the root mean square of the last axes. `eps` defaults to the type's precision."""
    given = check.floats(x, "rms_norm")
    rows, scale, _ = _flattened("rms_norm", given, normalized_shape, weight, None)
    eps = float(np.finfo(given.dtype.numpy).eps) if eps is None else check.number(eps, "eps", 0)
    rows = widened(rows)
    y = (rows * (1 / ((rows * rows).mean(rows.rank - 1) + eps).apply(ops.Sqrt()))).cast(given.dtype)
    return wrap((y * scale if scale else y).reshape(*given.shape))


def group_norm(
    x: TensorLike,
    num_groups: int,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each example over each of `num_groups` runs of its channels, axis 1."""
    who, given = "group_norm", check.floats(x, "group_norm")
    if given.rank < 2:
        raise check.mismatch(who, "an input", ["batch", "channels", "..."], given)
    (batch, channels, *spatial), groups = given.shape, check.whole(num_groups, "num_groups")
    if isinstance(channels, int):
        check.require_divisible(channels, "the number of channels", groups, "num_groups")
    rows = given.reshape(batch, groups, channels // groups * dims.product(spatial))
    y = _standardized(rows, eps).reshape(*given.shape)
    if scale := check.optional(weight, given, who, "weights", channels):
        y = y * scale.along(1, y.rank)
    if shift := check.optional(bias, given, who, "a bias", channels):
        y = y + shift.along(1, y.rank)
    return wrap(y)


def feature_shape(normalized_shape: check.Sizes) -> tuple[int, ...]:
    rank = len(normalized_shape) if isinstance(normalized_shape, tuple | list) else 1
    return check.sizes(normalized_shape, "normalized_shape", max(rank, 1))


def _flattened(
    who: str,
    x: Term,
    normalized_shape: check.Sizes,
    weight: TensorLike | None,
    bias: TensorLike | None,
) -> tuple[Term, Term | None, Term | None]:
    """The operands, with the normalized axes as one."""
    shape = feature_shape(normalized_shape)
    if not check.fits(x.shape[-len(shape) :], shape):
        raise check.mismatch(who, "an input", ["...", *shape], x)
    scale = check.optional(weight, x, who, "weights", *shape)
    shift = check.optional(bias, x, who, "a bias", *shape)
    size = dims.product(shape)
    rows = x.reshape(*x.shape[: -len(shape)], size)
    return rows, scale and scale.reshape(size), shift and shift.reshape(size)
