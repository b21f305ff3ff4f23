"""Shows work on many samples, on standard error: a bar on a terminal, and a few lines elsewhere."""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TypeVar

from rich import progress
from rich.console import Console

Item = TypeVar("Item")
_SECONDS_PER_LINE = 5


def tracked(items: Iterable[Item], total: int, title: str) -> Generator[Item, None, None]:
    console = Console(stderr=True)
    if console.is_interactive:
        columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
        with progress.Progress(
            *columns, console=console, transient=True, redirect_stdout=False
        ) as bar:
            yield from bar.track(items, total, description=title)
        return
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last > _SECONDS_PER_LINE:
            last = time.monotonic()
            print(f"{title}: {done} of {total}", file=sys.stderr, flush=True)


@contextmanager
def counting(title: str) -> Iterator[Callable[..., None]]:
    """`tracked`, for work that reports how many of its items are done, and of how many."""
    items: Iterator[int] | None = None

    def report(done: int, total: int, *details: object) -> None:
        nonlocal items
        if items is None:
            next(items := stack.enter_context(closing(tracked(range(total), total, title))))
        next(items, None)

    with ExitStack() as stack:
        yield report
