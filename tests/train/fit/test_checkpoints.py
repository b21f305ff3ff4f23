"""Checkpoint files, and resuming from them."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support.tools import require_module

import mslite
from mslite import train
from mslite.train import load_checkpoint, nn, save_checkpoint
from mslite.train.checkpoints import file
from mslite.train.data import Dataset

HERE = Path(__file__).parent
X, Y = np.arange(12, dtype=np.float32).reshape(6, 2) / 8, np.ones((6, 1), np.float32)


def weights_of(net):
    return {name: x.tolist() for name, x in net.parameters_dict().items()}


def regression(rate=0.25, dropout=0.0):
    net = nn.SequentialCell(nn.Dropout(dropout), nn.Dense(2, 1))
    net[1].weight.assign([[1, -1]])
    net[1].bias.assign([0])
    return train.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), rate, 0.5))


def test_a_killed_run_resumes_to_the_same_bits(tmp_path):
    def run(folder, *kill_at):
        command = [sys.executable, HERE / "programs.py", "everything", tmp_path / folder, *kill_at]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    assert run("whole").returncode == 0
    # The checkpoint at step 8 is within the second epoch, and within an accumulation.
    assert run("cut", "9").returncode == -signal.SIGKILL
    resumed = run("cut")
    assert "1 of 3 epochs and 8 steps are done" in resumed.stderr
    assert resumed.returncode == 0
    for name in "0.json", "checkpoint.safetensors":
        assert (tmp_path / "cut" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_a_loop_of_ones_own_resumes(tmp_path):
    def start():
        net, outside = nn.SequentialCell(nn.Dropout(0.5), nn.Dense(2, 1)), train.Parameter(1.0)
        optimizer = nn.Adam([*net.set_train().trainable_params(), outside], 0.1)
        gradients = train.grad(lambda: (net(X) * outside) ** 2, None, optimizer.parameters)
        return net, optimizer, train.jit(lambda: optimizer(gradients()))

    net, optimizer, step = start()
    step()
    optimizer.learning_rate = 0.5
    save_checkpoint(net, tmp_path / "a", optimizer=optimizer, extra={"step": np.int64(1)})
    step()
    other, optimizer, step = start()
    assert load_checkpoint(tmp_path / "a", other, optimizer=optimizer) == {"step": 1}
    step()
    assert weights_of(other) == weights_of(net)


def test_version_1_still_resumes(tmp_path):
    """Written by `regression().fit((X, Y), batch_size=3, checkpoint=...)`, under seed 0."""
    path = tmp_path / "v1.safetensors"
    path.write_bytes((HERE / "formats" / path.name).read_bytes())
    resumed, whole = regression(), regression()
    history = resumed.fit((X, Y), epochs=2, batch_size=3, checkpoint=path)
    train.set_seed(0)
    assert history["loss"] == pytest.approx(whole.fit((X, Y), epochs=2, batch_size=3)["loss"])
    np.testing.assert_allclose(resumed.predict(X), whole.predict(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ({}, Dataset.from_arrays(X + 1, Y).batch(3), "data.sha256 was"),
        ({}, Dataset.from_arrays(X, Y).batch(4), r"was Batch\(size=3.* is now Batch\(size=4"),
        ({}, Dataset.from_arrays(X, Y).shuffle().batch(3), "is now Shuffle"),
        ({"rate": 0.1}, None, "learning_rate was 0.25 and is now 0.1"),
        ({"dropout": 0.5}, None, "network.0.p was 0.0 and is now 0.5"),
    ],
)
def test_another_run_does_not_resume(tmp_path, model, data, message):
    path, usual = tmp_path / "a.safetensors", Dataset.from_arrays(X, Y).batch(3)
    regression().fit(usual, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(mslite.Error, match=message):
        regression(**model).fit(data or usual, epochs=2, checkpoint=path)
    assert path.read_bytes() == before


def test_plain_weights_give_no_optimizer_and_are_not_overwritten(tmp_path):
    model, path = regression(), tmp_path / "a"
    save_checkpoint(model.network, path)
    with pytest.raises(mslite.Error, match="no optimizer state"):
        load_checkpoint(path, model.network, optimizer=model.optimizer)
    with pytest.raises(mslite.Error, match="not written by fit"):
        model.fit((X, Y), checkpoint=path)


def test_weights_go_to_and_from_pytorch(tmp_path):
    torch, files = require_module("torch"), require_module("safetensors.torch")
    peer = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)).eval()
    net, path = nn.SequentialCell(nn.Dense(2, 3), nn.BatchNorm1d(3)), tmp_path / "a"
    files.save_file(peer.bfloat16().state_dict(), path)
    load_checkpoint(path, net)
    np.testing.assert_allclose(net(X).numpy(), peer.float()(torch.tensor(X)).detach(), atol=1e-6)
    save_checkpoint(net, path)
    assert {name: x.tolist() for name, x in files.load_file(path).items()} == weights_of(net)


def test_a_shared_weight_loads_by_any_name(tmp_path):
    net = nn.SequentialCell(nn.Dense(1, 1, has_bias=False), nn.Dense(1, 1, has_bias=False))
    net[1].weight = net[0].weight
    safetensors.numpy.save_file({"1.weight": np.full((1, 1), 7.0)}, tmp_path / "a")
    load_checkpoint(tmp_path / "a", net)
    assert weights_of(net) == {"0.weight": [[7]]}


def test_a_misfit_changes_nothing_unless_asked(tmp_path):
    saved, net = (nn.SequentialCell(nn.Dense(2, 2), nn.Dense(2, n)) for n in (3, 4))
    save_checkpoint(saved, tmp_path / "a")
    before = weights_of(net)
    with pytest.raises(mslite.Error, match=r"'1.weight' has shape \(3, 2\)"):
        load_checkpoint(tmp_path / "a", net)
    with pytest.raises(mslite.Error, match="lacks 'weight', 'bias'"):
        load_checkpoint(tmp_path / "a", net[0], strict=False)
    assert weights_of(net) == before
    with pytest.warns(UserWarning, match="nothing that fits '1.weight', '1.bias'"):
        load_checkpoint(tmp_path / "a", net, strict=False)
    assert weights_of(net) == before | {k: x for k, x in weights_of(saved).items() if k[0] == "0"}


def test_damage_is_refused_or_harmless(tmp_path):
    content, path = (HERE / "formats/v1.safetensors").read_bytes(), tmp_path / "a"
    sound = file.read(HERE / "formats/v1.safetensors")
    for at in range(0, len(content), 3):
        path.write_bytes(content[:at])
        with pytest.raises(mslite.Error, match=r"damaged|not a safetensors file"):
            file.read(path)
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        try:
            found = file.read(path)
        except mslite.Error:
            continue
        # Without its metadata, a file is plain weights.
        assert found.facts in (sound.facts, {})
        np.testing.assert_equal(found.arrays, sound.arrays)


def test_a_newer_version_is_named(tmp_path):
    safetensors.numpy.save_file({}, tmp_path / "a", {"mslite": json.dumps({"version": 2})})
    with pytest.raises(mslite.Error, match="version 2"):
        load_checkpoint(tmp_path / "a", nn.Cell())
