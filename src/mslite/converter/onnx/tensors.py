"""ONNX element types and stored tensors. float16 is computed as float32."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, external_data_helper, helper, numpy_helper

from mslite._dtypes import DType
from mslite._files import reading
from mslite.errors import Error
from mslite.ir.types import Array

# A sparse tensor is stored densely, which may not turn a tiny file into a huge one.
MAX_SPARSE_GROWTH = 1000
MAX_SPARSE_EXTRA_BYTES = 1 << 20
_DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(dtype.numpy): dtype for dtype in DType}
# Integers of fewer bits are held in bytes, whose NumPy type remembers their range.
NARROW_DTYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(dtype, metadata={"limits": limits})
    for code, dtype, limits in (
        (TensorProto.INT4, np.int8, (-8, 7)),
        (TensorProto.UINT4, np.uint8, (0, 15)),
    )
}


def declared_dtype(code: int) -> DType:
    if code not in _DTYPES:
        known = code in TensorProto.DataType.values()
        raise Error(
            f"the type {TensorProto.DataType.Name(code) if known else code} is not supported"
        )
    return _DTYPES[code]


def computed_dtype(dtype: DType) -> DType:
    return DType.FLOAT32 if dtype == DType.FLOAT16 else dtype


def read_tensor(tensor: TensorProto, model_path: Path | None) -> Array:
    narrow = NARROW_DTYPES.get(tensor.data_type)
    dtype = DType.of(narrow) if narrow is not None else declared_dtype(tensor.data_type)
    try:
        if narrow is not None:
            return _read_narrow(tensor, model_path).astype(narrow)
        if external_data_helper.uses_external_data(tensor):
            array = _read_external(tensor, dtype, model_path)
        else:
            array = numpy_helper.to_array(tensor)
    except (ValueError, TypeError, OverflowError, onnx.checker.ValidationError) as error:
        raise Error(f"the tensor '{tensor.name}' is damaged: {error}") from None
    return array.astype(computed_dtype(dtype).numpy, copy=False)


def read_sparse_tensor(tensor: onnx.SparseTensorProto, model_path: Path | None) -> Array:
    values, indices = (
        read_tensor(tensor.values, model_path),
        read_tensor(tensor.indices, model_path),
    )
    name, size = tensor.values.name, math.prod(tensor.dims)
    if size * values.itemsize > MAX_SPARSE_GROWTH * values.nbytes + MAX_SPARSE_EXTRA_BYTES:
        raise Error(f"the sparse tensor '{name}' is too large to store densely: {tensor.dims}")
    try:
        if indices.ndim == 2:
            indices = np.asarray(np.ravel_multi_index(tuple(indices.T), tuple(tensor.dims)))
        if indices.shape != values.shape or (indices < 0).any():
            raise ValueError("its indices do not match its values")
        dense = np.zeros(tensor.dims, values.dtype)
        dense.reshape(-1)[indices] = values
    except (ValueError, TypeError, IndexError) as error:
        raise Error(f"the tensor '{name}' is damaged: {error}") from None
    return dense


def _read_narrow(tensor: TensorProto, model_path: Path | None) -> Array:
    if external_data_helper.uses_external_data(tensor):
        packed = TensorProto(name=tensor.name, dims=[(math.prod(tensor.dims) + 1) // 2])
        packed.external_data.extend(tensor.external_data)
        content = _read_external(packed, DType.UINT8, model_path).tobytes()
        tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=content)
    return numpy_helper.to_array(tensor)


def _read_external(tensor: TensorProto, dtype: DType, model_path: Path | None) -> Array:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = Path(entries.get("location", ""))
    if model_path is None:
        raise Error(f"the weights are in the file '{location}'", "pass the model by its path")
    path = model_path.parent / location
    if location.is_absolute() or ".." in location.parts or not _is_beside(path, model_path):
        raise Error(f"the weights of '{tensor.name}' lie outside the model's folder: '{location}'")
    if path.exists() and not path.is_file():  # Opening a pipe would wait forever.
        raise Error(f"the weights of '{tensor.name}' are not in a regular file: '{location}'")
    offset, count = int(entries.get("offset", 0)), int(np.prod(tensor.dims, dtype=object))
    with reading(path) as file:
        if not 0 <= offset <= offset + count * dtype.numpy.itemsize <= file.seek(0, 2):
            raise Error(f"'{path}' is truncated: it lacks the tensor '{tensor.name}'")
        file.seek(offset)
        return np.fromfile(file, dtype.numpy, count).reshape(tensor.dims)


def _is_beside(path: Path, model_path: Path) -> bool:
    """Links may not leave the folder, except for the directory that the model itself links into.

    That is how download caches keep a model's files.
    """
    target, folder, model = (
        Path(os.path.realpath(p)) for p in (path, model_path.parent, model_path)
    )
    return target.is_relative_to(folder) or target.parent == model.parent
