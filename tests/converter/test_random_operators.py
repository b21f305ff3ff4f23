"""Random operators: their distributions, and when their numbers repeat."""

import math

import numpy as np
import pytest
from converter.nodes import run_node
from support.models import onnx_model

import mslite
from mslite.errors import CheckError
from mslite.ir import operators as ops
from mslite.lite import Interpreter

COUNT = 20_000
# Kolmogorov's bound, which a true sample exceeds about once in a thousand.
MAX_GAP = 1.95 / math.sqrt(COUNT)
ZEROS = np.zeros(COUNT, np.float32)


def convert_unchecked(text, **weights):
    with pytest.warns(UserWarning, match="every output depends on random numbers"):
        return mslite.convert(onnx_model(text, **weights))


def normal_share(x):
    return (1 + np.vectorize(math.erf)((x - 3) / 2 / math.sqrt(2))) / 2


@pytest.mark.parametrize(
    ("op_type", "attributes", "share_below"),
    [
        ("RandomUniform", {"low": -1.0, "high": 3.0}, lambda x: (x + 1) / 4),
        ("RandomNormal", {"mean": 3.0, "scale": 2.0}, normal_share),
    ],
)
def test_distribution(op_type, attributes, share_below):
    plain = run_node([], op_type, shape=[COUNT], seed=1.0, dtype=11, **attributes)["y0"]
    alike = run_node([ZEROS], f"{op_type}Like", seed=2.0, **attributes)["y0"]
    assert (plain.dtype, alike.dtype) == (np.float64, np.float32)
    for y in plain, alike:
        assert abs(share_below(np.sort(y)) - np.arange(COUNT) / COUNT).max() < MAX_GAP


def test_bernoulli():
    y = run_node([np.float32([[0], [0.3], [1]]) + ZEROS], "Bernoulli", seed=0.0, dtype=9)["y0"]
    assert y.dtype == bool
    assert y[2].all()
    assert not y[0].any()
    assert abs(y[1].mean() - 0.3) < MAX_GAP


def test_multinomial():
    logits = np.float32([[-np.inf, 500, 501, -np.inf], [0, -1, 2, 1]])
    y = run_node([logits], "Multinomial", seed=0.0, sample_size=COUNT)["y0"]
    weights = np.exp(logits - logits.max(1, keepdims=True))
    shares = [np.bincount(row, minlength=4) / COUNT for row in y]
    np.testing.assert_allclose(shares, weights / weights.sum(1, keepdims=True), atol=MAX_GAP)
    assert set(y[0]) == {1, 2}


@pytest.mark.parametrize("seeded", [False, True])
def test_each_run_is_new_and_only_a_seed_repeats_the_sequence(seeded):
    seed = "<seed=0.0>" if seeded else ""
    model = convert_unchecked(f"(float[n] x) => (y) {{ y = RandomUniformLike{seed}(x) }}")

    def sequence():
        with Interpreter(model) as interpreter:
            runs = [interpreter.run({"x": ZEROS[:size]})["y"][:8] for size in (8, 8, 9)]
        return [tuple(y) for y in runs]

    assert len({*sequence(), *sequence()}) == (3 if seeded else 6)


def test_equal_nodes_are_neither_merged_nor_folded():
    draw = "RandomNormal<shape=[8]>()"
    model = convert_unchecked(f"() => (float[8] y) {{ a = {draw}\n b = {draw}\n y = Sub(a, b) }}")
    with Interpreter(model) as interpreter:
        first, second = (interpreter.run({})["y"] for _ in range(2))
    assert first.any()
    assert (first != second).any()


def test_numbers_that_decide_a_shape_are_new_on_each_run():
    text = "() => (y) { hits = Bernoulli<seed=1.0>(chances)\n y = NonZero(hits) }"
    with Interpreter(convert_unchecked(text, chances=ZEROS + 0.5)) as interpreter:
        assert len({interpreter.run({})["y"].size for _ in range(4)}) > 1


def test_the_check_still_covers_what_is_not_random(monkeypatch):
    text = "(float[9] x) => (y, z) { z = Sin(x)\n noise = RandomNormalLike(x)\n y = Add(z, noise) }"
    mslite.convert(onnx_model(text))
    monkeypatch.setattr(ops.Sin, "reference", lambda self, x: x)
    with pytest.raises(CheckError, match="output 'z'"):
        mslite.convert(onnx_model(text))
