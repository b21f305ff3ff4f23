"""Runs damaged copies of a model that have a right checksum, and prints one outcome a seed.

python mutate_model.py MODEL.msl COUNT
"""

import faulthandler
import random
import sys

import numpy as np

from mslite import Error
from mslite.ir.file.container import CHECKSUM_BYTES, checksum
from mslite.lite import Interpreter

EXTREMES = [0xFFFFFFFF, 0x7FFFFFFF, 0x80000000, 1 << 16, 1 << 22]


def mutated(content, seed):
    chance, body = random.Random(seed), content[:-CHECKSUM_BYTES].copy()
    words = body.view("<u4")
    head = words[3 : 1 + words[0] // 4]
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(head))
        old = int(head[at])
        choices = [
            chance.randrange(24),
            chance.choice(EXTREMES),
            chance.choice(head),
            old ^ 1 << chance.randrange(32),
            (old + chance.choice([-4, -1, 1, 4])) % 2**32,
        ]
        head[at] = chance.choice(choices)
    return body.tobytes() + checksum(body)


def outcome(content):
    try:
        interpreter = Interpreter(content, threads=1, memory_limit=1 << 20)
    except Error:
        return "refused"
    inputs = {}
    for port in interpreter.inputs:
        shape = [size if isinstance(size, int) and size <= 8 else 5 for size in port.shape]
        inputs[port.name] = np.full(shape, 2, port.dtype)
    try:
        interpreter.run(inputs)
    except Error:
        return "failed"
    return "ran"


if __name__ == "__main__":
    faulthandler.enable()
    original = np.fromfile(sys.argv[1], np.uint8)
    for seed in range(int(sys.argv[2])):
        print(outcome(mutated(original, seed)), flush=True)
