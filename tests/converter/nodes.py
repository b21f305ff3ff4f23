"""Models of one ONNX node, whose inputs declare no sizes."""

import numpy as np
from kernels.machine import Constant
from onnx import helper, numpy_helper

import mslite
from mslite.lite import Interpreter


def dynamic_model(operands, op_type, outputs=1, opset=18, fixed_last=False, **attributes):
    """A model and its inputs. An operand is an array, a `Constant` or None.

    `fixed_last` declares each input's last size. `outputs` may list the wanted ones.
    """
    names = ["" if x is None else f"x{index}" for index, x in enumerate(operands)]
    given = dict(zip(names, operands, strict=True))
    inputs = {
        name: np.asarray(x) for name, x in given.items() if not isinstance(x, Constant | None)
    }
    stored = [
        numpy_helper.from_array(x.data, k) for k, x in given.items() if isinstance(x, Constant)
    ]
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    results = [f"y{index}" if index in wanted else "" for index in range(max(wanted) + 1)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, **attributes)],
        "test",
        [_declared(name, x, fixed_last) for name, x in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        stored,
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


def run_node(*arguments, **keywords):
    model, inputs = dynamic_model(*arguments, **keywords)
    with Interpreter(mslite.convert(model, verify=False), threads=1) as interpreter:
        return interpreter.run(inputs)


def _declared(name, x, fixed_last):
    shape = [f"{name}_{axis}" for axis in range(x.ndim)]
    if (fixed_last and x.ndim) or x.shape == (1,):
        shape[-1] = x.shape[-1]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)
