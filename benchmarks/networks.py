"""The networks whose training is timed, written once for mslite's `nn` and for PyTorch's."""

import numpy as np

WORDS, TOKENS, WIDTH = 2000, 64, 128


class Kit:
    """One library's layers. `block` makes a layer of a function and the layers that it uses."""

    def __init__(self, nn, base: type, method: str, no_bias: dict, dropout: float) -> None:
        self.nn, self.no_bias, self.dropout = nn, no_bias, dropout
        self._base, self._method = base, method

    def block(self, function, **parts):
        layer = type(function.__name__, (self._base,), {self._method: function})()
        for name, part in parts.items():
            setattr(layer, name, part)
        return layer


def cnn(kit: Kit):
    nn, layers = kit.nn, []
    for channels, filters in (1, 32), (32, 64):
        conv = nn.Conv2d(channels, filters, 3, padding=1, **kit.no_bias)
        layers += conv, nn.BatchNorm2d(filters), nn.ReLU(), nn.MaxPool2d(2)
    head = nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(kit.dropout), *head)


def _residual(self, x):
    return x + self.body(x)


def mobilenet(kit: Kit):
    """Seven inverted residual blocks, as in MobileNetV2."""
    nn = kit.nn

    def conv(channels, filters, size=1, stride=1, groups=1):
        layer = nn.Conv2d(channels, filters, size, stride, size // 2, groups=groups, **kit.no_bias)
        return layer, nn.BatchNorm2d(filters)

    layers, channels = [*conv(3, 16, 3, 2), nn.ReLU6()], 16
    for filters, stride in (16, 1), (24, 2), (24, 1), (32, 2), (32, 1), (64, 2), (64, 1):
        wide = 4 * channels
        widen, mix = conv(channels, wide), conv(wide, wide, 3, stride, wide)
        body = nn.Sequential(*widen, nn.ReLU6(), *mix, nn.ReLU6(), *conv(wide, filters))
        layers.append(kit.block(_residual, body=body) if stride == 1 else body)
        channels = filters
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10)
    return nn.Sequential(*layers, *conv(channels, 256), nn.ReLU6(), *head)


def _classify_text(self, words):
    return self.head(self.blocks(self.words(words) + self.places.weight).mean(1))


def transformer(kit: Kit):
    """It has no dropout, which would take PyTorch off its fused attention."""
    nn = kit.nn
    options = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
    blocks = (nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, **options) for _ in range(4))
    return kit.block(
        _classify_text,
        words=nn.Embedding(WORDS, WIDTH),
        places=nn.Embedding(TOKENS, WIDTH),
        blocks=nn.Sequential(*blocks, nn.LayerNorm(WIDTH)),
        head=nn.Linear(WIDTH, 10),
    )


NETWORKS = {"cnn": cnn, "mobilenet": mobilenet, "transformer": transformer}


def batch_for(name: str) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    if name == "transformer":
        x = random.integers(WORDS, size=(32, TOKENS))
    else:
        x = random.standard_normal((128, 1, 28, 28) if name == "cnn" else (32, 3, 64, 64), "f")
    return x, random.integers(10, size=len(x))
