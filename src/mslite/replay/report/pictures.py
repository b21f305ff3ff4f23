"""A sample, or an output, as something small to look at."""

import base64
import io
from typing import NamedTuple

import matplotlib
import numpy as np
from markupsafe import Markup
from PIL import Image

from mslite._display import shortened
from mslite.ir.types import Array
from mslite.replay.report.plots import line_plot
from mslite.samples.sample import Picture, Raw, Sound

_SIDE, _SMALL_SIDE, _FEWEST_PIXELS = 320, 64, 5
_TEXT_LENGTH = 600
_WINDOW_SECONDS, _DECIBELS = 0.025, 80


class View(NamedTuple):
    """An image's data URL with its size before shrinking, or a plot, or a text."""

    caption: str = ""
    image: Markup = Markup()
    width: int = 0
    height: int = 0
    plot: Markup = Markup()
    text: str = ""

    @property
    def is_small(self) -> bool:
        return max(self.width, self.height) <= _SMALL_SIDE


def sample_view(raw: Raw) -> View:
    if isinstance(raw, Picture):
        return _image(
            raw.pixels,
            f"{raw.pixels.shape[1]} \N{MULTIPLICATION SIGN} {raw.pixels.shape[0]} pixels",
        )
    if isinstance(raw, Sound):
        return _image(_spectrogram(raw), f"{len(raw.wave) / raw.rate:.3g} s at {raw.rate} Hz")
    if isinstance(raw, str):
        return View(text=shortened(" ".join(raw.split()), _TEXT_LENGTH))
    if not raw:
        return View("no inputs")
    name = max(raw, key=lambda name: raw[name].size)
    return array_views([raw[name]], [f"{name} {list(raw[name].shape)}"])[0]


def array_views(arrays: list[Array], captions: list[str]) -> list[View]:
    """Pictures on one scale where they look like images, or else lines in one plot."""
    planes = [plane for x in arrays if (plane := _as_plane(x)) is not None]
    if len(planes) < len(arrays):
        return [View(captions[0] if len(arrays) == 1 else "", plot=line_plot(arrays))]
    finite = np.concatenate([x[np.isfinite(x)] for x in planes])
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    levels = (np.nan_to_num(255 * (x - low) / ((high - low) or 1)).clip(0, 255) for x in planes)
    return [_image(x.astype(np.uint8), text) for x, text in zip(levels, captions, strict=True)]


def _as_plane(x: Array) -> Array | None:
    """[height, width] or [height, width, 3], thinned to a few times the size that is shown."""
    x = x.squeeze()
    x = x[0] if x.ndim == 4 and len(x) else x
    if x.ndim == 3 and len(x) in (3, 4) and x.shape[2] not in (3, 4):
        x = np.moveaxis(x, 0, -1)
    is_image = x.ndim == 2 or (x.ndim == 3 and x.shape[2] in (3, 4))
    if not is_image or min(x.shape[:2]) < _FEWEST_PIXELS:
        return None
    step = -(-max(x.shape[:2]) // (3 * _SIDE))
    x = x[::step, ::step].astype(np.float64).clip(-1e300, 1e300)
    return x if x.ndim == 2 else x[..., :3]


def _spectrogram(sound: Sound) -> Array:
    """Time runs to the right, and frequency upwards."""
    size = max(int(_WINDOW_SECONDS * sound.rate), 16)
    wave = np.pad(sound.wave, (0, size - len(sound.wave))) if len(sound.wave) < size else sound.wave
    starts = np.linspace(0, len(wave) - size, _SIDE).astype(int)
    spectra = np.abs(np.fft.rfft(wave[starts[:, None] + np.arange(size)] * np.hanning(size)))
    decibels = 20 * np.log10(np.maximum(spectra / (spectra.max() or 1), 1e-10))
    colours = matplotlib.colormaps["magma"](1 + decibels.T[::-1] / _DECIBELS, bytes=True)
    return np.asarray(Image.fromarray(colours[..., :3]).resize((_SIDE, _SIDE * 5 // 8)))


def _image(pixels: Array, caption: str) -> View:
    image, content = Image.fromarray(pixels), io.BytesIO()
    view = View(caption, Markup(), *image.size)
    image.thumbnail((_SIDE, _SIDE))
    kind = "png" if view.is_small else "jpeg"
    image.save(content, kind, quality=85)
    encoded = base64.b64encode(content.getvalue()).decode()
    return view._replace(image=Markup(f"data:image/{kind};base64,{encoded}"))
