"""LSTM, GRU and RNN across their attributes, against ONNX Runtime."""

import numpy as np
import pytest
from converter.checks import assert_same, check_against_onnxruntime, summary
from converter.single_nodes import one_node
from support.models import normal, run_onnxruntime

import mslite
from mslite.lite import Interpreter

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HIDDEN = 5


def operands(op, directions=1, steps=4, batch=3, omitted=()):
    rows = GATES[op] * HIDDEN
    given = {
        "x": normal(steps, batch, 2),
        "w": normal(directions, rows, 2),
        "r": normal(directions, rows, HIDDEN) / 2,
        "b": normal(directions, 2 * rows),
        "lengths": np.int32([steps, 1, 2][:batch]).clip(max=steps),
        "first_h": normal(directions, batch, HIDDEN, seed=1),
    }
    if op == "LSTM":
        given |= {"first_c": normal(directions, batch, HIDDEN), "p": normal(directions, 3 * HIDDEN)}
    return {name: None if name in omitted else x for name, x in given.items()}


def layer(op, inputs, constants=("w", "r", "b", "p"), **options):
    stored = [name for name in constants if inputs.get(name) is not None]
    outputs = "yhc" if op == "LSTM" else "yh"
    return one_node(op, inputs, stored, outputs=outputs, **{"hidden_size": HIDDEN} | options)


@pytest.mark.parametrize("omitted", [(), ("lengths",), ("b", "first_h", "first_c", "p")], ids=str)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op", GATES)
def test_directions_and_optional_inputs(op, direction, omitted):
    directions = 2 if direction == "bidirectional" else 1
    sets = [operands(op, directions, *sizes, omitted) for sizes in [(4, 3), (1, 2), (7, 1)]]
    dynamic = {"x": [0, 1], "lengths": [0], "first_h": [1], "first_c": [1]}
    model, _ = layer(op, sets[0], direction=direction, dynamic=dynamic)
    check_against_onnxruntime(model, *(layer(op, given)[1] for given in sets))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", {"clip": 0.6}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"constants": ()}),
        ("LSTM", {"activations": ["Sigmoid", "Softsign", "Relu"]}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.3, 0.1, 1.5],
                "activation_beta": [0.4, 0.7],
            },
        ),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.6, "constants": ()}),
        ("GRU", {"activations": ["Sigmoid", "Elu"], "activation_alpha": [0.8]}),
        ("RNN", {"activations": ["Softplus"], "clip": 2.0}),
        ("RNN", {"activations": ["Affine"], "activation_alpha": [0.5], "activation_beta": [0.1]}),
        ("RNN", {"activations": ["ThresholdedRelu"], "activation_alpha": [0.5]}),
    ],
    ids=str,
)
def test_attributes(op, attributes):
    check_against_onnxruntime(*layer(op, operands(op), **attributes))


@pytest.mark.parametrize("op", GATES)
def test_batch_first_is_the_same_with_axes_swapped(op):
    given = operands(op, directions=2)
    expected = run_onnxruntime(*layer(op, given, direction="bidirectional"))
    for name in given.keys() & {"x", "first_h", "first_c"}:
        given[name] = given[name].swapaxes(0, 1)
    model, inputs = layer(op, given, direction="bidirectional", layout=1)
    found = Interpreter(mslite.convert(model)).run(inputs)
    assert_same(found, {name: np.moveaxis(y, -2, 0) for name, y in expected.items()})


def test_no_steps_leave_the_state_as_it_was():
    given = operands("GRU", steps=0, omitted=["lengths"])
    model, inputs = layer("GRU", given, dynamic={"x": [0, 1], "first_h": [1]})
    found = Interpreter(mslite.convert(model)).run(inputs)
    assert_same(found, {"y": normal(0, 1, 3, HIDDEN), "h": given["first_h"]})


def test_the_loop_holds_one_product_with_constant_weights():
    graph = check_against_onnxruntime(*layer("LSTM", operands("LSTM", omitted=["lengths", "p"])))
    (loop,) = (node for node in graph.nodes if node.subgraphs)
    (product,) = (node for node in loop.op.body.nodes if node.op.name == "MatMul")
    assert product.inputs[1].data is not None
    assert summary(loop.op.body).count("[") == 2


def test_one_step_needs_no_loop():
    graph = check_against_onnxruntime(*layer("LSTM", operands("LSTM", steps=1)))
    assert "Loop" not in summary(graph)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"direction": "sideways"}, "the direction 'sideways'"),
        ({"direction": "bidirectional"}, r"needs the shape \[2, 5, 2\]"),
        ({"hidden_size": 4}, r"needs the shape \[1, 4, 2\]"),
        ({"activations": ["Gelu"]}, "the activation 'Gelu'"),
    ],
)
def test_refusals(attributes, message):
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(layer("RNN", operands("RNN"), **attributes)[0])
