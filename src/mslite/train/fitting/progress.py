"""Shows training on standard error: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

# A log of long epochs still shows signs of life.
_SECONDS_PER_LINE = 60


class Progress:
    def __init__(self, epochs: int, steps_per_epoch: int | None, is_shown: bool) -> None:
        self._epochs, self._steps, self._is_shown = epochs, steps_per_epoch, is_shown
        self._console = Console(stderr=True)
        self._bar: progress.Progress | None = None
        self._title, self._started, self._last_line = "", 0.0, 0.0

    def say(self, line: str) -> None:
        if self._is_shown:
            print(line, file=sys.stderr, flush=True)

    @contextmanager
    def epoch(self, number: int, steps_done: int) -> Iterator[None]:
        self._title = f"Epoch {number}/{self._epochs}"
        self._started = self._last_line = time.monotonic()
        if not (self._is_shown and self._console.is_interactive):
            yield
            return
        self._bar = progress.Progress(
            progress.TextColumn(self._title),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._bar.add_task("", total=self._steps, completed=steps_done)
        with self._bar:
            yield

    def show_step(self, steps_done: int, metrics: dict[str, float]) -> None:
        if self._bar:
            task = self._bar.task_ids[0]
            self._bar.update(task, completed=steps_done, description=_text(metrics))
        elif time.monotonic() - self._last_line > _SECONDS_PER_LINE:
            self._last_line = time.monotonic()
            self.say(f"{self._title}  step {steps_done}/{self._steps or '?'}  {_text(metrics)}")

    def show_epoch(self, metrics: dict[str, float]) -> None:
        self.say(f"{self._title}  {_text(metrics)}  {time.monotonic() - self._started:.1f} s")


def _text(metrics: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in metrics.items())
