"""Collects the nodes and constants of one ONNX graph, under names that are unique in the model."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper

from mslite._dtypes import DType
from mslite.ir.graph import Value
from mslite.ir.types import Array

_MAX_COMPARED_BYTES = 1024


class Names:
    """What a model's graphs share. Every constant is held by the outermost one."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.constants: dict[str, Array] = {}
        self._taken, self._counts = set(reserved), Counter[str]()
        self._known: dict[Hashable, str] = {}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(name)
        return name

    def constant(self, data: Array) -> str:
        small = data.nbytes <= _MAX_COMPARED_BYTES
        key = (data.dtype, data.shape, data.tobytes()) if small else id(data)
        if key not in self._known:
            self._known[key] = self.weight("constant", data)
        return self._known[key]

    def weight(self, name: str, data: Array) -> str:
        self.constants[name := self.fresh(name)] = data
        return name


class Writer:
    """`write("Add", a, b)` adds a node. An input is a value of the graph, a name, or an array."""

    def __init__(self, names: Names) -> None:
        self.names, self.source = names, ""
        self.bound: dict[Value, str] = {}
        self.nodes: list[onnx.NodeProto] = []

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(op_type, 1, *inputs, **attributes)[0]

    def several(self, op_type: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        name = self.names.fresh(f"{self.source}/{op_type}")
        outputs = [name, *(self.names.fresh(f"{name}:{at}") for at in range(1, count))]
        given = list(map(self.name_of, inputs))
        self.nodes.append(helper.make_node(op_type, given, outputs, name, **attributes))
        return outputs

    def name_of(self, x: Value | str | ArrayLike | None) -> str:
        if x is None or isinstance(x, str):
            return x or ""
        if isinstance(x, Value):
            return self.bound[x] if x.data is None else self.names.constant(x.data)
        return self.names.constant(np.asarray(x))

    def shaped(self, x: Value, *shape: int) -> str:
        """A tensor of one element, with the rank that an operator asks for."""
        if x.data is not None:
            return self.name_of(x.data.reshape(shape))
        return (
            self.name_of(x) if x.shape == shape else self("Reshape", x, np.array(shape, np.int64))
        )


def element_type(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype.numpy))
