"""The functions behind layers and losses, with PyTorch's names and layouts."""

from mslite.train.ops.network.attention import scaled_dot_product_attention
from mslite.train.ops.network.basic import dense, dropout, embedding
from mslite.train.ops.network.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from mslite.train.ops.network.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
)
from mslite.train.ops.network.normalization import batch_norm, group_norm, layer_norm, rms_norm
from mslite.train.ops.network.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from mslite.train.ops.network.resizing import interpolate

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "avg_pool1d", "avg_pool2d", "batch_norm",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "conv1d", "conv2d",
    "conv_transpose1d", "conv_transpose2d", "cross_entropy", "dense", "dropout", "embedding",
    "group_norm", "huber_loss", "interpolate", "kl_div", "l1_loss", "layer_norm", "max_pool1d",
    "max_pool2d", "mse_loss", "nll_loss", "rms_norm", "scaled_dot_product_attention",
    "smooth_l1_loss",
]  # fmt: skip
