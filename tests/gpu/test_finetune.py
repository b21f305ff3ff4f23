"""`mslite finetune` on a GPU."""

import numpy as np
import pytest
from learning.networks import accuracy, cnn, patterns, saved, scores, sentences, transformer

import mslite
from mslite.lite.devices.session import DeviceSession

IMAGES = patterns(80, 3, 8, 8), patterns(100, 3, 8, 8, seed=1)
CASES = {
    "cnn": (cnn, {"trainable": "all"}, *IMAGES),
    "int8 with a new head": (cnn, {"new_head": 4, "quant": "int8"}, *IMAGES),
    "transformer": (transformer, {"trainable": "all"}, sentences(160), sentences(100, seed=1)),
}


@pytest.mark.parametrize("case", CASES)
def test_finetuning_follows_the_cpu(cli, device, case, tmp_path, monkeypatch):
    network, options, own, others = CASES[case]
    monkeypatch.chdir(tmp_path)
    samples, runs, run = saved("own.npz", own), [], DeviceSession.run
    calibration = samples if "quant" in options else None
    mslite.convert(network(), calibration=calibration, **options).save("net.msl")
    monkeypatch.setattr(DeviceSession, "run", lambda *x, **y: runs.append(1) or run(*x, **y))
    arguments = "finetune", "net.msl", samples, "--epochs", "12", "--lr", "0.02", "--json"
    wanted = cli(*arguments, "-o", "cpu.msl").json
    assert not runs
    found = cli(*arguments, "-o", "gpu.msl", "--device", device).json
    assert len(runs) >= 80 + 12 * 4  # Each sample's features, and each step's gradient.

    assert found["before"] == pytest.approx(wanted["before"], rel=1e-3)
    assert accuracy("net.msl", others) < 0.6 < 0.9 < accuracy("gpu.msl", others)
    # Adam divides by a gradient's size, so rounding errors in the smallest ones move weights.
    expected = scores("cpu.msl", others[0])
    np.testing.assert_allclose(scores("gpu.msl", others[0]), expected, atol=0.02 * expected.max())
    assert cli("replay", "check", "gpu.msl", "--device", device).status == 0
