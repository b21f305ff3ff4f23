"""Made-up inputs, for checking, sizing and timing a model when the user gives none."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_ELEMENTS = 1 << 27


def seeded_inputs(
    inputs: Sequence[tuple[np.dtype[Any], Sequence[object]]], sizes: Sequence[tuple[int, int]]
) -> Iterator[list[NDArray[Any]]]:
    """One set of arrays for each (batch, other dynamic sizes) that gives new shapes.

    `inputs` are types and shapes, in which anything but an integer is a dynamic size.
    """
    for shapes in made_up_shapes(inputs, sizes):
        random = np.random.default_rng(0)
        yield [_array(random, x[0], shape) for x, shape in zip(inputs, shapes, strict=True)]


def made_up_shapes(
    inputs: Sequence[tuple[np.dtype[Any], Sequence[object]]], sizes: Sequence[tuple[int, int]]
) -> Iterator[list[list[int]]]:
    tried = []
    # Beside tokens, floats of four axes are likely a cache. An empty one fits any mask.
    has_tokens = any(dtype.kind == "i" and len(shape) == 2 for dtype, shape in inputs)
    for (batch, other), empties in itertools.product(sizes, (False, has_tokens)):
        shapes = [
            _sized(shape, batch, 0 if empties and dtype.kind == "f" and len(shape) == 4 else other)
            for dtype, shape in inputs
        ]
        # NumPy limits the other sizes of an empty array too.
        elements = sum(math.prod(size or 1 for size in shape) for shape in shapes)
        if shapes not in tried and elements <= MAX_ELEMENTS:
            tried.append(shapes)
            yield shapes


def _sized(shape: Sequence[object], batch: int, other: int) -> list[int]:
    return [
        size if isinstance(size, int) else batch if axis == 0 and len(shape) > 1 else other
        for axis, size in enumerate(shape)
    ]


def _array(random: np.random.Generator, dtype: np.dtype[Any], shape: Sequence[int]) -> NDArray[Any]:
    """Bytes are pixels. Other integers are 0 or 1, for indices and masks. Rows start at 1."""
    if dtype.kind == "f":
        return np.asarray(random.standard_normal(shape), dtype)
    if dtype == np.uint8:
        return random.integers(0, 256, shape, np.uint8)
    flags = np.asarray(random.random(shape) < 0.75)
    flags[(..., slice(1)) if shape else ...] = True
    return flags.astype(dtype)
