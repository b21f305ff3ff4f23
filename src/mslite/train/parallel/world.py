"""The ranks of an MPI launch. They exchange plain arrays, and a failure of one reaches all."""

import atexit
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.ir.types import Array
from mslite.train.core import program
from mslite.train.core.context import current
from mslite.train.core.location import UsageError

_LAUNCH_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
_FINE, _FAILED, _ENDED = range(3)


class World:
    """One process alone. Every rank must make the same calls, in the same order."""

    rank = 0
    size = 1

    def sum(self, array: Array) -> Array:
        """May overwrite `array`."""
        return array

    def share(self, arrays: Sequence[Array], root: int = 0) -> list[Array]:
        """The arrays of rank `root`. The other ranks give any of the same types and shapes."""
        return list(arrays)

    def share_text(self, text: str, root: int = 0) -> str:
        return text

    def meet(self) -> None:
        """Wait for the other ranks, and raise the error of one that has failed."""

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """If one rank leaves this block with an error, the others do too."""
        yield


class _Launch(World):
    """Each exchange starts with a roll call, which a failed rank answers in place of its data."""

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._ranks = mpi, mpi.COMM_WORLD.Dup()
        self.rank, self.size = self._ranks.rank, self._ranks.size
        self._ended: str | None = None
        self._known_to_all: BaseException | None = None
        self._divide_cores()
        atexit.register(self._leave)

    def sum(self, array: Array) -> Array:
        self.meet()
        self._ranks.Allreduce(self._mpi.IN_PLACE, array)
        return array

    def share(self, arrays: Sequence[Array], root: int = 0) -> list[Array]:
        self.meet()
        shared = [
            np.asarray(x, order="C") if self.rank == root else np.empty(x.shape, x.dtype)
            for x in arrays
        ]
        for x in shared:
            self._ranks.Bcast(x.reshape(-1).view(np.uint8), root)
        return shared

    def share_text(self, text: str, root: int = 0) -> str:
        self.meet()
        return self._send_text(text, root)

    def meet(self) -> None:
        if current().is_tracing:
            raise UsageError(
                "ranks cannot exchange anything inside jit",
                "return the gradients from the jitted function, and do the rest outside it",
            )
        if error := self._call_roll(_FINE):
            self._known_to_all = error
            raise error

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        try:
            yield
            self.meet()
        except BaseException as error:
            if error is not self._known_to_all:
                self._known_to_all = error
                self._call_roll(_FAILED, str(error) if isinstance(error, Error) else repr(error))
            raise

    def _call_roll(self, state: int, message: str = "") -> Error | None:
        if not self._ended:
            states = np.empty(self.size, np.int8)
            self._ranks.Allgather(np.array([state], np.int8), states)
            worst = int(states.argmax())
            if states[worst] == _FINE:
                return None
            if states[worst] != _ENDED:
                return Error(f"on rank {worst}: {self._send_text(message, worst)}")
            self._ended = f"rank {worst} has ended, and rank {self.rank} still needs it"
        return Error(self._ended, "see its error, if any; else make the same calls on every rank")

    def _send_text(self, text: str, root: int) -> str:
        encoded = text.encode(errors="replace")
        length = np.array([len(encoded)])
        self._ranks.Bcast(length, root)
        buffer = bytearray(encoded if self.rank == root else int(length[0]))
        self._ranks.Bcast(buffer, root)
        return buffer.decode()

    def _leave(self) -> None:
        if not self._mpi.Is_finalized():
            self._call_roll(_ENDED)

    def _divide_cores(self) -> None:
        cores = set(range(os.cpu_count() or 1))
        with suppress(AttributeError):  # Only Linux tells which cores a process may use.
            cores = os.sched_getaffinity(0)
        machine = self._ranks.Split_type(self._mpi.COMM_TYPE_SHARED)
        # A launcher may have given each rank cores of its own already.
        program.share_cores(len(cores), machine.Split(min(cores)).size)


@cache
def world() -> World:
    is_launched = any(name in os.environ for name in _LAUNCH_VARIABLES)
    if not is_launched or os.environ.get("MSLITE_MPI") == "0":
        return World()
    announced = int(os.environ.get("PMI_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE") or 0)
    if announced == 1:
        return World()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise Error(
            f"this is an MPI launch, but mpi4py does not load: {error}",
            "pip install '.[distributed]' mpich in a clone, or set MSLITE_MPI=0 to train alone",
        ) from None
    if MPI.COMM_WORLD.size < announced:
        raise Error(
            f"the launcher started {announced} ranks, but each is alone",
            "use the mpiexec of the MPI library that mpi4py loads",
        )
    return _Launch(MPI) if MPI.COMM_WORLD.size > 1 else World()


@atexit.register
def _report_early_crash() -> None:
    """The other ranks would wait for ever for one that failed before it joined them."""
    if hasattr(sys, "last_value") and not world.cache_info().misses:
        with suppress(Error):
            if isinstance(joined := world(), _Launch):
                joined._leave()
