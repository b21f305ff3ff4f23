"""The table of MindSpore's primitives, and the forms that their operands take.

A primitive is a function that spells it out in ONNX's operators. MindSpore has been moving settings
from attributes to inputs, so a node's inputs fill the function's parameters in order, and its
attributes fill the remaining ones by name.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

from mslite._dtypes import DType
from mslite.converter.mindir.stored import operand_dtype
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.calls import OnnxCalls, constant
from mslite.converter.onnx.tensors import computed_dtype
from mslite.ir.builder import Builder
from mslite.ir.graph import Value

Item: TypeAlias = Any
"""What a node gives: a `Value`, a number, a string, a type, a closure, None, or a tuple of them."""

PRIMITIVES: dict[str, Callable[..., Item]] = {}
F = TypeVar("F", bound=Callable[..., Item])
# By name, and by number in MindSpore's enumeration.
_CHANNELS_FIRST = ("NCHW", "NCDHW", "DefaultFormat", -1, 0, 15)


def primitive(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        PRIMITIVES.update(dict.fromkeys(names, function))
        return function

    return register


def apply(build: Builder, name: str, inputs: Sequence[Item], attributes: Mapping[str, Any]) -> Item:
    require_channels_first(attributes.get("format", "NCHW"))
    function = PRIMITIVES[name]
    unfilled = _parameters(function)[1 + len(inputs) :]
    named = {key: attributes[key] for key in unfilled if key in attributes}
    return function(OnnxCalls(build), *inputs, **named)


@cache
def _parameters(function: Callable[..., Item]) -> list[str]:
    return list(inspect.signature(function).parameters)


def require_channels_first(data_format: str | int) -> None:
    if data_format not in _CHANNELS_FIRST:
        raise NodeError(f"the data format {data_format} is not supported, only NCHW and NCDHW")


def tensor(op: OnnxCalls, item: Item, dtype: Item = None) -> Value:
    """`item` as a tensor. `dtype` is a type as MindSpore gives it."""
    if isinstance(item, tuple) and any(isinstance(element, Value) for element in item):
        item = op.Concat(*(op.Unsqueeze(tensor(op, x), [0]) for x in item), axis=0)
    if dtype is None:
        return item if isinstance(item, Value) else constant(op.build, item)
    declared = operand_dtype(dtype)
    value = item if isinstance(item, Value) else op.build.constant(item)
    return op.build.cast(op.build.cast(value, declared), computed_dtype(declared))


def vector(op: OnnxCalls, item: Item) -> Value:
    """Sizes or indices, of which some may be known only at run time, as an int64 vector."""
    if item == ():
        return op.build.sizes([])
    return op.build.cast(op.build.with_rank(tensor(op, item), 1), DType.INT64)


def elements(op: OnnxCalls, item: Item) -> list[Item]:
    """The integers of a tuple or a short vector. One that is not known yet is a scalar tensor."""
    sizes = vector(op, item)
    if sizes.rank != 1 or not sizes.type.is_trackable:
        raise NodeError("a list of sizes is too long, or its length is not known")
    listed = enumerate(sizes.type.elements())
    return [size if isinstance(size, int) else op.Gather(sizes, index) for index, size in listed]


def integers(item: Item) -> list[int]:
    """A number, a tuple or a tensor that must be known at conversion, flattened."""
    if isinstance(item, tuple):
        return [number for element in item for number in integers(element)]
    known = item.type.known_integers() if isinstance(item, Value) else [item]
    if known is None:
        raise NodeError("an axis or a setting is computed at run time, which is not supported")
    if not all(isinstance(number, int) for number in known):
        raise NodeError(f"{item!r} is not an integer")
    return known


def integer(item: Item) -> int:
    (number,) = integers(item)
    return number
