"""The cell that runs an imported graph, with its weights as parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mslite.converter.pipeline import checked_shapes
from mslite.converter.sources import Source, import_for_training
from mslite.errors import Error, quoted
from mslite.ir import dims
from mslite.ir.graph import Graph, Port, Weight, unique_name
from mslite.ir.operators import Widen
from mslite.ir.transforms.compressed import expanded
from mslite.ir.transforms.inlining import inline
from mslite.ir.transforms.weights import weights_as_inputs
from mslite.train.core.context import current
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Parameter, Tensor, TensorLike, as_tensor, term, type_of, wrap
from mslite.train.loading.weights import find_weights
from mslite.train.nn.cell import Cell
from mslite.train.transforms.jit import jit


def load(
    model: Source,
    *,
    graph: str | None = None,
    input_shape: Mapping[str, Sequence[int]] | None = None,
) -> "LoadedCell":
    """A .mir, ONNX, TFLite, MindIR or .msl model as a cell, whose weights are parameters.

    `graph` picks one of several, such as a TFLite signature. `input_shape` is as in `convert`.
    """
    graphs, origin = import_for_training(model, checked_shapes(input_shape or {}))
    chosen = next((found for found in graphs if graph in (None, found.name)), None)
    if chosen is None:
        names = quoted(found.name for found in graphs)
        raise Error(f"the model has no graph '{graph}'", f"name one of {names}")
    return LoadedCell(chosen if origin["format"] == "mir" else find_weights(_thawed(chosen)))


def _thawed(graph: Graph) -> Graph:
    """Float16 and sparse weights become parameters. Integer ones stay compressed, and frozen."""
    return expanded(graph, lambda op: not isinstance(op, Widen) or op.bits == 16)


class LoadedCell(Cell):
    """Takes the inputs by position or by name, and gives one tensor, or a tuple of several."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.input_names = tuple(port.name for port in graph.inputs)
        self.output_names = tuple(port.name for port in graph.outputs)
        lifted, weights = weights_as_inputs(graph, lambda x: isinstance(x, Weight))
        self._graph = lifted
        self._parameters: dict[str, Parameter] = {}
        taken: set[str] = set()
        for x in weights:
            assert isinstance(x, Weight)
            name = unique_name(x.name, taken)
            self._parameters[name] = Parameter(
                Tensor(np.asarray(x.data), x.dtype.numpy), name, x.trainable
            )
        self._run = jit(self._apply)

    def construct(self, /, *args: TensorLike, **kwargs: TensorLike) -> Any:
        given = dict(zip(self.input_names, args, strict=False))
        if len(args) + len(kwargs) != len(self.input_names) or {*given, *kwargs} != {
            *self.input_names
        }:
            named = f" and {quoted(kwargs)}" if kwargs else ""
            raise UsageError(
                f"the model takes {quoted(self.input_names)}, not {len(args)} by position{named}"
            )
        ports = self._graph.inputs[: len(self.input_names)]
        return self._run(*(_fitted((given | kwargs)[port.name], port) for port in ports))

    def _apply(self, *inputs: Tensor) -> Any:
        values = [term(x).value for x in (*inputs, *self._parameters.values())]
        results = tuple(map(wrap, inline(current(), self._graph, values)))
        return results[0] if len(results) == 1 else results

    def _members(self) -> dict[Any, Any]:
        return self._parameters


def _fitted(given: TensorLike, port: Port) -> Tensor:
    x, wanted = as_tensor(given), port.value
    kinds = "iub" if wanted.dtype.is_integer else wanted.dtype.numpy.kind
    fits = x.ndim == wanted.rank and all(map(dims.may_equal, x.shape, wanted.shape))
    if not fits or x.dtype.kind not in kinds:
        is_batch = x.ndim == wanted.rank > 0 and wanted.shape[0] == 1 != x.shape[0]
        raise UsageError(
            f"input '{port.name}' is {wanted.type}, not {type_of(x)}",
            "for a batch, call vmap(net)(x[:, None])" if is_batch else None,
        )
    return Tensor(given, wanted.dtype.numpy)
