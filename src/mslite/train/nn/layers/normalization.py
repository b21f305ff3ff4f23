"""Normalization layers."""

from mslite.train.core.tensor import Parameter, Tensor
from mslite.train.nn.layers.options import Layer, filled
from mslite.train.ops.network import arguments as check
from mslite.train.ops.network.normalization import (
    batch_norm,
    feature_shape,
    group_norm,
    layer_norm,
    rms_norm,
)


class _BatchNorm(Layer):
    _ranks: tuple[int, ...]
    _axes: tuple[str, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        count = self.num_features = check.whole(num_features, "num_features")
        self.eps, self.momentum = (
            check.number(eps, "eps", 0),
            check.number(momentum, "momentum", 0, 1),
        )
        self.weight, self.bias = _scale_and_shift(check.flag(affine, "affine"), count)
        tracks = check.flag(track_running_stats, "track_running_stats")
        self.running_mean = filled(0, count, requires_grad=False) if tracks else None
        self.running_var = filled(1, count, requires_grad=False) if tracks else None

    def construct(self, x: Tensor) -> Tensor:
        given = check.floats(x, type(self).__name__)
        if given.rank not in self._ranks or not check.fits(given.shape[1:2], [self.num_features]):
            axes = () if given.rank == 2 == self._ranks[0] else self._axes
            expected: list[int | str] = ["batch", self.num_features, *axes]
            raise check.mismatch(type(self).__name__, "an input", expected, given)
        uses_batch = self.training or self.running_mean is None
        vectors = self.running_mean, self.running_var, self.weight, self.bias
        return batch_norm(x, *vectors, uses_batch, self.momentum, self.eps)


class BatchNorm1d(_BatchNorm):
    """Normalizes each channel of (batch, channels) or (batch, channels, length).

    Training goes by the batch's statistics, and moves the running ones `momentum` toward them.
    Evaluation goes by the running ones.
    """

    _ranks, _axes = (2, 3), ("length",)


class BatchNorm2d(_BatchNorm):
    """As `BatchNorm1d`, for (batch, channels, height, width)."""

    _ranks, _axes = (4,), ("height", "width")


class LayerNorm(Layer):
    """Normalizes over the last axes, which have `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: check.Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        has_bias: bool = True,
    ) -> None:
        self.normalized_shape, self.eps = (
            feature_shape(normalized_shape),
            check.number(eps, "eps", 0),
        )
        is_affine = check.flag(elementwise_affine, "elementwise_affine")
        self.weight, bias = _scale_and_shift(is_affine, *self.normalized_shape)
        self.bias = bias if check.flag(has_bias, "has_bias") else None

    def construct(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Layer):
    """Divides by the root mean square of the last axes. `eps` defaults to the type's precision."""

    def __init__(
        self,
        normalized_shape: check.Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
    ) -> None:
        self.normalized_shape = feature_shape(normalized_shape)
        self.eps = None if eps is None else check.number(eps, "eps", 0)
        is_affine = check.flag(elementwise_affine, "elementwise_affine")
        self.weight, _ = _scale_and_shift(is_affine, *self.normalized_shape)

    def construct(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Layer):
    """Normalizes each example of (batch, channels, ...) over each group of its channels."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        self.num_groups = check.whole(num_groups, "num_groups")
        self.num_channels = check.whole(num_channels, "num_channels")
        check.require_divisible(num_channels, "num_channels", num_groups, "num_groups")
        self.eps = check.number(eps, "eps", 0)
        self.weight, self.bias = _scale_and_shift(check.flag(affine, "affine"), self.num_channels)

    def construct(self, x: Tensor) -> Tensor:
        given = check.floats(x, "GroupNorm")
        if not check.fits(given.shape[1:2], [self.num_channels]):
            raise check.mismatch(
                "GroupNorm", "an input", ["batch", self.num_channels, "..."], given
            )
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


def _scale_and_shift(is_affine: bool, *shape: int) -> tuple[Parameter | None, Parameter | None]:
    return (filled(1, *shape), filled(0, *shape)) if is_affine else (None, None)
