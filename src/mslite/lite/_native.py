"""`mslite.h` and `watch.h`, for ctypes."""

import ctypes
from ctypes import (
    POINTER,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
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


AddNoise = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(c_float), c_size_t)
OnEpoch = ctypes.CFUNCTYPE(None, c_void_p, c_int32, c_int32, c_double)


class Training(ctypes.Structure):
    _fields_ = (
        *((name, c_double) for name in ("rate", "pace", "momentum", "proximal")),
        *((name, c_int32) for name in ("optimizer", "batch_size", "epochs")),
        ("seed", c_uint32),
        ("clip", c_double),
        ("add_noise", AddNoise),
        ("on_epoch", OnEpoch),
        ("context", c_void_p),
    )


class Score(ctypes.Structure):
    _fields_ = (("loss", c_double), ("accuracy", c_double))


Delegate = ctypes.CFUNCTYPE(c_int, c_char_p, POINTER(Tensor), c_size_t, POINTER(Tensor))
Watcher = ctypes.CFUNCTYPE(c_int, POINTER(Sight))
CHECK_FAILED, NO_CHECK = 6, 7

_HANDLE, _MESSAGE, _TENSORS = c_void_p, POINTER(Message), POINTER(Tensor)
_SPAN, _BYTES = (c_size_t, c_size_t), (c_void_p, c_size_t)
_LEARNING, _SCORE = (POINTER(Training), POINTER(c_double), _MESSAGE), POINTER(Score)
# msl_run and msl_prepare are left out: checking their arguments would double the cost of a call.
_SIGNATURES = {
    "msl_model_from_memory": (c_int, c_void_p, c_size_t, POINTER(_HANDLE), _MESSAGE),
    "msl_mapped_model": (c_int, c_void_p, c_size_t, POINTER(_HANDLE), _MESSAGE),
    "msl_baseline_model": (c_int, c_void_p, c_size_t, POINTER(_HANDLE), _MESSAGE),
    "msl_attachment": (c_void_p, _HANDLE, c_char_p, POINTER(c_size_t)),
    "msl_self_check": (c_int, _HANDLE, POINTER(Options), _MESSAGE),
    "msl_watch": (None, _HANDLE, Watcher, c_void_p),
    "msl_kernel_at": (c_char_p, _HANDLE, c_size_t),
    "msl_model_use_float16": (c_int, _HANDLE, _MESSAGE),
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
    "msl_trainer_open": (c_int, _HANDLE, POINTER(Options), POINTER(_HANDLE), _MESSAGE),
    "msl_trainer_close": (None, _HANDLE),
    "msl_trainer_delegate": (None, _HANDLE, Delegate),
    "msl_trainer_add": (c_int, _HANDLE, _TENSORS, c_size_t, _TENSORS, _MESSAGE),
    "msl_trainer_samples": (c_size_t, _HANDLE),
    "msl_trainer_forget": (None, _HANDLE, c_size_t),
    "msl_trainer_step": (c_int, _HANDLE, *_BYTES, *_LEARNING),
    "msl_trainer_fit": (c_int, _HANDLE, *_SPAN, *_LEARNING),
    "msl_trainer_evaluate": (c_int, _HANDLE, *_SPAN, _SCORE, _MESSAGE),
    "msl_trainer_accept": (c_int, _HANDLE, *_SPAN, *_BYTES, _SCORE, _SCORE, _MESSAGE),
    "msl_trainer_weight": (c_char_p, _HANDLE, c_size_t, _TENSORS),
    "msl_trainer_set_weight": (c_int, _HANDLE, c_size_t, *_BYTES, _MESSAGE),
    "msl_trainer_reset": (None, _HANDLE),
    "msl_trainer_model": (c_int, _HANDLE, *map(POINTER, (_HANDLE, c_void_p, c_size_t)), _MESSAGE),
    "msl_trainer_save": (c_int, _HANDLE, c_char_p, _MESSAGE),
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
        if function := getattr(loaded, name, None):  # A cropped library can lack the trainer.
            function.restype, function.argtypes = result, arguments
    return loaded
