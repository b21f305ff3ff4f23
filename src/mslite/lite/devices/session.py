"""One of a model's graphs, open on a device. It has the methods of the CPU's `Session`."""

import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from mslite.errors import Error, NoCheckError
from mslite.ir.file.attachments import read_growing_axes
from mslite.ir.file.read import read_model
from mslite.ir.graph import Graph
from mslite.ir.types import Array
from mslite.lite._facts import Layer, Memory, Port
from mslite.lite._inputs import as_input
from mslite.lite._model import Model
from mslite.lite._session import Session
from mslite.lite._trainer import TRAINING_GRAPHS
from mslite.lite.devices.checking import check_graph
from mslite.lite.devices.opening import open_backend
from mslite.lite.devices.parts import CpuPart
from mslite.lite.devices.schedule import Resources, schedule_on

_passed: weakref.WeakKeyDictionary[Model, set[tuple[str, str]]] = weakref.WeakKeyDictionary()


class DeviceSession:
    def __init__(
        self,
        device: str,
        model: Model,
        graph: str | None,
        threads: int,
        memory_limit: int,
        profile: bool,
    ) -> None:
        native = Session(model, graph, 1, 0, False)  # It refuses an unknown graph.
        self.inputs, self.outputs, self.states = native.inputs, native.outputs, native.states
        self._device, self._content = device, model._content
        self._graphs, _ = read_model(model._content)
        self._named = [x for x in self._graphs if graph in (None, x.name)]
        # Training graphs have no self-check. That of the first graph covers their forward pass.
        self._checked = [x for x in self._named if x.name not in TRAINING_GRAPHS]
        self._checked = self._checked or self._graphs[:1]
        self._growing_axes = read_growing_axes(model._content, graph)[len(self.inputs) :]
        self._state: list[Any] = [None] * len(self.states)
        self._fitting_shapes: list[tuple[int, ...]] | None = None
        if memory_limit and not self._has_passed(model):
            # The limit is for the user's inputs, and those of the check may be larger.
            DeviceSession(device, model, graph, threads, 0, False).close()
        self._backend = open_backend(device, memory_limit or None, profile)
        self._release = weakref.finalize(self, self._backend.close)
        self._release.atexit = False
        self.description = self._backend.description
        self._resources = Resources(self._backend, threads)
        try:
            self._schedule = schedule_on(device, self._named[0], self._resources)
            if not self._has_passed(model):
                self._check_first_use(model)
        except BaseException:
            self.close()
            raise

    def as_input(self, name: str, given: Any, dtype: np.dtype[Any]) -> Any:
        if isinstance(given, np.ndarray) or (adopted := self._backend.adopt(given)) is None:
            return as_input(name, given, dtype)
        if adopted.dtype != dtype:
            raise Error(
                f"input '{name}' has type {adopted.dtype}, but the model expects {dtype}",
                "convert it on the device first",
            )
        return adopted

    def run(self, arrays: Sequence[Any]) -> dict[str, Any]:
        self._resources.is_cancelled = False
        inputs = self._with_states(arrays)
        results = self._schedule(inputs)
        outputs, updates = results[: len(self.outputs)], results[len(self.outputs) :]
        for port, update in zip(self.states, updates, strict=True):
            _require_fit(port, update, "the update of state")
        if all(isinstance(x, np.ndarray) for x in arrays):
            outputs = list(map(np.array, outputs))
        else:
            shared = {*map(id, inputs), *map(id, updates)}
            for index, y in enumerate(outputs):
                outputs[index] = self._backend.export(y, copy=id(y) in shared)
                shared.add(id(y))
        # An update may be the caller's own array, or a back end's view of that.
        given = set(map(id, arrays))
        self._state = [
            np.array(x) if id(x) in given or isinstance(x, np.ndarray) else x for x in updates
        ]
        return {port.name: y for port, y in zip(self.outputs, outputs, strict=True)}

    def prepare(self, arrays: Sequence[Any]) -> None:
        self._schedule.prepare(self._with_states(arrays))

    def self_check(self) -> None:
        self._resources.is_cancelled, lacks = False, []
        for graph in self._checked:
            try:
                self._check(graph)
            except NoCheckError as error:
                lacks.append(error)
        if len(lacks) == len(self._checked):
            raise lacks[0]
        for lack in lacks:
            self._warn_unchecked(lack)

    def cancel(self) -> None:
        self._resources.is_cancelled = True
        for part in self._cpu_parts():
            part.cancel()

    def get_state(self, index: int) -> Array | None:
        return None if self._state[index] is None else np.array(self._state[index])

    def set_state(self, index: int, x: Array | None) -> None:
        if x is not None:
            _require_fit(self.states[index], x)
        self._state[index] = None if x is None else x.copy()

    def memory(self) -> Memory:
        held, parts = self._backend.arena_bytes, [part.memory() for part in self._cpu_parts()]
        arena, total = (held + sum(part[field] for part in parts) for field in (0, 1))
        return Memory(arena, total, any(part.can_grow for part in parts))

    def layers(self) -> list[Layer]:
        return [layer for part in self._schedule.parts() for layer in part.layers()]

    def close(self) -> None:
        for part in self._cpu_parts():
            part.close()
        vars(self).pop("_schedule", None)
        self._state = []
        self._release()

    def _has_passed(self, model: Model) -> bool:
        return (self._device, self._checked[0].name) in _passed.get(model, ())

    def _check_first_use(self, model: Model) -> None:
        try:
            self._check(self._checked[0])
        except NoCheckError as error:
            self._warn_unchecked(error)
        _passed.setdefault(model, set()).add((self._device, self._checked[0].name))

    def _warn_unchecked(self, lack: NoCheckError) -> None:
        cause = str(lack).partition("\n")[0]
        warnings.warn(f"the results of '{self._device}' go unchecked, as {cause}", stacklevel=5)

    def _cpu_parts(self) -> list[Session]:
        parts = self._schedule.parts() if hasattr(self, "_schedule") else ()
        return [part.session for part in parts if isinstance(part, CpuPart)]

    def _check(self, graph: Graph) -> None:
        index = self._graphs.index(graph)
        check_graph(self._content, index, graph, self._resources, self._device)

    def _with_states(self, arrays: Sequence[Any]) -> list[Any]:
        if (shapes := [x.shape for x in arrays]) != self._fitting_shapes:
            for port, x in zip(self.inputs, arrays, strict=True):
                _require_fit(port, x)
            self._fitting_shapes = shapes
        states = enumerate(self._state)
        return [*arrays, *(self._zeros(i, arrays) if x is None else x for i, x in states)]

    def _zeros(self, index: int, arrays: Sequence[Any]) -> Array:
        """A state at its start, as mslite.h describes it."""
        named: dict[int | str, int] = {"?": 1}
        for port, x in zip(self.inputs, arrays, strict=True):
            named = dict(reversed([*zip(port.shape, x.shape, strict=True)])) | named
        port, growing = self.states[index], self._growing_axes[index]
        shape = [
            size if isinstance(size, int) else 0 if axis == growing else named.get(size, 1)
            for axis, size in enumerate(port.shape)
        ]
        return np.zeros(shape, port.dtype)


def _require_fit(port: Port, x: Any, role: str = "input") -> None:
    sizes = zip(port.shape, x.shape, strict=False)
    if len(x.shape) != len(port.shape) or any(isinstance(n, int) and n != m for n, m in sizes):
        given, expected = (f"{port.dtype}[{', '.join(map(str, y.shape))}]" for y in (x, port))
        raise Error(f"{role} '{port.name}' is {given}, but the model expects {expected}")
