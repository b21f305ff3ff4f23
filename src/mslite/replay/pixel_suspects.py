"""Differences that no setting mends: how a pipeline decodes a file, and how it rounds pixels."""

from dataclasses import replace
from functools import partial

import numpy as np

from mslite.converter.processing.settings import Image
from mslite.replay.cases import Case
from mslite.replay.search import Search
from mslite.replay.trials import Trials
from mslite.samples.images import ORIENTATIONS, oriented
from mslite.samples.sample import Arrays, Picture

# Another decoder or resampler is off by a level or so, where rounding is off by up to a half.
_TIMES_ROUNDING = 4
_TURNED = (
    "Cause: the orientation. The pipeline saw '{}' turned or mirrored. mslite applies EXIF "
    "rotation, as ImageOps.exif_transpose does; record without any random flip."
)
_CLIPPED = (
    "Cause: the bit depth. The pipeline saw '{}' clipped to white, as Pillow's convert() does "
    "to a 16-bit image. mslite scales it."
)


def decoding_suspects(search: Search, trials: Trials) -> list[str]:
    """Samples whose answers are those of the same pixels, turned or clipped."""

    def run(orientation: int | None, case: Case) -> Arrays:
        assert isinstance(case.sample.raw, Picture)
        pixels = case.sample.raw.pixels
        pixels = oriented(pixels, orientation) if orientation else (pixels > 0) * np.uint8(255)
        sample = replace(case.sample, raw=Picture(np.ascontiguousarray(pixels)))
        return trials.run(trials.baked, replace(case, sample=sample))

    lines = {}
    for case in search.cases if search.has_numbers else ():
        for way in (*ORIENTATIONS, None) if isinstance(case.sample.raw, Picture) else ():
            if search.difference(partial(run, way), case).error <= search.enough:
                lines[_TURNED if way else _CLIPPED] = case.sample.name
                break
    return [line.format(name) for line, name in lines.items()]


def rounding_suspects(search: Search, trials: Trials, settings: Image) -> list[str]:
    """Whether the error that `settings` leave is no more than the rounding of pixels makes."""
    plain, dithered = (partial(trials.run, settings, is_dithered=x) for x in (False, True))
    if not search.has_numbers or search.loss(plain) <= search.tolerance:
        return []
    off = search.residuals(plain)
    if np.linalg.norm(off) > _TIMES_ROUNDING * np.linalg.norm(search.residuals(dithered) - off):
        return []
    needed = 2 * max(search.difference(plain, case).error for case in search.cases)
    return [
        "The error that is left is about what the rounding of pixels makes. The model rounds "
        "resized pixels as Pillow does, and a pipeline that resizes floats, or decodes with "
        f"another library, does not. If that is harmless, allow it: --tolerance {needed:.1g}."
    ]
