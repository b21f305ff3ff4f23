"""The data given to a model, as batches, and each rank's share of them."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any, TypeAlias

import numpy as np

from mslite.errors import Error
from mslite.ir.types import Array
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike
from mslite.train.data import Dataset, sources, steps
from mslite.train.parallel.exchange import is_true_anywhere
from mslite.train.parallel.world import world

Data: TypeAlias = Dataset | Array | Tensor | Sequence[TensorLike]
Batch: TypeAlias = tuple[Array, ...]

DEFAULT_BATCH_SIZE = 32


class Batches:
    def __init__(self, data: Data, batch_size: int | None, shuffle: bool = False) -> None:
        dataset = data if isinstance(data, Dataset) else Dataset.from_arrays(*_arrays(data))
        if shuffle:
            dataset = dataset.shuffle()
        if is_batched(dataset):
            if batch_size is not None:
                raise UsageError("the dataset is in batches already", "leave batch_size out")
        elif batch_size is not None:
            dataset = dataset.batch(batch_size)
        elif not isinstance(dataset._source, sources.Generated):  # A generator yields batches.
            dataset = dataset.batch(DEFAULT_BATCH_SIZE)
        self.dataset = dataset

    @property
    def steps(self) -> int | None:
        return self._share(0).length

    def all(self) -> Iterator[Batch]:
        batch = None
        with closing(self.dataset.iterate()) as batches:
            for batch in batches:
                yield _checked(batch)
        if batch is None:
            raise _empty()

    def of_this_rank(self, epoch: int, start: int) -> Generator[Batch | None, None, None]:
        """None stands for a step at which only other ranks have a batch."""
        is_empty = start == 0
        with closing(self._share(world().rank).iterate(epoch, start)) as batches:
            while is_true_anywhere((batch := next(batches, None)) is not None):
                is_empty = False
                yield None if batch is None else _checked(batch)
        if is_empty:
            raise _empty()

    def _share(self, rank: int) -> Dataset:
        if world().size == 1:
            return self.dataset
        if any(isinstance(step, steps.Shard) for step in self.dataset._steps):
            raise UsageError("a model shards its data among the ranks itself", "leave shard out")
        return self.dataset.shard(world().size, rank)


def is_batched(data: Data) -> bool:
    return isinstance(data, Dataset) and any(isinstance(x, steps.Batch) for x in data._steps)


def _arrays(data: Any) -> list[Any]:
    arrays = list(data) if isinstance(data, tuple | list) else [data]
    if not isinstance(data, tuple) and not all(hasattr(x, "__array__") for x in arrays):
        raise UsageError(
            f"a {type(data).__name__} like this is no data for a model",
            "give a tuple of arrays, or a Dataset; Dataset.from_generator takes any iterable",
        )
    return [x.numpy() if isinstance(x, Tensor) else x for x in arrays]


def _checked(batch: Batch) -> Batch:
    if not batch or not all(np.ndim(x) and len(x) for x in batch):
        raise UsageError(
            f"arrays of shapes {[x.shape for x in batch]} are not a batch",
            "give batch_size, or end the pipeline with batch(size)",
        )
    return batch


def _empty() -> Error:
    return Error("the data gives no batch", "use a smaller batch, or keep the remainder")
