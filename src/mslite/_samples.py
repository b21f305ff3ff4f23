"""Made-up inputs, for checking, sizing and timing a model when the user gives none."""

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
    tried = []
    for batch, other in sizes:
        shapes = [
            [
                size if isinstance(size, int) else batch if axis == 0 and len(shape) > 1 else other
                for axis, size in enumerate(shape)
            ]
            for _, shape in inputs
        ]
        # NumPy limits the other sizes of an empty array too.
        elements = sum(math.prod(size or 1 for size in shape) for shape in shapes)
        if shapes not in tried and elements <= MAX_ELEMENTS:
            tried.append(shapes)
            random = np.random.default_rng(0)
            yield [_array(random, x[0], shape) for x, shape in zip(inputs, shapes, strict=True)]


def _array(random: np.random.Generator, dtype: np.dtype[Any], shape: Sequence[int]) -> NDArray[Any]:
    """Integers are 0 or 1, which suit both indices and masks. The first of each row is 1."""
    if dtype.kind == "f":
        return np.asarray(random.standard_normal(shape), dtype)
    flags = np.asarray(random.random(shape) < 0.75)
    flags[(..., slice(1)) if shape else ...] = True
    return flags.astype(dtype)
