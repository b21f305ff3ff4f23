"""A converted model, loaded once and shared by its interpreters."""

import ctypes
import mmap
import os
import weakref
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mslite._files import PathLike, reading, replacing
from mslite.errors import Error
from mslite.lite import _native


def map_file(path: PathLike) -> NDArray[np.uint8]:
    with reading(path) as file:
        if os.fstat(file.fileno()).st_size == 0:  # An empty file or a pipe cannot be mapped.
            return np.frombuffer(file.read(), np.uint8)
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def _is_mapped(content: NDArray[np.uint8]) -> bool:
    view: object = content.base
    return isinstance(view, memoryview) and view.readonly and isinstance(view.obj, mmap.mmap)


class Model:
    """A `.msl` model, from a path or from bytes. Any number of threads can share one."""

    def __init__(self, source: PathLike | bytes) -> None:
        if isinstance(source, str | os.PathLike):
            self._open(map_file(source), f"cannot load '{source}': ")
        elif isinstance(source, bytes | bytearray | memoryview):
            self._open(np.frombuffer(bytes(source), np.uint8))
        else:
            raise Error(f"a model is a path or bytes, not {type(source).__name__}")

    @classmethod
    def _adopt(cls, content: NDArray[np.uint8], is_baseline: bool = False) -> "Model":
        """A model of bytes that nobody will change, without copying them."""
        model = cls.__new__(cls)
        model._open(content, is_baseline=is_baseline)
        return model

    def _open(
        self, content: NDArray[np.uint8], context: str = "", is_baseline: bool = False
    ) -> None:
        library, message = _native.library(), _native.Message()
        self._content = content if content.ctypes.data % 8 == 0 else content.copy()
        self._handle = ctypes.c_void_p()
        address = self._content.ctypes.data
        load = library.msl_baseline_model if is_baseline else library.msl_model_from_memory
        if not is_baseline and _is_mapped(self._content):
            load = library.msl_mapped_model
        if load(address, len(content), self._handle, message):
            raise Error(f"{context}{message}")
        # Not at exit: a daemon thread may still be running the model then.
        weakref.finalize(self, library.msl_model_close, self._handle).atexit = False

    @property
    def isa(self) -> str:
        """The instruction set that its kernels use on this machine."""
        return _native.text(_native.library().msl_model_isa(self._handle))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The names of its classes, if it was converted with them."""
        size = ctypes.c_size_t()
        address = _native.library().msl_attachment(self._handle, b"labels", size)
        return tuple(_native.text(ctypes.string_at(address, size.value)).split("\0")[:-1])

    @cached_property
    def _in_float16(self) -> "Model":
        twin, message = Model._adopt(self._content), _native.Message()
        if _native.library().msl_model_use_float16(twin._handle, message):
            raise Error(str(message), "leave out float16")
        return twin

    def save(self, path: PathLike) -> None:
        """Write the model. If that fails, a file that was at `path` stays whole."""
        with replacing(path) as file:
            file.write(self._content.data)

    def __bytes__(self) -> bytes:
        return self._content.tobytes()

    def __reduce__(self) -> tuple[type["Model"], tuple[bytes]]:
        return Model, (bytes(self),)
