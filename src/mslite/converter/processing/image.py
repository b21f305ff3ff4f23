"""From a uint8 image of any size to the tensor that a network takes."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mslite._dtypes import DType
from mslite.converter.processing.ports import as_stored, described, filling, level_limits
from mslite.converter.processing.settings import Image
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Port, Value
from mslite.ir.terms import Term
from mslite.ir.types import Shape, TensorType

PIXELS_LAYER = "(image)"
"""The last node of this name gives the normalized [height, width, channels] pixels."""


class Placement(NamedTuple):
    """Pairs of (row, column): the image's size, its size once resized, and the window on that."""

    original: Term
    resized: Term
    corner: Term
    size: Term


def complete_image(given: Image, port: Port) -> tuple[Image, str]:
    """The settings with what the network's input decides, and the layout that its shape shows."""
    natural, (height, width, channels) = _read_shape(given, port)
    color = given.color or ("gray" if channels == 1 else "rgb")
    count = 1 if color == "gray" else 3
    if not dims.may_equal(channels, count):
        raise Error(f"color = '{color}' gives {count} channels, but {described(port)}")
    if max(map(len, (given.mean, given.std, given.fill))) > count or 0 in given.std:
        raise Error(f"mean, std and fill take one number or {count}, and std cannot be zero")
    settings = replace(
        given,
        input=port.name,
        color=color,
        layout=given.layout or natural,
        range=_range(given, port),
        resize_rounding=given.resize_rounding or ("nearest" if given.letterbox else "down"),
        mean=given.mean * (count // len(given.mean)),
        std=given.std * (count // len(given.std)),
    )
    fixed = (height, width) if isinstance(height, int) and isinstance(width, int) else None
    if settings.resize is None and settings.crop is None:
        settings = replace(settings, resize=fixed)
    if settings.letterbox and (settings.crop or settings.resize is None):
        raise Error("a letterbox needs resize = [height, width], and cannot be cropped")
    size = window_size(settings)
    is_exact = settings.letterbox or isinstance(settings.resize, tuple)
    if is_exact and (settings.multiple > 1 or settings.max_side):
        raise Error(
            "multiple and max_side are for a size that follows the image's, but this one is fixed",
            "remove them, or give resize as the short side",
        )
    if size is None and any(isinstance(n, int) for n in (height, width)):
        raise Error(
            f"the image's size would vary, but {described(port)}",
            "add crop, or give resize as [height, width]",
        )
    if size and not all(map(dims.may_equal, size, (height, width))):
        raise Error(f"the image becomes {size[0]} by {size[1]} pixels, but {described(port)}")
    if given.layout and given.layout.index("c") != natural.index("c"):
        warnings.warn(f"layout = '{settings.layout}', but {described(port)}", stacklevel=2)
    return settings, natural


def _range(given: Image, port: Port) -> tuple[float, float]:
    """What black and white become. Unless told otherwise, they span an integer input's type."""
    low, high = map(float, level_limits(port.value.dtype))
    is_plain = not any(given.mean) and set(given.std) == {1}
    if port.grid and is_plain and given.range in (None, (low, high)):
        scale, zero = port.grid
        return (low - zero) * scale, (high - zero) * scale
    if given.range or not (port.value.dtype.is_float or port.grid):
        return given.range or (low, high)
    if max(*given.mean, *given.std) > 2:
        warnings.warn(
            "mean and std apply to pixels in 0..1; if they are for 0..255, add range = [0, 255]",
            stacklevel=2,
        )
    return 0.0, 1.0


def window_size(settings: Image) -> tuple[int, int] | None:
    """The size that the network gets, unless it follows the image's."""
    if settings.crop or settings.letterbox:
        size = settings.crop or settings.resize
        return (size, size) if isinstance(size, int) else size
    return settings.resize if isinstance(settings.resize, tuple) else None


def image_input(build: Builder, settings: Image) -> Value:
    sizes, name = (dims.unknown(), dims.unknown()), settings.input or "image"
    if settings.source.startswith("nv21"):
        return build.input(name, TensorType(DType.UINT8, sizes), ("height*3/2", "width"))
    of = TensorType(DType.UINT8, (*sizes, len(settings.source)))
    return build.input(name, of, ("height", "width", ""))


def normalized(build: Builder, raw: Value, settings: Image, natural: str) -> tuple[Term, Placement]:
    """float32 [height, width, channels], as a network of the `natural` layout will read them."""
    build.source = PIXELS_LAYER
    placement, channels = _place(Term(build, raw), settings), len(settings.mean)
    op = ops.ResizeImage(
        filter=ops.Filter[settings.interpolation.upper()],
        antialias=settings.antialias,
        source=ops.Pixels[settings.source.upper().replace("-", "_")],
        color=ops.Pixels[str(settings.color).upper()],
    )
    fill = build.constant(np.resize(settings.fill, channels), DType.UINT8)
    x = Term(build, build(op, raw, *(pair.value for pair in placement[1:]), fill))
    shape, (low, high) = x.shape, settings.range or (0, 1)
    gain, shift = np.divide(
        [[(high - low) / 255] * channels, low - np.array(settings.mean)], settings.std
    )
    if isinstance(shape[1], int):  # Long rows are much faster than rows of three.
        x = x.reshape(shape[0], shape[1] * channels)
        gain, shift = np.tile(gain, shape[1]), np.tile(shift, shape[1])
    gains, shifts = (Term(build, build.constant(c, DType.FLOAT32)) for c in (gain, shift))
    x = (x.cast(DType.FLOAT32) * gains + shifts).reshape(*shape)
    if settings.layout and settings.layout != natural:
        fed = x.transpose(*_order("nhwc", settings.layout))
        x = fed.reshape(*(shape[axis] for axis in _order("nhwc", natural)))
        x = x.transpose(*_order(natural, "nhwc"))
    return x, placement


def as_network_input(x: Term, natural: str, port: Port) -> Term:
    x.build.source = "(layout)"
    # The barrier keeps the pixels apart from the network, so that a replay can try others on it.
    x = as_stored(x.apply(ops.Barrier()), port).reshape(1, *x.shape)
    x = x.transpose(0, *(1 + axis for axis in _order("nhwc", natural)))
    shapes = {4: x.shape, 3: x.shape[1:], 2: (1, x.size)}
    return filling(x.reshape(*shapes[port.value.rank]), port)


def _place(raw: Term, settings: Image) -> Placement:
    height = raw.shape[0] // 3 * 2 if raw.rank == 2 else raw.shape[0]
    original = raw.sizes(height, raw.shape[1])
    resize, size, old = settings.resize, window_size(settings), original.cast(DType.FLOAT64)
    if size and settings.letterbox:
        exact = old * (raw.sizes(*size).cast(DType.FLOAT64) / old).reduce(ops.Reduction.MIN, 0)
        exact += 1e-6 * (settings.resize_rounding == "down")  # The long side must come out whole.
    elif isinstance(resize, tuple):
        exact = raw.sizes(*resize).cast(DType.FLOAT64)
    else:
        exact = old * resize / old.reduce(ops.Reduction.MIN, 0) if resize else old
    if settings.max_side:
        longest = exact.reduce(ops.Reduction.MAX, 0)
        exact = exact * longest.at_most(settings.max_side) / longest + 1e-6
    steps = exact / settings.multiple
    steps = steps.floor() if settings.resize_rounding == "down" else steps.apply(ops.Round())
    new = steps.at_least(1) * settings.multiple
    resized = new.cast(DType.INT64)
    if size is None or settings.align == "top-left":
        return Placement(original, resized, raw.sizes(0, 0), raw.sizes(*size) if size else resized)
    half = (new - raw.sizes(*size).cast(DType.FLOAT64)) / 2
    cropped = half.floor() if settings.crop_rounding == "down" else half.apply(ops.Round())
    corner = cropped.where(half > 0, half.ceil()).cast(DType.INT64)
    return Placement(original, resized, corner, raw.sizes(*size))


def _read_shape(given: Image, port: Port) -> tuple[str, Shape]:
    """The layout, and (height, width, channels)."""
    shape, size = port.value.shape, window_size(given)
    if port.value.dtype == DType.BOOL or len(shape) not in (2, 3, 4):
        raise Error(f"{described(port)}, which is no image")
    if len(shape) == 2:
        if not size or shape[1] not in (size[0] * size[1], 3 * size[0] * size[1]):
            raise Error(f"{described(port)}", "give resize = [height, width] with that many pixels")
        return given.layout or "nchw", (*size, shape[1] // (size[0] * size[1]))
    fitting = [x for x, at in (("nchw", -3), ("nhwc", -1)) if shape[at] in (1, 3)]
    if len(shape) == 3 and not fitting:  # A batch of grey images.
        return "nchw", (*shape[1:], 1)
    if not (fitting or given.layout):
        raise Error(f"{described(port)}, which has no axis of 1 or 3 channels", "give its layout")
    natural = fitting[0] if len(fitting) == 1 or not given.layout else given.layout
    if given.layout and given.layout.index("c") == natural.index("c"):
        natural = given.layout if shape[-2] not in (shape[-1], shape[-3]) else natural
    return natural, tuple(shape[-3:][axis] for axis in _order(natural, "nhwc"))


def _order(layout: str, new: str) -> list[int]:
    return [layout.index(axis) - 1 for axis in new[1:]]
