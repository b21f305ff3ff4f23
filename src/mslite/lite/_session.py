"""One of a model's graphs, open in the native library."""

import ctypes
import itertools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mslite._dtypes import DType
from mslite.errors import CheckError, Error, NoCheckError
from mslite.lite import _native
from mslite.lite._facts import Layer, Memory, Port
from mslite.lite._inputs import as_input
from mslite.lite._model import Model
from mslite.lite._stopper import Stopper


class Session:
    """`Interpreter` documents the methods, checks their arguments, and makes calls take turns."""

    as_input = staticmethod(as_input)

    def __init__(
        self, model: Model, graph: str | None, threads: int, memory_limit: int, profile: bool
    ) -> None:
        self._model, self._library, self._message = model, _native.library(), _native.Message()
        self.handle, self._stopper = ctypes.c_void_p(), Stopper()
        name = None if graph is None else str(graph).encode(errors="replace")
        options = _native.Options(name, memory_limit, threads, profile, self._stopper.callback)
        if self._library.msl_interpreter_open(model._handle, options, self.handle, self._message):
            raise Error(str(self._message))
        self._options = options
        self._release = weakref.finalize(self, _close, self.handle, model)
        self._release.atexit = False
        self.inputs = self._ports(self._library.msl_input)
        self.outputs = self._ports(self._library.msl_output)
        self.states = self._ports(self._library.msl_state)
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

    def run(self, arrays: Sequence[NDArray[Any]]) -> dict[str, NDArray[Any]]:
        self._call(self._library.msl_run, arrays, self._run_arguments)
        # ctypes is slow beside a small model, and the results seldom move or change shape.
        if (described := bytes(self._results)) != self._viewed:
            results = zip(self.outputs, self._results, strict=True)
            self._views = {port.name: view_of(tensor, port) for port, tensor in results}
            self._viewed = described
        return {name: view.copy() for name, view in self._views.items()}

    def prepare(self, arrays: Sequence[NDArray[Any]]) -> None:
        self._call(self._library.msl_prepare, arrays, self._prepare_arguments)

    def self_check(self) -> None:
        self._stopper.reason = None
        if status := self._library.msl_self_check(
            self._model._handle, self._options, self._message
        ):
            kinds = {_native.CHECK_FAILED: CheckError, _native.NO_CHECK: NoCheckError}
            raise self._stopper.reason or kinds.get(status, Error)(str(self._message))

    def cancel(self) -> None:
        self._stopper.reason = Error("the run was cancelled")

    def get_state(self, index: int) -> NDArray[Any] | None:
        tensor = _native.Tensor()
        self._library.msl_get_state(self.handle, index, tensor)
        return view_of(tensor, self.states[index]).copy() if tensor.data else None

    def set_state(self, index: int, x: NDArray[Any] | None) -> None:
        tensor = None
        if x is not None:
            tensor = _native.Tensor(x.ctypes.data, DType.of(x.dtype), x.ndim, x.shape)
        if self._library.msl_set_state(self.handle, index, tensor, self._message):
            raise Error(str(self._message))

    def memory(self) -> Memory:
        use = _native.Memory()
        self._library.msl_memory_use(self.handle, use)
        return Memory(use.arena_bytes, use.total_bytes, bool(use.can_grow))

    def layers(self) -> list[Layer]:
        layers: list[Layer] = []
        layer = _native.Layer()
        while self._library.msl_profile(self.handle, len(layers), layer):
            name, op, kernel = map(_native.text, (layer.name, layer.op, layer.kernel))
            layers.append(Layer(name, op, kernel, layer.seconds, layer.flops))
        return layers

    def close(self) -> None:
        self._release()

    def abandon(self) -> None:
        """Never free it: its pointers may be out of step."""
        self._release.detach()

    def _ports(self, port_at: Callable[..., Any]) -> tuple[Port, ...]:
        ports = []
        pointers = (port_at(self.handle, index) for index in itertools.count())
        for pointer in itertools.takewhile(bool, pointers):
            port = pointer.contents
            axes = zip(port.shape[: port.rank], port.axis_names, strict=False)
            shape = tuple(size if size >= 0 else _native.text(name) or "?" for size, name in axes)
            ports.append(Port(_native.text(port.name), DType(port.dtype).numpy, shape))
        return tuple(ports)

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
        if function(self.handle, *arguments):
            raise self._stopper.reason or Error(str(self._message))


def view_of(tensor: _native.Tensor, port: Port) -> NDArray[Any]:
    shape = tensor.shape[: tensor.rank]
    memory = (ctypes.c_char * (math.prod(shape) * port.dtype.itemsize)).from_address(
        tensor.data or 0
    )
    return np.ndarray(shape, port.dtype, memoryview(memory))


def _address_of(array: NDArray[Any]) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # It is read-only or empty. This way takes three times as long.
        return array.ctypes.data


def _close(handle: ctypes.c_void_p, model: Model) -> None:
    """Holding `model` until now keeps it open for as long as its interpreter is."""
    _native.library().msl_interpreter_close(handle)
    handle.value = None
