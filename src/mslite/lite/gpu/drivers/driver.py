"""What the GPU back end asks of CUDA and of OpenCL. Work is queued, and runs in order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mslite.errors import Error
from mslite.ir.types import Array

Place: TypeAlias = tuple[Any, int]
"""A buffer, and an offset in bytes."""


@dataclass(frozen=True)
class Hardware:
    name: str
    units: int
    """How many groups of threads run side by side, at the least."""
    threads: int
    """The most in a group."""
    local_bytes: int
    has_float64: bool
    tensor_formats: frozenset[str] = frozenset()
    """Of "float16" and "tf32", those that tensor cores take."""
    has_blas: bool = False


class Gemm(NamedTuple):
    """A plain float32 product, [count, rows, depth] by [count, columns, depth], for a library."""

    count: int  # type: ignore[assignment]
    rows: int
    columns: int
    depth: int
    left_steps: tuple[int, int, int]
    """In elements: between matrices, between lines, and along the depth."""
    right_steps: tuple[int, int, int]
    in_float16: bool


class TooManyThreadsError(Exception):
    """A kernel needs so many registers that the device runs it only in smaller groups."""


class Driver(ABC):
    hardware: Hardware

    @abstractmethod
    def active(self) -> AbstractContextManager[None]:
        """Work is done inside this, which turns failures into `mslite.Error`."""

    @abstractmethod
    def build(self, sources: Sequence[tuple[str, str, int]]) -> list[Any]:
        """A kernel for each name, source and group size. The code is cached on disk."""

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """A buffer, which is freed with its last reference."""

    @abstractmethod
    def upload(self, place: Place, array: Array) -> None: ...

    @abstractmethod
    def download(self, place: Place, array: Array) -> None:
        """Waits for the queue."""

    @abstractmethod
    def launch(
        self, kernel: Any, groups: int, threads: int, places: Sequence[Place], numbers: bytes
    ) -> None: ...

    @abstractmethod
    def finish(self) -> None: ...

    def signal(self) -> "Signal":
        return Signal(self)

    def multiply(self, gemm: Gemm, left: Place, right: Place, result: Place) -> None:
        """Only with `has_blas`."""
        raise NotImplementedError

    def identify(self, places: Sequence[Place]) -> Hashable:
        """What work at these places can be replayed under. None if the driver cannot replay."""
        return None

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """A quicker way to queue what `work` would."""
        return work

    def adopt(self, array: Any) -> tuple[Place, Any] | None:
        """Where a caller's array lies, and its view with a shape and a type, if on this device."""
        return None

    def export(self, place: Place, like: Any, copy: bool) -> Any:
        raise NotImplementedError

    def close(self) -> None:
        return


class Signal:
    """An int32 that kernels can set, and that starts as zero."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._number = driver, np.zeros((), np.int32)
        self.place: Place = driver.allocate(4), 0
        driver.upload(self.place, self._number)

    def take(self) -> int:
        """Waits for the queue, and clears it."""
        self._driver.download(self.place, self._number)
        if number := int(self._number):
            self._driver.upload(self.place, np.zeros((), np.int32))
        return number


def out_of_memory(device: str, cause: object) -> Error:
    return Error(
        f"{device} has too little free memory ({cause})",
        "use a smaller batch, or compressed weights, or close other programs on it",
    )
