"""Where a network's input has its time and its bands, and what that decides of [audio]."""

from dataclasses import replace
from typing import Any, NamedTuple

from mslite.converter.processing.audio_presets import with_preset
from mslite.converter.processing.ports import described
from mslite.converter.processing.settings import Audio
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.graph import Port


class _Reading(NamedTuple):
    layout: str
    frames: Dim
    bands: Dim


def complete_audio(given: Audio, port: Port) -> Audio:
    settings: Any = replace(with_preset(given), input=port.name)
    if not (port.value.dtype.is_float or port.grid) or not port.value.rank:
        raise Error(f"{described(port)}, but sound needs floats, or quantized ones")
    if settings.features == "waveform":
        size = port.value.shape[signal_axes(port, 1)[0]]
        if isinstance(size, int):
            if not dims.may_equal(given.length or size, size):
                raise Error(f"length = {given.length}, but {described(port)}")
            settings = replace(settings, length=size)
    else:
        settings = _with_shape(given, settings, port)
        _check_spectra(settings)
    if {len(settings.mean), len(settings.std)} - {1, band_count(settings)} or 0 in settings.std:
        raise Error("mean and std take one number or one for each band, and std cannot be zero")
    return settings  # type: ignore[no-any-return]


def band_count(settings: Audio) -> int:
    return settings.n_mfcc or settings.n_mels or (settings.n_fft or 0) // 2 + 1


def signal_axes(port: Port, count: int) -> list[int]:
    """The axes that are no batch and no channels. Flattened features have only one."""
    shape = port.value.shape
    axes = [axis for axis in range(len(shape) > count, len(shape)) if shape[axis] != 1]
    if len(axes) > count:  # A network for images gets the same in each colour.
        axes = [axis for axis in axes if shape[axis] != 3]
    if len(axes) > count:
        raise Error(f"{described(port)}, which has too many axes", "fix some with --input-shape")
    return axes or [0 if shape[0] != 1 else len(shape) - 1]


def _with_shape(given: Audio, settings: Audio, port: Port) -> Audio:
    key = "n_mfcc" if settings.n_mfcc else "n_mels" if settings.n_mels else None
    is_open, bands = key and getattr(given, key) is None, band_count(settings)
    readings = [
        x
        for x in _readings(port, bands, str(settings.layout))
        if given.layout in (None, x.layout)
        and dims.may_equal(x.frames, settings.frames or x.frames)
        and (is_open or dims.may_equal(x.bands, bands))
    ]
    readings = (
        [x for x in readings if x.bands == bands]
        or [x for x in readings if not isinstance(x.frames, int)]
        or readings
    )
    if not readings:
        frames = f" and {settings.frames} frames" * bool(settings.frames)
        raise Error(f"the features have {bands} bands{frames}, but {described(port)}")
    if len({(str(x.frames), str(x.bands)) for x in readings}) > 1:
        raise Error(f"{described(port)}, where either axis could be time", f"give {key} or layout")
    found = next((x for x in readings if x.layout == settings.layout), readings[0])
    fixed: dict[Any, Any] = {"frames": found.frames, key: found.bands}
    sizes = {name: size for name, size in fixed.items() if name and isinstance(size, int)}
    return replace(settings, layout=found.layout, **sizes)  # type: ignore[arg-type]


def _readings(port: Port, bands: int, usual: str) -> list[_Reading]:
    *outer, last = (port.value.shape[axis] for axis in signal_axes(port, 2))
    is_batch = port.value.rank == 2 and outer and not isinstance(outer[0], int) and last != bands
    if outer and not (is_batch and isinstance(last, int) and last % bands == 0):
        return [_Reading("time-bands", outer[0], last), _Reading("bands-time", last, outer[0])]
    if isinstance(last, int) and last % bands:
        return []
    return [
        _Reading(layout, last // bands, bands) for layout in (usual, "time-bands", "bands-time")
    ]


def _check_spectra(settings: Any) -> None:
    if settings.win_length > settings.n_fft:
        raise Error(f"win_length = {settings.win_length} is more than n_fft = {settings.n_fft}")
    if settings.n_mels and not 0 <= settings.fmin < settings.fmax:
        raise Error(f"fmin = {settings.fmin:g} must be from 0 up to fmax = {settings.fmax:g}")
    if settings.n_mfcc and settings.n_mfcc > settings.n_mels:
        raise Error(f"n_mfcc = {settings.n_mfcc} is more than n_mels = {settings.n_mels}")
    if settings.log and max(settings.log_floor, settings.log_offset) <= 0:
        raise Error("silence would have no logarithm", "make log_floor or log_offset positive")
