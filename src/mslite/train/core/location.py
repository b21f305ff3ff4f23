"""Where in the user's program an operation comes from."""

import linecache
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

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
        if frame := _user_frame():
            file, line = frame.f_code.co_filename, frame.f_lineno
            cause += f"\nAt {file}:{line}: {linecache.getline(file, line).strip()}".rstrip(": ")
        super().__init__(cause, remedy)

    def __reduce__(self) -> tuple[type[Error], tuple[str]]:
        return Error, (str(self),)


class UsageTypeError(UsageError, TypeError):
    """For Python's protocols: libraries try `len` or `int`, and catch the TypeError."""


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
    frame = _user_frame()
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


def user_line() -> str:
    frame = _user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown line"


def _user_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _OWN_PACKAGES:
        frame = frame.f_back
    return frame
