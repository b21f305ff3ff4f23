"""Runs a model, in the native library or on a device."""

import os
import threading
import weakref
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike, NDArray

from mslite._files import PathLike
from mslite.errors import Error, quoted
from mslite.lite._facts import Layer, Memory
from mslite.lite._inputs import as_input, wrong_names
from mslite.lite._model import Model
from mslite.lite._session import Session

if TYPE_CHECKING:
    from mslite.lite.devices.session import DeviceSession

# Past this many threads, most models that suit a device gain nothing.
MAX_DEFAULT_THREADS = 8


class Interpreter:
    """Runs a model. Calls take turns: for parallel runs, give each thread its own interpreter.

    `model` is a path, bytes, or a `Model`, whose weights are then shared. `threads` defaults to
    the available cores. `device` is "cpu", "cuda", "opencl" or a plug-in's name, with an optional
    index and options: "cuda:1,float16". `memory_limit` caps the bytes of tensors that are not
    weights.
    """

    _why_closed = "the interpreter is closed"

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
        self.threads = _positive("threads", threads, 2**31) or _default_threads()
        limit = _positive("memory_limit", memory_limit, 2**63)
        self.model = model if isinstance(model, Model) else Model(model)
        packed = self.model._in_float16 if device == "cpu,float16" else self.model
        settings = packed, graph, self.threads, limit, bool(profile)
        self._session: Session | DeviceSession
        if device in ("cpu", "cpu,float16"):
            self._session = Session(*settings)
        else:
            self._session = _device_session()(device, *settings)
        self.device = device
        self._lock, self._is_open = threading.Lock(), True
        _LIVING.add(self)
        self.inputs, self.outputs = self._session.inputs, self._session.outputs
        self._states = self._session.states
        self._input_dtypes = {port.name: port.dtype for port in self.inputs}
        if len(self._input_dtypes) < len(self.inputs):
            raise Error("two of the model's inputs have the same name")

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """The outputs by name, in the model's order. The caller owns them.

        If an input lies on the interpreter's GPU, the outputs stay there too.
        """
        arrays = self._arrays(inputs)
        with self._lock:
            return self._open_session().run(arrays)

    def self_check(self) -> None:
        """Raise `mslite.CheckError` unless seeded inputs give what they gave at conversion.

        It covers every graph, unless `graph` named one. The streaming state stays as it is.
        """
        with self._lock:
            self._open_session().self_check()

    def cancel(self) -> None:
        """From another thread: make the run in progress raise `mslite.Error`."""
        self._session.cancel()

    @property
    def state(self) -> dict[str, NDArray[Any]]:
        """Copies of the streaming states that have started, by their input's name."""
        with self._lock:
            copies = [self._open_session().get_state(i) for i in range(len(self._states))]
        return {p.name: x for p, x in zip(self._states, copies, strict=True) if x is not None}

    def reset(self, state: Mapping[str, ArrayLike] | None = None) -> None:
        """Start the streaming states again: from zeros, or from those that `state` gives."""
        given, names = {} if state is None else state, [port.name for port in self._states]
        if not isinstance(given, Mapping):
            raise Error(f"state must be a dict of arrays, with keys among {quoted(names)}")
        if unknown := [name for name in given if name not in names]:
            raise Error(f"the model has no state {quoted(unknown)}; its states: {quoted(names)}")
        with self._lock:
            for index, (name, dtype, _) in enumerate(self._states):
                array = as_input(name, given[name], dtype) if name in given else None
                self._open_session().set_state(index, array)

    def prepare(self, inputs: Mapping[str, ArrayLike]) -> None:
        """Plan and allocate for inputs like these now, and not in the first `run`."""
        arrays = self._arrays(inputs)
        with self._lock:
            self._open_session().prepare(arrays)

    @property
    def memory(self) -> Memory:
        """What the interpreter holds now. It grows to fit the largest inputs so far."""
        with self._lock:
            return self._open_session().memory()

    @property
    def layers(self) -> list[Layer]:
        """Every layer, in the order that they run. Their totals need `profile=True`."""
        with self._lock:
            return self._open_session().layers()

    def close(self) -> None:
        """Release the memory and the threads now, and not when the object is collected."""
        with self._lock:
            self._is_open = False
            self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _kernels(self) -> str:
        """Which ones do the work, for reports."""
        if isinstance(self._session, Session):
            return f"instruction set: {self.model.isa}"
        return f"device: {self.device} ({self._session.description})"

    def _open_session(self) -> "Session | DeviceSession":
        if not self._is_open:
            raise Error(self._why_closed)
        return self._session

    def _arrays(self, inputs: Mapping[str, ArrayLike]) -> list[Any]:
        dtypes, take = self._input_dtypes, self._session.as_input
        if not isinstance(inputs, (dict, Mapping)):  # The first is much quicker to test.
            raise Error(f"inputs must be a dict of arrays, with the keys {quoted(dtypes)}")
        if inputs.keys() != dtypes.keys():
            if states := [port.name for port in self._states if port.name in inputs]:
                raise Error(f"{quoted(states)} is a streaming state", "set it with reset()")
            raise wrong_names(inputs, dtypes)
        return [take(name, inputs[name], dtype) for name, dtype in dtypes.items()]


_LIVING = weakref.WeakSet[Interpreter]()


def _abandon_busy_interpreters() -> None:
    """In a forked child, the thread that was using one is gone, and has left it half done."""
    for interpreter in _LIVING:
        if interpreter._lock.locked():
            interpreter._lock, interpreter._is_open = threading.Lock(), False
            interpreter._why_closed = "another thread was using the interpreter at the fork"
            if isinstance(interpreter._session, Session):
                interpreter._session.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_busy_interpreters)


def _device_session() -> "type[DeviceSession]":
    try:
        from mslite.lite.devices.session import DeviceSession  # It needs more than NumPy.
    except ModuleNotFoundError as error:
        if error.name != "mslite.lite.devices":
            raise
        raise Error("mslite-runtime has only the CPU", "install mslite in its place") from None
    return DeviceSession


def _positive(name: str, number: object, bound: int) -> int:
    if number is None:
        return 0
    if not isinstance(number, Integral) or int(number) < 1:
        raise Error(f"{name} must be a positive whole number, not {number!r}")
    return min(int(number), bound - 1)


def _default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_DEFAULT_THREADS)
