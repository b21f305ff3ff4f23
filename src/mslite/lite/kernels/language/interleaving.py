"""From an image's planes of colour to its pixels."""

from mslite.lite.kernels.language.functions import instruction
from mslite.lite.kernels.language.memory import Floats
from mslite.lite.kernels.language.simd import LANES, Vec
from mslite.lite.kernels.language.words import joined, picked, write


@instruction
def store_interleaved(target: Floats, a: Vec, b: Vec, c: Vec) -> None:
    """`a[0], b[0], c[0], a[1]`, and so on."""
    order = [lane + plane * LANES for lane in range(LANES) for plane in range(3)]
    write(target, picked(order, joined([a, b]), joined([c, c])))
