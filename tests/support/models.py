"""Small models for tests: in ONNX's text syntax, or straight from a graph."""

import numpy as np
import onnxruntime
from onnx import numpy_helper, parser

from mslite.ir.file.write import write_model
from mslite.lite import Model


def onnx_model(text, opset=17, **weights):
    """`text` is a graph without its name, such as "(float[n] x) => (float[n] y) { y = Abs(x) }"."""
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> test {text}')
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def run_onnxruntime(model, inputs):
    """The peer's outputs by name, with none of its own rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def native_model(*graphs):
    """The graphs as they are, with no pass run on them."""
    return Model(write_model(graphs, {}).tobytes())


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
