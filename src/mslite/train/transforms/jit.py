"""Compiling a function into one graph."""

import functools
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from mslite.train.capture import captured
from mslite.train.core.context import current
from mslite.train.core.location import UsageError, source_name
from mslite.train.core.tensor import Parameter, Tensor, as_tensor, type_of
from mslite.train.core.tracing import Traced, trace
from mslite.train.core.trees import Structure, flatten, unflatten

# Each graph holds an arena and threads.
_MAX_GRAPHS = 32


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` or a cell as one native call, compiled for each kind of arguments that it meets.

    Tensors and arrays are inputs. Any other argument is part of the graph.
    """
    return _Compiled(function, stays_whole=False)


def recompute(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` or a cell, whose gradient runs it again and keeps none of its inner tensors."""
    return _Compiled(function, stays_whole=True)


def require_function(function: object, transform: str) -> None:
    if not callable(function):
        raise UsageError(f"{transform} takes a function or a cell, not {type(function).__name__}")


def named_after(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """As `functools.wraps`, but a cell's attributes stay with the cell."""
    return functools.wraps(function, updated=())


def is_input(x: object) -> bool:
    # A parameter stays itself, so that `grad` and optimizers still know it.
    return isinstance(x, Tensor | np.ndarray) and not isinstance(x, Parameter)


class _Compiled:
    def __init__(self, function: Callable[..., Any], stays_whole: bool) -> None:
        require_function(function, "recompute" if stays_whole else "jit")
        named_after(function)(self)
        self.__wrapped__, self._stays_whole = function, stays_whole
        self._graphs: list[tuple[object, Traced]] = []
        self._has_warned = False

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Compiled, (self.__wrapped__, self._stays_whole)  # A copied cell compiles anew.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        context = current()
        leaves, structure = flatten((args, kwargs), is_input)
        tensors = list(map(as_tensor, leaves))
        if not context.is_tracing:
            traced = self._find(structure, tensors)
        elif self._stays_whole:
            traced = self._trace(structure, tensors)
        else:
            args, kwargs = unflatten(structure, tensors)
            return captured(self.__wrapped__)(*args, **kwargs)
        context.source = source_name()
        outputs = context.call(traced.graph, traced.inputs(tensors)) if traced.graph.outputs else []
        return traced.deliver(tensors, outputs)

    def _find(self, structure: Structure, tensors: list[Tensor]) -> Traced:
        key = structure, [*map(type_of, tensors)]
        found = next((g for g in self._graphs if g[0] == key and g[1].still_holds()), None)
        if found is None:
            found = key, self._trace(structure, tensors)
            if len(self._graphs) == _MAX_GRAPHS and not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    f"jit has compiled a function more than {_MAX_GRAPHS} times, for new shapes or "
                    "Python values; pass numbers that change as tensors, and pad to a few shapes",
                    stacklevel=3,
                )
        self._graphs = [found, *(g for g in self._graphs if g is not found)][:_MAX_GRAPHS]
        return found[1]

    def _trace(self, structure: Structure, tensors: list[Tensor]) -> Traced:
        def call(*inputs: Tensor) -> Any:
            args, kwargs = unflatten(structure, inputs)
            return captured(self.__wrapped__)(*args, **kwargs)

        return trace(call, list(map(type_of, tensors)))
