"""The front ends of well-known libraries, as values of [audio]."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mslite.converter.processing.settings import Audio
from mslite.errors import Error

_FOR_WAVES = {"input", "preset", "rate", "features", "length", "normalize", "gain", "mean", "std"}
_FOR_LOGS = {"log", "log_floor", "log_offset", "relative", "top_db"}
_FOR_MELS = {"n_mels", "fmin", "fmax", "mel_scale", "mel_norm"}
_FOR_CEPSTRA = {"n_mfcc", "dct", "lifter"}
_UNUSED = {
    "waveform": Audio.__annotations__.keys() - _FOR_WAVES,
    "spectrogram": _FOR_LOGS | _FOR_MELS | _FOR_CEPSTRA,
    "log-spectrogram": _FOR_MELS | _FOR_CEPSTRA,
    "mel": _FOR_LOGS | _FOR_CEPSTRA,
    "log-mel": _FOR_CEPSTRA,
    "mfcc": set(),
}

_LIBROSA: dict[str, Any] = {
    "features": "log-mel",
    "length": 0,
    "frames": 0,
    "normalize": "none",
    "gain": 1.0,
    "layout": "bands-time",
    "n_fft": 2048,
    "hop_length": 512,
    "window": "hann",
    "periodic": True,
    "pad_window": True,
    "center": "zeros",
    "remove_dc": False,
    "preemphasis": 0.0,
    "power": 2,
    "n_mels": 128,
    "fmin": 0.0,
    "mel_scale": "slaney",
    "mel_norm": True,
    "log": "db",
    "log_floor": 1e-10,
    "log_offset": 0.0,
    "relative": False,
    "top_db": 80.0,
    "n_mfcc": 20,
    "dct": "ortho",
    "lifter": 0.0,
    "cmvn": "none",
    "mean": (0.0,),
    "std": (1.0,),
}
# The lengths that a preset leaves out follow from the others.
_SPEECH = _LIBROSA | {
    "rate": 16000,
    "layout": "time-bands",
    "n_fft": None,
    "hop_length": None,
    "pad_window": False,
    "center": "none",
    "mel_scale": "kaldi",
    "mel_norm": False,
    "log": "ln",
    "top_db": 0.0,
    "n_mfcc": 13,
}
_TENSORFLOW = _SPEECH | {
    "periodic": None,
    "power": 1,
    "n_mels": 20,
    "fmin": 125.0,
    "fmax": 3800.0,
    "log_floor": 0.0,
    "log_offset": 1e-6,
    "dct": "htk",
}
_PRESETS = {
    "librosa": _LIBROSA,
    "torchaudio": _LIBROSA
    | {
        "rate": 16000,
        "n_fft": 400,
        "hop_length": None,
        "center": "reflect",
        "mel_scale": "htk",
        "mel_norm": False,
        "top_db": None,
        "n_mfcc": 40,
    },
    "whisper": _LIBROSA
    | {
        "rate": 16000,
        "length": 480_000,
        "frames": 3000,
        "n_fft": 400,
        "hop_length": 160,
        "center": "reflect",
        "n_mels": 80,
        "log": "log10",
        "mean": (-4.0,),
        "std": (4.0,),
    },
    "tensorflow": _TENSORFLOW,
    "mlperf-tiny": _TENSORFLOW
    | {
        "features": "mfcc",
        "length": 16000,
        "normalize": "max",
        "win_length": 480,
        "hop_length": 320,
        "n_mels": 40,
        "fmin": 20.0,
        "fmax": 4000.0,
        "n_mfcc": 10,
    },
    "kaldi": _SPEECH
    | {
        "gain": 32768.0,
        "window": "povey",
        "periodic": False,
        "remove_dc": True,
        "preemphasis": 0.97,
        "n_mels": 23,
        "fmin": 20.0,
        "log_floor": float(np.finfo(np.float32).eps),
        "lifter": 22.0,
    },
}


def with_preset(given: Audio) -> Audio:
    """Every option that its features use has a value. The others have none."""
    own = {key: value for key, value in asdict(given).items() if value is not None}
    preset = given.preset or "librosa"
    values = _PRESETS[preset] | own
    if not given.features and given.n_mfcc:
        values["features"] = "mfcc"
    elif not (given.features or given.preset or own.keys() - _FOR_WAVES):
        values["features"] = "waveform"
    unused = _UNUSED[values["features"]]
    if stray := own.keys() & unused:
        raise Error(f"'{min(stray)}' in [audio] has no effect on features = '{values['features']}'")
    if "rate" not in values:
        raise Error("[audio] needs the rate that the network was trained on", "add rate = 16000")
    derived = _derived(values, preset)
    values |= {key: value for key, value in derived.items() if values.get(key) is None}
    if preset == "librosa" and values["power"] == 1 and given.log_floor is None:
        values["log_floor"] = 1e-5
    return replace(Audio(**values), **dict.fromkeys(unused))


def _derived(values: dict[str, Any], preset: str) -> dict[str, Any]:
    rate, is_speech = values["rate"], _PRESETS[preset]["n_fft"] is None
    window = values.get("win_length") or (max(rate // 40, 2) if is_speech else values["n_fft"])
    return {
        "win_length": window,
        "n_fft": 1 << (window - 1).bit_length(),
        "hop_length": max(rate // 100, 1) if is_speech else window // 2,
        "periodic": window % 2 == 0,
        "fmax": rate / 2,
        "top_db": 80.0 if values["features"] == "mfcc" else 0.0,
    }
