"""An RGB image in the pixel format that an app would hand to a model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def in_format(rgb: NDArray[Any], source: str) -> NDArray[Any]:
    if source.startswith("nv21"):
        return _nv21(rgb, is_video=source != "nv21")
    pixels = rgb[..., ::-1] if source.startswith("bgr") else rgb
    return (
        np.pad(pixels, [(0, 0), (0, 0), (0, 1)], constant_values=255) if "a" in source else pixels
    )


def _nv21(rgb: NDArray[Any], is_video: bool) -> NDArray[Any]:
    """An odd size is made even by repeating the last row or column."""
    rgb = np.pad(rgb, [(0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)], "edge")
    height, width, _ = rgb.shape
    squares = rgb.reshape(height // 2, 2, width // 2, 2, 3).mean((1, 3), np.float32)
    vu = (squares[..., ::2] - (squares @ _LUMA)[..., None]) / (2 - 2 * _LUMA[::2])
    y = rgb @ _LUMA
    if is_video:
        y, vu = 16 + y * (219 / 255), vu * (224 / 255)
    return np.asarray(np.vstack([y, 128 + vu.reshape(-1, width)]).round().clip(0, 255), np.uint8)
