"""The bits of compressed weights, which files keep for ever."""

from pathlib import Path

import numpy as np
from weights.networks import run

from mslite.ir import operators as ops


def test_fields_fill_words_from_the_lowest_bits():
    words, scales, zeros = np.uint32([[0x0000F781]]), np.float16([[0.5]]), np.float16([[1]])
    assert ops.Widen(shape=(1, 4), bits=4).reference(words, scales, zeros).tolist() == [
        [0, -4.5, 3, -1]
    ]
    assert ops.Widen(shape=(1, 3), bits=8).reference(words).tolist() == [[-127, -9, 0]]
    halves = ops.Widen(shape=(1, 2), bits=16).reference(np.uint32([[0xC0003C00]]))
    assert halves.tolist() == [[1, -2]]
    sparse = ops.Densify(shape=(2, 3)).reference(np.uint32([[0b110], [0b001]]), np.int8([7, 8, 9]))
    assert sparse.tolist() == [[0, 7, 8], [9, 0, 0]]


def test_a_kept_file_still_runs():
    """It multiplies by [[0, -4.5, 3, -1], [1, 0, 0, 0]] in four bits, then by [[0, 7], [9, 0]]."""
    x = np.float32([[1, 2, 3, 4]])
    assert run(Path(__file__).with_name("v2.msl"), x).tolist() == [[7, -36]]
