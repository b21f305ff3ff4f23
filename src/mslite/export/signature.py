"""The names, types and dynamic axes of an export's inputs and outputs."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from mslite.errors import Error, quoted
from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.graph import Port, Value, unique_name
from mslite.ir.types import TensorType
from mslite.train.capture import captured
from mslite.train.core.tensor import Tensor, type_of
from mslite.train.core.trees import Branch, Structure, flatten, unflatten
from mslite.train.loading import LoadedCell
from mslite.train.nn.cell import Cell

DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int]]
_AXES_EXAMPLE = "map names to axes, as in {'image': {0: 'batch'}}"


class Signature:
    """A loaded model's own names and dynamic axes are the defaults for it."""

    def __init__(
        self,
        network: Callable[..., Any],
        examples: Sequence[Any],
        input_names: Sequence[str] | None,
        output_names: Sequence[str] | None,
        dynamic_axes: DynamicAxes | None,
    ) -> None:
        leaves, self._structure = flatten(
            tuple(examples), lambda x: isinstance(x, Tensor | np.ndarray | np.generic)
        )
        self.examples = [Tensor(x) for x in leaves]
        assert isinstance(self._structure, Branch)
        named = zip(_argument_names(network, len(examples)), self._structure.children, strict=True)
        defaults = [leaf for name, held in named for leaf in _leaf_names(held, name)]
        self.input_names = _chosen(input_names, defaults, "input")
        self._output_names = output_names
        self._loaded = network if isinstance(network, LoadedCell) else None
        if not isinstance(dynamic_axes, Mapping | None):
            raise Error(f"{dynamic_axes!r} are no dynamic axes", _AXES_EXAMPLE)
        self._axes = dict(dynamic_axes or {})
        if inherited := self._loaded if dynamic_axes is None else None:
            self._axes = _axes_of(inherited._graph.inputs, self.input_names)
        self.axis_names = [
            self._labels(name, x.ndim)
            for name, x in zip(self.input_names, self.examples, strict=True)
        ]
        self.sizes = {} if inherited else self._example_sizes()
        """By the name that the user gave a dynamic axis. A loaded model's names bind nothing."""

    def symbolic_types(self) -> list[TensorType]:
        named = self.types({label: dims.unknown() for label in self.sizes})
        if self.sizes:
            return named
        return [
            of.with_shape(
                [dims.unknown() if x else n for x, n in zip(labels, of.shape, strict=True)]
            )
            for of, labels in zip(named, self.axis_names, strict=True)
        ]

    def types(self, sizes: Mapping[str, Dim]) -> list[TensorType]:
        """The inputs' types, where the dynamic axes have these sizes."""
        return [
            type_of(x).with_shape(list(map(sizes.get, labels, x.shape)))
            for x, labels in zip(self.examples, self.axis_names, strict=True)
        ]

    def call(self, network: Callable[..., Any], inputs: Sequence[Tensor]) -> Any:
        """The results, in their containers. A number among them becomes a tensor."""
        results, structure = flatten(
            captured(network)(*unflatten(self._structure, inputs)),
            lambda y: isinstance(y, Tensor | np.ndarray | np.generic | float | int | dims.Symbolic),
        )
        if not results:
            raise Error("the exported function returns no tensor", "return its result")
        return unflatten(structure, map(Tensor, results))

    def outputs(
        self, structure: Structure, values: Sequence[Value], inputs: Sequence[Port]
    ) -> list[Port]:
        defaults = self._loaded.output_names if self._loaded else _leaf_names(structure, "output")
        names = _chosen(self._output_names, list(defaults), "output")
        if unknown := [name for name in self._axes if name not in (*self.input_names, *names)]:
            raise Error(
                f"dynamic_axes names '{unknown[0]}', which is no input or output",
                f"name one of {quoted([*self.input_names, *names])}",
            )
        known = {
            n: label for p in inputs for n, label in zip(p.value.shape, p.axis_names, strict=True)
        }
        ports = []
        for name, y in zip(names, values, strict=True):
            labels = list(zip(y.shape, self._labels(name, y.rank), strict=True))
            for axis, (size, label) in enumerate(labels):
                if label and isinstance(size, int):
                    raise Error(
                        f"axis {axis} of output '{name}' is to be dynamic, but is always {size}",
                        "make an axis of an input dynamic, and take sizes from its shape",
                    )
            ports.append(Port(name, y, tuple(label or known.get(n, "") for n, label in labels)))
        return ports

    def _labels(self, name: str, rank: int) -> tuple[str, ...]:
        given: Any = self._axes.get(name, {})
        labels = [""] * rank
        if not isinstance(given, Mapping | list | tuple):
            raise Error(f"{given!r} are no dynamic axes of '{name}'", _AXES_EXAMPLE)
        for axis in given:
            if not isinstance(axis, Integral) or not -rank <= int(axis) < rank:
                raise Error(f"'{name}' has {rank} dimensions, so it has no axis {axis!r}")
            label = given[axis] if isinstance(given, Mapping) else f"{name}_{axis % rank}"
            if not (label and isinstance(label, str)):
                raise Error(f"{label!r} is no name for axis {axis} of '{name}'", _AXES_EXAMPLE)
            labels[axis] = label
        return tuple(labels)

    def _example_sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for x, labels in zip(self.examples, self.axis_names, strict=True):
            for label, size in zip(labels, x.shape, strict=True):
                if label and sizes.setdefault(label, size) != size:
                    raise Error(
                        f"the axes named '{label}' have the sizes {sizes[label]} and {size}",
                        "give them different names in dynamic_axes, or equal sizes",
                    )
        return sizes


def _axes_of(ports: Sequence[Port], names: Sequence[str]) -> dict[str, Any]:
    axes = {}
    for name, port in zip(names, ports, strict=False):
        labels = dict(enumerate(port.axis_names))
        dynamic = (axis for axis, n in enumerate(port.value.shape) if not isinstance(n, int))
        axes[name] = {axis: labels.get(axis) or f"{name}_{axis}" for axis in dynamic}
    return axes


def _argument_names(network: Any, count: int) -> list[str]:
    function = inspect.unwrap(network)
    names = ["input"] if count == 1 else [f"input_{at}" for at in range(count)]
    if isinstance(function, LoadedCell):
        return [*function.input_names, *names[len(function.input_names) :]][:count]
    try:
        signature = inspect.signature(function.construct if isinstance(function, Cell) else network)
    except (TypeError, ValueError):
        return names
    try:
        bound = signature.bind(*range(count))
    except TypeError as error:
        raise Error(
            f"the examples do not fit the arguments ({', '.join(signature.parameters)}): {error}",
            "give one example for each, before the path",
        ) from None
    for name, at in bound.arguments.items():
        if isinstance(at, int):
            names[at] = name
    return names


def _leaf_names(structure: Structure, name: str, is_outermost: bool = True) -> Iterator[str]:
    """What an outermost dict, named tuple or dataclass holds goes by its key alone."""
    if structure is None:
        yield name
    elif isinstance(structure, Branch):
        keys = structure.keys or getattr(structure.kind, "_fields", ())
        for key, child in zip(
            keys or range(len(structure.children)), structure.children, strict=True
        ):
            yield from _leaf_names(
                child, str(key) if keys and is_outermost else f"{name}_{key}", False
            )


def _chosen(given: Sequence[str] | None, defaults: list[str], kind: str) -> list[str]:
    if given is None:
        taken: set[str] = set()
        return [unique_name(name or kind, taken) for name in defaults]
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Sequence) or not all(name and isinstance(name, str) for name in names):
        raise Error(f"{kind}_names must be a list of names, not {given!r}")
    if len(set(names)) != len(names) or len(names) != len(defaults):
        raise Error(
            f"{kind}_names is {list(names)}, but there are {len(defaults)}: {quoted(defaults)}",
            "give each one a name of its own",
        )
    return list(names)
