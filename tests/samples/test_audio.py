"""Sound files against the tones that they were made from."""

import wave

import numpy as np
import pytest
import soundfile

import mslite
from mslite.samples.audio import at_rate, read_sound, resample


def read_audio(path, rate=None):
    sound = read_sound(path)
    return sound.wave if rate is None else at_rate(sound, rate)


def tone(hertz, rate, seconds=0.2):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_width_and_stereo(tmp_path, container, subtype):
    left, right = tone(440, 8000), tone(900, 8000)
    path = tmp_path / "a.RAW"  # The suffix means nothing.
    soundfile.write(path, np.c_[left, right], 8000, subtype, format=container)
    sound = read_audio(path, 8000)
    assert sound.dtype == np.float32
    np.testing.assert_allclose(sound, (left + right) / 2, atol=8e-3 if "8" in subtype else 4e-5)


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 48000, 16001])
def test_another_rate_gives_the_same_tone(tmp_path, rate):
    hertz = 0.44 * min(rate, 16000)
    soundfile.write(tmp_path / "a.wav", tone(hertz, rate), rate, "FLOAT")
    sound = read_audio(tmp_path / "a.wav", 16000)
    assert len(sound) == 3200
    np.testing.assert_allclose(sound[200:-200], tone(hertz, 16000)[200:-200], atol=3e-5)


@pytest.mark.parametrize("hertz", [8010, 9000, 20000])
def test_nothing_aliases(hertz):
    sound = resample(tone(hertz, 44100).astype(np.float32), 44100, 16000)
    assert np.abs(sound[200:-200]).max() < 0.5 * 10 ** (-90 / 20)


@pytest.mark.parametrize("length", [1, 2, 3, 7])
def test_very_short_sounds(length):
    for rate in 8000, 44100:
        signal = np.ones(length, np.float32)
        short = resample(signal, rate, 16000)
        expected = resample(np.pad(signal, (0, 999)), rate, 16000)
        np.testing.assert_allclose(short, expected[: len(short)], atol=1e-6)


def test_streamed_files_are_read_and_cut_ones_are_named(tmp_path):
    path = tmp_path / "a.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.array([-32768, 0, 16384, 0], "<i2").tobytes())
    data = path.read_bytes()
    path.write_bytes(data[:40] + b"\xff" * 4 + data[44:])
    assert read_audio(path).tolist() == [-1, 0, 0.5, 0]
    for damaged in data[:-2], data[:20], b"", b"just words, and no sound":
        path.write_bytes(damaged)
        with pytest.raises(mslite.Error, match=r"a\.wav' is"):
            read_audio(path)
