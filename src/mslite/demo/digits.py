"""The user's side of the demo: the data, a network, its training, and a Python pipeline."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from mslite.errors import Error
from mslite.ir.types import Array
from mslite.train import Tensor, jit, nn, ops, set_seed, value_and_grad

LABELS = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"
SIDE = 8
_HELD_OUT, _BATCH, _EPOCHS = 297, 50, 7
_PICTURE_SIDE, _SLANT = 32, 0.5


class Digits(NamedTuple):
    pictures: list[Image.Image]
    labels: Array

    def first(self, count: int) -> "Digits":
        return Digits(self.pictures[:count], self.labels[:count])

    def slanted(self) -> "Digits":
        """As a hand that leans to the right would write them."""
        shear = 1, _SLANT, -_SLANT * _PICTURE_SIDE / 2, 0, 1, 0
        how = Image.Transform.AFFINE, shear, Image.Resampling.BILINEAR
        return Digits([x.transform(x.size, *how) for x in self.pictures], self.labels)


class Net(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(1, 32, 3, padding=1), nn.BatchNorm2d(32)
        self.conv2, self.norm2 = nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64)
        self.pool = nn.MaxPool2d(2)
        self.dense = nn.Dense(64 * 4 * 4, len(LABELS))

    def construct(self, image: Tensor) -> Any:
        x = ops.relu(self.norm1(self.conv1(image)))
        x = self.pool(ops.relu(self.norm2(self.conv2(x))))
        return self.dense(x.reshape(x.shape[0], -1))


def load() -> tuple[Digits, Digits]:
    """Those for training, and the others, enlarged so that there is something to resize."""
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        cause = "the demo takes its digits from scikit-learn, which is not installed"
        raise Error(cause, "pip install scikit-learn, or mslite's 'demo' extra") from None
    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    pixels = (images[order] * 255 / 16).astype(np.uint8).reshape(-1, SIDE, SIDE)
    pictures = [Image.fromarray(x).resize((_PICTURE_SIDE, _PICTURE_SIDE)) for x in pixels]
    parts = slice(_HELD_OUT, None), slice(_HELD_OUT)
    training, others = (Digits(pictures[part], labels[order][part]) for part in parts)
    return training, others


def save(digits: Digits, folder: Path) -> list[Path]:
    """As PNG files, in one subfolder for each class."""
    paths = [folder / LABELS[label] / f"{i:03}.png" for i, label in enumerate(digits.labels)]
    for path, picture in zip(paths, digits.pictures, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path)
    return paths


def prepare(picture: Image.Image) -> Array:
    small = picture.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.asarray(np.asarray(small)[None] / 127.5 - 1, np.float32)


def train(digits: Digits, on_epoch: Callable[[int, float], None]) -> Net:
    set_seed(0)
    net, cross_entropy = Net(), nn.CrossEntropyLoss()
    optimizer = nn.Adam(net.trainable_params(), learning_rate=1e-3)
    loss_and_gradients = value_and_grad(
        lambda x, y: cross_entropy(net(x), y), None, optimizer.parameters
    )

    @jit
    def step(x: Array, y: Array) -> Any:
        loss, gradients = loss_and_gradients(x, y)
        optimizer(gradients)
        return loss

    images, random = np.stack([prepare(x) for x in digits.pictures]), np.random.default_rng(0)
    net.set_train()
    for epoch in range(1, _EPOCHS + 1):
        batches = random.permutation(len(images)).reshape(-1, _BATCH)
        losses = [step(images[batch], digits.labels[batch]).item() for batch in batches]
        on_epoch(epoch, float(np.mean(losses)))
    net.set_train(False)
    return net


def pipeline_of(net: Net) -> Callable[[Path], Array]:
    """From a file to probabilities, as on the desk where the network was trained."""
    probabilities = jit(lambda image: ops.softmax(net(image)))

    def pipeline(path: Path) -> Array:
        with Image.open(path) as picture:
            return np.asarray(probabilities(prepare(picture)[None]).numpy())

    return pipeline
