"""What an interpreter tells of its model."""

from typing import Any, NamedTuple

import numpy as np


class Port(NamedTuple):
    """An input or output. A dynamic size appears as its name, or as "?"."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]


class Memory(NamedTuple):
    """Bytes beside the weights. `can_grow` if some shapes depend on the inputs' values."""

    arena_bytes: int
    total_bytes: int
    can_grow: bool


class Layer(NamedTuple):
    """One layer's totals over every run so far, under its name in the source model."""

    name: str
    op: str
    kernel: str
    seconds: float
    flops: float
