"""What flows through a pipeline: items, and the two ways that an epoch offers them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from mslite.errors import Error
from mslite.ir.types import Array

Columns: TypeAlias = tuple[Array, ...]


class Item(NamedTuple):
    """A sample or a batch."""

    columns: Columns
    origins: Array
    """Each sample's place in the source, which names it and keys its random numbers."""


Job: TypeAlias = Callable[[], Item]
Stream: TypeAlias = Iterator[Job]
"""Items in turn. Skipping one costs little, since only calling its job decodes and maps it."""


@dataclass(frozen=True)
class Table:
    """Items in any order."""

    length: int
    item: Callable[[int], Item]
    gather: Callable[[Array], Item] | None = None
    """A whole batch at once, where that can be done."""


@dataclass(frozen=True)
class Epoch:
    number: int
    seed: int
    describe: Callable[[int], str]
    """Names the sample with this origin."""

    def key(self, seed: int | None, *purpose: int) -> np.random.SeedSequence:
        seed = self.seed if seed is None else seed
        return np.random.SeedSequence(seed, spawn_key=(self.number, *purpose))


def as_columns(value: object) -> Columns:
    """A tuple is several columns, and anything else is one."""
    return tuple(as_array(x) for x in (value if isinstance(value, tuple) else (value,)))


def as_array(value: object) -> Array:
    """Python's floats become float32. Arrays keep their types."""
    try:
        array = np.asarray(None if isinstance(value, Mapping) else value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype == object:
        raise Error(
            f"a column must be an array, numbers or text, and this {type(value).__name__} is not",
            "give several columns as a tuple, and rows of differing lengths from a generator",
        )
    is_plain = array.dtype == np.float64 and not hasattr(value, "dtype")
    return array.astype(np.float32) if is_plain else array


def stack(items: Sequence[Item], epoch: Epoch) -> Item:
    expected = [column.shape for column in items[0].columns]
    for item in items:
        if (shapes := [column.shape for column in item.columns]) != expected:
            first, other = (epoch.describe(int(x.origins.flat[0])) for x in (items[0], item))
            raise Error(
                f"cannot batch {first}, of shapes {expected}, with {other}, of shapes {shapes}",
                "resize, crop or pad the samples to one shape before `batch`",
            )
    columns = zip(*(item.columns for item in items), strict=True)
    return Item(tuple(map(np.stack, columns)), np.stack([item.origins for item in items]))
