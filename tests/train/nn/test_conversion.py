"""In evaluation mode, layers convert to fused operators, with sizes that are left open."""

import numpy as np
import pytest
from support.twins import normal

import mslite
from mslite.export import export
from mslite.ir import operators
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter
from mslite.train import nn


def converted(net, example, other, folder):
    """The nodes that compute floats. Each axis in which the two inputs differ is dynamic."""
    axes = {i: f"n{i}" for i in range(example.ndim) if example.shape[i] != other.shape[i]}
    export(net, example, folder / "net.mir", input_names=["x"], dynamic_axes={"x": axes})
    model = mslite.convert(folder / "net.mir")
    (result,) = Interpreter(model, threads=1).run({"x": other}).values()
    np.testing.assert_allclose(result, net(other), 1e-4, 1e-5)
    (graph,), _ = read_model(np.frombuffer(bytes(model), np.uint8))
    views = operators.Reshape, operators.Shape
    nodes = (node for node in graph.nodes if not isinstance(node.op, views))
    return [node for node in nodes if any(y.dtype.is_float for y in node.outputs)]


def names(nodes):
    return " ".join(node.op.name for node in nodes)


def test_batch_norm_and_activations_join_their_convolutions(tmp_path):
    net = nn.SequentialCell(
        nn.Conv2d(3, 8, 3, 2, "same", has_bias=False), nn.BatchNorm2d(8), nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.BatchNorm2d(8), nn.Hardswish(), nn.Dropout(),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dense(8, 4), nn.BatchNorm1d(4), nn.GELU(),
    )  # fmt: skip
    net.set_train()(normal(4, 3, 8, 8) + 1)
    nodes = converted(net.set_train(False), normal(2, 3, 8, 8), normal(3, 3, 11, 14), tmp_path)
    assert names(nodes) == "Transpose Conv MaxPool Conv Reduce MatMul"


def test_a_transformer_keeps_attention_and_layer_norm_whole(tmp_path):
    class Net(nn.Cell):
        def __init__(self):
            self.embedding = nn.Embedding(9, 8, padding_idx=0)
            self.block = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)

        def construct(self, tokens):
            return self.block(self.embedding(tokens), None, tokens == 0, is_causal=True)

    tokens = np.arange(21).reshape(3, 7) % 9
    nodes = converted(Net(), tokens[:2, :4], tokens, tmp_path)
    assert names(node for node in nodes if node.outputs[0].shape[-1] in (4, 8, 16)) == (
        "Gather MatMul MatMul MatMul Attention MatMul LayerNorm MatMul MatMul LayerNorm"
    )


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_is_a_product_and_a_loop(kind, tmp_path):
    net = nn.SequentialCell(kind(3, 4, 2, bidirectional=True), lambda pair: pair[0])
    found = names(converted(net, normal(5, 2, 3), normal(9, 3, 3), tmp_path))
    assert found.count("MatMul") == found.count("Loop") == 4
    assert "Elementwise" not in found


def test_resizing_layers_take_any_size(tmp_path):
    net = nn.SequentialCell(
        nn.ConvTranspose2d(2, 4, 3, 2, 1, 1),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
        nn.Upsample(scale_factor=2),
        nn.GroupNorm(2, 4),
        nn.ConvTranspose2d(4, 2, 3, 2, "same"),
        nn.AvgPool2d(3, 2, ceil_mode=True),
        nn.AdaptiveAvgPool2d((3, 2)),
    )
    converted(net, normal(2, 2, 4, 4), normal(1, 2, 5, 3), tmp_path)
