"""mslite as an `onnx.backend`: pass this module wherever ONNX's tools take a backend."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper
from onnx.backend import base

from mslite.conversion import convert
from mslite.errors import Error
from mslite.lite import Interpreter

__all__ = ["prepare", "run_model", "run_node", "supports_device"]

_Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | np.ndarray[Any, Any]


class _Prepared(base.BackendRep):
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter

    def run(self, inputs: _Inputs, **ignored: Any) -> tuple[Any, ...]:
        """Inputs go by name or in order. The outputs can be indexed both ways."""
        names = [port.name for port in self._interpreter.inputs]
        outputs = self._interpreter.run(_by_name(names, inputs))
        return base.namedtupledict("Outputs", list(outputs))(*outputs.values())


def _by_name(names: Sequence[str], inputs: _Inputs) -> dict[str, ArrayLike]:
    if isinstance(inputs, Mapping):
        return dict(inputs)
    arrays = [inputs] if isinstance(inputs, np.ndarray) else inputs
    if len(arrays) != len(names):
        raise Error(f"the model takes {len(names)} inputs, but got {len(arrays)}")
    return dict(zip(names, arrays, strict=True))


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(model: onnx.ModelProto, device: str = "CPU", **ignored: Any) -> base.BackendRep:
    """Convert a model. ONNX's test runner passes options of its own, which are ignored."""
    if not supports_device(device):
        raise Error(f"the device '{device}' is not supported", "use 'CPU'")
    return _Prepared(Interpreter(convert(model)))


def run_model(
    model: onnx.ModelProto, inputs: _Inputs, device: str = "CPU", **ignored: Any
) -> tuple[Any, ...]:
    return prepare(model, device).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: _Inputs,
    device: str = "CPU",
    outputs_info: object = None,
    *,
    opset_version: int | None = None,
    **ignored: Any,
) -> tuple[Any, ...]:
    """Run one node, at the newest opset unless told otherwise."""
    given = _by_name([name for name in node.input if name], inputs)
    arrays = {name: np.asarray(x) for name, x in given.items()}
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or onnx.defs.onnx_opset_version())
    graph = helper.make_graph([node], node.op_type, ports, results)
    # Outputs declare no type here, so inference must say which of them are float16.
    model = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=[opset]))
    return run_model(model, arrays, device)
