"""The runtime-only wheel, in a Python that has nothing else but NumPy."""

import platform
import subprocess
import sys
from pathlib import Path

import numpy as np

from mslite.lite import Interpreter

PROGRAM = """
import sys
sys.path += sys.argv[2:]
import mslite, numpy
from mslite.lite import Interpreter
interpreter = Interpreter(sys.argv[1])
interpreter.self_check()
print(*interpreter.run({"x": numpy.ones((1, 3, 9, 9), "f")})["y"][0])
for more in (lambda: Interpreter(sys.argv[1], device="cuda")), (lambda: mslite.convert):
    try:
        more()
    except mslite.Error as error:
        print(str(error).splitlines()[0])
"""


def test_it_installs_and_runs_with_numpy_alone(built, models, tmp_path):
    cropped = built(f"{platform.machine()}-linux", "--for", models / "float.msl")
    (wheel,) = cropped.glob("python/*.whl")
    options = "--quiet", "--no-index", "--no-deps", "--target", tmp_path
    subprocess.run([sys.executable, "-m", "pip", "install", *options, wheel], check=True)
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (tmp_path / folder.name).symlink_to(folder)
    command = sys.executable, "-I", "-S", "-c", PROGRAM, models / "float.msl", tmp_path
    scores, *refusals = subprocess.check_output(command, text=True).splitlines()
    expected = Interpreter(models / "float.msl").run({"x": np.ones((1, 3, 9, 9), "f")})["y"][0]
    np.testing.assert_allclose(np.float32(scores.split()), expected, rtol=1e-5)
    assert refusals == ["mslite-runtime has only the CPU", "mslite-runtime has no converter"]


def test_each_board_gets_its_own_tag(built):
    (wheel,) = built("armv7-linux").glob("python/*.whl")
    assert wheel.name.endswith("-py3-none-manylinux_2_28_armv7l.whl")
