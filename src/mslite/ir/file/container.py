"""The bytes around the flatbuffer: [size][flatbuffer][padding][weights][checksum]."""

import numpy as np

from mslite.ir.types import Array

FORMAT_VERSION = 2
IDENTIFIER = b"MSLT"
MIR_IDENTIFIER = b"MSIR"
ALIGNMENT = 64
CHECKSUM_BYTES = 16


def aligned(offset: int) -> int:
    return -(-offset // ALIGNMENT) * ALIGNMENT


def is_msl(head: bytes) -> bool:
    return head[8:12] == IDENTIFIER


def is_mir(head: bytes) -> bool:
    return head[8:12] == MIR_IDENTIFIER


def checksum(content: Array) -> bytes:
    """Fletcher's two sums over 32-bit words, modulo 2**64: a device checks it at memory speed."""
    words, total, total_of_totals = content.view("<u4"), 0, 0
    for start in range(0, len(words), 1 << 16):
        running = words[start : start + (1 << 16)].cumsum(dtype=np.uint64)
        total_of_totals += total * len(running) + int(running.sum())
        total += int(running[-1])
    return np.array([total % 2**64, total_of_totals % 2**64], "<u8").tobytes()
