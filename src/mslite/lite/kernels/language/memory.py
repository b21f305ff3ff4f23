"""Pointers and structs. Calling one of their classes casts an address: `Floats(x.data)`.

In memory every address takes 64 bits, so one layout serves 32-bit targets too. In registers every
integer is an int64 and every scalar float a float64; loads widen, and stores narrow.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Self,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import (
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
)
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)
from numba.extending import models, register_model, type_callable

from mslite.lite.kernels.language.functions import (
    I64,
    MACHINE_TYPES,
    builder,
    call,
    instruction,
    machine_type,
)

T = TypeVar("T")
A = TypeVar("A", bound="Address")
BYTE = ir.IntType(8)
WORD_BYTES = 8


class _AddressType(types.Type):
    def __init__(self, python: Any) -> None:
        self.python = python
        super().__init__(f"{python.__module__}.{python.__name__}")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        fits = isinstance(other, _AddressType) and issubclass(self.python, other.python)
        return Conversion.safe if fits else None


register_model(_AddressType)(models.OpaqueModel)
lower_cast(_AddressType, _AddressType)(lambda context, build, source, target, value: value)


class Address:
    """False when null."""

    def __init__(self, address: "Address | int") -> None:
        raise TypeError("addresses exist only in compiled kernels")

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        kind = MACHINE_TYPES[cls] = _AddressType(cls)
        type_callable(cls)(lambda context: lambda address: kind)
        lower_builtin(cls, _AddressType)(lambda context, build, signature, values: values[0])
        lower_builtin(cls, types.Integer)(
            lambda context, build, signature, values: build.inttoptr(values[0], cgutils.voidptr_t)
        )


MACHINE_TYPES[Address] = _AddressType(Address)


class Pointer(Address, Generic[T]):
    """Elements of type `T`, held in memory as `stored`. Adding to it counts elements."""

    element: ClassVar[Any]
    stored: ClassVar[Any]

    def __init_subclass__(cls, stored: Any = None) -> None:
        super().__init_subclass__()
        cls.element = machine_type(get_args(vars(cls)["__orig_bases__"][0])[0])
        cls.stored = stored or _stored(cls.element)

    def __getitem__(self, index: int) -> T:
        raise NotImplementedError

    def __setitem__(self, index: int, value: T) -> None:
        raise NotImplementedError

    def __add__(self, count: int) -> Self:
        raise NotImplementedError


@dataclass(frozen=True)
class Field:
    annotation: Any
    offset: int
    inline_count: int | None


class Struct(Address):
    """Fields of 64 bits each. `Annotated[Ints, 3]` or `Annotated[Other, 1]` lies inline."""

    fields: ClassVar[dict[str, Field]]
    size_bytes: ClassVar[int]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.fields, cls.size_bytes = {}, 0
        for name, hint in get_type_hints(cls, include_extras=True).items():
            if get_origin(hint) is ClassVar:
                continue
            kind, count = get_args(hint) if get_origin(hint) is Annotated else (hint, None)
            cls.fields[name] = Field(kind, cls.size_bytes, count)
            cls.size_bytes += (count or 1) * (
                kind.size_bytes if count and is_struct(kind) else WORD_BYTES
            )


def is_struct(kind: type) -> bool:
    return issubclass(kind, Struct)


def _stored(kind: Any) -> Any:
    return types.int64 if isinstance(kind, _AddressType | types.Boolean) else kind


class Bytes(Pointer[int], stored=types.uint8): ...


class Int8s(Pointer[int], stored=types.int8): ...


class Int16s(Pointer[int], stored=types.int16): ...


class UInt16s(Pointer[int], stored=types.uint16): ...


class Int32s(Pointer[int], stored=types.int32): ...


class UInt32s(Pointer[int], stored=types.uint32): ...


class Ints(Pointer[int]): ...


class Floats(Pointer[float], stored=types.float32): ...


class Doubles(Pointer[float]): ...


class FloatRows(Pointer[Floats]): ...


class ByteRows(Pointer[Bytes]): ...


def local(kind: type[A], count: int = 1) -> Callable[[], A]:
    """A function that reserves `count` elements (or one struct) on its caller's stack."""

    def reserve() -> Any:
        described: Any = kind
        if is_struct(kind):
            slots = ir.ArrayType(I64, described.size_bytes // WORD_BYTES)
        else:
            slots = ir.ArrayType(cpu_target.target_context.get_value_type(described.stored), count)
        with builder().goto_entry_block():
            return builder().bitcast(builder().alloca(slots), cgutils.voidptr_t)

    reserve.__annotations__["return"] = kind
    return instruction(reserve)


@instruction
def copy_bytes(target: Address, source: Address, count: int) -> None:
    call("llvm.memcpy.p0.p0.i64", ir.VoidType(), target, source, count, cgutils.false_bit)


@instruction
def zero_bytes(target: Address, count: int) -> None:
    call("llvm.memset.p0.i64", ir.VoidType(), target, BYTE(0), count, cgutils.false_bit)


def _typed(context: Any, build: Any, address: Any, stored: Any) -> Any:
    return build.bitcast(address, context.get_value_type(stored).as_pointer())


def _load(context: Any, build: Any, address: Any, stored: Any, kind: Any) -> Any:
    value = build.load(_typed(context, build, address, stored))
    if isinstance(kind, _AddressType):
        return build.inttoptr(value, cgutils.voidptr_t)
    return context.cast(build, value, stored, kind)


def _store(context: Any, build: Any, address: Any, stored: Any, value: Any, kind: Any) -> None:
    if isinstance(kind, _AddressType):
        value, kind = build.ptrtoint(value, I64), types.int64
    build.store(context.cast(build, value, kind, stored), _typed(context, build, address, stored))


def _element(context: Any, build: Any, signature: Any, values: Any) -> Any:
    start = _typed(context, build, values[0], signature.args[0].python.stored)
    return build.bitcast(build.gep(start, [values[1]]), cgutils.voidptr_t)


def _get_item(context: Any, build: Any, signature: Any, values: Any) -> Any:
    address, pointer = _element(context, build, signature, values), signature.args[0].python
    return _load(context, build, address, pointer.stored, pointer.element)


def _set_item(context: Any, build: Any, signature: Any, values: Any) -> None:
    address, pointer = _element(context, build, signature, values), signature.args[0].python
    _store(context, build, address, pointer.stored, values[2], pointer.element)


def overload_operator(function: Any, typer: Callable[..., Any]) -> None:
    """Teach numba an operator. `typer` maps argument types to a signature, or to None."""
    members = {"key": function, "generic": lambda self, arguments, keywords: typer(*arguments)}
    infer_global(function)(type("Template", (AbstractTemplate,), members))


def _for_pointers(signature: Callable[[Any], Any]) -> Callable[..., Any]:
    def typer(first: Any, *others: Any) -> Any:
        is_pointer = isinstance(first, _AddressType) and issubclass(first.python, Pointer)
        return signature(first) if is_pointer else None

    return typer


overload_operator(operator.getitem, _for_pointers(lambda p: p.python.element(p, types.int64)))
lower_builtin(operator.getitem, _AddressType, types.int64)(_get_item)
overload_operator(
    operator.setitem, _for_pointers(lambda p: types.none(p, types.int64, p.python.element))
)
lower_builtin(operator.setitem, _AddressType, types.int64, types.Any)(_set_item)
for _add in operator.add, operator.iadd:
    overload_operator(_add, _for_pointers(lambda p: p(p, types.int64)))
    lower_builtin(_add, _AddressType, types.int64)(_element)
for _test, _compare in (bool, cgutils.is_not_null), (operator.not_, cgutils.is_null):
    overload_operator(_test, lambda x: types.boolean(x) if isinstance(x, _AddressType) else None)
    lower_builtin(_test, _AddressType)(
        lambda context, build, signature, values, compare=_compare: compare(build, values[0])
    )


@infer_getattr
class _Fields(AttributeTemplate):
    key = _AddressType

    def generic_resolve(self, struct: Any, name: str) -> Any:
        field = getattr(struct.python, "fields", {}).get(name)
        return field and machine_type(field.annotation)


@lower_getattr_generic(_AddressType)
def _get_field(context: Any, build: Any, struct: Any, value: Any, name: str) -> Any:
    field = struct.python.fields[name]
    address, kind = build.gep(value, [I64(field.offset)]), machine_type(field.annotation)
    return address if field.inline_count else _load(context, build, address, _stored(kind), kind)


@lower_setattr_generic(_AddressType)
def _set_field(context: Any, build: Any, signature: Any, values: Any, name: str) -> None:
    field = signature.args[0].python.fields[name]
    address, kind = build.gep(values[0], [I64(field.offset)]), machine_type(field.annotation)
    value = context.cast(build, values[1], signature.args[1], kind)
    _store(context, build, address, _stored(kind), value, kind)
