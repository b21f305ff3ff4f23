"""Converts a model, and compares what it then computes with a yardstick."""

import numpy as np
from support.models import normal, run_onnxruntime

import mslite
from mslite.ir import operators as ops
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter


def stored_graph(converted):
    return read_model(np.frombuffer(bytes(converted), np.uint8))[0][0]


def summary(graph):
    """The operators in order: a program as "[Add Mul]", and what a product absorbed after "+"."""
    return " ".join(map(_describe, graph.nodes))


def _describe(node):
    op = node.op
    if isinstance(op, ops.Elementwise):
        return f"[{' '.join(step.op.name for step in op.steps)}]"
    if node.subgraphs:
        return f"{op.name}({' | '.join(map(summary, node.subgraphs.values()))})"
    absorbed = {}
    if isinstance(op, ops.Linear):
        absorbed = dict(zip(("bias", "residual"), node.inputs[2:], strict=False))
        absorbed |= {"clip": (op.low, op.high) != (-np.inf, np.inf), "activation": op.activation}
    elif isinstance(op, ops.LayerNorm):
        absorbed = dict(zip(("scale", "bias"), node.inputs[1:], strict=False))
    return "+".join([op.name, *(name for name, present in absorbed.items() if present)])


def inputs_for(model, **sizes):
    """Seeded inputs. `sizes` gives the dynamic axes by name."""
    inputs = {}
    for seed, info in enumerate(model.graph.input):
        tensor = info.type.tensor_type
        x = normal(*(d.dim_value or sizes[d.dim_param] for d in tensor.shape.dim), seed=seed)
        by_type = {1: x, 7: (x * 9).astype(np.int64), 9: x > 0.5, 11: x.astype(np.float64)}
        inputs[info.name] = np.asarray(by_type[tensor.elem_type])
    return inputs


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name, exact in expected.items():
        assert (found[name].dtype, found[name].shape) == (exact.dtype, exact.shape), name
        if exact.dtype.kind == "f":
            # A sum's rounding error goes with its terms, not with its result.
            scale = np.abs(exact[np.isfinite(exact)]).max(initial=1)
            np.testing.assert_allclose(found[name], exact, 0, 2e-5 * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], exact, err_msg=name)


def check_against_onnxruntime(model, *input_sets):
    """Runs every set through one interpreter, and gives the converted graph."""
    converted = mslite.convert(model, verify=False)
    with Interpreter(converted, threads=1) as interpreter:
        for inputs in input_sets:
            assert_same(interpreter.run(inputs), run_onnxruntime(model, inputs))
    return stored_graph(converted)
