"""What a user is told about a wrong shape or a wrong option."""

import re

import numpy as np
import pytest
from support.twins import normal

from mslite import Error
from mslite.train import jit, nn

TOKENS = normal(5, 2, 4)

CALLS = [
    (nn.Dense(6, 2), [normal(4, 5)], "shape (..., 6), but got (4, 5)"),
    (nn.Dense(6, 2), [normal(4, 2, 3)], "nn.Flatten()"),
    (nn.Dense(6, 2), [np.ones((4, 6), np.uint8)], "expects floats, but got uint8"),
    (nn.Dense(6, 2), [np.ones((4, 6), np.float16)], "float32, but the input is float16"),
    (nn.Dense(6, 2), [None], "got None"),
    (nn.Conv2d(3, 2, 3), [normal(2, 1, 8, 8)], "(batch, 3, height, width), but got (2, 1, 8, 8)"),
    (nn.Conv2d(3, 2, 3), [normal(2, 8, 8, 3)], "x.transpose(0, 3, 1, 2)"),
    (nn.Conv2d(1, 2, 3), [normal(2, 8, 8)], "x[:, None]"),
    (nn.Conv2d(1, 2, 5, padding=1), [normal(2, 1, 8, 2)], "width of at least 3"),
    (nn.ConvTranspose1d(1, 2, 2, padding=3), [normal(2, 1, 2)], "crops all of its result"),
    (nn.MaxPool2d(2), [normal(2, 4, 1, 1)], "height of at least 2"),
    (nn.BatchNorm2d(3), [normal(2, 3)], "(batch, 3, height, width), but got (2, 3)"),
    (nn.BatchNorm1d(3), [normal(2, 4)], "(batch, 3), but got (2, 4)"),
    (nn.BatchNorm1d(3).set_train(), [normal(1, 3)], "several values for each channel"),
    (nn.LayerNorm((3, 4)), [normal(4)], "(..., 3, 4), but got (4,)"),
    (nn.GroupNorm(2, 4), [normal(2, 6, 3)], "(batch, 4, ...), but got (2, 6, 3)"),
    (nn.PReLU(4), [normal(2, 6)], "(batch, 4, ...), but got (2, 6)"),
    (nn.Flatten(), [normal(3)], "axes from 1 to -1, but got (3,)"),
    (nn.Embedding(5, 2), [normal(3)], "indices that are integers"),
    (nn.LSTM(3, 2, batch_first=True), [TOKENS], "(batch, steps, 3), but got (5, 2, 4)"),
    (nn.LSTM(4, 3), [TOKENS, normal(1, 2, 3)], "initial state as (h, c)"),
    (nn.GRU(4, 3), [TOKENS, normal(1, 5, 3)], "initial h of shape (1, 2, 3), but got (1, 5, 3)"),
    (nn.GRU(4, 3), [TOKENS[:0]], "at least one step"),
    (nn.SequentialCell(nn.GRU(4, 3), nn.Dense(3, 2)), [TOKENS], "return a pair"),
    (nn.MultiheadAttention(4, 2), [TOKENS, TOKENS, TOKENS[:3]], "value of shape (5, 2, 4)"),
    (nn.TransformerEncoderLayer(4, 2, 4), [TOKENS, normal(2, 2)], "batch_first=True"),
    (nn.TransformerEncoderLayer(4, 2, 4), [TOKENS, np.ones((5, 5), int)], "booleans, or floats"),
    (nn.TransformerEncoderLayer(4, 2, 4), [TOKENS, None, normal(5, 2)], "(2, 5), but got (5, 2)"),
    (nn.TransformerEncoderLayer(6, 2, 4, norm_first=True), [TOKENS], "(..., 6), but got (5, 2, 4)"),
    (nn.CrossEntropyLoss(), [normal(5, 3), np.zeros((5, 1), int)], "(5,), but got (5, 1)"),
    (nn.CrossEntropyLoss(), [normal(5, 3), np.zeros((5, 3), int)], "argmax of one-hot"),
    (nn.CrossEntropyLoss(), [normal(5, 3), normal(5)], "labels that are integers"),
    (nn.CrossEntropyLoss(), [TOKENS, np.zeros((5, 2), int)], "classes must be axis 1"),
    (nn.CrossEntropyLoss([1, 2]), [normal(5, 3), np.zeros(5, int)], "weights of shape (3,)"),
    (nn.BCEWithLogitsLoss(normal(5)), [normal(5, 1), normal(5, 1)], "(5, 1), but got (5,)"),
    (nn.CellList([nn.ReLU()]), [TOKENS], "use nn.SequentialCell"),
]


class Net(nn.Cell):
    def __init__(self, part):
        self.part = part

    def construct(self, *args):
        return self.part(*args)


@pytest.mark.parametrize("mode", [lambda net: net, jit], ids=["eager", "jit"])
@pytest.mark.parametrize(("layer", "args", "message"), CALLS)
def test_a_wrong_input_names_the_layer_and_the_line(layer, args, message, mode):
    with pytest.raises(Error, match=re.escape(message)) as caught:
        mode(Net(layer))(*args)
    assert "in layer 'part" in str(caught.value)
    assert re.search(r"test_mistakes.py:\d+: return self.part\(\*args\)", str(caught.value))


@pytest.mark.parametrize("index", [5, -1])
def test_an_index_past_the_embeddings_is_refused(index):
    net, indices = Net(nn.Embedding(5, 2)), np.array([1, index])
    with pytest.raises(Error, match=f"'part'.*from 0 to 4, but one is {index}"):
        net(indices)
    with pytest.raises(Error, match=r"'part'.*out of range"):
        jit(net)(indices)


def test_a_length_past_the_steps_is_refused():
    with pytest.raises(Error, match="lengths from 0 to its number of steps, but one is 6"):
        nn.GRU(4, 2)(TOKENS, lengths=[6, 1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Dense(0, 2), "in_features must be a whole number of at least 1, not 0"),
        (lambda: nn.Dense(4, 2.0), "out_features"),
        (lambda: nn.Dense(4, 2, "normal"), "has_bias must be True or False"),
        (
            lambda: nn.Dense(4, 2, weight_init="ones"),
            "Dense(in_features, out_features, has_bias=True)",
        ),
        (lambda: nn.Dense(1 << 20, 1 << 20), "past the limit"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), "in_channels (3) must be a multiple of groups (2)"),
        (lambda: nn.Conv2d(3, 4, (3, 3, 3)), "one for each of 2 axes"),
        (lambda: nn.Conv2d(3, 4, 3, padding="full"), "'same', 'valid'"),
        (lambda: nn.Conv2d(3, 4, 3, padding=1, pad_mode="same"), "takes no padding"),
        (lambda: nn.Conv1d(3, 4, 3, stride=0), "stride"),
        (lambda: nn.ConvTranspose2d(3, 4, 3, output_padding=1), "less than the stride"),
        (lambda: nn.MaxPool2d(2, padding=2), "at most half"),
        (lambda: nn.BatchNorm2d(3, momentum=None), "momentum must be a number from 0 to 1"),
        (lambda: nn.GroupNorm(3, 4), "multiple of num_groups"),
        (lambda: nn.LayerNorm(()), "normalized_shape"),
        (lambda: nn.Dropout(float("nan")), "p must be a number from 0 to 1"),
        (lambda: nn.Dropout(keep_prob=0.9), "Dropout(p=0.5)"),
        (lambda: nn.Embedding(4, 2, 4), "there are 4 embeddings"),
        (lambda: nn.Upsample(), "either size or scale_factor"),
        (lambda: nn.Upsample(scale_factor=-2), "scale_factor"),
        (lambda: nn.LSTM(3, 4, 0), "num_layers"),
        (lambda: nn.TransformerEncoderLayer(6, 4), "d_model (6) must be a multiple of nhead (4)"),
        (lambda: nn.TransformerEncoderLayer(4, 2, activation="swish"), "'relu', 'gelu'"),
        (lambda: nn.MSELoss("average"), "'mean', 'sum', 'none'"),
        (lambda: nn.SequentialCell(nn.ReLU), "write ReLU()"),
        (lambda: nn.SequentialCell(nn.ReLU(), None), "got NoneType"),
    ],
)
def test_a_wrong_option_is_refused_at_once(make, message):
    with pytest.raises(Error, match=re.escape(message)):
        make()
