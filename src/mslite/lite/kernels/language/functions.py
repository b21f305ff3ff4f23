"""Functions of kernel code. Their annotations are their machine signatures.

Each is compiled by numba on its own, once, and LLVM links them. A call is only a declaration.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import ConcreteTemplate, infer_global

from mslite.lite.kernels.language.isa import ISA

F = TypeVar("F", bound=Callable[..., Any])
I32, I64 = ir.IntType(32), ir.IntType(64)

MACHINE_TYPES: dict[Any, Any] = {
    int: types.int64,
    float: types.float64,
    bool: types.boolean,
    NoneType: types.none,
}


@dataclass(frozen=True)
class Function:
    body: Callable[..., Any]
    signature: Any
    symbol: str
    inlined: bool


FUNCTIONS: dict[str, Function] = {}
_builders: list[Any] = []


def machine_type(annotation: Any) -> Any:
    if get_origin(annotation) is tuple:
        return types.Tuple([machine_type(member) for member in get_args(annotation)])
    if isinstance(annotation, UnionType):  # The first member, to which the others convert.
        return machine_type(get_args(annotation)[0])
    return MACHINE_TYPES[annotation]


def symbol_of(body: Callable[..., Any]) -> str:
    *_, folder, module = body.__module__.split(".")
    variant = {"vector": ISA.base, "integer": ISA.base, "dot": ISA.name}.get(folder)
    return "_".join(filter(None, ("msl", variant, folder, module, body.__name__)))


def inline(body: F) -> F:
    """A function that is compiled into each of its callers."""
    return _define(body, inlined=True)


def routine(body: F) -> F:
    """A function that exists once in the library, and that other modules and C can call."""
    return _define(body, inlined=False)


def instruction(emit: F) -> F:
    """A primitive: its body runs at compile time, on LLVM values, and adds to `builder()`."""

    def lower(context: Any, ir_builder: Any, signature: Any, arguments: Any) -> Any:
        _builders.append(ir_builder)
        try:
            return emit(*arguments)
        finally:
            _builders.pop()

    _register(emit, _signature(emit), lower)
    return emit


def builder() -> Any:
    return _builders[-1]


def call(name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of an LLVM intrinsic or a C function."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder().call(cgutils.get_or_insert_function(builder().module, kind, name), arguments)


def c_type(context: Any, signature: Any) -> Any:
    """The function's type in C. A boolean result is widened to 64 bits."""
    special = {types.none: ir.VoidType(), types.boolean: I64}
    result = special.get(signature.return_type) or context.get_value_type(signature.return_type)
    return ir.FunctionType(result, [context.get_value_type(kind) for kind in signature.args])


def _signature(body: Callable[..., Any]) -> Any:
    hints = get_type_hints(body)
    parameters = [machine_type(hints[name]) for name in inspect.signature(body).parameters]
    return machine_type(hints["return"])(*parameters)


def _define(body: F, inlined: bool) -> F:
    function = Function(body, _signature(body), symbol_of(body), inlined)
    FUNCTIONS[function.symbol] = function

    def lower(context: Any, ir_builder: Any, signature: Any, arguments: Any) -> Any:
        kind = c_type(context, signature)
        callee = cgutils.get_or_insert_function(ir_builder.module, kind, function.symbol)
        result = ir_builder.call(callee, arguments)
        if signature.return_type == types.boolean:
            return ir_builder.trunc(result, ir.IntType(1))
        return None if signature.return_type == types.none else result

    _register(body, function.signature, lower)
    return body


def _register(key: Callable[..., Any], signature: Any, lower: Callable[..., Any]) -> None:
    def lower_or_none(context: Any, *details: Any) -> Any:
        result = lower(context, *details)
        return context.get_dummy_value() if result is None else result

    template = type(key.__name__, (ConcreteTemplate,), {"key": key, "cases": [signature]})
    infer_global(key, types.Function(template))
    lower_builtin(key, *signature.args)(lower_or_none)
