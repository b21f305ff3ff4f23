"""Each layer's values and gradients against PyTorch's, eager and jitted."""

import numpy as np
import pytest
from support.twins import assert_close, compare, normal, pytorch, twins

from mslite.train import nn, ops, set_seed

IMAGES, LINES = (2, 4, 7, 6), (3, 4, 9)
ACTIVATIONS = "ReLU ReLU6 LeakyReLU ELU GELU SiLU Mish Sigmoid Tanh Hardsigmoid Hardswish Softplus"

CASES = [
    ("Linear", (5, 3), {}, (4, 5)),
    ("Linear", (5, 3), {"bias": False}, (2, 4, 5)),
    ("Linear", (5, 3), {}, (5,)),
    ("Conv1d", (4, 6, 3), {"stride": 2, "padding": 2, "dilation": 2}, LINES),
    ("Conv1d", (4, 4, 3), {"padding": "same", "groups": 4}, LINES[1:]),
    ("Conv2d", (4, 5, 3), {"padding": 1}, IMAGES),
    ("Conv2d", (4, 6, (3, 2)), {"stride": (2, 1), "padding": (0, 1), "groups": 2}, IMAGES),
    ("Conv2d", (4, 4, 3), {"stride": 2, "padding": 1, "groups": 4, "bias": False}, IMAGES),
    ("Conv2d", (4, 3, (2, 3)), {"padding": "same", "dilation": (1, 2)}, IMAGES),
    ("Conv2d", (4, 3, 1), {"padding": "valid"}, IMAGES[1:]),
    ("ConvTranspose1d", (4, 3, 3), {"stride": 3, "dilation": 2, "output_padding": 2}, LINES),
    ("ConvTranspose2d", (4, 3, 4), {"stride": 2, "padding": 1}, IMAGES),
    ("ConvTranspose2d", (4, 6, 3, (2, 1), 1, (1, 0), 2), {}, IMAGES),
    ("ConvTranspose2d", (4, 4, 2), {"stride": 2, "groups": 4, "bias": False}, IMAGES),
    ("BatchNorm1d", (4,), {"momentum": 0.3}, (5, 4)),
    ("BatchNorm1d", (4,), {"affine": False}, LINES),
    ("BatchNorm2d", (4,), {"eps": 0.1}, IMAGES),
    ("LayerNorm", (9,), {}, LINES),
    ("LayerNorm", ((7, 6),), {"bias": False}, IMAGES),
    ("LayerNorm", (9,), {"elementwise_affine": False}, LINES),
    ("GroupNorm", (2, 4), {}, IMAGES),
    ("RMSNorm", (9,), {}, LINES),
    ("MaxPool1d", (3, 2, 1, 2), {}, LINES),
    ("MaxPool2d", (2,), {}, IMAGES),
    ("MaxPool2d", (3, 2, 1), {"ceil_mode": True}, IMAGES),
    ("AvgPool1d", (2,), {"ceil_mode": True}, LINES),
    ("AvgPool2d", (3, 2, 1), {"ceil_mode": True}, IMAGES),
    ("AvgPool2d", (3, 1, 1), {"count_include_pad": False}, IMAGES),
    ("AdaptiveAvgPool1d", (4,), {}, LINES),
    ("AdaptiveAvgPool2d", (1,), {}, IMAGES),
    ("AdaptiveAvgPool2d", ((3, 2),), {}, IMAGES),
    ("AdaptiveAvgPool2d", ((None, 8),), {}, IMAGES),
    ("Upsample", (), {"scale_factor": 2}, IMAGES),
    ("Upsample", (), {"scale_factor": (1, 3, 2)}, (1, 2, 3, 2, 3)),
    ("Upsample", (), {"scale_factor": (0.6, 2.5)}, IMAGES),
    ("Upsample", (13,), {}, LINES),
    ("Upsample", (), {"scale_factor": 1.5, "mode": "linear"}, LINES),
    ("Upsample", (), {"scale_factor": 1.5, "mode": "bilinear", "align_corners": True}, IMAGES),
    ("Upsample", ((4, 9),), {"mode": "bicubic"}, IMAGES),
    ("Flatten", (), {}, IMAGES),
    ("Flatten", (0, -2), {}, IMAGES),
    ("PReLU", (), {}, LINES),
    ("PReLU", (4,), {}, IMAGES),
    ("GELU", ("tanh",), {}, LINES),
    ("Softmax", (), {"dim": 1}, LINES),
    ("LogSoftmax", (), {"dim": 1}, LINES),
    *((name, (), {}, LINES) for name in ACTIVATIONS.split()),
]


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize(("name", "args", "options", "shape"), CASES)
def test_layer(name, args, options, shape):
    compare(*twins(name, *args, **options), 3 * normal(*shape))


@pytest.mark.parametrize("tracks", [True, False])
def test_batch_norm_in_evaluation(tracks):
    compare(*twins("BatchNorm2d", 4, track_running_stats=tracks), normal(*IMAGES), training=False)


def test_batch_norm_keeps_its_variance_under_a_large_mean():
    x, layer = normal(64, 3) + 3000, nn.BatchNorm1d(3, momentum=1).set_train()
    np.testing.assert_allclose(layer(x).numpy().std(0), 1, 1e-4)
    np.testing.assert_allclose(layer.running_var.numpy(), x.astype(float).var(0, ddof=1), 1e-4)


@pytest.mark.parametrize("padding_idx", [None, 2, -1])
def test_embedding(padding_idx):
    compare(*twins("Embedding", 6, 4, padding_idx), np.array([[2, 5, 5], [0, 2, 1]]))


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@pytest.mark.parametrize(
    ("options", "shape", "state"),
    [
        ({}, (5, 2, 3), None),
        ({"num_layers": 2, "bidirectional": True, "batch_first": True}, (2, 5, 3), (4, 2, 4)),
        ({"bias": False}, (5, 3), (1, 4)),
        ({"bidirectional": True}, (1, 2, 3), None),
    ],
)
def test_recurrent(name, options, shape, state):
    initial = state and (
        (normal(*state), normal(*state, seed=2)) if name == "LSTM" else normal(*state)
    )
    compare(*twins(name, 3, 4, **options), normal(*shape), initial)


def test_lengths_act_as_a_packed_sequence():
    torch, (cell, module) = pytorch(), twins("LSTM", 3, 4, 2, bidirectional=True)
    cell.load_state_dict(module.state_dict())
    x, lengths, rnn = normal(5, 3, 3), np.array([2, 5, 1]), torch.nn.utils.rnn
    packed, (h, c) = module(
        rnn.pack_padded_sequence(torch.tensor(x), lengths, enforce_sorted=False)
    )
    y, state = cell(x, lengths=lengths)
    for pair in zip((y, *state), (rnn.pad_packed_sequence(packed)[0], h, c), strict=True):
        assert_close(*pair)


LATER = np.triu(np.ones((5, 5), bool), 1)
PADDING = np.arange(5) >= np.array([[3], [5]])


@pytest.mark.parametrize(
    "call",
    [
        {},
        {"attn_mask": LATER, "key_padding_mask": PADDING, "average_attn_weights": False},
        {"attn_mask": normal(4, 5, 5), "need_weights": False},
        {"attn_mask": LATER, "is_causal": True, "need_weights": False},
    ],
)
def test_attention_masks(call):
    inputs = (normal(2, 5, 8, seed=seed) for seed in range(3))
    compare(*twins("MultiheadAttention", 8, 2, batch_first=True), *inputs, **call)


@pytest.mark.parametrize("batch", [(2,), ()])
def test_attention_across_sequences(batch):
    inputs = normal(3, *batch, 8), normal(5, *batch, 6), normal(5, *batch, 4)
    layers = twins("MultiheadAttention", 8, 4, bias=False, kdim=6, vdim=4)
    compare(*layers, *inputs, key_padding_mask=PADDING if batch else PADDING[0])


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 5, 4), {"is_causal": True}),
        ((2, 5, 4), {"attn_mask": LATER, "scale": 0.3}),  # The last query sees nothing.
    ],
)
def test_scaled_dot_product_attention(shape, options):
    torch, cell = pytorch(), nn.Cell()
    module = torch.nn.Module()
    cell.construct = ops.scaled_dot_product_attention
    module.forward = torch.nn.functional.scaled_dot_product_attention
    compare(cell, module, *(normal(*shape, seed=seed) for seed in range(3)), **options)


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu", "bias": False}])
def test_encoder_layer(options):
    layers = twins("TransformerEncoderLayer", 8, 2, 12, 0.0, **options)
    compare(*layers, normal(5, 2, 8), LATER, PADDING)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("kind", ["Encoder", "Decoder"])
def test_transformer_stack(kind):
    layers = twins(f"Transformer{kind}Layer", 8, 2, 12, 0.0, batch_first=True)
    parts = zip((nn, pytorch().nn), layers, twins("LayerNorm", 8), strict=True)
    stacks = (getattr(home, f"Transformer{kind}")(layer, 2, norm) for home, layer, norm in parts)
    memory = [normal(2, 3, 8)] if kind == "Decoder" else []
    compare(*stacks, normal(2, 5, 8), *memory, LATER)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Linear", (300, 400)),
        ("Conv2d", (12, 400, 3, 1, 0, 1, 2)),
        ("ConvTranspose2d", (12, 400, 3)),
        ("Embedding", (100, 40, 3)),
        ("LSTM", (20, 100)),
        ("TransformerEncoderLayer", (400, 4, 400)),
    ],
)
def test_initial_weights_are_spread_as_pytorchs(name, args):
    set_seed(0)
    cell, module = twins(name, *args)
    for key, ours in cell.state_dict().items():
        theirs = module.state_dict()[key].numpy()
        np.testing.assert_allclose(ours.std(), theirs.std(), 0.15, err_msg=key)
        assert abs(ours.mean() - theirs.mean()) <= 0.25 * theirs.std(), key
