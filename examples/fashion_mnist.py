"""Trains a CNN on Fashion-MNIST, exports it, converts it, and shows that it still predicts alike.

The data is Debian's dataset-fashion-mnist, or the four idx files of
https://github.com/zalandoresearch/fashion-mnist (Han Xiao, Kashif Rasul and Roland Vollgraf) in a
folder that you name. Stop it at any time: started again, it resumes.
"""

import argparse
import gzip
import os
from pathlib import Path

import numpy as np

import mslite
from mslite import train
from mslite.export import export
from mslite.lite import Interpreter
from mslite.train import nn, ops

LABELS = [
    "T-shirt",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Boot",
]
BATCH = 128


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(1, 32, 3, padding=1), nn.BatchNorm2d(32)
        self.conv2, self.norm2 = nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64)
        self.pool, self.dropout = nn.MaxPool2d(2), nn.Dropout(0.25)
        self.hidden, self.head = nn.Dense(64 * 7 * 7, 128), nn.Dense(128, len(LABELS))

    def construct(self, image):
        x = self.pool(ops.relu(self.norm1(self.conv1(image))))
        x = self.pool(ops.relu(self.norm2(self.conv2(x))))
        x = self.dropout(x.reshape(x.shape[0], -1))
        return self.head(ops.relu(self.hidden(x)))


def read_split(folder, split):
    """float32 [count, 1, 28, 28] in 0..1, and the labels."""

    def read(kind, header_bytes):
        path = next(Path(folder).glob(f"{split}-{kind}*ubyte*"), None)
        if path is None:
            raise SystemExit(
                f"'{folder}' has no {split}-{kind} file. "
                "Install Debian's dataset-fashion-mnist, or name a folder with --data."
            )
        content = path.read_bytes()
        return np.frombuffer(gzip.decompress(content) if path.suffix == ".gz" else content, "u1")[
            header_bytes:
        ]

    images, labels = read("images", 16), read("labels", 8)
    return images.reshape(-1, 1, 28, 28) / np.float32(255), labels.astype(np.int64)


def predictions(run, images):
    return np.concatenate([run(images[i : i + 500]).argmax(1) for i in range(0, len(images), 500)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--output", type=Path, default=Path("build/fashion"))
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()
    training, (images, labels) = (read_split(options.data, split) for split in ("train", "t10k"))
    folder = options.output

    train.set_seed(0)
    net, steps = Net(), options.epochs * len(training[0]) // BATCH
    rate = nn.WarmUp(nn.CosineDecay(3e-3, steps), steps // 20 + 1)
    optimizer = nn.AdamW(net.trainable_params(), rate, weight_decay=0.05)
    model = train.Model(net, nn.CrossEntropyLoss(), optimizer, metrics=["accuracy"])
    run = folder / f"run-{options.epochs}"
    model.fit(training, epochs=options.epochs, batch_size=BATCH, checkpoint=run, log_dir=run)
    if train.parallel.rank():
        return
    trained = predictions(model.predict, images)
    print(f"Accuracy on {len(images)} test images: {np.mean(trained == labels):.2%}")

    for name in "fashion.mir", "fashion.onnx":
        export(net, images[:2], folder / name, dynamic_axes={"image": {0: "batch"}})
    mslite.convert(folder / "fashion.mir", labels=LABELS).save(folder / "fashion.msl")
    interpreter = Interpreter(folder / "fashion.msl")
    runtimes = {"fashion.msl": lambda x: interpreter.run({"image": x})["output"]}
    try:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
    except ImportError:
        print("With onnxruntime installed, this also runs fashion.onnx.")
    else:
        session = onnxruntime.InferenceSession(folder / "fashion.onnx")
        runtimes["fashion.onnx in ONNX Runtime"] = lambda x: session.run(None, {"image": x})[0]
    for name, run in runtimes.items():
        same = np.sum(predictions(run, images) == trained)
        print(f"{folder / name}: {same} of {len(images)} predictions are the trained network's")


if __name__ == "__main__":
    main()
