"""The cells that networks are made of, with PyTorch's parameter names, layouts and defaults."""

from mslite.train.nn.layers.activations import ReLU, ReLU6, LeakyReLU, ELU, GELU, SiLU, Mish, Sigmoid, Tanh, Hardsigmoid, Hardswish, Softplus, Softmax, LogSoftmax, PReLU
from mslite.train.nn.layers.attention import MultiheadAttention
from mslite.train.nn.layers.basic import Dense, Embedding, Dropout, Dropout2d, Flatten, Identity
from mslite.train.nn.layers.containers import SequentialCell, CellList
from mslite.train.nn.layers.convolution import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from mslite.train.nn.layers.losses import CrossEntropyLoss, NLLLoss, MSELoss, L1Loss, HuberLoss, SmoothL1Loss, BCELoss, BCEWithLogitsLoss, KLDivLoss
from mslite.train.nn.layers.normalization import BatchNorm1d, BatchNorm2d, LayerNorm, RMSNorm, GroupNorm
from mslite.train.nn.layers.pooling import MaxPool1d, MaxPool2d, AvgPool1d, AvgPool2d, AdaptiveAvgPool1d, AdaptiveAvgPool2d, Upsample
from mslite.train.nn.layers.recurrent import LSTM, GRU
from mslite.train.nn.layers.transformer import TransformerEncoderLayer, TransformerDecoderLayer, TransformerEncoder, TransformerDecoder

# MindSpore's and PyTorch's other names.
Conv1dTranspose, Conv2dTranspose = ConvTranspose1d, ConvTranspose2d
HSigmoid, HSwish = Hardsigmoid, Hardswish
Linear, Sequential = Dense, SequentialCell

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AvgPool1d", "AvgPool2d", "BCELoss",
    "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d", "CellList", "Conv1d", "Conv1dTranspose",
    "Conv2d", "Conv2dTranspose", "ConvTranspose1d", "ConvTranspose2d", "CrossEntropyLoss", "Dense",
    "Dropout", "Dropout2d", "ELU", "Embedding", "Flatten", "GELU", "GRU", "GroupNorm", "HSigmoid",
    "HSwish", "Hardsigmoid", "Hardswish", "HuberLoss", "Identity", "KLDivLoss", "L1Loss", "LSTM",
    "LayerNorm", "LeakyReLU", "Linear", "LogSoftmax", "MSELoss", "MaxPool1d", "MaxPool2d", "Mish",
    "MultiheadAttention", "NLLLoss", "PReLU", "RMSNorm", "ReLU", "ReLU6", "Sequential",
    "SequentialCell", "SiLU", "Sigmoid", "SmoothL1Loss", "Softmax", "Softplus", "Tanh",
    "TransformerDecoder", "TransformerDecoderLayer", "TransformerEncoder",
    "TransformerEncoderLayer", "Upsample",
]  # fmt: skip
