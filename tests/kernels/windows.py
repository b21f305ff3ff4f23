"""Sliding windows, for convolution and pooling."""

import numpy as np

from mslite.ir.operators import Padding


def window(rank, strides=1, dilations=1, pads=0, **others):
    """A window's attributes. One number stands for every axis."""

    def each(value, count):
        return value if isinstance(value, tuple) else (value,) * count

    lists = {"strides": each(strides, rank), "dilations": each(dilations, rank)}
    return lists | {"pads": each(pads, 2 * rank)} | others


def random_windows(rank, count):
    """Input sizes, window cells and attributes. Some windows lie wholly in the padding."""
    random = np.random.default_rng(rank)

    def draw(low, high, length=rank):
        return tuple(random.integers(low, high + 1, length).tolist())

    for _ in range(count):
        cells, dilations, pads = draw(1, 5 - rank), draw(1, 2), draw(0, 3, 2 * rank)
        padding = Padding(random.choice([0, 0, 1, 2]))
        sizes = np.array(draw(1, 12 // rank))
        if padding == Padding.EXPLICIT:
            span = (np.array(cells) - 1) * dilations + 1
            sizes = np.maximum(sizes, span - pads[:rank] - pads[rank:])
        else:
            pads = 0
        yield sizes.tolist(), cells, window(rank, draw(1, 3), dilations, pads, padding=padding)
