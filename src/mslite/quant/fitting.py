"""One layer's weights as 8-bit integers, and the bias that makes up for what is lost on average."""

from typing import NamedTuple

import numpy as np

from mslite.ir.types import Array
from mslite.quant.layers import Layer
from mslite.quant.ranges import LEAST_SCALE
from mslite.quant.rounding import round_adaptively

FULL, NARROW = 127, 63
# A bias is an int32 of steps of the two scales' product. This leaves room for its correction.
_MAX_BIAS_STEPS = 2.0**28
_FEW_ROWS, _CHANCE_FACTOR = 4, 9


class Rounded(NamedTuple):
    """`integers` is [groups, filters, depth], and `scales` [groups, filters, 1]."""

    integers: Array
    scales: Array

    @property
    def matrix(self) -> Array:
        return np.asarray(self.integers * self.scales)


def round_weights(
    layer: Layer, limit: int = FULL, input_scale: float | None = None, rows: Array | None = None
) -> Rounded:
    """To the nearest, or with `rows` of the inputs, adaptively. A zero stays zero."""
    matrix = layer.matrix
    scales = np.maximum(np.abs(matrix).max(2) / limit, LEAST_SCALE)
    if input_scale and layer.bias and (bias := layer.bias.data) is not None:
        # A dead channel has tiny weights beside an ordinary bias.
        least = np.abs(np.nan_to_num(bias, posinf=0, neginf=0)) / np.float64(input_scale)
        scales = np.maximum(scales, least.reshape(scales.shape) / _MAX_BIAS_STEPS)
    scales = scales.astype(np.float32)[..., None]
    steps = matrix / scales
    if rows is None:
        return Rounded(np.rint(steps).clip(-limit, limit).astype(np.int8), scales)
    highest = np.ascontiguousarray(np.moveaxis((matrix != 0) * np.int8(limit), 2, 0))

    def nearest(wanted: Array, column: int) -> Array:
        return np.asarray(
            np.minimum(np.maximum(np.rint(wanted), -highest[column]), highest[column])
        )

    # The bias takes care of the mean, so the rounding need not.
    centred = rows - np.float32(0.9 * _trust(rows)) * rows.mean(1, keepdims=True)
    return Rounded(
        round_adaptively(steps, centred, nearest, layer.channels).astype(np.int8), scales
    )


def bias_correction(layer: Layer, rounded: Rounded, rows: Array, wanted: Array) -> Array:
    """The mean gap from the quantized network's products of `rows` to the float one's, `wanted`.

    That is NaN where the layer's clip hides it. A channel that is mostly far below a ReLU has large
    gaps there, and closing those made resnet50's error five times as large.
    """
    own = (rows.mean(1, keepdims=True) @ (layer.matrix - rounded.matrix).swapaxes(1, 2)) * _trust(
        rows
    )
    inherited = wanted - rows @ rounded.matrix.swapaxes(1, 2) - own
    count = np.isfinite(inherited).sum(1)
    # A mean of few or scattered gaps is mostly chance.
    mean = np.nansum(inherited, 1) / (count + _FEW_ROWS)
    chance = np.nansum(np.square(inherited - mean[:, None]), 1) / np.maximum(count, 1) ** 2
    share = np.square(mean) / (np.square(mean) + _CHANCE_FACTOR * chance + LEAST_SCALE**2)
    return np.asarray((own[:, 0] + mean * share).ravel(), np.float32)


def _trust(rows: Array) -> float:
    """How much of a mean over these rows is not chance."""
    return float(rows.shape[1] / (rows.shape[1] + _FEW_ROWS))
