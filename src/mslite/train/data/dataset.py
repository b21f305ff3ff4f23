"""A dataset: a source and the steps after it."""

import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from mslite._files import PathLike
from mslite._text import read_labels
from mslite.train.core.location import UsageError
from mslite.train.core.options import whole
from mslite.train.core.randomness import get_seed
from mslite.train.data.items import Columns, Epoch, Stream, Table, as_columns
from mslite.train.data.prefetch import prefetched
from mslite.train.data.sources import Arrays, Files, Generated, Source
from mslite.train.data.steps import Batch, Map, Shard, Shuffle, Step


class Dataset:
    """Samples or batches, each a tuple of NumPy arrays. Every step returns a new dataset."""

    def __init__(
        self, source: Source, steps: Sequence[Step] = (), ahead: tuple[int, int] | None = None
    ) -> None:
        if not isinstance(source, Source):
            raise UsageError("make a Dataset with from_arrays, from_folder or from_generator")
        self._source, self._steps, self._ahead = source, tuple(steps), ahead
        self._passes = itertools.count()

    @staticmethod
    def from_arrays(*arrays: ArrayLike) -> "Dataset":
        """One row of each array is a sample. The arrays are not copied."""
        if len(arrays) == 1 and isinstance(arrays[0], tuple):
            return Dataset(Arrays(as_columns(arrays[0])))
        return Dataset(Arrays(as_columns(arrays)))

    @staticmethod
    def from_folder(
        path: PathLike,
        *,
        classes: Sequence[str] | PathLike | None = None,
        sample_rate: int | None = None,
    ) -> "Dataset":
        """(image, label) from class folders or a `labels.csv`, and (image,) from just files.

        Sounds, text and arrays are read too. `classes`, a list or its file, numbers the labels.
        """
        if isinstance(classes, str | os.PathLike):
            classes = read_labels(classes)
        rate = None if sample_rate is None else whole(sample_rate, "sample_rate")
        return Dataset(Files(path, classes, rate))

    @staticmethod
    def from_generator(
        generate: Callable[[], Iterable[Any]] | Iterable[Any], *, length: int | None = None
    ) -> "Dataset":
        """`generate()` is called for each epoch. With `length`, that many samples are taken."""
        if isinstance(generate, Iterator | Mapping) or not (
            callable(generate) or isinstance(generate, Iterable)
        ):
            raise UsageError(
                f"a {type(generate).__name__} cannot give its samples again for each epoch",
                "pass the generator function itself, without calling it",
            )
        length = None if length is None else whole(length, "length")
        return Dataset(Generated(generate if callable(generate) else generate.__iter__, length))

    def map(
        self,
        *functions: Callable[..., Any] | Sequence[Callable[..., Any]],
        column: int | None = None,
        seed: int | None = None,
    ) -> "Dataset":
        """Apply functions in turn, each as `function(*item)`, or else to one `column`.

        An image transform takes column 0 unless told otherwise.
        """
        column = None if column is None else whole(column, "column", 0)
        steps = list(self._steps)
        for given in functions:
            for function in given if isinstance(given, list | tuple) else [given]:
                if not callable(function) or isinstance(function, type):
                    raise UsageError(f"map takes functions and transforms, not {function!r}")
                earlier = [step for step in steps if isinstance(step, Map)]
                if seed is not None:  # So that an image and its mask draw the same numbers.
                    earlier = [x for x in earlier if type(x.function) is type(function)]
                    earlier = [x for x in earlier if (x.column or 0) == (column or 0)]
                steps.append(Map(function, column, _seed(seed), len(earlier)))
        return self._with(steps)

    def shuffle(self, buffer_size: int = 1024, *, seed: int | None = None) -> "Dataset":
        """A new order each epoch. Only a generator needs the buffer; the rest are mixed whole."""
        ordinal = sum(isinstance(step, Shuffle) for step in self._steps)
        step = Shuffle(whole(buffer_size, "buffer_size"), _seed(seed), ordinal)
        return self._with([*self._steps, step])

    def batch(self, size: int, *, drop_remainder: bool = False) -> "Dataset":
        steps, size = list(self._steps), whole(size, "a batch's size")
        place = self._last_except(Map, Shuffle)
        if drop_remainder and place >= 0 and isinstance(shard := steps[place], Shard):
            steps[place] = Shard(shard.count, shard.index, size)
        return self._with([*steps, Batch(size, drop_remainder)])

    def shard(self, count: int, index: int) -> "Dataset":
        """Every `count`th sample from `index` on. After `batch`, it is as if it came just before.

        The shards' batches at one step are together the unsharded batch of `count` times the size.
        No sample is repeated or lost, so a later shard may have one batch fewer than shard 0,
        except with `drop_remainder`.
        """
        count, index = whole(count, "the count of shards"), whole(index, "a shard's index", 0)
        if index >= count:
            raise UsageError(f"{count} shards are numbered from 0 to {count - 1}, not {index}")
        steps, place = list(self._steps), self._last_except(Map)
        if place >= 0 and isinstance(batch := steps[place], Batch):
            steps.insert(place, Shard(count, index, batch.size if batch.drop_remainder else 0))
        else:
            steps.append(Shard(count, index))
        return self._with(steps)

    def prefetch(self, size: int = 2, *, workers: int = 1) -> "Dataset":
        """Keep `size` of the final items ready. It changes no value and no order."""
        return Dataset(self._source, self._steps, (whole(size, "size"), whole(workers, "workers")))

    @property
    def length(self) -> int | None:
        """The items in an epoch, or None if that is not known."""
        length = self._source.length
        for step in self._steps:
            length = None if length is None else step.length(length)
        return length

    @property
    def classes(self) -> list[str] | None:
        """The name of each label, for a folder whose labels have names."""
        return None if self._source.classes is None else list(self._source.classes)

    def checksum(self) -> str | None:
        """SHA-256 of the source's samples and labels, before any step. A generator has none."""
        return self._source.checksum

    def iterate(self, epoch: int = 0, start: int = 0) -> Generator[Columns, None, None]:
        """The items of an epoch from item `start` on, the same each time for one seed."""
        start = whole(start, "start", 0)
        this = Epoch(whole(epoch, "epoch", 0), get_seed(), self._source.describe)
        flow = self._source.open()
        for step in self._steps:
            flow = step.table(flow, this) if isinstance(flow, Table) else step.stream(flow, this)
        if isinstance(flow, Table):
            return self._run(partial(flow.item, place) for place in range(start, flow.length))
        return self._run(itertools.islice(flow, start, None))

    def __iter__(self) -> Iterator[Columns]:
        """Each pass is the next epoch."""
        return self.iterate(next(self._passes))

    def __len__(self) -> int:
        if self.length is None:
            raise TypeError("a generator's length is not known; give from_generator a length")
        return self.length

    def __bool__(self) -> bool:
        return self.length != 0

    def _run(self, jobs: Stream) -> Generator[Columns, None, None]:
        items = prefetched(jobs, *self._ahead) if self._ahead else (job() for job in jobs)
        with closing(items):
            yield from (item.columns for item in items)

    def _with(self, steps: Sequence[Step]) -> "Dataset":
        return Dataset(self._source, steps, self._ahead)

    def _last_except(self, *kinds: type[Step]) -> int:
        places = (i for i, step in enumerate(self._steps) if not isinstance(step, kinds))
        return max(places, default=-1)


def _seed(seed: int | None) -> int | None:
    return None if seed is None else whole(seed, "a seed", 0)
