"""The operators of the domain com.microsoft, against ONNX Runtime, which defines them."""

import numpy as np
import pytest
from converter.checks import assert_same, check_against_onnxruntime, summary
from converter.nodes import dynamic_model, run_node
from kernels.machine import Constant
from support.models import normal, run_onnxruntime

import mslite


def weight(*shape, seed=1):
    return Constant(normal(*shape, seed=seed) / 2)


def integers(high, *shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(0, high, shape).astype(dtype)


def check(op_type, operands, **keywords):
    keywords = {"domain": "com.microsoft", "fixed_last": True} | keywords
    return check_against_onnxruntime(*dynamic_model(operands, op_type, **keywords))


X, SKIP, GAIN, BIAS = normal(2, 5, 32), normal(2, 5, 32, seed=3), weight(32), weight(32, seed=2)
IMAGE, TOKENS = [normal(1, 3, 6, 6), weight(4, 3, 3, 3), weight(4)], integers(9, 2, 5)
EMBEDDING = [weight(9, 32), weight(8, 32), weight(2, 32), GAIN, BIAS]
TABLES = [weight(16, 8), weight(16, 8, seed=2)]
PADDING = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
CASES = [
    ("Gelu", [X], {}),
    ("BiasGelu", [X, BIAS], {}),
    *(("FastGelu", [X, *bias], {}) for bias in ([], [BIAS])),
    *(("QuickGelu", [X], alpha) for alpha in ({}, {"alpha": 1.0})),
    ("SkipLayerNormalization", [X, SKIP[0], GAIN], {}),
    ("SkipLayerNormalization", [X, SKIP, GAIN, BIAS, GAIN], {"epsilon": 0.1, "outputs": [0, 3]}),
    ("SkipSimplifiedLayerNormalization", [X, SKIP, GAIN, BIAS], {"outputs": [0, 3]}),
    ("SimplifiedLayerNormalization", [X, GAIN], {"domain": "", "outputs": 2}),
    ("SimplifiedLayerNormalization", [X, weight(5, 32)], {"domain": "", "axis": 1}),
    ("EmbedLayerNormalization", [TOKENS, TOKENS % 2, *EMBEDDING, PADDING], {"outputs": 3}),
    (
        "EmbedLayerNormalization",
        [TOKENS, None, *EMBEDDING[:2], None, GAIN, BIAS, None, integers(8, 1, 5)],
        {"outputs": 2},
    ),
    ("FusedMatMul", [normal(2, 4, 3), normal(5, 4)], {"transA": 1, "transB": 1, "alpha": 0.3}),
    ("FusedMatMul", [normal(4), normal(2, 4, 5)], {}),
    (
        "FusedMatMul",
        [normal(3, 2, 6, 4), normal(5, 2, 6, 4)],
        {"transBatchA": 1, "transBatchB": 1, "transB": 1},
    ),
    ("FusedConv", [*IMAGE, normal(1, 4, 4, 4)], {"activation": "Relu"}),
    ("FusedConv", IMAGE, {"activation": "Clip", "activation_params": [-0.5, 1.0]}),
    ("FusedConv", IMAGE, {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]}),
    ("FusedGemm", [X[0], weight(3, 32), weight(3)], {"activation": "Tanh", "transB": 1}),
    ("FusedGemm", [X[0], weight(32, 3)], {"activation": "LeakyRelu", "activation_alpha": 0.3}),
    ("RotaryEmbedding", [X, np.int64([3]), *TABLES], {}),
    ("RotaryEmbedding", [normal(2, 3, 5, 16), np.int64(TOKENS), *TABLES], {"interleaved": 1}),
    *(
        (
            "RotaryEmbedding",
            [X, np.int64(TOKENS), weight(16, 4), weight(16, 4, seed=2)],
            {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": interleaved},
        )
        for interleaved in (0, 1)
    ),
]


@pytest.mark.parametrize(("op_type", "operands", "attributes"), CASES)
def test_matches_onnxruntime(op_type, operands, attributes):
    check(op_type, operands, **attributes)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_block_quantized_product(bits, has_zeros):
    packed = Constant(integers(256, 7, 3, 2 * bits, dtype=np.uint8))
    zeros = Constant(integers(256, 7, -(-3 * bits // 8), dtype=np.uint8)) if has_zeros else None
    operands = [normal(2, 5, 40), packed, weight(7, 3), zeros, None, weight(7)]
    graph = check("MatMulNBits", operands, K=40, N=7, bits=bits, block_size=16)
    assert summary(graph) == "Widen MatMul+bias"


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_block_quantized_embedding(bits, has_zeros):
    packed = Constant(integers(256, 7, 6 * bits, dtype=np.uint8))
    zeros = Constant(integers(256, 7, -(-3 * bits // 8), dtype=np.uint8)) if has_zeros else None
    operands = [packed, np.int64([[0, 6, 7], [-7, -8, 2]]), weight(7, 3), zeros]
    check("GatherBlockQuantized", operands, bits=bits, block_size=16)


MASKS = [None, PADDING, np.int32([3, 5]), np.int32([4, 5, 1, 0]), integers(2, 2, 5, 5) | PADDING[0]]
PROJECTION = [X, weight(32, 96), weight(96)]


@pytest.mark.parametrize("mask", MASKS)
def test_attention_masks(mask):
    model, inputs = dynamic_model(
        [*PROJECTION, mask], "Attention", domain="com.microsoft", num_heads=4
    )
    assert "Attention" in summary(check_against_onnxruntime(model, inputs))


def test_attention_with_a_cache():
    operands = [*PROJECTION, np.int32([8, 7]), normal(2, 2, 4, 3, 8)]
    check("Attention", operands, num_heads=4, unidirectional=1, scale=0.2, outputs=2)


def test_attention_with_narrower_values_and_a_bias():
    operands = [X, weight(32, 40), weight(40), None, None, normal(1, 2, 5, 5)]
    check("Attention", operands, num_heads=2, qkv_hidden_sizes=[16, 16, 8])


@pytest.mark.parametrize(
    ("operands", "attributes"),
    [
        ([X, normal(2, 7, 32), normal(2, 7, 16), weight(80), np.int32([2, 7])], {}),
        ([X, SKIP, -X, None, PADDING, normal(2, 1, 5, 5)], {"mask_filter_value": -3.0}),
        ([X, normal(2, 4, 7, 8), normal(2, 4, 7, 8, seed=1), weight(96)], {}),
        (
            [X, SKIP, -X, weight(96), None, None, normal(2, 4, 3, 8), -normal(2, 4, 3, 8)],
            {"unidirectional": 1, "outputs": 3},
        ),
    ],
)
def test_multi_head_attention(operands, attributes):
    check("MultiHeadAttention", operands, num_heads=4, **attributes)


def test_packed_heads_equal_separate_ones():
    """ONNX Runtime has the packed layouts only on GPUs."""
    keywords = {"domain": "com.microsoft", "num_heads": 4, "fixed_last": True}
    packed = normal(2, 5, 4, 3, 8)
    q, k, v = (packed[:, :, :, part].reshape(2, 5, 32) for part in range(3))
    expected = run_node([q, k, v], "MultiHeadAttention", **keywords)
    for operands in [packed], [q, packed[:, :, :, 1:]]:
        assert_same(run_node(operands, "MultiHeadAttention", **keywords), expected)


def grouped_operands(batch, tokens, cached):
    qkv = [normal(batch, tokens, width, seed=seed) for seed, width in enumerate((64, 32, 32))]
    caches = [normal(batch, 2, cached, 16, seed=seed) for seed in range(2)]
    total = np.array(cached + tokens, np.int32)
    return [*qkv, *caches, np.full(batch, total - 1, np.int32), total]


GROUPED = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}


@pytest.mark.parametrize("sizes", [(2, 5, 0), (2, 1, 6), (1, 3, 4)], ids=str)
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3},
        {"softcap": 1.5, "scale": 0.4},
        {"smooth_softmax": 1},
    ],
    ids=str,
)
def test_group_query_attention(sizes, attributes):
    tables = TABLES if "do_rotary" in attributes else []
    check("GroupQueryAttention", grouped_operands(*sizes) + tables, **GROUPED, **attributes)


def test_group_query_attention_packed_with_places_bias_and_sinks():
    operands = grouped_operands(2, 1, 6)
    operands[:3] = np.concatenate(operands[:3], 2), None, None
    operands += [*TABLES, np.int64([[9], [2]]), normal(1, 4, 1, 7), weight(4)]
    check("GroupQueryAttention", operands, do_rotary=1, **GROUPED)


def test_group_query_attention_writes_into_a_cache_with_room():
    operands = grouped_operands(2, 1, 9)
    operands[5:] = np.int32([2, 4]), np.array(5, np.int32)
    for cache in operands[3:5]:
        cache[0, :, 2:] = cache[1, :, 4:] = 0
    check("GroupQueryAttention", operands, **GROUPED)


def test_a_padded_first_prompt_matches_in_its_real_tokens():
    operands = grouped_operands(2, 5, 0) + TABLES
    operands[5] = np.int32([2, 4])
    keywords = GROUPED | {"domain": "com.microsoft", "fixed_last": True, "do_rotary": 1}
    found = run_node(operands, "GroupQueryAttention", **keywords)
    expected = run_onnxruntime(*dynamic_model(operands, "GroupQueryAttention", **keywords))
    real = np.arange(5) <= operands[5][:, None]
    assert_same({"y": found["y0"][real]}, {"y": expected["y0"][real]})


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "complaint"),
    [
        ("Attention", PROJECTION, {"num_heads": 4, "do_rotary": 1}, "do_rotary"),
        ("FusedConv", IMAGE, {"activation": "Loop"}, "activation 'Loop'"),
        ("GroupQueryAttention", grouped_operands(1, 1, 1), GROUPED | {"qk_output": 1}, "qk_output"),
        ("MatMulNBits", [X, X], {"K": 32, "N": 2, "block_size": 16}, "run time"),
    ],
)
def test_what_is_not_supported_is_refused(op_type, operands, attributes, complaint):
    with pytest.raises(mslite.Error, match=complaint):
        run_node(operands, op_type, domain="com.microsoft", **attributes)
