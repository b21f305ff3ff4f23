"""A sound file as mono float32 samples, at the rate that a model wants."""

import math
import os
from typing import BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mslite._files import PathLike, reading
from mslite.errors import Error
from mslite.samples.sample import Sound

MAX_VALUES = 1 << 28
MAX_RATE = 768_000

# A Kaiser-windowed sinc: flat to 90% of the lower Nyquist frequency, and 90 dB down above it.
_ZERO_CROSSINGS = 64
_CUTOFF = 0.95
_KAISER_BETA = 9.5
# np.i0 costs more for each call than for a phase's taps, so phases share a call.
_TAPS_AT_ONCE = 1 << 14


def read_sound(path: PathLike) -> Sound:
    """The mean of the channels, in -1..1."""
    import soundfile

    with reading(path) as file:
        if _is_cut_short(file):
            raise Error(f"'{path}' is truncated", "replace the file or remove it")
        file.seek(0)
        try:
            with soundfile.SoundFile(_Unnamed(file)) as sound:
                rate = sound.samplerate
                _check_size(f"'{path}'", sound.frames * sound.channels, rate)
                channels = sound.read(sound.frames, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise Error(
                f"'{path}' is empty, damaged, or not a sound file: {error.error_string}",
                "save it as WAV",
            ) from None
    if not channels.size:
        raise Error(f"'{path}' holds no sound", "replace the file or remove it")
    if not np.isfinite(channels).all():
        raise Error(f"'{path}' holds NaN or infinity", "replace the file or remove it")
    mono = channels.mean(axis=1, dtype=np.float64).astype(np.float32)
    return Sound(mono.clip(-1, 1), rate)


def at_rate(sound: Sound, rate: int) -> NDArray[np.float32]:
    _check_size("the sound", 0, sound.rate)
    _check_size(f"the sound at {rate} Hz", len(sound.wave) * rate / sound.rate, rate)
    return resample(sound.wave, sound.rate, rate).clip(-1, 1)


def _check_size(what: str, values: float, rate: int) -> None:
    if not 0 < rate <= MAX_RATE:
        raise Error(f"{what} has a rate of {rate} Hz, but a rate is from 1 to {MAX_RATE:,}")
    if values > MAX_VALUES:
        raise Error(
            f"{what} has more values than the limit, {MAX_VALUES:,}", "cut it into shorter clips"
        )


class _Unnamed:
    """A file without its name, from which soundfile would guess the format."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.seek, self.tell = file.read, file.seek, file.tell


def _is_cut_short(file: BinaryIO) -> bool:
    """Whether a WAV file ends before its data does. libsndfile would read it without a word."""
    start = file.read(12)
    if start[:4] + start[8:] != b"RIFFWAVE":
        return False
    while len(header := file.read(8)) == 8:
        size = int.from_bytes(header[4:], "little")
        if header[:4] == b"data":
            # A recorder that writes to a pipe cannot know the size, and states a huge one.
            return os.fstat(file.fileno()).st_size - file.tell() < size < 0x7FFF0000
        file.seek(size + size % 2, os.SEEK_CUR)
    return False


def resample(signal: NDArray[np.float32], rate: int, new_rate: int) -> NDArray[np.float32]:
    """Band-limited and without delay. The signal is taken as silent beyond its ends."""
    if rate == new_rate:
        return signal
    divisor = math.gcd(rate, new_rate)
    up, down = new_rate // divisor, rate // divisor
    cutoff = _CUTOFF * min(1, up / down)
    half_width = _ZERO_CROSSINGS / cutoff
    reach = min(math.ceil(half_width), len(signal))
    windows = sliding_window_view(np.pad(signal, reach), 2 * reach + 1)
    result = np.empty(-(-len(signal) * up // down), np.float32)
    # Outputs that are `up` apart fall at the same fraction of an input, and share their taps.
    phases, at_once = range(min(up, len(result))), _TAPS_AT_ONCE // (2 * reach + 1) + 1
    for start in phases[::at_once]:
        some = phases[start : start + at_once]
        firsts, fractions = np.divmod(np.array(some) * down, up)
        distance = np.arange(-reach, reach + 1) - fractions[:, None] / up
        taper = np.i0(_KAISER_BETA * np.sqrt((1 - (distance / half_width) ** 2).clip(0)))
        taps = cutoff * np.sinc(cutoff * distance) * taper / np.i0(_KAISER_BETA)
        for phase, first, row in zip(some, firsts, taps.astype(np.float32), strict=True):
            result[phase::up] = np.einsum("ij,j->i", windows[first::down], row)
    return result
