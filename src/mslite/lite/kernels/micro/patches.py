"""Copies what a convolution's window sees at one position."""

from typing import Annotated

from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import Bytes, Struct, local
from mslite.lite.kernels.micro.registers import (
    Int32,
    clipped,
    i32,
    load_word,
    quotient,
    store_word,
)
from mslite.lite.kernels.scalar.window import Axis, Geometry, input_index


class Patches(Struct):
    """The input's pixels lie `pitch` bytes apart, and a patch takes `length` bytes of each."""

    geometry: Annotated[Geometry, 1]
    pitch: int
    length: int
    filler: int
    """A word of padding."""


new_patches = local(Patches)


@inline
def is_pointwise(geometry: Geometry) -> bool:
    return geometry.cells == 1 and keeps_pixels(geometry)


@inline
def _keeps_pixels(axis: Axis) -> bool:
    return axis.stride == 1 and axis.positions == axis.size


@routine
def keeps_pixels(geometry: Geometry) -> bool:
    """Whether the output has a pixel for each of the input's."""
    fits = _keeps_pixels(geometry.depth) and _keeps_pixels(geometry.height)
    return fits and _keeps_pixels(geometry.width)


@inline
def _copy(target: Bytes, source: Bytes, count: Int32) -> None:
    """A small C library's memcpy goes byte by byte."""
    while count >= i32(4):
        store_word(target, load_word(source))
        target, source, count = target + 4, source + 4, i32(count - 4)
    for at in range(count):
        target[at] = source[at]


@inline
def _fill(target: Bytes, word: Int32, count: Int32) -> None:
    for at in range(i32(0), count, i32(4)):
        store_word(target + at, word)


@inline
def _is_inside(axis: Axis, index: Int32) -> bool:
    return i32(0) <= index < i32(axis.size)


@routine
def read_patch(patches: Patches, x: Bytes, pixel: Int32, target: Bytes) -> None:
    """It may write three bytes more."""
    depth, height, width = patches.geometry.depth, patches.geometry.height, patches.geometry.width
    line = quotient(pixel, width.positions)
    plane = quotient(line, height.positions)
    image = quotient(plane, depth.positions)
    pitch, length, cells = i32(patches.pitch), i32(patches.length), i32(width.cells)
    # Neighbouring cells are copied together.
    span = cells if i32(width.dilation) == 1 and length == pitch else i32(1)
    for i in range(i32(depth.cells)):
        z = i32(input_index(depth, plane - image * depth.positions, i))
        for j in range(i32(height.cells)):
            y = i32(input_index(height, line - plane * height.positions, j))
            size = i32(width.size if _is_inside(depth, z) and _is_inside(height, y) else 0)
            row, k = i32(((image * depth.size + z) * height.size + y) * size), i32(0)
            while k < cells:
                start = i32(input_index(width, pixel - line * width.positions, k))
                first = clipped(-start, 0, span)
                count = i32(clipped(size - start, first, span) - first)
                if count < span:
                    _fill(target, patches.filler, span * length)
                _copy(target + first * length, x + (row + start + first) * pitch, count * length)
                target, k = target + span * length, i32(k + span)
