"""A graph, optimized as a converted model is, and run by the same native runtime."""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any

from mslite.converter.pipeline import optimize
from mslite.errors import Error
from mslite.ir.file.read import read_model
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph
from mslite.ir.transforms.markers import drop_barriers, lower_markers
from mslite.ir.types import Array
from mslite.lite import Interpreter, Model
from mslite.lite._interpreter import MAX_DEFAULT_THREADS
from mslite.lite.devices.opening import open_backend
from mslite.lite.devices.schedule import Resources, Schedule, schedule_on
from mslite.train.core.location import UsageError

# A guard fails by an index, and carries its reason in its name. Only the reason helps.
_GUARD = re.compile(r"Gather '(.*?) \((.*)\)': an index is out of range.*")
_UNEVEN_ROWS = re.compile(r"Loop '.*': the shapes do not match")

_threads: int | None = None
_share: int | None = None


def set_threads(count: int | None) -> None:
    """How many threads training uses. None is the default: the available cores, up to 8."""
    global _threads
    if count is not None and not (isinstance(count, Integral) and 1 <= count <= 256):
        raise UsageError(f"threads must be a whole number from 1 to 256, not {count!r}")
    _threads = count


def share_cores(cores: int, processes: int) -> None:
    """Lower the default number of threads, for processes that train on the same cores."""
    global _share
    _share = min(max(cores // processes, 1), MAX_DEFAULT_THREADS)


class Program:
    def __init__(self, graph: Graph) -> None:
        self._names = list(map(str, range(max(len(graph.inputs), len(graph.outputs)))))
        numbered = replace(
            graph,
            inputs=[replace(p, name=n) for p, n in zip(graph.inputs, self._names, strict=False)],
            outputs=[replace(p, name=n) for p, n in zip(graph.outputs, self._names, strict=False)],
        )
        optimized = drop_barriers(optimize(lower_markers(numbered)))
        self.model = Model._adopt(write_model([optimized], {}))
        self._interpreters: dict[int | None, Interpreter] = {}
        self._schedule: Schedule | None = None

    def run(self, arrays: Sequence[Array], threads: int | None = None) -> list[Array]:
        """Keeps its arena and its threads for the next call."""
        threads = threads or _threads or _share
        if (interpreter := self._interpreters.get(threads)) is None:
            interpreter = Interpreter(self.model, threads)
            self._interpreters = {threads: interpreter}
        return self._run_in(interpreter, arrays)

    def run_and_release(self, arrays: Sequence[Array]) -> list[Array]:
        with Interpreter(self.model, _threads or _share) as interpreter:
            return self._run_in(interpreter, arrays)

    def run_on(self, device: str, arrays: Sequence[Any]) -> list[Any]:
        """Arrays stay on the device from one call to the next."""
        resources, lock = open_device(device)
        with lock:
            if self._schedule is None:
                (graph,), _ = read_model(self.model._content)
                self._schedule = schedule_on(device, graph, resources)
            try:
                return self._schedule(arrays)
            except Error as error:
                raise _usage_error(error) from None

    def _run_in(self, interpreter: Interpreter, arrays: Sequence[Array]) -> list[Array]:
        try:
            return list(interpreter.run(dict(zip(self._names, arrays, strict=False))).values())
        except Error as error:
            raise _usage_error(error) from None


@cache
def open_device(device: str) -> tuple[Resources, threading.Lock]:
    """One back end for all programs, so that each reads the others' results in place."""
    return Resources(open_backend(device), _threads or _share or 1), threading.Lock()


def _usage_error(error: Error) -> UsageError:
    # The runtime's remedy lists the model's inputs, which here are only numbers.
    cause = _GUARD.sub(r"in '\1': \2", str(error).partition("\nTo fix:")[0])
    if _UNEVEN_ROWS.match(cause):
        return UsageError(
            "the examples of a vmap, or the rounds of a loop, give different shapes",
            "keep the shape with where(mask, x, 0), in place of x[mask] or a slice",
        )
    return UsageError(cause.replace(" '':", ":", 1))
