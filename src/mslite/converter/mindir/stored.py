"""MindIR's element types, stored tensors and attributes. float16 is computed as float32."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from mslite._dtypes import MAX_RANK, DType
from mslite._files import reading
from mslite.converter.mindir.messages import Kind, Message, text
from mslite.converter.onnx.tensors import computed_dtype
from mslite.errors import Error
from mslite.ir.types import Array

_DTYPES = {
    1: DType.FLOAT32,
    2: DType.UINT8,
    3: DType.INT8,
    4: DType.UINT16,
    5: DType.INT16,
    6: DType.INT32,
    7: DType.INT64,
    9: DType.BOOL,
    10: DType.FLOAT16,
    11: DType.FLOAT64,
    12: DType.UINT32,
    13: DType.UINT64,
    17: DType.FLOAT64,
}
_OTHER_TYPES = {8: "string", 14: "complex64", 15: "complex128", 16: "bfloat16"}
# A type that is an operand is one of MindSpore's own type ids, which differ from the file's.
_TYPE_IDS = {
    30: DType.BOOL,
    32: DType.INT8,
    33: DType.INT16,
    34: DType.INT32,
    35: DType.INT64,
    37: DType.UINT8,
    38: DType.UINT16,
    39: DType.UINT32,
    40: DType.UINT64,
    42: DType.FLOAT16,
    43: DType.FLOAT32,
    44: DType.FLOAT64,
}
_MAX_NESTING = 16
MONAD = object()
"""A token that MindSpore passes from node to node, only to order their side effects."""


def declared_dtype(code: int) -> DType:
    if code not in _DTYPES:
        raise Error(f"the type {_OTHER_TYPES.get(code, code)} is not supported")
    return _DTYPES[code]


def operand_dtype(given: np.dtype[Any] | int) -> DType:
    if isinstance(given, np.dtype):
        return DType.of(given)
    if given not in _TYPE_IDS:
        raise ValueError(f"the type with the id {given} is not supported")
    return _TYPE_IDS[given]


def read_tensor(tensor: Message, folder: Path | None) -> Array:
    name, dtype, shape = text(tensor.name), declared_dtype(tensor.data_type), list(tensor.dims)
    if tensor.compression_type:
        raise Error(f"the tensor '{name}' is compressed", "convert the model before compression")
    is_external = tensor.HasField("external_data")
    content = _read_external(tensor.external_data, folder) if is_external else tensor.raw_data
    try:
        if len(shape) > MAX_RANK or min(shape, default=0) < 0:
            raise ValueError(f"it has the shape {shape}")
        if len(content) != math.prod(shape) * dtype.numpy.itemsize:
            raise ValueError(f"{len(content)} bytes do not make {dtype}{shape}")
        array = np.frombuffer(content, np.uint8 if dtype == DType.BOOL else dtype.numpy)
        return array.astype(computed_dtype(dtype).numpy, copy=False).reshape(shape)
    except ValueError as error:
        raise Error(f"the tensor '{name}' is damaged: {error}") from None


def _read_external(where: Message, folder: Path | None) -> bytes:
    location = Path(text(where.location))
    if folder is None:
        raise Error(f"the weights are in the file '{location}'", "pass the model by its path")
    if location.is_absolute() or ".." in location.parts or b"\0" in where.location:
        raise Error(f"the weights lie outside the model's folder: '{location}'")
    path = folder / location
    if path.exists() and not path.is_file():  # Opening a pipe would wait forever.
        raise Error(f"the weights are not in a regular file: '{location}'")
    with reading(path) as file:
        if not 0 <= where.offset <= where.offset + where.length <= file.seek(0, 2):
            raise Error(f"'{path}' is truncated")
        file.seek(where.offset)
        return file.read(where.length)


def read_attribute(attribute: Message, folder: Path | None) -> Any:
    """A number, string, array, NumPy type, tuple or `MONAD`. Anything else is None."""
    form = text(attribute.ref_attr_name)
    if attribute.type in (Kind.MEMORY_MONAD, Kind.IO_MONAD) or form.startswith("Monad:"):
        return MONAD
    if attribute.type in (Kind.TUPLE, Kind.LIST):
        return tuple(read_attribute(element, folder) for element in attribute.values)
    if attribute.tensors or attribute.HasField("t"):
        tensor = attribute.tensors[0] if attribute.tensors else attribute.t
        if tensor.dims or tensor.HasField("raw_data"):
            return read_tensor(tensor, folder)
        return declared_dtype(tensor.data_type).numpy  # A type is stored as a tensor without data.
    scalars = _scalars(attribute)
    if "[" in form:
        return _nested(form, scalars)
    return scalars[0] if scalars else None


def _scalars(attribute: Message) -> list[Any]:
    single = [getattr(attribute, field) for field in "ifds" if attribute.HasField(field)]
    found = single or [*attribute.ints, *attribute.floats, *attribute.doubles, *attribute.strings]
    if attribute.type == Kind.BOOL:
        return list(map(bool, found))
    return [text(scalar) if isinstance(scalar, bytes) else scalar for scalar in found]


def _nested(form: str, scalars: list[Any]) -> Any:
    """MindSpore 1 lists a tuple's scalars flat, beside a form like "Tuple[value1,value2,],"."""
    remaining = iter(scalars)
    levels: list[list[Any]] = [[]]
    for token in re.findall(r"\[|\]|value", form):
        if token == "value":
            levels[-1].append(next(remaining, None))
        elif token == "[" and len(levels) < _MAX_NESTING:
            levels.append([])
        elif token == "]" and len(levels) > 1:
            closed = tuple(levels.pop())
            levels[-1].append(closed)
    return levels[0][0] if levels[0] else None
