"""Runs a model through the native library."""

import ctypes
import itertools
import math
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mslite._dtypes import DType
from mslite._files import PathLike
from mslite.errors import CheckError, Error, NoCheckError, quoted
from mslite.lite import _native
from mslite.lite._inputs import as_input, wrong_names
from mslite.lite._model import Model
from mslite.lite._stopper import Stopper

# Past this many threads, most models that suit a device gain nothing.
_MAX_DEFAULT_THREADS = 8


class Port(NamedTuple):
    """An input or output. A dynamic size appears as its name, or as "?"."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]


class Memory(NamedTuple):
    """Bytes beside the weights. `can_grow` if some shapes depend on the inputs' values."""

    arena_bytes: int
    total_bytes: int
    can_grow: bool


class Layer(NamedTuple):
    """One layer's totals over every run so far, under its name in the source model."""

    name: str
    op: str
    kernel: str
    seconds: float
    flops: float


class Interpreter:
    """Runs a model. Calls take turns: for parallel runs, give each thread its own interpreter.

    `model` is a path, bytes, or a `Model`, whose weights are then shared. `threads` defaults to
    the available cores. `memory_limit` caps the bytes of tensors that are not weights.
    """

    def __init__(
        self,
        model: Model | PathLike | bytes,
        threads: int | None = None,
        device: str = "cpu",
        *,
        graph: str | None = None,
        memory_limit: int | None = None,
        profile: bool = False,
    ) -> None:
        if device != "cpu":
            raise Error(f"device '{device}' is not available: this release runs on 'cpu' alone")
        self.threads = _positive("threads", threads, 2**31) or _default_threads()
        limit = _positive("memory_limit", memory_limit, 2**63)
        self.model = model if isinstance(model, Model) else Model(model)
        self._library, self._message = _native.library(), _native.Message()
        self._handle, self._lock = ctypes.c_void_p(), threading.Lock()
        name = None if graph is None else str(graph).encode(errors="replace")
        self._stopper = Stopper()
        options = _native.Options(name, limit, self.threads, bool(profile), self._stopper.callback)
        if self._library.msl_interpreter_open(
            self.model._handle, options, self._handle, self._message
        ):
            raise Error(str(self._message))
        self._options = options
        self._release = weakref.finalize(self, _close, self._handle, self.model)
        self._release.atexit = False
        self.inputs = self._ports(self._library.msl_input)
        self.outputs = self._ports(self._library.msl_output)
        self._states = self._ports(self._library.msl_state)
        self._input_dtypes = {port.name: port.dtype for port in self.inputs}
        if len(self._input_dtypes) < len(self.inputs):
            raise Error("two of the model's inputs have the same name")
        self._given = (_native.Tensor * len(self.inputs))()
        self._results = (_native.Tensor * len(self.outputs))()
        given = self._given, ctypes.c_size_t(len(self._given))
        results = self._results, ctypes.c_size_t(len(self._results))
        self._prepare_arguments = *given, ctypes.byref(self._message)
        self._run_arguments = *given, *results, ctypes.byref(self._message)
        self._tensors = list(self._given)
        self._shapes: list[tuple[int, ...]] = [()] * len(self.inputs)
        self._views: dict[str, NDArray[Any]] = {}
        self._viewed = b""
        for tensor, port in zip(self._tensors, self.inputs, strict=True):
            tensor.dtype = DType.of(port.dtype)

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """The outputs by name, in the model's order. The caller owns them."""
        arrays = self._arrays(inputs)
        with self._lock:
            self._call(self._library.msl_run, arrays, self._run_arguments)
            # ctypes is slow beside a small model, and the results seldom move or change shape.
            if (described := bytes(self._results)) != self._viewed:
                results = zip(self.outputs, self._results, strict=True)
                self._views = {port.name: _view_of(tensor, port) for port, tensor in results}
                self._viewed = described
            return {name: view.copy() for name, view in self._views.items()}

    def self_check(self) -> None:
        """Raise `mslite.CheckError` unless seeded inputs give what they gave at conversion.

        It covers every graph, unless `graph` named one. The streaming state stays as it is.
        """
        with self._lock:
            self._open_handle()
            self._stopper.reason = None
            status = self._library.msl_self_check(self.model._handle, self._options, self._message)
            if status:
                kinds = {_native.CHECK_FAILED: CheckError, _native.NO_CHECK: NoCheckError}
                raise self._stopper.reason or kinds.get(status, Error)(str(self._message))

    def cancel(self) -> None:
        """From another thread: make the run in progress raise `mslite.Error`."""
        self._stopper.reason = Error("the run was cancelled")

    @property
    def state(self) -> dict[str, NDArray[Any]]:
        """Copies of the streaming states that have started, by their input's name."""
        copies, tensor = {}, _native.Tensor()
        with self._lock:
            for index, port in enumerate(self._states):
                self._library.msl_get_state(self._open_handle(), index, tensor)
                if tensor.data:
                    copies[port.name] = _view_of(tensor, port).copy()
        return copies

    def reset(self, state: Mapping[str, ArrayLike] | None = None) -> None:
        """Start the streaming states again: from zeros, or from those that `state` gives."""
        given, names = {} if state is None else state, [port.name for port in self._states]
        if not isinstance(given, Mapping):
            raise Error(f"state must be a dict of arrays, with keys among {quoted(names)}")
        if unknown := [name for name in given if name not in names]:
            raise Error(f"the model has no state {quoted(unknown)}; its states: {quoted(names)}")
        with self._lock:
            for index, port in enumerate(self._states):
                tensor = None
                if port.name in given:
                    array = as_input(port.name, given[port.name], port.dtype)
                    tensor = _native.Tensor(
                        array.ctypes.data, DType.of(port.dtype), array.ndim, array.shape
                    )
                if self._library.msl_set_state(self._open_handle(), index, tensor, self._message):
                    raise Error(str(self._message))

    def prepare(self, inputs: Mapping[str, ArrayLike]) -> None:
        """Plan and allocate for inputs like these now, and not in the first `run`."""
        arrays = self._arrays(inputs)
        with self._lock:
            self._call(self._library.msl_prepare, arrays, self._prepare_arguments)

    @property
    def memory(self) -> Memory:
        """What the interpreter holds now. It grows to fit the largest inputs so far."""
        use = _native.Memory()
        with self._lock:
            self._library.msl_memory_use(self._open_handle(), use)
        return Memory(use.arena_bytes, use.total_bytes, bool(use.can_grow))

    @property
    def layers(self) -> list[Layer]:
        """Every layer, in the order that they run. Their totals need `profile=True`."""
        layers: list[Layer] = []
        layer = _native.Layer()
        with self._lock:
            while self._library.msl_profile(self._open_handle(), len(layers), layer):
                name, op, kernel = map(_native.text, (layer.name, layer.op, layer.kernel))
                layers.append(Layer(name, op, kernel, layer.seconds, layer.flops))
        return layers

    def close(self) -> None:
        """Release the memory and the threads now, and not when the object is collected."""
        with self._lock:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_handle(self) -> ctypes.c_void_p:
        if not self._handle:
            raise Error("the interpreter is closed")
        return self._handle

    def _ports(self, port_at: Callable[..., Any]) -> tuple[Port, ...]:
        ports = []
        for pointer in itertools.takewhile(
            bool, (port_at(self._handle, i) for i in itertools.count())
        ):
            port = pointer.contents
            axes = zip(port.shape[: port.rank], port.axis_names, strict=False)
            shape = tuple(size if size >= 0 else _native.text(name) or "?" for size, name in axes)
            ports.append(Port(_native.text(port.name), DType(port.dtype).numpy, shape))
        return tuple(ports)

    def _arrays(self, inputs: Mapping[str, ArrayLike]) -> list[NDArray[Any]]:
        dtypes = self._input_dtypes
        if not isinstance(inputs, (dict, Mapping)):  # The first is much quicker to test.
            raise Error(f"inputs must be a dict of arrays, with the keys {quoted(dtypes)}")
        if inputs.keys() != dtypes.keys():
            if states := [port.name for port in self._states if port.name in inputs]:
                raise Error(f"{quoted(states)} is a streaming state", "set it with reset()")
            raise wrong_names(inputs, dtypes)
        return [as_input(name, inputs[name], dtype) for name, dtype in dtypes.items()]

    def _call(
        self,
        function: Callable[..., int],
        arrays: Sequence[NDArray[Any]],
        arguments: tuple[Any, ...],
    ) -> None:
        for index, array in enumerate(arrays):
            tensor = self._tensors[index]
            tensor.data = _address_of(array)
            if array.shape != self._shapes[index]:
                tensor.rank, tensor.shape = array.ndim, array.shape
                self._shapes[index] = array.shape
        self._stopper.reason = None
        if function(self._open_handle(), *arguments):
            raise self._stopper.reason or Error(str(self._message))


def _address_of(array: NDArray[Any]) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # It is read-only or empty. This way takes three times as long.
        return array.ctypes.data


def _view_of(tensor: _native.Tensor, port: Port) -> NDArray[Any]:
    shape = tensor.shape[: tensor.rank]
    memory = (ctypes.c_char * (math.prod(shape) * port.dtype.itemsize)).from_address(
        tensor.data or 0
    )
    return np.ndarray(shape, port.dtype, memoryview(memory))


def _close(handle: ctypes.c_void_p, model: Model) -> None:
    """Holding `model` until now keeps it open for as long as its interpreter is."""
    _native.library().msl_interpreter_close(handle)
    handle.value = None


def _positive(name: str, number: object, bound: int) -> int:
    if number is None:
        return 0
    if not isinstance(number, Integral) or int(number) < 1:
        raise Error(f"{name} must be a positive whole number, not {number!r}")
    return min(int(number), bound - 1)


def _default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_DEFAULT_THREADS)
