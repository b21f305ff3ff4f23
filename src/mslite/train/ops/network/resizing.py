"""Resizing images, with channels first."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from mslite._dtypes import DType
from mslite.converter.lowering.resize import Coordinates, Interpolation, Resampling, Stretch, resize
from mslite.ir.dims import Dim, Symbolic
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, wrap
from mslite.train.ops.network import arguments as check
from mslite.train.ops.network.images import AXIS_NAMES, Images

Scales = float | Sequence[float]

_MODES = {
    "nearest": Interpolation.NEAREST,
    "linear": Interpolation.LINEAR,
    "bilinear": Interpolation.LINEAR,
    "bicubic": Interpolation.CUBIC,
}


def interpolate(
    x: TensorLike,
    size: check.Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The axes after batch and channels, resized to `size` or by `scale_factor`."""
    return Resizing(size, scale_factor, mode, align_corners)(x)


@dataclass(frozen=True)
class Resizing:
    size: Any
    scale_factor: Any
    mode: str
    align_corners: bool | None

    def __post_init__(self) -> None:
        if (self.size is None) == (self.scale_factor is None):
            raise UsageError("give either size or scale_factor")
        check.choice(self.mode, "mode", _MODES)
        if check.flag(self.align_corners or False, "align_corners") and self.mode == "nearest":
            raise UsageError("align_corners is for the modes that interpolate, not 'nearest'")
        given = self.scale_factor if self.size is None else self.size
        for n in given if isinstance(given, tuple | list) else [given]:
            if self.size is None:
                check.number(n, "scale_factor", 1e-6, 1e6)
            elif not isinstance(n, Symbolic):
                check.whole(n, "size")

    def __call__(self, x: TensorLike) -> Tensor:
        given = check.floats(x, "interpolate")
        if (rank := given.rank - 2) not in AXIS_NAMES:
            raise check.mismatch("interpolate", "an input", ["batch", "channels", "..."], given)
        images = Images.of(wrap(given), "interpolate", rank)
        if self.size is None:
            factors = check.each_axis(self.scale_factor, "scale_factor", rank)
            if self.mode == "nearest" and all(factor % 1 == 0 for factor in factors):
                return images.restore(_repeated(images.pixels, list(map(int, factors))))
            stretches = [
                _scaled(given, *pair) for pair in zip(images.spatial, factors, strict=True)
            ]
        else:
            lengths = check.each_axis(self.size, "size", rank)
            stretches = [Stretch(n if isinstance(n, Symbolic) else int(n)) for n in lengths]
        coordinates = Coordinates.ALIGN_CORNERS if self.align_corners else Coordinates.HALF_PIXEL
        how = Resampling(
            _MODES[self.mode], Coordinates.ASYMMETRIC if self.mode == "nearest" else coordinates
        )
        y = resize(given.build, images.pixels.value, dict(enumerate(stretches, 1)), how)
        return images.restore(Term(given.build, y))


def _repeated(x: Term, times: Sequence[int]) -> Term:
    """One copy, whose gradient is a sum. Gathers would take a pass for each axis, and scatters."""
    batch, *spatial, channels = x.shape
    pairs = list(zip(spatial, times, strict=True))
    y = x.reshape(batch, *(n for size in spatial for n in (size, 1)), channels)
    y = y.expand(batch, *(n for pair in pairs for n in pair), channels)
    return y.reshape(batch, *(size * n for size, n in pairs), channels)


def _scaled(x: Term, size: Dim, factor: float) -> Stretch:
    new, old = Fraction(float(factor)).limit_denominator(1 << 20).as_integer_ratio()
    if (length := size * new // old) == 0:
        raise UsageError(f"scale_factor {factor} leaves nothing of a size of {size}")
    ratio = x.sizes(new).cast(DType.FLOAT64), x.sizes(old).cast(DType.FLOAT64)
    return Stretch(length, None if old == 1 else ratio)
