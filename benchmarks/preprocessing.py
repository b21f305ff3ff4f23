"""Baked preprocessing of a 12-megapixel photo beside Pillow's, and of 30 s of sound beside NumPy's.

python benchmarks/preprocessing.py [--threads N] [--rounds N]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import parser
from PIL import Image

import mslite
from mslite.lite import Interpreter

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
FILTERS = "nearest", "box", "bilinear", "bicubic", "lanczos"


def baked(shape: list[int], threads: int, **sections: dict) -> Interpreter:
    """The processing, before a network that does nothing."""
    graph = f"(float{shape} x) => (float{shape} y) {{ y = Identity(x) }}"
    network = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> echo {graph}')
    return Interpreter(mslite.convert(network, preprocess=sections), threads)


def with_pillow(photo: Image.Image, name: str, crops: bool) -> np.ndarray:
    small = photo.resize((341, 256) if crops else (224, 224), Image.Resampling[name.upper()])
    pixels = np.asarray(small.crop((58, 16, 282, 240)) if crops else small, np.float32)
    return np.ascontiguousarray(((pixels / 255 - MEAN) / STD).transpose(2, 0, 1))


def with_numpy(wave: np.ndarray, window: np.ndarray, bank: np.ndarray) -> np.ndarray:
    frames = sliding_window_view(np.pad(wave, 200, "reflect"), 400)[:-1:160]
    y = np.log10((bank @ (abs(np.fft.rfft(frames * window)) ** 2).T).clip(1e-10))
    return (y.clip(y.max() - 8) + 4) / 4


def compare(title: str, ours: Callable, peer: Callable, rounds: int) -> None:
    """They take turns, so that a busy machine slows both alike."""
    seconds = np.empty((rounds, 2))
    for turn, side in np.ndindex(seconds.shape):
        start = time.perf_counter()
        (ours, peer)[side]()
        seconds[turn, side] = time.perf_counter() - start
    own, other = 1000 * seconds.min(0)
    print(f"| {title} | {own:.2f} | {other:.2f} | {other / own:.1f} |")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--threads", type=int, default=1)
    options.add_argument("--rounds", type=int, default=15)
    given, random = options.parse_args(), np.random.default_rng(0)
    pixels = random.integers(0, 256, (3000, 4000, 3), np.uint8)
    photo = Image.fromarray(pixels)
    print("| Processing | mslite, ms | Peer, ms | Times faster |\n|---|---|---|---|")
    for name in FILTERS:
        for title, sizes in ("256, crop 224", {"resize": 256, "crop": 224}), ("224 by 224", {}):
            image = sizes | {"interpolation": name, "mean": MEAN, "std": STD}
            ours = partial(baked([1, 3, 224, 224], given.threads, image=image).run, {"x": pixels})
            peer = partial(with_pillow, photo, name, bool(sizes))
            np.testing.assert_allclose(ours()["y"][0], peer(), atol=1e-5)
            compare(f"{name} to {title}", ours, peer, given.rounds)

    wave = random.uniform(-1, 1, 480_000).astype(np.float32)
    ours = partial(
        baked([1, 80, 3000], given.threads, audio={"preset": "whisper"}).run, {"x": wave}
    )
    # The peer's time does not depend on what its window and its filters hold.
    window, bank = random.random(400, np.float32), random.random((80, 201), np.float32)
    compare("Whisper's log-mel", ours, partial(with_numpy, wave, window, bank), given.rounds)


if __name__ == "__main__":
    main()
