"""Where in the user's program an operation comes from."""

import linecache
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from types import CodeType, FrameType
from typing import Any

from mslite.errors import Error

_OWN_PACKAGES = ("mslite", "contextlib", "functools", "numpy")


class _Layers(threading.local):
    path = ""


_layers = _Layers()


class UsageError(Error):
    """An error that names the user's line, and the layer that was running."""

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        if _layers.path and f"'{_layers.path}'" not in cause:
            cause = f"in layer '{_layers.path}': {cause}"
        if frame := user_frame():
            file, line = frame.f_code.co_filename, frame.f_lineno
            cause += f"\nAt {file}:{line}: {linecache.getline(file, line).strip()}".rstrip(": ")
        super().__init__(cause, remedy)

    def __reduce__(self) -> tuple[type[Error], tuple[str]]:
        return Error, (str(self),)


class UsageTypeError(UsageError, TypeError):
    """For Python's protocols: libraries try `len` or `int`, and catch the TypeError."""


class Instruction:
    """One step of the user's code."""

    def __init__(self, code: CodeType, offset: int) -> None:
        self._code, self._offset = code, offset

    @staticmethod
    def running() -> "Instruction | None":
        frame = user_frame()
        return frame and Instruction(frame.f_code, frame.f_lasti)

    def begins(self, other: "Instruction | None") -> bool:
        """Whether its expression is the first part of the other's, as `x[0]` is of `x[0][1]`."""
        if other is None or other._code is not self._code or other._offset <= self._offset:
            return False
        start = self._start()
        return None not in start and start == other._start()

    def _start(self) -> tuple[int | None, int | None]:
        line, _, column, _ = next(islice(self._code.co_positions(), self._offset // 2, None))
        return line, column

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # Code cannot be pickled, and no expression made a tensor's copy.


@contextmanager
def inside_layer(path: str) -> Iterator[None]:
    outer, _layers.path = _layers.path, path
    try:
        yield
    finally:
        _layers.path = outer


def source_name() -> str:
    """The running layer, or else the line. It goes into files, so it has no folders."""
    if _layers.path:
        return _layers.path
    frame = user_frame()
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


def user_line() -> str:
    frame = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown line"


def warn(message: str) -> None:
    """A warning at the user's line."""
    user, stack = user_frame(), traceback.walk_stack(sys._getframe())
    level = next((n for n, (frame, _) in enumerate(stack, 1) if frame is user), 2)
    warnings.warn(message, stacklevel=level)


def user_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _OWN_PACKAGES:
        frame = frame.f_back
    return frame
