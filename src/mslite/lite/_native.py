"""`mslite.h` and `watch.h`, for ctypes."""

import ctypes
from ctypes import (
    POINTER,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from functools import cache
from pathlib import Path

from mslite._dtypes import MAX_RANK
from mslite.errors import Error

LIBRARY_PATH = Path(__file__).with_name("libmslite.so")


class Message(ctypes.Structure):
    _fields_ = (("message", c_char * 1024),)

    def __str__(self) -> str:
        return text(self.message)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
    )


class Port(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("axis_names", c_char_p * MAX_RANK),
    )


ShouldStop = ctypes.CFUNCTYPE(c_int, c_void_p)


class Options(ctypes.Structure):
    _fields_ = (
        ("graph", c_char_p),
        ("memory_limit", c_uint64),
        ("threads", c_int32),
        ("profile", c_int32),
        ("should_stop", ShouldStop),
        ("context", c_void_p),
        ("backend", c_void_p),
    )


class Memory(ctypes.Structure):
    _fields_ = (("arena_bytes", c_uint64), ("total_bytes", c_uint64), ("can_grow", c_int32))


class Layer(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("op", c_char_p),
        ("kernel", c_char_p),
        ("seconds", c_double),
        ("flops", c_double),
    )


class Sight(ctypes.Structure):
    _fields_ = (("context", c_void_p), ("step", c_int32), ("value", c_int32), ("result", Tensor))


Watcher = ctypes.CFUNCTYPE(c_int, POINTER(Sight))
CHECK_FAILED, NO_CHECK = 6, 7

_HANDLE, _MESSAGE, _TENSORS = c_void_p, POINTER(Message), POINTER(Tensor)
# msl_run and msl_prepare are left out: checking their arguments would double the cost of a call.
_SIGNATURES = {
    "msl_model_from_memory": (c_int, c_void_p, c_size_t, POINTER(_HANDLE), _MESSAGE),
    "msl_baseline_model": (c_int, c_void_p, c_size_t, POINTER(_HANDLE), _MESSAGE),
    "msl_attachment": (c_void_p, _HANDLE, c_char_p, POINTER(c_size_t)),
    "msl_self_check": (c_int, _HANDLE, POINTER(Options), _MESSAGE),
    "msl_watch": (None, _HANDLE, Watcher, c_void_p),
    "msl_kernel_at": (c_char_p, _HANDLE, c_size_t),
    "msl_model_close": (None, _HANDLE),
    "msl_model_isa": (c_char_p, _HANDLE),
    "msl_interpreter_open": (c_int, _HANDLE, POINTER(Options), POINTER(_HANDLE), _MESSAGE),
    "msl_interpreter_close": (None, _HANDLE),
    "msl_input": (POINTER(Port), _HANDLE, c_size_t),
    "msl_output": (POINTER(Port), _HANDLE, c_size_t),
    "msl_state": (POINTER(Port), _HANDLE, c_size_t),
    "msl_get_state": (None, _HANDLE, c_size_t, _TENSORS),
    "msl_set_state": (c_int, _HANDLE, c_size_t, _TENSORS, _MESSAGE),
    "msl_memory_use": (None, _HANDLE, POINTER(Memory)),
    "msl_profile": (c_int, _HANDLE, c_size_t, POINTER(Layer)),
}


def text(string: bytes) -> str:
    return string.decode(errors="replace")


@cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(LIBRARY_PATH))
    except OSError as error:
        raise Error(f"cannot load the runtime: {error}", "install mslite again") from None
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded
