"""A model's own functions, ONNX's composite operators, and how a graph's parts are found."""

import numpy as np
import onnx
import pytest
from converter.checks import check_against_onnxruntime, inputs_for, stored_graph, summary
from onnx import helper, numpy_helper, parser
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter

X = normal(3)


def with_functions(body, *functions):
    imports = 'opset_import: ["": 18, "own": 1]'
    graph = f"<ir_version: 10, {imports}> test (float[3] x) => (float[3] y) {{ {body} }}"
    return parser.parse_model(graph + "".join(f'<domain: "own", {imports}> {f}' for f in functions))


def run(model, **inputs):
    return Interpreter(mslite.convert(model)).run(inputs)["y"]


LEAKY = "Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"
OUTER = "Outer <gain> (a) => (b) { b = own.Leaky <slope: float = @gain> (a) }"
BOUND = "Bound (a, low, high) => (b, c) { b = Clip(a, low, high) c = Neg(a) }"
BRANCH = """Branch <slope> (a) => (b) {
    top = ReduceMax <keepdims = 0> (a)  go = Cast <to = 9> (top)
    b = If (go) <then_branch = t () => (float[3] r) { r = LeakyRelu <alpha: float = @slope> (a) },
                 else_branch = e () => (float[3] r) { r = Identity(a) }> }"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = own.Leaky(x)", np.maximum(X, X / 2)),
        ("y = own.Leaky <slope = 0.25> (x)", np.maximum(X, X / 4)),
        ("y = own.Outer <gain = 0.25> (x)", np.maximum(X, X / 4)),
        ("y = own.Outer(x)", np.maximum(X, X / 2)),
        ("a = own.Leaky(x) b = own.Leaky(a) y = Identity(b)", np.maximum(X, X / 4)),
        ("z = Constant <value_float = 0.0> () y = own.Bound(x, , z)", np.minimum(X, 0)),
        ("a, y = own.Bound(x)", -X),
        ("y = own.Branch <slope = 0.25> (x)", np.maximum(X, X / 4)),
    ],
)
def test_calls_bind_attributes_defaults_and_omitted_inputs(body, expected):
    assert X.min() < 0 < X.max()
    model = with_functions(body, LEAKY, OUTER, BOUND, BRANCH)
    np.testing.assert_array_equal(run(model, x=X), expected)


def chain(count, calls):
    body = "t = own.F{0}(a) b = own.F{0}(t)" if calls == 2 else "b = own.F{0}(a)"
    links = [f"F{i} (a) => (b) {{ {body.format(i + 1)} }}" for i in range(count)]
    return [*links, f"F{count} (a) => (b) {{ b = Neg(a) }}"]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (["F0 (a) => (b) { b = own.F1(a) }", "F1 (a) => (b) { b = own.F0(a) }"], "calls itself"),
        (chain(30, calls=2), "expand to more than 200,000 nodes"),
        (chain(40, calls=1), "nests functions more than 32 deep"),
        (["F0 (a) => (b) { t = own.Odd(a) b = Rare(t) }"], r"Rare \(1x.*\n  own.Odd \(1x"),
        (["F0 () => (b) { b = Constant <value_float = 1.0> () }"], "takes only 0 inputs"),
    ],
)
def test_functions_that_cannot_be_expanded_are_refused(functions, message):
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(with_functions("y = own.F0(x)", *functions))


def test_a_composite_operator_refuses_an_unknown_attribute():
    model = onnx_model("(float[3] x) => (float[3] y) { y = Shrink <wobble = 1> (x) }")
    with pytest.raises(mslite.Error, match=r"Shrink 'y'.*wobble"):
        mslite.convert(model)


HEADS = "float[1, 4, n, 8] q, float[1, {0}, n, 8] k, float[1, {0}, n, 8] v"
TOKENS = "float[1, n, 32] q, float[1, n, 32] k, float[1, n, 32] v"


@pytest.mark.parametrize(
    ("inputs", "call", "kernel"),
    [
        (HEADS.format(4), "Attention(q, k, v)", "Attention"),
        (HEADS.format(2), "Attention <is_causal = 1> (q, k, v)", "Attention"),
        (HEADS.format(4) + ", bool[n, n] m", "Attention(q, k, v, m)", "Attention"),
        (HEADS.format(4) + ", float[n, n] m", "Attention(q, k, v, m)", "Attention"),
        (TOKENS, "Attention <q_num_heads = 4, kv_num_heads = 4> (q, k, v)", "Attention"),
        ("float[2, n] x", "Swish(x)", "[Silu]"),
        ("float[2, n] x, float[n] s", "RMSNormalization(x, s)", "Reduce"),
        (
            "float[2, 6, n] x, float[6] s, float[6] b",
            "GroupNormalization <num_groups = 2> (x, s, b)",
            "LayerNorm",
        ),
        ("float[1, 8, n, 3] x", "DepthToSpace <blocksize = 2> (x)", "Transpose"),
    ],
)
def test_composite_operators_reach_the_fused_kernels(inputs, call, kernel):
    model = onnx_model(f"({inputs}) => (y) {{ y = {call} }}", opset=24)
    assert kernel in summary(check_against_onnxruntime(model, inputs_for(model, n=5))).split()


@pytest.mark.parametrize(
    ("mask", "outputs", "fused"),
    [("3, 1", "y", True), ("3, 3", "y", False), ("3, 1", "y, g", False)],
)
def test_a_guard_for_masked_rows_moves_behind_the_attention(mask, outputs, fused):
    text = f"""(float[3, 4] q, float[4, 3] k, float[3, 4] v, bool[{mask}] m) => ({outputs}) {{
        s = MatMul(q, k) w = Softmax(s) g = Where(m, zero, w) y = MatMul(g, v) }}"""
    model = onnx_model(text, zero=np.float32(0))
    assert ("Attention" in summary(check_against_onnxruntime(model, inputs_for(model)))) == fused


def test_nodes_may_come_in_any_order():
    model = onnx_model("(float[3] x) => (float[3] y) { y = Add(a, b) b = Abs(a) a = Neg(x) }")
    np.testing.assert_array_equal(run(model, x=X), abs(X) - X)


def test_a_cycle_is_refused():
    with pytest.raises(mslite.Error, match="cycle"):
        mslite.convert(onnx_model("(float[3] x) => (float[3] y) { y = Add(x, a) a = Neg(y) }"))


def test_an_old_opset_is_refused_only_where_the_meaning_changed():
    text = "(float[3] x) => (float[3] y) {{ y = {} }}"
    assert summary(stored_graph(mslite.convert(onnx_model(text.format("Neg(x)"), 6)))) == "[Mul]"
    with pytest.raises(mslite.Error, match="Add of ONNX opset 6"):
        mslite.convert(onnx_model(text.format("Add(x, x)"), 6))


def sparse_model(indices, shape):
    model = onnx_model("(float[3] x) => (y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    tensor = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), shape)
    model.graph.sparse_initializer.append(tensor)
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    expected = X + np.float32([[0, 5, 0], [0, 0, 7]])
    np.testing.assert_array_equal(run(sparse_model(indices, [2, 3]), x=X), expected)


@pytest.mark.parametrize(
    ("indices", "shape", "message"),
    [([1, 6], [2, 3], "damaged"), ([1, -1], [2, 3], "damaged"), ([1, 5], [2**30, 3], "too large")],
)
def test_bad_sparse_initializers_are_refused(indices, shape, message):
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(sparse_model(indices, shape))


@pytest.mark.parametrize(
    ("model_in", "weights_in", "allowed"),
    [
        (None, "model/inner", True),
        ("store", "store", True),
        (None, "store", False),
        (None, "", False),
        ("store", "other", False),
    ],
)
def test_links_to_external_data(tmp_path, model_in, weights_in, allowed):
    path, weights = tmp_path / "model" / "net.onnx", tmp_path / "model" / "weights"
    path.parent.mkdir()
    model = onnx_model("(float[3] x) => (float[3] y) { y = Add(x, w) }", w=X)
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    for file, folder in (path, model_in), (weights, weights_in):
        if folder is not None:
            (tmp_path / folder).mkdir(exist_ok=True)
            file.symlink_to(file.rename(tmp_path / folder / file.name))
    if allowed:
        np.testing.assert_array_equal(run(path, x=X), 2 * X)
    else:
        with pytest.raises(mslite.Error, match="outside the model's folder"):
            mslite.convert(path)
