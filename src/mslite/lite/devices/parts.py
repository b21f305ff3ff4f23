"""Runs one part of a graph, on the CPU or on the device."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph, Node
from mslite.lite._facts import Layer
from mslite.lite._model import Model
from mslite.lite._session import Session
from mslite.lite.devices.backend import Backend, Compiled
from mslite.lite.devices.specialize import Specializer

_KEPT_SHAPES = 64


class CpuPart:
    def __init__(self, graph: Graph, threads: int, memory_limit: int, profile: bool) -> None:
        model = Model._adopt(write_model([graph], {}))
        self.session = Session(model, None, threads, memory_limit, profile)
        read = {x for n in graph.nodes if not isinstance(n.op, ops.Shape) for x in n.operands}
        self._are_read = [port.value in read for port in graph.inputs]

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        # A tensor that is only measured stays where it is.
        arrays = [
            np.asarray(x, order="C") if is_read else np.empty(x.shape, x.dtype)
            for x, is_read in zip(inputs, self._are_read, strict=True)
        ]
        try:
            return list(self.session.run(arrays).values())
        except Error as error:
            # The remedy would list the part's inputs, which the user has never heard of.
            raise Error(str(error).partition("\nTo fix:")[0]) from None

    def layers(self) -> list[Layer]:
        return self.session.layers()


class _Specialized(NamedTuple):
    graph: Graph
    read: list[int]
    compiled: Compiled
    types: list[tuple[Any, Any]]
    """The shape and the type of each result."""


class DevicePart:
    def __init__(self, graph: Graph, folded: Collection[Node], backend: Backend) -> None:
        self._specialize, self._backend = (
            Specializer(graph, folded, backend.request.memory_limit),
            backend,
        )
        self._by_shapes: dict[tuple[Any, ...], _Specialized] = {}
        self._last: Compiled | None = None
        self._whole = Layer(graph.nodes[-1].source, "Subgraph", backend.description, 0, 0)

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        found = self.prepare(inputs)
        graph, self._last = found.graph, found.compiled
        start = time.perf_counter()
        results = iter(self._checked(found, [inputs[index] for index in found.read]))
        if self._backend.request.profile:
            seconds = self._whole.seconds + time.perf_counter() - start
            self._whole = self._whole._replace(seconds=seconds)
        return [next(results) if p.value.data is None else p.value.data for p in graph.outputs]

    def prepare(self, inputs: Sequence[Any]) -> _Specialized:
        shapes = tuple([tuple(x.shape) for x in inputs])
        found = self._by_shapes.pop(shapes, None) or self._compile(shapes)
        self._by_shapes[shapes] = found
        if len(self._by_shapes) > _KEPT_SHAPES:
            del self._by_shapes[next(iter(self._by_shapes))]
        return found

    def layers(self) -> list[Layer]:
        """A compiled graph may tell its own, for the shapes of the last run."""
        return list(getattr(self._last, "layers", [self._whole]))

    def _compile(self, shapes: tuple[Any, ...]) -> _Specialized:
        graph = self._specialize(shapes)
        if not graph.nodes:
            return _Specialized(graph, [], lambda inputs: (), [])
        used = graph.count_uses()
        read = [index for index, port in enumerate(graph.inputs) if port.value in used]
        computed = [port for port in graph.outputs if port.value.data is None]
        given = Graph([graph.inputs[index] for index in read], graph.nodes, computed)
        types = [(port.value.shape, port.value.dtype.numpy) for port in computed]
        return _Specialized(graph, read, self._call(self._backend.compile, given), types)

    def _checked(self, found: _Specialized, inputs: Sequence[Any]) -> Sequence[Any]:
        """The CPU would read past the end of a result that is not what it should be."""
        results: Sequence[Any] = self._call(found.compiled, inputs)
        types = [(getattr(y, "shape", None), getattr(y, "dtype", None)) for y in results]
        if types != found.types:
            given, due = (
                ", ".join(f"{b}{a}" for a, b in x) or "nothing" for x in (types, found.types)
            )
            raise Error(f"the back end gave {given} for '{self._whole.name}', and not {due}")
        return results

    def _call(self, function: Callable[[Any], Any], argument: object) -> Any:
        try:
            return function(argument)
        except (Error, MemoryError):
            raise
        except Exception as error:  # A vendor's library has errors of its own.
            raise Error(f"the back end failed at '{self._whole.name}': {error!r}") from error
