"""examples/teach.c, on a library that is cropped for its model."""

import os
import platform
import re
import resource
import signal
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support.photos import SETTINGS, classifier, photo, save_photos
from support.tools import require_tool

import mslite
from mslite.lite import Interpreter, Trainer

SOURCE = Path(__file__).parents[2] / "examples/teach.c"
PHOTOS = [(n % 3, photo(n % 3, (40 + n, 50))) for n in range(15)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An int8 layer that is frozen, and two that learn."""
    folder = tmp_path_factory.mktemp("teaching")
    options = {"preprocess": {"image": SETTINGS}, "new_head": 3, "trainable": "middle"}
    options |= {"quant": "int8", "calibration": save_photos(folder / "photos", 8)}
    mslite.convert(classifier(), **options).save(folder / "net.msl")
    for n, (_, image) in enumerate(PHOTOS):
        image.save(folder / f"{n}.ppm")
    return folder


@pytest.fixture(scope="module")
def teach(built, folder):
    @cache
    def program(machine):
        runtime = built(f"{machine}-linux", "--for", folder / "net.msl")
        is_native = machine == platform.machine()
        compiler = require_tool("cc" if is_native else f"{machine}-linux-gnu-gcc")
        flags = "-Wall", "-Wextra", "-Werror", "-static", "-I", runtime / "include"
        linked = runtime / "lib/libmslite.a", "-lm", "-pthread"
        subprocess.run([compiler, *flags, SOURCE, *linked, "-o", folder / machine], check=True)
        return (
            [folder / machine] if is_native else [require_tool(f"qemu-{machine}"), folder / machine]
        )

    def run(model, output, machine=None, **options):
        pairs = [
            x for n, (label, _) in enumerate(PHOTOS) for x in (str(label), folder / f"{n}.ppm")
        ]
        command = [*program(machine or platform.machine()), model, output, *pairs]
        environment = {name: x for name, x in os.environ.items() if name != "MSLITE_ISA"}
        return subprocess.run(command, capture_output=True, text=True, env=environment, **options)

    return run


@pytest.mark.parametrize("machine", sorted({platform.machine(), "aarch64"}))
def test_it_takes_pythons_steps(teach, folder, tmp_path, machine):
    done = teach(folder / "net.msl", tmp_path / "taught.msl", machine)
    assert done.returncode == 0, done.stderr
    trainer, losses = Trainer(folder / "net.msl"), []
    trainer.add({"input": [np.asarray(x) for _, x in PHOTOS]}, [label for label, _ in PHOTOS])
    trainer.fit(samples=range(12), on_epoch=lambda done, epochs, loss: losses.append(loss))
    assert losses[-1] < losses[0] / 10
    np.testing.assert_allclose(np.float64(re.findall("loss (.+)", done.stdout)), losses, atol=1e-4)
    for name, x in Trainer(tmp_path / "taught.msl").get_weights().items():
        np.testing.assert_allclose(x, trainer.get_weights()[name], atol=1e-4)
    Interpreter(tmp_path / "taught.msl").self_check()


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_device_that_dies_while_saving_keeps_a_whole_model(teach, folder, tmp_path, share):
    (path := tmp_path / "net.msl").write_bytes(old := (folder / "net.msl").read_bytes())

    def die_after_so_many_bytes():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(old)),) * 2)

    assert teach(path, path, preexec_fn=die_after_so_many_bytes).returncode == -signal.SIGXFSZ
    assert path.read_bytes() == old
    assert teach(path, path).returncode == 0
    assert path.read_bytes() != old


def test_a_library_that_trains_is_small(built, folder):
    runtime = built("aarch64-linux", "--for", folder / "net.msl")
    assert (runtime / "lib/libmslite.so").stat().st_size <= 300_000
