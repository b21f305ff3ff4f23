"""A truncated or bit-flipped model gives a result or an `mslite.Error`, and nothing else."""

import random
import warnings

import numpy as np
import pytest
from support.mindir import small_network
from support.models import normal, onnx_model

import mslite

TRIALS = 200


def onnx_network():
    text = """(float[n, 2, 6, 6] x, bool flag) => (float[n, 4] y) {
        c = Conv <pads = [1, 1, 1, 1], strides = [1, 1]> (x, filters)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (c)
        r = Reshape(p, shape)
        m = ReduceMean <axes = [2], keepdims = 0> (r)
        g = Gemm <transB = 1, alpha = 2.0> (m, dense)
        y = If (flag) <
            then_branch = soft () => (float[n, 4] s) { s = Softmax <axis = 1> (g) },
            else_branch = hard () => (float[n, 4] h) { h = Relu(g) }
        >
    }"""
    weights = {"filters": normal(3, 2, 3, 3), "dense": normal(4, 3), "shape": np.array([0, 3, -1])}
    return onnx_model(text, **weights).SerializeToString()


def damaged(content, seed):
    choose, flipped = random.Random(seed), bytearray(content)
    if seed % 8 == 0:
        return content[: choose.randrange(len(content))]
    for _ in range(choose.choice([1, 1, 2, 4])):
        flipped[choose.randrange(len(content))] ^= 1 << choose.randrange(8)
    return bytes(flipped)


@pytest.mark.parametrize("network", [onnx_network, small_network], ids=["onnx", "mindir"])
def test_damage_gives_a_result_or_an_error(network):
    content, refused = network(), 0
    for seed in range(TRIALS):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the conversion was not checked")
            try:
                mslite.convert(damaged(content, seed))
            except mslite.Error:
                refused += 1
    assert 0 < refused < TRIALS
