"""Operators that the user registers as decompositions."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from support.mindir import MONAD, Writer
from support.models import normal, onnx_model

import mslite
from mslite.converter.missing import SUPPLIED
from mslite.lite import Interpreter

X = normal(2, 4)


@pytest.fixture(autouse=True)
def forget_registrations():
    yield
    SUPPLIED.clear()


def convert(nodes="y = acme.Op(x)", outputs="float[n, 4] y"):
    model = onnx_model(f"(float[n, 4] x) => ({outputs}) {{ {nodes} }}")
    model.opset_import.add(domain="acme", version=1)
    return mslite.convert(model)


def run(model):
    return list(Interpreter(model).run({"x": X}).values())


def test_the_message_names_the_operator_and_the_way_out():
    with pytest.raises(mslite.Error, match=r"(?s)acme\.Op \(1x.*mslite\.register_operator"):
        convert()


@pytest.mark.parametrize(
    ("decomposition", "expected"),
    [
        (lambda op, x: op.Mul(x, op.Sigmoid(x)), X / (1 + np.exp(-X))),
        (lambda op, x: op.Sub(1, op.MatMul(x, np.eye(4)[::-1])), 1 - X[:, ::-1]),
        (lambda op, x: op.Where(op.Less(x, 0), 0, x), np.maximum(X, 0)),
        (lambda op, x: op.Clip(x, None, 0.5), np.minimum(X, 0.5)),
        (lambda op, x: op.LeakyRelu(x, alpha=2), np.where(X < 0, 2 * X, X)),
        (lambda op, x: op.Cast(op.Cast(x, to=np.int32), to=x.dtype), np.trunc(X)),
        (
            lambda op, x: op.Concat(*op.Split(x, [1, 3], axis=1, outputs=2)[::-1], axis=1),
            np.roll(X, -1, 1),
        ),
        (lambda op, x: op.TopK(x, [4], largest=0)[0], np.sort(X)),
        (lambda op, x: op.Expand(2.5, op.Shape(x)), np.full_like(X, 2.5)),
        (
            lambda op, x: op.RMSNormalization(x, [1] * 4, epsilon=0),
            X / np.sqrt((X * X).mean(1))[:, None],
        ),
    ],
)
def test_decompositions_match_numpy(decomposition, expected):
    mslite.register_operator("acme.Op", decomposition)
    np.testing.assert_allclose(run(convert())[0], expected, rtol=1e-5, strict=True)


def test_inputs_attributes_and_several_outputs():
    seen = []

    def decomposition(op, x, omitted, again, **attributes):
        seen.append((x.shape, x.dtype, omitted, attributes))
        return op.Neg(again), 3.0

    mslite.register_operator("acme.Op", decomposition)
    node = 'y, z = acme.Op <n = 2, axes = [0, 1], mode = "a", modes = ["b"]> (x, , x)'

    y, z = run(convert(node, "float[n, 4] y, float z"))

    attributes = {"n": 2, "axes": (0, 1), "mode": "a", "modes": ("b",)}
    assert seen == [((None, 4), np.float32, None, attributes)]
    assert (y.tolist(), z) == ((-X).tolist(), 3)


def test_a_registration_replaces_a_built_in_operator_and_can_use_it():
    mslite.register_operator("Relu", lambda op, x: op.Neg(op.Relu(x)))
    np.testing.assert_array_equal(run(convert("y = Relu(x)"))[0], -np.maximum(X, 0))


def test_a_mindir_primitive():
    mslite.register_operator("Affine", lambda op, x, a, shift: op.Add(op.Mul(x, a), shift))
    net = Writer()
    y = net("Affine", net.input("x", X.shape), 2, MONAD, shift=0.5, input_names=("x",))
    np.testing.assert_array_equal(run(mslite.convert(net.returns(y)))[0], X * 2 + 0.5)


@pytest.mark.parametrize(
    ("decomposition", "message"),
    [
        (lambda op, x, size: x, "size"),
        (lambda op, x: op.Rellu(x), "'Rellu' is not a supported operator"),
        (lambda op, x: op.Relu(x, x), "Relu does not take 2 inputs"),
        (lambda op, x: op.Relu(x, alpha=1), "Relu has no attribute 'alpha'"),
        (lambda op, x: op.Add(x, [1, 2, 3]), "do not broadcast"),
        (lambda op, x: op.Mul(op.Shape(x), 0.5), "0.5 does not fit the type int64"),
        (lambda op, x: x if op.Less(x, 0) else None, "choose with op.Where"),
        (lambda op, x: None, "None is neither a tensor nor a number"),
    ],
)
def test_a_faulty_decomposition_is_reported_with_its_node(decomposition, message):
    mslite.register_operator("acme.Op", decomposition)
    with pytest.raises(mslite.Error, match=f"decomposition of acme.Op fails at 'y': .*{message}"):
        convert()


def test_arguments_are_checked():
    with pytest.raises(mslite.Error, match="name and a function"):
        mslite.register_operator(print, "acme.Op")


def test_the_example(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/custom_operator.py", run_name="__main__")
    printed, x = capsys.readouterr().out.strip("[]\n").split(), np.array([-1, 0, 1, 2])
    np.testing.assert_allclose(np.float32(printed), x + np.sin(2 * x) ** 2 / 2, rtol=1e-5)
