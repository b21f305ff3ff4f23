"""Learning on the device, with default settings: python benchmarks/finetuning.py DATA [NAME...]

DATA holds imagenet-sample/, fsdd-by-speaker.npz and har-by-subject.npz. The names
are pictures, speakers, privacy, attacks and sizes.
"""

import argparse
import csv
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import mslite
from mslite.export import export
from mslite.learning import Attack, Privacy, add_samples, finetune
from mslite.lite import Trainer
from mslite.privacy import Budget
from mslite.train import nn, set_seed

ROOT = Path(__file__).parents[1]
RESNET = ROOT / "build/zoo/resnet18.onnx"
IMAGE = {"resize": 256, "crop": 224, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
GROUPS = {
    "bird": [*range(7, 25), *range(80, 101), *range(127, 147)],
    "dog": range(151, 269),
    "fish": [*range(7), *range(389, 398)],
    "snake": range(52, 69),
    "vehicle": [
        407,
        436,
        468,
        511,
        555,
        569,
        609,
        627,
        654,
        656,
        661,
        675,
        717,
        734,
        751,
        779,
        817,
    ],
}
AUDIO = {"rate": 8000, "n_fft": 256, "hop_length": 128, "length": 8000, "normalize": "peak"}
AUDIO |= {"n_mels": 32, "log": "ln", "log_offset": 1e-3, "top_db": 0, "mean": -4, "std": 3}


def command(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stderr


def mslite_command(*words: object) -> None:
    command(sys.executable, "-m", "mslite", *words)


def accuracy(model: mslite.lite.Model, samples: Path) -> float:
    with Trainer(model, 1) as trainer:
        return trainer.evaluate(add_samples(trainer, samples)).accuracy


def weight_count(model: mslite.lite.Model) -> int:
    return sum(x.size for x in Trainer(model).get_weights().values())


def teachable(data: Path, folder: Path) -> Path:
    """Ten pictures of each group to learn from, up to twenty others, and ResNet-18 for them."""
    with open(data / "imagenet-sample/labels.csv") as table:
        files = [data / "imagenet-sample" / row["file"] for row in csv.DictReader(table)]
    random = np.random.default_rng(0)
    for name, classes in GROUPS.items():
        order = random.permutation(list(classes))
        for part, chosen in ("train", order[:10]), ("test", order[10:30]):
            (folder / part / name).mkdir(parents=True)
            for number in chosen:
                shutil.copy(files[number], folder / part / name)
    options = {"preprocess": {"image": IMAGE}, "quant": "int8", "calibration": folder / "train"}
    mslite.convert(RESNET, **options).save(folder / "plain.msl")
    mslite.convert(RESNET, new_head=folder / "train", **options).save(folder / "head.msl")
    return folder / "head.msl"


def pictures(data: Path, folder: Path) -> None:
    model, start = teachable(data, folder), time.perf_counter()
    mslite_command("finetune", model, folder / "train", "-o", folder / "tuned.msl")
    seconds = time.perf_counter() - start
    print(f"new head: {seconds:.1f} s, {accuracy(folder / 'tuned.msl', folder / 'test'):.1%}")

    runtime, target = folder / "runtime", f"{platform.machine()}-linux"
    cropping = "--for", model, "--for", folder / "plain.msl"
    mslite_command("build", "--target", target, *cropping, "-o", runtime)
    teach = folder / "teach"
    linked = runtime / "lib/libmslite.a", "-lm", "-pthread"
    command("cc", "-I", runtime / "include", ROOT / "examples/teach.c", *linked, "-o", teach)
    pairs = []
    for paths in zip(
        *(sorted((folder / "train" / name).iterdir()) for name in GROUPS), strict=True
    ):
        for number, path in enumerate(paths):
            Image.open(path).save(copy := folder / f"{path.stem}.ppm")
            pairs += number, copy
    np.save(folder / "picture.npy", np.asarray(Image.open(pairs[1])))
    running = runtime / "bin/mslite-run", folder / "plain.msl", folder / "picture.npy"
    for name, words in {
        "inference": (*running, "-o", folder / "scores.npz", "--threads", 1),
        "training, the gate and saving": (teach, model, folder / "taught.msl", *pairs),
    }.items():
        kilobytes, seconds = command("/usr/bin/time", "-f", "%M %e", *words).split()[-2:]
        print(f"in C, {name}: {int(kilobytes) / 1024:.1f} MiB resident at most, {seconds} s")
    print(f"taught in C: {accuracy(folder / 'taught.msl', folder / 'test'):.1%}")


def sizes(data: Path, folder: Path) -> None:
    folder = folder / "sizes"
    models = {"a new head on int8": teachable(data, folder), "all layers": folder / "all.msl"}
    mslite.convert(RESNET, preprocess={"image": IMAGE}, trainable="all").save(folder / "all.msl")
    for name, model in models.items():
        mslite_command("build", "--target", "aarch64-linux", "--for", model, "-o", folder)
        print(f"aarch64 library, {name}: {(folder / 'lib/libmslite.so').stat().st_size} bytes")


def speakers(data: Path, folder: Path) -> None:
    """Each speaker in turn is new to a network that has learned the other five."""
    clips = dict(np.load(data / "fsdd-by-speaker.npz"))
    waves, kinds = clips["x"] / np.float32(32768), ["all", "adapters", "head", "biases"]
    set_seed(0)
    layers = []
    for inputs, outputs in (1, 16), (16, 32), (32, 64):
        layers += nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    net = nn.SequentialCell(*layers, nn.Flatten(), nn.Dense(64 * 4 * 7, 10))
    export(net, np.zeros((1, 1, 32, 63), np.float32), folder / "digits.mir")
    blank = mslite.convert(folder / "digits.mir", preprocess={"audio": AUDIO}, trainable="all")
    errors, counts = [], {}
    for speaker, name in enumerate(clips["speaker_names"]):
        is_new, is_early = clips["speaker"] == speaker, clips["take"] < 10
        for part, rows in ("own", is_new & is_early), ("others", is_new & ~is_early):
            np.savez(folder / f"{part}.npz", x=waves[rows], label=clips["y"][rows])
        with Trainer(blank, 1) as trainer:
            trainer.add({trainer.inputs[0].name: waves[~is_new]}, clips["y"][~is_new])
            trainer.fit(8, 2e-3)
            base = trainer.to_model()
        row = [1 - accuracy(base, folder / "others.npz")]
        for kind in kinds:
            model = mslite.convert(bytes(base), trainable=kind)
            counts[kind] = weight_count(model)
            try:
                model = finetune(model, folder / "own.npz", threads=1).model
            except mslite.CheckError:
                print(f"{name}, {kind}: refused, so the old model stays")
            row.append(1 - accuracy(model, folder / "others.npz"))
        print(f"{name}: errors", *(f"{x:.1%}" for x in row), flush=True)
        errors.append(row)
    for kind, error in zip(["before", *kinds], np.mean(errors, 0), strict=True):
        print(f"{kind}: mean error {error:.1%}, {counts.get(kind, 0)} weights learn")


def activities(data: Path, folder: Path) -> mslite.lite.Model:
    """An untrained network, and spectra of the authors' training and test people."""
    windows = np.load(data / "har-by-subject.npz")
    x = windows["x"].astype(np.float32)
    spectra = np.log1p(np.abs(np.fft.rfft(x - x.mean(2, keepdims=True)))[..., 1:33])
    features = np.hstack([spectra.reshape(len(x), -1), x.mean(2), x.std(2)])
    is_test = np.isin(windows["subject"], windows["test_subjects"])
    features = (features - features[~is_test].mean(0)) / features[~is_test].std(0)
    for part, rows in ("train", ~is_test), ("test", is_test):
        np.savez(folder / f"{part}.npz", x=features[rows], label=windows["y"][rows])
    set_seed(0)
    net = nn.SequentialCell(nn.Dense(features.shape[1], 64), nn.ReLU(), nn.Dense(64, 6))
    export(net, features[:1], folder / "activities.mir")
    return mslite.convert(folder / "activities.mir", trainable="all")


def privacy(data: Path, folder: Path) -> None:
    blank = activities(data, folder)
    for epsilon in None, 8, 3, 1, 0.3:
        scores = []
        for _ in range(3 if epsilon else 1):
            chosen = epsilon and Privacy(Budget(epsilon))
            tuned = finetune(blank, folder / "train.npz", lr=0.02, privacy=chosen, threads=1)
            scores.append(accuracy(tuned.model, folder / "test.npz"))
        print(f"epsilon {epsilon}: {np.mean(scores):.1%} ({min(scores):.1%} to {max(scores):.1%})")


def attacks(data: Path, folder: Path, epsilon: float = 0.2) -> None:
    blank, test = activities(data, folder), np.load(folder / "test.npz")
    plain = finetune(blank, folder / "train.npz", threads=1).model
    hard = finetune(plain, folder / "train.npz", attack=Attack(plain, epsilon), threads=1).model
    for name, model in ("plain", plain), ("adversarial", hard):
        line = f"{name} training: clean {accuracy(model, folder / 'test.npz'):.1%}"
        for method, steps in ("fgsm", None), ("pgd", 40):
            attack, rows = (
                Attack(model, epsilon, method, steps),
                zip(test["x"], test["label"], strict=True),
            )
            changed = [next(iter(attack({"x": x}, label).values())) for x, label in rows]
            np.savez(folder / "attacked.npz", x=changed, label=test["label"])
            line += f", {method} {accuracy(model, folder / 'attacked.npz'):.1%}"
        print(line)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (pictures, speakers, privacy, attacks, sizes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names or tasks:
            tasks[name](arguments.data, Path(scratch))
