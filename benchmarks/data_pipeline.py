"""The processor time of an epoch of 60,000 small images through a data pipeline."""

import time
import timeit
from collections import deque
from functools import partial

import numpy as np

from mslite.train import data

PIPELINES = [
    [],
    [data.ToTensor()],
    [
        data.RandomCrop(28, padding=2),
        data.RandomHorizontalFlip(),
        data.ToTensor(),
        data.Normalize(0.3, 0.3),
    ],
]


def main() -> None:
    images = np.random.default_rng(0).integers(0, 256, (60_000, 28, 28), np.uint8)
    shuffled = data.Dataset.from_arrays(images, np.arange(len(images))).shuffle()
    for transforms in PIPELINES:
        epoch = partial(deque, shuffled.map(transforms).batch(128), maxlen=0)
        seconds = min(timeit.repeat(epoch, timer=time.process_time, repeat=3, number=1))
        names = ", ".join(type(transform).__name__ for transform in transforms)
        print(f"{seconds * 1000:5.0f} ms  {names or 'No transform'}")


if __name__ == "__main__":
    main()
