"""The files and the variables that the docs take their reader to have, all small."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from PIL import Image
from support import mindir, photos, tflite
from support.models import normal, onnx_model
from support.tools import require_module

import mslite
from mslite import lite, replay

_TINTS = {"bird": (255, 0, 0), "cat": (0, 255, 0), "dog": (0, 0, 255)}
_IMAGE = f"[image]\nresize = 256\ncrop = 224\nmean = {photos.MEAN}\nstd = {photos.STD}\n"
_CLASSIFIER = """(float[n, 3, 224, 224] input) => (float[n, 3] logits) {
    small = AveragePool<kernel_shape = [32, 32], strides = [32, 32]>(input)
    a = Conv(small, w1)
    b = Relu(a)
    c = Conv(b, w2)
    d = Relu(c)
    e = ReduceMean<axes = [2, 3], keepdims = 0>(d)
    logits = MatMul(e, w3)
}"""
_ENCODER = """(int64[n, t] ids) => (float[n, t, 64] hidden) {
    a = Gather(table, ids)
    hidden = MatMul(a, w)
}"""
_DECODER = """(float[1, 4] x, float[t, 4] "past_key_values.0")
    => (float[1, 4] logits, float[u, 4] "present.0") {
    "present.0" = Concat<axis = 0>("past_key_values.0", x)
    logits = ReduceMean<axes = [0]>("present.0")
}"""
_VOCODER = "(float[8] x) => (float[8] y) { y = com.example.Snake<frequency = 2.0>(x) }"


def _classifier():
    """It tells the tints apart: a colour's own channel leads through the noise to its class."""
    w1, w2, w3 = normal(32, 3, 3, 3) / 50, normal(32, 32, 3, 3) / 50, normal(32, 3) / 50
    for channel in range(3):
        w1[channel, channel, 1, 1] = w2[channel, channel, 1, 1] = w3[channel, channel] = 1
    return onnx_model(_CLASSIFIER, w1=w1, w2=w2, w3=w3)


def _write_models():
    encoder = onnx_model(_ENCODER, table=normal(50, 64), w=normal(64, 64))
    models = dict.fromkeys(["net", "new", "resnet18"], _classifier())
    models |= {"encoder": encoder, "minilm": encoder}
    models |= {"decoder": onnx_model(_DECODER), "vocoder": onnx_model(_VOCODER)}
    for name, model in models.items():
        onnx.save(model, f"{name}.onnx")
    mslite.convert("net.onnx").save("net.msl")
    Path("net.mindir").write_bytes(mindir.small_network())
    Path("net.tflite").write_bytes(
        tflite.tflite_model(tflite.single("TANH", tflite.given(normal(4))))
    )


def _write_samples():
    for seed, (label, tint) in enumerate(list(_TINTS.items()) * 8):
        photo = photos.photo(seed)
        Path("photos", label).mkdir(parents=True, exist_ok=True)
        Image.blend(photo, Image.new("RGB", photo.size, tint), 0.6).save(
            f"photos/{label}/{seed}.png"
        )
    shutil.copytree("photos", "images")
    for name in "photo", "new", "from_the_field":
        Image.new("RGB", (300, 200), _TINTS["cat"]).save(f"{name}.jpg")
    Path("sentences").mkdir()
    for length in range(4, 12):
        np.save(f"sentences/{length}.npy", np.arange(length) * 3)
    np.save("input.npy", normal(1, 3, 224, 224))
    label = np.arange(10) % 3
    np.savez("samples.npz", input=np.eye(3, dtype="f")[label, :, None, None] + _x()[0], label=label)
    Path("people").mkdir()
    for client in "ab":
        shutil.copy("samples.npz", f"people/{client}.npz")
        shutil.copytree("photos", f"albums/{client}")


def write_files():
    """In the current folder."""
    _write_models()
    _write_samples()
    Path("labels.txt").write_text("\n".join(_TINTS))
    for name in "image.toml", "imagenet.toml":
        Path(name).write_text(_IMAGE)
    baked = mslite.convert("net.onnx", preprocess="image.toml", labels="labels.txt")
    replay.record(baked, "photos").save("golden.replay")


def _x():
    return normal(8, 3, 224, 224)


def _transform(image):
    short = min(image.size)
    image = image.resize([side * 256 // short for side in image.size], Image.BILINEAR)
    left, top = (round((side - 224) / 2) for side in image.size)
    pixels = np.asarray(image.crop((left, top, left + 224, top + 224))) / 255
    return ((pixels - photos.MEAN) / photos.STD).astype(np.float32).transpose(2, 0, 1)


def _network(x):
    return photos.run_onnxruntime(_classifier(), {"input": x})["logits"]


def variables(page):
    """Those that `page` uses and does not define."""
    common = {"mslite": mslite, "Interpreter": lite.Interpreter, "Model": lite.Model, "x": _x()}
    match page:
        case "README":
            common["my_pipeline"] = lambda path: _network(_transform(Image.open(path))[None])
            return common | {"features": normal(20, 64), "labels": np.arange(20) % 10}
        case "importing":
            torch = require_module("torch")

            class Net(torch.nn.Module):
                def forward(self, x):
                    return x.mean((2, 3))

            return common | {"torch": torch, "net": Net()}
        case "layers":
            require_module("torch")
        case "learning":
            return common | {"batch": np.zeros((2, 40, 40, 3), np.uint8), "labels": [0, 1]}
        case "onnx":
            return common | {"model": _classifier()}
        case "python":
            return common | {"steps": [{"x": normal(1, 4)}] * 3}
        case "replay":
            return common | {"Image": Image, "transform": _transform, "torch_model": _network}
    return common
