"""[audio], against each library's published formula in float64, on PyTorch's and SciPy's parts."""

import numpy as np
import onnx
import pytest
import soundfile
from processing.probes import baked, echo, seen
from scipy import fft, signal
from support.tflite import Tensor, given, single, tflite_model
from support.tools import require_module

import mslite
from mslite.ir.file import attachments
from mslite.replay import check, record

RATE = 16000


def sound(count=8000):
    time, random = np.arange(count) / RATE, np.random.default_rng(count)
    chirp = signal.chirp(time, 200, 1, 3000) * (0.3 + 0.2 * np.sin(20 * time))
    return np.float32(chirp + random.normal(0.01, 0.02, count))


def htk(hertz):
    return 2595 * np.log10(1 + np.asarray(hertz) / 700)


def triangles(places, corners):
    left, middle, right = corners[:-2, None], corners[1:-1, None], corners[2:, None]
    return np.minimum((places - left) / (middle - left), (right - places) / (right - middle)).clip(
        0
    )


def slaney_bank(size, count):
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), count + 2)
    corners = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    return (
        triangles(fft.rfftfreq(size, 1 / RATE), corners) * 2 / (corners[2:] - corners[:-2])[:, None]
    )


def bank_in_mels(size, count, low, high):
    return triangles(htk(fft.rfftfreq(size, 1 / RATE)), np.linspace(*htk([low, high]), count + 2))


def powers(x, size, hop, length=None, **options):
    torch = require_module("torch")
    window = torch.hann_window(length or size, dtype=torch.float64)
    y = torch.stft(
        torch.tensor(x).double(), size, hop, length, window, return_complex=True, **options
    )
    return y.abs().numpy() ** 2


def frames(x, length, hop):
    return np.stack([x[i : i + length] for i in range(0, len(x) - length + 1, hop)]).astype(float)


def keyword_features(x):
    x = np.pad(x / x.max(), (0, RATE - len(x)))
    spectra = abs(fft.rfft(frames(x, 480, 320) * signal.get_window("hann", 480), 512))
    logs = np.log(spectra @ bank_in_mels(512, 40, 20, 4000).T + 1e-6)
    return fft.dct(logs)[:, :10] / np.sqrt(80)


@pytest.mark.parametrize("features", ["mel", "log-mel", "mfcc"])
def test_librosa(features):
    x = np.pad(sound(), (0, 3000))  # The silence meets top_db.
    y = slaney_bank(2048, 128) @ powers(x, 2048, 512, pad_mode="constant")
    if features != "mel":
        y = 10 * np.log10(y.clip(1e-10))
        y = y.clip(y.max() - 80)
    y = fft.dct(y, axis=0, norm="ortho")[:20] if features == "mfcc" else y
    found = seen(echo(1, len(y), "t"), x, audio={"rate": RATE, "features": features})
    np.testing.assert_allclose(found[0], y, atol=2e-5 * abs(y).max())


def test_torchaudio_at_any_length():
    model = baked(echo("n", 1, 40, "t"), audio={"preset": "torchaudio"})
    corners = 700 * (10 ** (np.linspace(0, htk(8000), 42) / 2595) - 1)
    for count in 201, 999, 8000:
        y = triangles(fft.rfftfreq(400, 1 / RATE), corners) @ powers(sound(count), 400, 200)
        found = model.run({"x": sound(count)})["y"]
        np.testing.assert_allclose(found[0, 0], 10 * np.log10(y), atol=5e-3)
    assert model.run({"x": np.zeros(0, np.float32)})["y"].shape == (1, 1, 40, 2)


@pytest.mark.parametrize("center", ["reflect", "none"])
@pytest.mark.parametrize("size", [256, 255])
def test_a_short_window_lies_in_the_middle_of_its_frame(center, size):
    audio = {"rate": RATE, "features": "spectrogram", "n_fft": size, "win_length": 101}
    audio |= {"hop_length": 64, "center": center, "power": 1, "layout": "time-bands"}
    y = powers(sound(), size, 64, 101, center=center != "none").T ** 0.5
    np.testing.assert_allclose(seen(echo("t", "f"), sound(), audio=audio), y, atol=1e-5)


@pytest.mark.parametrize("bands", [80, 128])
def test_whisper(bands):
    y = slaney_bank(400, bands) @ powers(np.pad(sound(), (0, 472_000)), 400, 160)[:, :-1]
    y = np.log10(y.clip(1e-10))
    found = seen(echo("n", bands, 3000), sound(), audio={"preset": "whisper"})
    np.testing.assert_allclose(found[0], (y.clip(y.max() - 8) + 4) / 4, atol=2e-4)


@pytest.mark.parametrize(
    "shape", [(1, 49, 10, 1), ("n", 1, 49, 10), (1, 490), ("n", 490), (49, 10)]
)
def test_keyword_spotting(shape):
    found = seen(echo(*shape), sound(), audio={"preset": "mlperf-tiny"})
    assert found.shape == tuple(1 if n == "n" else n for n in shape)
    np.testing.assert_allclose(found.reshape(49, 10), keyword_features(sound()), atol=2e-3)


def test_a_quantized_input_gets_features_on_its_grid():
    x = given(np.zeros((1, 49, 10, 1), np.int8), ([0.6], [83]))
    found = seen(
        tflite_model(single("DEQUANTIZE", x, out=Tensor())),
        sound(),
        audio={"preset": "mlperf-tiny"},
    )
    np.testing.assert_allclose(found[0, ..., 0], keyword_features(sound()), atol=0.302)


@pytest.mark.parametrize("features", ["log-mel", "mfcc"])
def test_kaldi(features):
    x = frames(sound() * 32768, 400, 160)
    x -= x.mean(1, keepdims=True)
    x = np.hstack([0.03 * x[:, :1], x[:, 1:] - 0.97 * x[:, :-1]]) * np.hanning(400) ** 0.85
    y = np.log(abs(fft.rfft(x, 512)) ** 2 @ bank_in_mels(512, 23, 20, 8000).T)
    if features == "mfcc":
        y = fft.dct(y, norm="ortho")[:, :13] * (1 + 11 * np.sin(np.pi * np.arange(13) / 22))
    audio = {"preset": "kaldi", "features": features, "cmvn": "mean"}
    found = seen(echo(1, "t", y.shape[1]), sound(), audio=audio)
    np.testing.assert_allclose(found[0], y - y.mean(0), atol=2e-3)


def test_a_fixed_network_gets_the_first_frames_of_the_padded_sound():
    audio = {"rate": RATE, "n_fft": 512, "hop_length": 200, "n_mels": 24, "top_db": 0}
    model = baked(echo(2, 3, 24, 30), audio=audio)
    for count in 100, 5900, 9000:
        y = slaney_bank(512, 24) @ powers(
            np.pad(sound(count), (0, 9000)), 512, 200, pad_mode="constant"
        )
        y = np.broadcast_to(10 * np.log10(y[:, :30].clip(1e-10)), (2, 3, 24, 30))
        np.testing.assert_allclose(model.run({"x": sound(count)})["y"], y, atol=5e-3)


@pytest.mark.parametrize("shape", [(600,), (1, 600), ("n", 1, 600), (1, 600, 1), (3, 600)])
def test_a_waveform_is_cut_or_padded(shape):
    model = baked(echo(*shape), audio={"rate": RATE})
    for count in 1, 600, 900:
        found = model.run({"x": sound(count)})["y"].reshape(-1, 600)
        assert (found == np.pad(sound(count), (0, 600))[:600]).all()


def test_a_waveform_is_normalized():
    x = sound()
    for kind, y in ("peak", x / abs(x).max()), ("standard", (x - x.mean()) / x.std()):
        model = baked(echo("n", "t"), audio={"rate": RATE, "normalize": kind})
        np.testing.assert_allclose(model.run({"x": x})["y"][0], y, atol=1e-5)
        assert not model.run({"x": 0 * x})["y"].any()


def test_stereo_at_another_rate_through_the_commands(cli, tmp_path):
    def tones(rate):
        time = np.arange(rate // 2) / rate
        return np.sin(2 * np.pi * np.outer(time, [440, 1500])) * np.hanning(len(time))[:, None] / 2

    network, model, wav = (str(tmp_path / x) for x in ("net.onnx", "net.msl", "clips/a.WAV"))
    (tmp_path / "clips").mkdir()
    soundfile.write(wav, tones(44100), 44100, "FLOAT")
    onnx.save(echo(1, 32, "t"), network)
    (tmp_path / "a.toml").write_text('[audio]\nrate = 16000\nfeatures = "mel"\nn_fft = 512')
    assert (
        cli("convert", network, "-o", model, "--preprocess", str(tmp_path / "a.toml")).status == 0
    )
    y = slaney_bank(512, 32) @ powers(tones(RATE).mean(1), 512, 512, pad_mode="constant")
    found = cli("run", model, wav, "--json").json["outputs"][0]["values"]
    np.testing.assert_allclose(found[0], y, atol=1e-3 * y.max())
    stored = attachments.read_attachments(np.fromfile(model, np.uint8))
    assert bytes(stored[attachments.SAMPLE_RATE]) == b"16000"
    record(model, tmp_path / "clips").save(tmp_path / "a.replay")
    assert check(model, tmp_path / "a.replay", source=network).passed


@pytest.mark.parametrize(
    ("shape", "audio", "message"),
    [
        ((1, 100), {"rate": None}, "needs the rate"),
        ((1, 100), {"length": 99}, r"length = 99, but input 'x' is float32\[1, 100\]"),
        ((1, 100), {"features": "waveform", "n_mels": 4}, "'n_mels' in .* has no effect"),
        ((1, 49, 40), {"features": "log-mel"}, "either axis could be time"),
        ((1, 49, 40), {"n_mels": 64}, "64 bands, but input"),
        ((1, 80, 100), {"preset": "whisper"}, "3000 frames"),
        ((1, 40, "t"), {"n_fft": 256, "win_length": 400}, "more than n_fft"),
        ((1, 40, "t"), {"fmin": 9000}, "fmin"),
        ((1, 40, "t"), {"n_mfcc": 40, "n_mels": 20}, "more than n_mels"),
        ((1, 40, "t"), {"log_floor": 0}, "no logarithm"),
        ((1, 40, "t"), {"n_mels": 40, "mean": [1, 2]}, "one for each band"),
        ((1, 40, "t"), {"nmel": 40}, "did you mean 'n_mels'"),
    ],
)
def test_mistakes(shape, audio, message):
    with pytest.raises(mslite.Error, match=message):
        baked(echo(*shape), audio={"rate": RATE} | audio)
