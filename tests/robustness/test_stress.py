"""The C runtime in a long-lived app, under the sanitizers. stress.c has the assertions."""

import platform
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from gpu.networks import SOURCES, converted
from support.models import normal
from support.tools import require_tool

import mslite
from mslite.lite.builder.library import C_FLAGS, CORE, SYSTEM_LIBRARIES, compile_runtime
from mslite.lite.builder.toolchain import Toolchain
from mslite.replay import record

WRAPPED = "posix_memalign", "msl_release", "mmap64", "munmap", "pthread_create"


@pytest.fixture(scope="module")
def stress(tmp_path_factory):
    toolchain = Toolchain(Toolchain.host().triple, (require_tool("clang"),))
    files = tmp_path_factory.mktemp("models")
    np.savez(images := files / "images.npz", x=normal(3, 3, 10, 10))
    mslite.convert(SOURCES["image"], quant="int8", calibration=images).save(files / "int8.msl")
    for name in "image", "text", "sorted", "control", "cache":
        converted(name).save(files / f"{name}.msl")
    converted("image", trainable="all").save(files / "trainable.msl")
    record(files / "image.msl", images).save(files / "image.replay")

    @cache
    def program(sanitizer):
        folder = tmp_path_factory.mktemp(sanitizer)
        flags = ["-g", "-O0", f"-fsanitize={sanitizer}"]
        objects = [Path(__file__).with_name("stress.c"), *compile_runtime(toolchain, folder, flags)]
        flags += ["-I", CORE, *(f"-Wl,--wrap={name}" for name in WRAPPED)]
        toolchain.run(*C_FLAGS, *flags, *objects, *SYSTEM_LIBRARIES, "-o", folder / "stress")
        return folder / "stress"

    def run(mode, model, sanitizer="address"):
        # Older sanitizers cannot place their shadow memory among randomized addresses.
        command = ["setarch", platform.machine(), "-R"] * (sanitizer == "thread")
        command += [program(sanitizer), mode, files / f"{model}.msl"]
        command += files.glob(f"{model}.replay")
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stdout) == (0, f"{mode}\n"), done.stderr

    return run


@pytest.mark.parametrize("model", ["image", "int8", "text", "control"])
def test_interpreters_share_a_model_without_a_race(stress, model):
    stress("threads", model, sanitizer="thread")


def test_100_000_runs_allocate_nothing(stress):
    stress("runs", "text")


@pytest.mark.parametrize("model", ["image", "control"])
def test_1000_cycles_leave_no_memory_mapping_file_or_thread(stress, model):
    stress("cycles", model)


@pytest.mark.parametrize(
    "model", ["image", "int8", "text", "sorted", "control", "cache", "trainable"]
)
def test_each_refused_allocation_mapping_or_thread_is_an_error(stress, model):
    stress("refusals", model)


def test_idle_workers_use_no_processor_time(stress):
    stress("idle", "image")


def test_a_forked_child_runs_and_closes(stress):
    stress("forks", "image")
