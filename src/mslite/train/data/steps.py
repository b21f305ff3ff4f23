"""The steps of a pipeline. Each says what it does to a length, to a table and to a stream."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.ir.types import Array
from mslite.train.data import draws
from mslite.train.data.items import (
    Columns,
    Epoch,
    Item,
    Job,
    Stream,
    Table,
    as_array,
    as_columns,
    stack,
)
from mslite.train.data.sources import failure
from mslite.train.data.transform import Transform

_SHUFFLING, _MAPPING = range(2)


class Step(ABC):
    def length(self, before: int) -> int:
        return before

    @abstractmethod
    def table(self, table: Table, epoch: Epoch) -> Table: ...

    @abstractmethod
    def stream(self, jobs: Stream, epoch: Epoch) -> Stream: ...


def _select(table: Table, positions: Array) -> Table:
    gather = table.gather
    return Table(
        len(positions),
        lambda position: table.item(int(positions[position])),
        None if gather is None else lambda chosen: gather(positions[chosen]),
    )


@dataclass(frozen=True)
class Shuffle(Step):
    buffer_size: int
    seed: int | None
    ordinal: int

    def _generator(self, epoch: Epoch) -> np.random.Generator:
        return np.random.default_rng(epoch.key(self.seed, _SHUFFLING, self.ordinal))

    def table(self, table: Table, epoch: Epoch) -> Table:
        return _select(table, self._generator(epoch).permutation(table.length))

    def stream(self, jobs: Stream, epoch: Epoch) -> Stream:
        random = self._generator(epoch)
        waiting = list(islice(jobs, self.buffer_size))
        for job in jobs:
            place = random.integers(self.buffer_size)
            yield waiting[place]
            waiting[place] = job
        yield from (waiting[place] for place in random.permutation(len(waiting)))


@dataclass(frozen=True)
class Shard(Step):
    count: int
    index: int
    batch_size: int = 0
    """If set, only as many items are dealt as give every shard whole batches of this size."""

    def length(self, before: int) -> int:
        if self.batch_size:
            before -= before % (self.count * self.batch_size)
        return len(range(self.index, before, self.count))

    def table(self, table: Table, epoch: Epoch) -> Table:
        return _select(table, np.arange(self.length(table.length)) * self.count + self.index)

    def stream(self, jobs: Stream, epoch: Epoch) -> Stream:
        while dealt := list(islice(jobs, self.count * (self.batch_size or 1))):
            yield from dealt[self.index :: self.count][: self.length(len(dealt))]


@dataclass(frozen=True)
class Batch(Step):
    size: int
    drop_remainder: bool

    def length(self, before: int) -> int:
        return before // self.size if self.drop_remainder else -(-before // self.size)

    def table(self, table: Table, epoch: Epoch) -> Table:
        def batch(position: int) -> Item:
            start = position * self.size
            stop = min(start + self.size, table.length)
            if table.gather:
                return table.gather(np.arange(start, stop))
            return stack([table.item(place) for place in range(start, stop)], epoch)

        return Table(self.length(table.length), batch)

    def stream(self, jobs: Stream, epoch: Epoch) -> Stream:
        def batch(group: list[Job]) -> Item:
            return stack([job() for job in group], epoch)

        while self.length(len(group := list(islice(jobs, self.size)))):
            yield partial(batch, group)


@dataclass(frozen=True)
class Map(Step):
    function: Callable[..., Any]
    column: int | None
    seed: int | None
    ordinal: int

    def table(self, table: Table, epoch: Epoch) -> Table:
        apply, gather = self._applier(epoch), table.gather
        if gather is None or not isinstance(self.function, Transform):
            return Table(table.length, lambda position: apply(table.item(position)))
        return Table(
            table.length,
            lambda position: apply(table.item(position)),
            lambda positions: apply(gather(positions)),
        )

    def stream(self, jobs: Stream, epoch: Epoch) -> Stream:
        apply = self._applier(epoch)
        return (partial(lambda job: apply(job()), job) for job in jobs)

    def _applier(self, epoch: Epoch) -> Callable[[Item], Item]:
        kind = zlib.crc32(type(self.function).__name__.encode())
        key = epoch.key(self.seed, _MAPPING, kind, self.ordinal).generate_state(1, np.uint64)

        def apply(item: Item) -> Item:
            origin = int(item.origins.flat[0])
            token = draws.current.set(cache(lambda: np.random.default_rng([int(key[0]), origin])))
            try:
                return Item(self._columns(item, key), item.origins)
            except Exception as error:
                batch = "the batch that starts with " if item.origins.ndim else ""
                raise failure(batch + epoch.describe(origin), error) from error
            finally:
                draws.current.reset(token)

        return apply

    def _columns(self, item: Item, key: Array) -> Columns:
        is_transform = isinstance(self.function, Transform)
        if self.column is None and not is_transform:
            return as_columns(self.function(*item.columns))
        columns, place = list(item.columns), self.column or 0
        if place >= len(columns):
            raise Error(f"there is no column {place}, as the item has {len(columns)}")
        if isinstance(self.function, Transform):
            images, origins = columns[place], item.origins
            if images.ndim == origins.ndim + 4:  # The source's samples are batches themselves.
                origins = (origins[..., None] << 32) + np.arange(images.shape[-4])
            numbers = draws.uniform(key, origins, self.function.draws)
            columns[place] = self.function.apply(images, origins.shape, numbers)
        else:
            columns[place] = as_array(self.function(columns[place]))
        return tuple(columns)
