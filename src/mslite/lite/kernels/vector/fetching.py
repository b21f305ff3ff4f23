"""Asking for memory ahead of its use, a little at a time, so that it arrives during other work."""

from mslite.lite.kernels.language.functions import inline
from mslite.lite.kernels.language.memory import Floats
from mslite.lite.kernels.language.simd import prefetch

LINE_FLOATS = 16


@inline
def fetch(start: Floats, count: int) -> Floats:
    """Returns where the next request starts."""
    for at in range(0, count, LINE_FLOATS):
        prefetch(start + at)
    return start + count
