"""Einsum against NumPy's, and what it becomes."""

import numpy as np
import pytest
from converter.checks import assert_same, check_against_onnxruntime, inputs_for, summary
from converter.nodes import run_node
from support.models import normal, onnx_model

import mslite

SIZES = dict(zip("abcdeA", (2, 3, 4, 5, 0, 6), strict=True))
PAIRS = ["ab,bc", "ab,cb->ca", "a,a", "a,b", "ab,ab->ab", "ab,ab->", ",a->a", "ab,cd->c"]
BATCHES = ["abc,acd->adb", "abc,dbc->da", "abcd,db->ca", "ae,eb", "ea,ab"]
SINGLES = ["ab->a", "ab->", "bA", "aa", "aa->a", "aba->ba", "aaa->a", "abab->b"]
CHAINS = ["aab,bcc->ac", "ab,bc,cd->ad", "ab,ab,ab->a", "a,b,ab->", "abc,abd,cd->ba"]


@pytest.mark.parametrize("equation", PAIRS + BATCHES + SINGLES + CHAINS)
def test_einsum(equation):
    terms = equation.partition("->")[0].split(",")
    arrays = [normal(*map(SIZES.get, term), seed=seed) for seed, term in enumerate(terms)]
    expected = np.asarray(np.einsum(equation, *arrays))
    assert_same(run_node(arrays, "Einsum", equation=equation), {"y0": expected})


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ab, ...bc -> ...ac", [(4, 1, 2, 3), (5, 3, 2)]),
        ("a...b,b", [(2, 3, 4, 5), (5,)]),
        ("...,...", [(1, 3), (2, 1)]),
        ("ab,cb->ac", [(2, 1), (4, 3)]),
    ],
)
def test_einsum_broadcasts(equation, shapes):
    arrays = [np.int64(9 * normal(*shape)) for shape in shapes]
    found = run_node(arrays, "Einsum", fixed_last=True, equation=equation)
    assert_same(found, {"y0": np.einsum(equation, *arrays)})


@pytest.mark.parametrize(
    "equation", ["ab", "a,ab", "ab,bc->aa", "ab,bc->d", "a1,bc", "ab,cb", "aa,bc"]
)
def test_an_equation_that_does_not_fit_is_refused(equation):
    text = f'(float[2,3] a, float[3,4] b) => (y) {{ y = Einsum<equation="{equation}">(a, b) }}'
    with pytest.raises(mslite.Error, match=f"in '{equation}'"):
        mslite.convert(onnx_model(text))


def test_attention_written_as_einsum_is_one_kernel():
    model = onnx_model(
        """(float[2,n,3,8] q, float[2,m,3,8] k, float[2,m,3,8] v) => (float[2,n,3,8] y) {
            scores = Einsum<equation="bqhd,bkhd->bhqk">(q, k)
            weights = Softmax(scores)
            y = Einsum<equation="bhqk,bkhd->bqhd">(weights, v)
        }"""
    )
    assert summary(check_against_onnxruntime(model, inputs_for(model, n=5, m=7))) == "Attention"
