"""Baked preprocessing beside a pipeline of Pillow and ONNX Runtime, and a replay's memory.

python benchmarks/replaying.py ZOO/resnet18.onnx IMAGES
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import mslite
from mslite.replay import check, record

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
RESCALED = 200


def pipeline_of(model):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, options)

    def run(path):
        image = Image.open(path).convert("RGB")
        image = image.resize([256 * side // min(image.size) for side in image.size], Image.BILINEAR)
        left, top = (round((side - 224) / 2) for side in image.size)
        x = (np.asarray(image.crop((left, top, left + 224, top + 224))) / 255 - MEAN) / STD
        return session.run(None, {"input": x.transpose(2, 0, 1)[None].astype(np.float32)})[0]

    return run


def peak_megabytes(*arguments):
    process = subprocess.Popen(
        [sys.executable, "-m", "mslite", *arguments], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


def main(model, images, work):
    paths, converted = sorted(images.glob("*.jpg")), work / "net.msl"
    image = {"resize": 256, "crop": 224, "mean": MEAN, "std": STD}
    for count in len(paths) // 10, len(paths):
        (folder := work / str(count)).mkdir()
        for path in paths[:count]:
            (folder / path.name).symlink_to(path.resolve())
    mslite.convert(model, preprocess={"image": image}).save(converted)

    (work / "rescaled").mkdir()
    for path, scale in zip(
        paths[:: len(paths) // RESCALED], np.geomspace(0.4, 8, RESCALED), strict=False
    ):
        photo = Image.open(path)
        photo.resize([round(side * scale) for side in photo.size]).save(
            work / "rescaled" / path.name
        )
    for title, folder in ("As they are", images), ("Rescaled 0.4 to 8 times", work / "rescaled"):
        facts = check(converted, record(pipeline_of(model), folder)).to_dict()
        print(
            f"{title}: {facts['samples'] - facts['changed']} of {facts['samples']} top classes are "
            f"the pipeline's, largest error {facts['max_error']:.1e}, passed: {facts['passed']}"
        )


def measure_memory(work):

    for folder in sorted(
        (x for x in work.iterdir() if x.name.isdigit()), key=lambda x: int(x.name)
    ):
        recording = peak_megabytes("replay", "record", work / "net.msl", folder, "-o", work / "set")
        checking = peak_megabytes("replay", "check", work / "net.msl", work / "set")
        print(
            f"{folder.name} samples: record peaks at {recording:.0f} MB, check at {checking:.0f} MB"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        if os.fork() == 0:  # A command starts with its parent's peak, which must stay low.
            main(sys.argv[1], Path(sys.argv[2]), Path(name))
            sys.stdout.flush()
            os._exit(0)
        os.wait()
        measure_memory(Path(name))
