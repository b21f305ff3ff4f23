"""The sections of a processing file. A model stores them with their defaults filled in."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from mslite._files import PathLike, reading
from mslite._text import known_keys, read_toml
from mslite.converter.processing.options import (
    between,
    flag,
    number,
    one_of,
    option,
    read_section,
    several,
    text,
    whole,
)
from mslite.errors import Error
from mslite.ir.operators.spectra import MAX_FFT_SIZE
from mslite.samples.audio import MAX_RATE, MAX_VALUES

MAX_SIDE = 16384
MAX_BANDS = 1024
MAX_DETECTIONS = 1 << 16
INTERPOLATIONS = ("bilinear", "bicubic", "lanczos", "box", "nearest")
LAYOUTS = ("nchw", "nhwc", "ncwh", "nwhc")
_SOURCES = ("rgb", "bgr", "rgba", "bgra", "nv21", "nv21-video")
_FRONT_ENDS = ("librosa", "torchaudio", "whisper", "tensorflow", "mlperf-tiny", "kaldi")
_FEATURES = ("waveform", "spectrogram", "log-spectrogram", "mel", "log-mel", "mfcc")
_WINDOWS = ("hann", "hamming", "povey", "blackman", "rectangular")
_COORDINATES = ("xyxy", "yxyx", "xywh", "cxcywh", "cycxhw")


def _size(value: object) -> int | tuple[int, int]:
    sides = several(whole(1, MAX_SIDE), 1, 2)(value)
    return sides[0] if len(sides) == 1 else sides  # type: ignore[no-any-return]


def _threshold(value: object) -> float | dict[str, float]:
    if isinstance(value, Mapping):
        return {str(label): number(least) for label, least in value.items()}
    return number(value)


def _anchors(value: Any) -> str | tuple[float, ...]:
    """A file's path, or the rows' numbers in one list."""
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    with suppress(TypeError, ValueError):
        table = np.array(value, np.float64)
        if table.size and table.shape[1:][-1:] in [(), (4,)] and np.isfinite(table).all():
            return tuple(table.reshape(-1, 4).ravel().tolist())
    raise ValueError("rows of 4 numbers, or an .npy file of them")


def _within(folder: Path, path: str) -> Path:
    return folder / path.replace("\\", "/")


def _read_anchors(path: Path) -> str | tuple[float, ...]:
    with reading(path) as file:
        try:
            return _anchors(np.load(file, allow_pickle=False))
        except (EOFError, ValueError):
            raise Error(f"'{path}' is no .npy file with rows of 4 numbers") from None


@dataclass(frozen=True)
class Image:
    input: str | None = option(text)
    source: str = option(one_of(*_SOURCES), "rgb")
    resize: int | tuple[int, int] | None = option(_size)
    letterbox: bool = option(flag, False)
    crop: int | tuple[int, int] | None = option(_size)
    align: str = option(one_of("center", "top-left", centre="center"), "center")
    max_side: int | None = option(whole(1, MAX_SIDE))
    multiple: int = option(whole(1, MAX_SIDE), 1)
    resize_rounding: str | None = option(one_of("down", "nearest"))
    crop_rounding: str = option(one_of("even", "down"), "even")
    fill: tuple[int, ...] = option(several(whole(0, 255), 1, 3), (0,))
    interpolation: str = option(
        one_of(*INTERPOLATIONS, linear="bilinear", cubic="bicubic", area="box"), "bilinear"
    )
    antialias: bool = option(flag, True)
    color: str | None = option(one_of("rgb", "bgr", "gray", grey="gray", grayscale="gray"))
    range: tuple[float, float] | None = option(several(number, 2))
    mean: tuple[float, ...] = option(several(number, 1, 3), (0.0,))
    std: tuple[float, ...] = option(several(number, 1, 3), (1.0,))
    layout: str | None = option(one_of(*LAYOUTS, chw="nchw", hwc="nhwc"))


@dataclass(frozen=True)
class Audio:
    """The defaults are a preset's."""

    input: str | None = option(text)
    preset: str | None = option(one_of(*_FRONT_ENDS))
    rate: int | None = option(whole(1, MAX_RATE))
    features: str | None = option(one_of(*_FEATURES, fbank="log-mel"))
    length: int | None = option(whole(0, MAX_VALUES))
    normalize: str | None = option(one_of("none", "peak", "max", "standard", false="none"))
    gain: float | None = option(number)
    frames: int | None = option(whole(0, 1 << 20))
    n_fft: int | None = option(whole(2, MAX_FFT_SIZE))
    win_length: int | None = option(whole(2, MAX_FFT_SIZE))
    hop_length: int | None = option(whole(1, MAX_FFT_SIZE))
    window: str | None = option(one_of(*_WINDOWS, hanning="hann"))
    periodic: bool | None = option(flag)
    pad_window: bool | None = option(flag)
    center: str | None = option(one_of("none", "zeros", "reflect", false="none", constant="zeros"))
    remove_dc: bool | None = option(flag)
    preemphasis: float | None = option(between(0, 1))
    power: int | None = option(whole(1, 2))
    n_mels: int | None = option(whole(1, MAX_BANDS))
    fmin: float | None = option(number)
    fmax: float | None = option(number)
    mel_scale: str | None = option(one_of("slaney", "htk", "kaldi"))
    mel_norm: bool | None = option(flag)
    log: str | None = option(one_of("ln", "log10", "db"))
    log_floor: float | None = option(between(0, 1e6))
    log_offset: float | None = option(between(0, 1e6))
    relative: bool | None = option(flag)
    top_db: float | None = option(between(0, 1000))
    n_mfcc: int | None = option(whole(1, MAX_BANDS))
    dct: str | None = option(one_of("ortho", "htk"))
    lifter: float | None = option(between(0, 1000))
    cmvn: str | None = option(one_of("none", "mean", "standard", false="none"))
    mean: tuple[float, ...] | None = option(several(number))
    std: tuple[float, ...] | None = option(several(number))
    layout: str | None = option(one_of("time-bands", "bands-time"))


@dataclass(frozen=True)
class Text:
    tokenizer: str = option(text, "tokenizer.json")
    max_length: int | None = option(whole(1, 1 << 24))


@dataclass(frozen=True)
class Scores:
    output: str | None = option(text)
    label_offset: int = option(whole(0, 1 << 24), 0)
    softmax: bool = option(flag, False)
    sigmoid: bool = option(flag, False)
    top_k: int | None = option(whole(1, 1 << 24))
    threshold: float | dict[str, float] | None = option(_threshold)


@dataclass(frozen=True)
class Boxes:
    preset: str | None = option(one_of("yolov5", "yolov8", "mediapipe-face"))
    output: str | None = option(text)
    scores_output: str | None = option(text)
    classes_output: str | None = option(text)
    coordinates: str | None = option(one_of(*_COORDINATES))
    normalized: bool | None = option(flag)
    strides: tuple[int, ...] | None = option(several(whole(1, MAX_SIDE)))
    anchors_per_cell: int | None = option(whole(1, 64))
    anchors: str | tuple[float, ...] | None = option(_anchors)
    variances: tuple[float, float] = option(several(number, 2), (0.1, 0.2))
    points: int | None = option(whole(0, 1024))
    point_size: int | None = option(whole(2, 3))
    objectness: bool | None = option(flag)
    sigmoid: bool | None = option(flag)
    softmax: bool = option(flag, False)
    label_offset: int = option(whole(0, 1 << 24), 0)
    threshold: float | dict[str, float] | None = option(_threshold)
    iou: float | None = option(between(0, 1))
    across_classes: bool = option(flag, False)
    blend: bool | None = option(flag)
    max_detections: int = option(whole(1, MAX_DETECTIONS), 300)
    clip: bool | None = option(flag)


SECTIONS: dict[str, type] = {
    "image": Image,
    "audio": Audio,
    "text": Text,
    "scores": Scores,
    "boxes": Boxes,
}


@dataclass(frozen=True)
class Processing:
    image: Image | None = None
    audio: Audio | None = None
    text: Text | None = None
    scores: Scores | None = None
    boxes: Boxes | None = None

    @classmethod
    def read(cls, source: PathLike | Mapping[str, Any]) -> Self:
        if isinstance(source, Mapping):
            return cls.of(source, "the processing", Path())
        return cls.of(read_toml(source), f"'{source}'", Path(source).parent)

    @classmethod
    def of(cls, tables: object, where: str, folder: Path) -> Self:
        """`folder` is what the paths in it start from."""
        for kind, section in SECTIONS.items():
            if isinstance(tables, Mapping) and (stray := tables.keys() & section.__annotations__):
                raise Error(f"'{min(stray)}' in {where} is in no section", f"put it under [{kind}]")
        sections: dict[str, Any] = {
            name: read_section(SECTIONS[name], table, f"[{name}] of {where}")
            for name, table in known_keys(tables, SECTIONS, where).items()
        }
        if words := sections.get("text"):
            sections["text"] = replace(words, tokenizer=str(_within(folder, words.tokenizer)))
        if (boxes := sections.get("boxes")) and isinstance(boxes.anchors, str):
            sections["boxes"] = replace(
                boxes, anchors=_read_anchors(_within(folder, boxes.anchors))
            )
        if boxes and "scores" in sections:
            raise Error(f"{where} has both [scores] and [boxes]", "[boxes] has its own threshold")
        return cls(**sections)

    def __bytes__(self) -> bytes:
        sections = {name: table for name, table in asdict(self).items() if table}
        return json.dumps(sections, sort_keys=True).encode() if sections else b""
