"""The check catches a wrong pass or kernel and names it, and passes every correct model."""

from dataclasses import replace

import numpy as np
import pytest
from support.models import normal, onnx_model

import mslite
from mslite.converter import blame, pipeline, verify
from mslite.converter.passes.patterns import produced_by
from mslite.converter.passes.rewriter import Pass, rewrite
from mslite.ir import operators as ops
from mslite.ir.operator import OPERATORS

NETWORK = onnx_model(
    """(float[n, 4] x) => (y) {
        [dense] a = MatMul(x, w)
        [attend] b = Softmax(a)
        [head] y = MatMul(b, w)
    }""",
    w=normal(4, 4),
)


def plant_pass(monkeypatch, build_instead):
    rule = rewrite(produced_by(ops.Softmax, "x"))(build_instead)
    rules = {op: [rule] if op is ops.Softmax else [] for op in OPERATORS.values()}
    passes = (pipeline.PASSES[0], Pass("planted", rules), *pipeline.PASSES[1:])
    for module in (pipeline, blame):
        monkeypatch.setattr(module, "PASSES", passes)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda build, x: build(ops.Sigmoid(), x),
        lambda build, x: build(ops.Log(), x),
        lambda build, x: build(ops.Concat(axis=0), x, x),
        lambda build, x: build(ops.Gather(axis=0), x, build.sizes([99])),
    ],
    ids=["values", "nan", "shape", "failure"],
)
def test_a_wrong_pass_is_named_with_its_layer(monkeypatch, wrong):
    plant_pass(monkeypatch, wrong)
    with pytest.raises(mslite.CheckError, match=r"the pass 'planted' .* 'attend'"):
        mslite.convert(NETWORK)


def test_the_check_can_be_turned_off(monkeypatch):
    plant_pass(monkeypatch, lambda build, x: build(ops.Sigmoid(), x))
    assert bytes(mslite.convert(NETWORK, verify=False))


@pytest.mark.parametrize("epsilon", [1.0, 0.01])
def test_a_wrong_kernel_is_named_with_its_layer(monkeypatch, epsilon):
    write_model = blame.write_model

    def write_for_a_wrong_kernel(graphs, *others):
        def spoil(node):
            is_target = isinstance(node.op, ops.LayerNorm)
            return replace(node, op=ops.LayerNorm(epsilon=epsilon)) if is_target else node

        return write_model([replace(g, nodes=list(map(spoil, g.nodes))) for g in graphs], *others)

    for module in (pipeline, blame):
        monkeypatch.setattr(module, "write_model", write_for_a_wrong_kernel)
    nodes = "a = MatMul(x, w) [norm] b = LayerNormalization(a, s) y = MatMul(b, w)"
    model = onnx_model(f"(float[n, 4] x) => (y) {{ {nodes} }}", w=normal(4, 4), s=normal(4))
    with pytest.raises(
        mslite.CheckError, match=r"'y' changed.*kernel is wrong for LayerNorm 'norm'"
    ):
        mslite.convert(model)


# Folding the scale rounds `a` differently from `b`, which is equal to it on paper.
TWINS = "m = MatMul(x, w) a = Mul(m, third) t = Mul(x, third) b = MatMul(t, w)"
SENSITIVE = {
    "tie": f"{TWINS} y = Less(a, b)",
    "arg_max_of_ties": f"{TWINS} c = Concat<axis = 1>(a, b) y = ArgMax<axis = 1>(c)",
    "floor": f"{TWINS} r = Div(a, b) y = Floor(r)",
    "count_of_ties": f"{TWINS} e = Equal(a, b) y = NonZero(e)",
    "cancellation": f"{TWINS} y = Sub(a, b)",
    "cancellation_in_a_product": "c = Concat<axis = 1>(x, x) y = MatMul(c, opposed)",
    "cancellation_in_a_sum": "r = Gather<axis = 1>(x, twice) s = Mul(r, signs) y = ReduceSum(s)",
    "log_of_negatives": "m = MatMul(x, w) l = Log(m) y = Relu(l)",
    "arg_max_of_nan": "l = Log(x) y = ArgMax<axis = 1>(l)",
    "nan_as_an_integer": "l = Log(x) y = Cast<to = 6>(l)",
    "out_of_an_integers_range": "s = Mul(x, big) y = Cast<to = 2>(s)",
    "near_zero": "m = MatMul(x, w) s = Sub(m, big) y = Sigmoid(s)",
    "tail_of_erf": "s = Sub(x, six) e = Erf(s) y = Add(e, one)",
    "overflow": "s = Mul(x, big) y = Exp(s)",
    "tie_in_a_branch": f"""y = If(flag) <then_branch = p () => (u) {{ {TWINS} u = Less(a, b) }},
        else_branch = q () => (v) {{ v = Less(x, x) }}>""",
}


@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("name", SENSITIVE)
def test_rounding_raises_no_false_alarm(name, rows):
    for seed in range(3):
        w = normal(32, 32, seed=seed)
        numbers = {"third": 1 / 3, "big": 200, "six": 6, "one": 1, "signs": [1] * 32 + [-1] * 32}
        model = onnx_model(
            f"(float[{rows}, 32] x, bool flag) => (y) {{ {SENSITIVE[name]} }}",
            w=w,
            opposed=np.concatenate([w, -w]),
            twice=np.arange(64) % 32,
            **{key: np.float32(number) for key, number in numbers.items()},
        )
        skipped = pipeline.convert_source(model).verdict.skipped
        # Outputs of different shapes cannot be compared, and the verdict has to say so.
        assert not skipped or (name == "count_of_ties" and "changes an output's shape" in skipped)


def test_larger_inputs_are_tried_until_the_windows_fit():
    model = onnx_model("(float[n, 1, h] x) => (y) { y = MaxPool<kernel_shape = [40]>(x) }")
    assert pipeline.convert_source(model).verdict == verify.Verdict(error=0)


def test_a_model_that_no_made_up_input_fits_warns():
    model = onnx_model("(float[n] x) => (y) { [fold] y = Reshape(x, s) }", s=np.int64([-1, 13]))
    with pytest.warns(UserWarning, match="not checked: no made-up input fits it .*'fold'"):
        mslite.convert(model)


def test_a_decoder_with_a_cache_is_checked():
    text = """(float[b, new] x, float[b, past] cache, float[b, total] mask)
        => (float[b, total] grown, float[b, total] y) {
        grown = Concat<axis = 1>(cache, x)
        y = Concat<axis = 0>(grown, mask)
    }"""
    assert pipeline.convert_source(onnx_model(text)).verdict == verify.Verdict(error=0.0)


def test_outputs_that_are_all_nan_count_as_unchecked():
    model = onnx_model("(float[4] x) => (y) { a = Sub(x, c) y = Log(a) }", c=np.float32(100))
    with pytest.warns(UserWarning, match="its outputs are NaN"):
        mslite.convert(model)


@pytest.mark.parametrize(
    "text",
    [
        "(float[b, 1, samples] x) => (y) { y = MaxPool<kernel_shape = [400]>(x) }",
        """(int64[b, n] ids, float[b, m] mask, float[b, 1, p, 1] cache) => (y) {
            new = Cast<to = 1>(ids)  old = Flatten(cache)  all = Concat<axis = 1>(old, new)
            y = Concat<axis = 0>(all, mask) }""",
    ],
    ids=["raw audio", "a cache with unrelated axis names"],
)
def test_inputs_are_found_for(text):
    assert not pipeline.convert_source(onnx_model(text)).verdict.skipped
