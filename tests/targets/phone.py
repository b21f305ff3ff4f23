"""The demo's assets, and its logic on this machine's JVM."""

from pathlib import Path

import numpy as np
from support.photos import SETTINGS, classifier, photo

import mslite
from mslite.replay import record

DRIVER = Path(__file__).with_name("java") / "Phone.java"
LABELS = ["red", "green", "blue 🐳"]


def tinted(colour, seed):
    pixels = np.asarray(photo(seed)) // 2
    pixels[..., colour] += 120
    return pixels


def write_assets(folder):
    """A model whose head is still to learn the three colours."""
    (folder / "labels.txt").write_text("\n".join(LABELS), "utf-8")
    processing = {"image": SETTINGS, "scores": {"softmax": True}}
    model = mslite.convert(
        classifier(), preprocess=processing, trainable="head", new_head=folder / "labels.txt"
    )
    (assets := folder / "assets").mkdir()
    model.save(assets / "model.msl")
    np.savez(folder / "samples.npz", input=[np.asarray(photo(x, (50, 40))) for x in range(3)])
    record(model, folder / "samples.npz").save(assets / "golden.replay")
    return assets


def save_photo(folder, pixels):
    red, green, blue = np.uint32(pixels).transpose(2, 0, 1)
    argb = 0xFF000000 | red << 16 | green << 8 | blue
    path = folder / f"photo-{len(list(folder.glob('photo-*')))}"
    np.r_[argb.shape[::-1], argb.ravel()].astype(">u4").tofile(path)
    return path


def use(java, model, folder, *actions, part=None, golden="", installed=0):
    """What the screen shows after each action."""
    with open(model, "rb") as file:
        words = file.fileno(), *(part or (0, model.stat().st_size)), golden, folder, installed
        shown = java.run("org.mslite.demo.Phone", *words, *actions, pass_fds=[file.fileno()])
    return shown.split("\f")[:-1]
