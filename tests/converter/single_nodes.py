"""An ONNX model of one node, declared from the arrays that it is to run on."""

from onnx import TensorProto, helper, numpy_helper


def one_node(op, inputs, constants=(), opset=20, dynamic=None, outputs="y", **attributes):
    """The model, and the inputs that it takes at run time.

    `inputs` maps names to arrays or None. `dynamic` lists the dynamic axes by input.
    """
    declared, stored = [], []
    for name, x in inputs.items():
        if name in constants:
            stored.append(numpy_helper.from_array(x, name))
        elif x is not None:
            hidden = (dynamic or {}).get(name, ())
            shape = [None if axis in hidden else size for axis, size in enumerate(x.shape)]
            kind = helper.np_dtype_to_tensor_dtype(x.dtype)
            declared.append(helper.make_tensor_value_info(name, kind, shape))
    names = ["" if x is None else name for name, x in inputs.items()]
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    node = helper.make_node(op, names, list(outputs), **attributes)
    graph = helper.make_graph([node], "test", declared, results, stored)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    return model, {info.name: inputs[info.name] for info in declared}
