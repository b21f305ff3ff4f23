"""The models and samples that quantization is measured on. Each task has its own score."""

import csv
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from mslite import train
from mslite.export import export
from mslite.lossy.metrics import edit_distance, read_ctc
from mslite.train import nn, ops

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from fashion_mnist import read_split

CALIBRATION = 200


@dataclass
class Task:
    """`samples` are (input, label). `score` gives what is right, and out of how much."""

    model: Path
    samples: list
    options: dict = field(default_factory=dict)
    load: Callable = lambda x: x
    score: Callable = lambda y, label: (int(y.argmax() == label), 1)
    has_classes: bool = True

    @property
    def calibration(self):
        first = self.samples[:CALIBRATION]
        return first if self.has_classes else [x for x, _ in first]


def shuffled(samples: list) -> list:
    return [samples[i] for i in np.random.default_rng(1).permutation(len(samples))]


def imagenet(model: Path, data: Path) -> Task:
    folder = data / "imagenet-sample"
    with open(folder / "labels.csv") as file:
        samples = [(folder / row["file"], int(row["label"])) for row in csv.DictReader(file)]
    image = {"resize": 256, "crop": 224, "mean": [0.485, 0.456, 0.406]}
    image["std"] = [0.229, 0.224, 0.225]
    if model.stem == "vit_base":
        image = {"resize": [224, 224], "mean": [0.5], "std": [0.5]}
    options = {"preprocess": {"image": image}}
    return Task(model, shuffled(samples), options, lambda x: np.array(Image.open(x).convert("RGB")))


def sentences(data: Path) -> list:
    lines = (data / "sst2-dev.tsv").read_text().splitlines()[1:]
    return shuffled([(line[:-2].strip(), int(line[-1])) for line in lines])


def sentiment(model: Path, data: Path, tokenizer: Path) -> Task:
    text = {"tokenizer": str(tokenizer), "max_length": 128}
    return Task(model, sentences(data), {"preprocess": {"text": text}})


def lines(model: Path, data: Path) -> Task:
    """The start of each sentence, rendered. Spaces do not count, as the model often drops them."""
    listed = {x.key: x.value for x in onnx.load(model).metadata_props}["character"]
    alphabet, random = ["", *listed.splitlines(), " "], np.random.default_rng(0)
    fonts = [ImageFont.load_default(size) for size in range(20, 34)]

    def rendered(text: str) -> tuple:
        font, text = fonts[random.integers(len(fonts))], text[:32]
        while font.getlength(text) > 305:
            text = text[:-1]
        image = Image.new("RGB", (320, 48), tuple(random.integers(170, 256, 3).tolist()))
        ink = tuple(random.integers(0, 90, 3).tolist())
        ImageDraw.Draw(image).text((6, int(random.integers(2, 10))), text, ink, font)
        pixels = np.array(image.filter(ImageFilter.GaussianBlur(random.uniform(0, 1.2))))
        noisy = (pixels + random.normal(0, 4, pixels.shape)).clip(0, 255)
        return (noisy.transpose(2, 0, 1) / 127.5 - 1).astype(np.float32), text.replace(" ", "")

    def score(y: np.ndarray, text: str) -> tuple:
        read = "".join(alphabet[n] for n in read_ctc(y)).replace(" ", "")
        return len(text) - edit_distance(read, text), len(text)

    samples = [rendered(text.capitalize()) for text, _ in sentences(data) if text.isascii()]
    return Task(model, samples, {"metric": "characters"}, score=score, has_classes=False)


class _Block(nn.Cell):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        wide, self.adds = 3 * inputs, inputs == outputs and stride == 1
        self.body = nn.SequentialCell(
            *_unit(inputs, wide, 1),
            *_unit(wide, wide, 3, stride=stride, groups=wide),
            *_unit(wide, outputs, 1)[:2],
        )

    def construct(self, x):
        return self.body(x) + x if self.adds else self.body(x)


def _unit(inputs: int, outputs: int, size: int, **options) -> list:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, **options)
    return [conv, nn.BatchNorm2d(outputs), nn.Hardswish()]


class _Depthwise(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        blocks = _Block(16, 24, 2), _Block(24, 24, 1), _Block(24, 40, 2), _Block(40, 40, 1)
        self.body = nn.SequentialCell(*_unit(1, 16, 3, stride=2), *blocks, *_unit(40, 128, 1))
        self.head = nn.Dense(128, 10)

    def construct(self, image):
        return self.head(ops.mean(self.body(image), (2, 3)))


def fashion(folder: Path, data: Path) -> Task:
    """Inverted residuals with hard-swish, trained for two epochs. The model is kept in `folder`."""
    model, training = folder / "fashion_depthwise.onnx", read_split(data, "train")
    if not model.exists():
        train.set_seed(0)
        net, steps = _Depthwise(), 2 * len(training[0]) // 128
        rate = nn.WarmUp(nn.CosineDecay(8e-3, steps), steps // 20)
        optimizer = nn.AdamW(net.trainable_params(), rate, weight_decay=0.05)
        train.Model(net, nn.CrossEntropyLoss(), optimizer).fit(training, epochs=2, batch_size=128)
        export(net, training[0][:2], model, dynamic_axes={"image": {0: "batch"}})
    first = zip(*(x[:CALIBRATION] for x in training), strict=True)
    return Task(model, [*first, *zip(*read_split(data, "t10k"), strict=True)])
