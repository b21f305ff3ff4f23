"""A user's own operators, as decompositions into ONNX's. They see nothing of the graph."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from mslite.converter.missing import SUPPLIED
from mslite.converter.onnx.calls import OnnxCalls, constant
from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


def register_operator(name: str, decomposition: Callable[..., Any]) -> None:
    """Convert every node of the operator `name` as `decomposition(op, *inputs, **attributes)`.

    `name` is spelled as the message about unsupported operators spells it. The methods of `op`
    are the operators of ONNX opset 23, as in `op.Mul(x, op.Softmax(x, axis=1))`; NumPy arrays and
    numbers are constants. A tensor has a `shape`, with None for a dynamic size, and a `dtype`.
    The decomposition returns a tensor, or a tuple of them. It replaces any earlier definition.
    """
    if not (isinstance(name, str) and name and callable(decomposition)):
        raise Error("register_operator takes an operator's name and a function")
    SUPPLIED[name] = partial(_decompose, name, decomposition)


class _Tensor:
    def __init__(self, value: Value, build: Builder) -> None:
        self._value, self._build = value, build

    @property
    def shape(self) -> tuple[int | None, ...]:
        return tuple(size if isinstance(size, int) else None for size in self._value.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.dtype.numpy

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value until the model runs; choose with op.Where")

    def __repr__(self) -> str:
        return f"<tensor {self._value.type}>"


class _Operators:
    def __init__(self, build: Builder) -> None:
        self._build = build

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        build, emit = self._build, getattr(OnnxCalls(self._build), op_type)

        def call(*operands: Any, **attributes: Any) -> Any:
            return _wrapped(build, emit(*(_unwrapped(build, x) for x in operands), **attributes))

        return call


def _wrapped(build: Builder, item: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(_wrapped(build, element) for element in item)
    return _Tensor(item, build) if isinstance(item, Value) else item


def _unwrapped(build: Builder, item: Any) -> Any:
    if not isinstance(item, _Tensor):
        return item
    if item._build is not build:
        raise ValueError("a tensor was kept from another graph")
    return item._value


def _decompose(
    name: str,
    decomposition: Callable[..., Any],
    build: Builder,
    inputs: Sequence[Any],
    attributes: Mapping[str, Any],
) -> list[Value]:
    try:
        returned = decomposition(_Operators(build), *_wrapped(build, tuple(inputs)), **attributes)
        listed = returned if isinstance(returned, tuple | list) else [returned]
        results = [_unwrapped(build, result) for result in listed]
        return [y if isinstance(y, Value) else constant(build, y) for y in results]
    except Exception as error:  # The chain keeps the traceback into the user's own code.
        raise Error(f"the decomposition of {name} fails at '{build.source}': {error}") from error
