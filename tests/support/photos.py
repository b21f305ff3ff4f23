"""A small image classifier, photos for it, and a pipeline as a user would write one."""

from functools import cache

import numpy as np
from PIL import Image
from support.models import normal, onnx_model, run_onnxruntime

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SETTINGS = {"resize": 36, "crop": 32, "mean": MEAN, "std": STD}
LABELS = [f"class {letter}" for letter in "abcdefghij"]


@cache
def classifier(second_gain=1.0):
    return onnx_model(
        """(float[n, 3, 32, 32] input) => (float[n, 10] logits) {
            [stem] a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(input, w1)
            b = Relu(a)
            [middle] c = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(b, w2)
            [squash] d = Tanh(c)
            e = Flatten(d)
            [head] logits = MatMul(e, w3)
        }""",
        w1=normal(8, 3, 3, 3) / 5,
        w2=normal(8, 8, 3, 3) * np.float32(second_gain / 20),
        w3=normal(512, 10) / 8,
    )


def photo(seed, size=None):
    """Coloured blobs with some grain, of another size for each seed."""
    random = np.random.default_rng(seed)
    size = size or tuple(random.integers(40, 120, 2).tolist())
    blobs = Image.fromarray(random.integers(0, 256, (5, 5, 3), np.uint8)).resize(size)
    grain = random.integers(-20, 20, (*size[::-1], 3))
    return Image.fromarray((np.asarray(blobs) + grain).clip(0, 255).astype(np.uint8))


def save_photos(folder, count=24):
    folder.mkdir()
    for seed in range(count):
        photo(seed).save(folder / f"photo{seed:02}.png")
    return folder


def prepare(image, short=36, resample=Image.BILINEAR, bgr=False, top=255, mean=MEAN, std=STD):
    """float32 [height, width, 3], by torchvision's conventions."""
    if isinstance(short, int):
        short = [int(side * short / min(image.size)) for side in image.size]
    image = image.convert("RGB").resize(short, resample)
    left, upper = (round((side - 32) / 2) for side in image.size)
    pixels = np.asarray(image.crop((left, upper, left + 32, upper + 32)))[..., :: -1 if bgr else 1]
    return ((pixels / top - mean) / std).astype(np.float32)


def pipeline(arrange=lambda x: x.transpose(2, 0, 1), finish=lambda y: y, **mistakes):
    def run(path):
        x = arrange(prepare(Image.open(path), **mistakes))[None]
        return finish(run_onnxruntime(classifier(), {"input": x})["logits"])

    return run
