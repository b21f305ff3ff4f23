"""Layers' functions in float16 and float64, against PyTorch in float64."""

import numpy as np
import pytest
from support.models import normal
from support.twins import pytorch

from mslite import Error
from mslite.train import Tensor, grad, jit, ops

WINDOWS = {
    "conv": lambda f, x: f.conv2d(x, x[:, :, :2, :2], x[:, 0, 0, 0]),
    "transposed": lambda f, x: f.conv_transpose2d(x, x[:, :, :2, :2], x[:, 0, 0, 0], 2),
    "max_pool": lambda f, x: f.max_pool2d(x, 2),
    "avg_pool": lambda f, x: f.avg_pool2d(x, 2),
}
OTHERS = {
    "adaptive": lambda f, x: f.adaptive_avg_pool2d(x, 2),
    "layer_norm": lambda f, x: f.layer_norm(x, (4,), x[0, 0, 0], x[0, 0, 1]),
    "group_norm": lambda f, x: f.group_norm(x, 1, x[:, 0, 0, 0]),
    "rms_norm": lambda f, x: f.rms_norm(x * 300, (4,), None, 1e-5),
    "attention": lambda f, x: f.scaled_dot_product_attention(x, x, x, is_causal=True),
}
CASES = [(name, np.float16, 1e-2) for name in WINDOWS | OTHERS]
CASES += [(name, np.float64, 1e-10) for name in OTHERS]


@pytest.mark.parametrize(("name", "dtype", "tolerance"), CASES)
def test_results_and_gradients_have_the_precision_of_their_type(name, dtype, tolerance):
    layer, x = (WINDOWS | OTHERS)[name], normal(2, 2, 4, 4).astype(dtype)
    torch = pytorch()
    peer = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    y = layer(torch.nn.functional, peer)
    y.sin().sum().backward()
    given = Tensor(x, dtype)
    found = layer(ops, given), jit(grad(lambda x: layer(ops, x).sin()))(given)
    for ours, expected in zip(found, (y.detach().numpy(), peer.grad.numpy()), strict=True):
        assert ours.dtype == dtype
        np.testing.assert_allclose(ours, expected, 0, tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", WINDOWS)
def test_a_window_refuses_float64_by_name(name):
    with pytest.raises(Error, match="2d computes in float32"):
        WINDOWS[name](ops, Tensor(normal(2, 2, 4, 4), np.float64))
