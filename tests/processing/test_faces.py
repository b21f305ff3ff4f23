"""examples/faces, with MediaPipe's models, on the portrait that Matplotlib ships."""

import os
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image

from mslite.lite import Interpreter

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "build/mediapipe"
IRISES = [(222, 191), (305, 187)]  # Read off the picture.
EYE_CORNERS = [[33, 133], [362, 263]]  # In MediaPipe's mesh.


@pytest.fixture(scope="module", autouse=True)
def models():
    if not MODELS.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f".ci/run fetches {MODELS}")


@pytest.fixture
def portrait():
    with Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as stored:
        return stored.convert("RGB")


def test_landmarks_follow_the_eyes_as_the_photo_turns(portrait):
    example = runpy.run_path(ROOT / "examples/faces/faces.py")
    stages = [Interpreter(example["convert"](MODELS, x), threads=1) for x in example["STAGES"]]
    for degrees in 0, 35, -30:
        ((_, _, places),) = example["find_faces"](*stages, portrait.rotate(degrees, Image.BILINEAR))
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        middle = np.array(portrait.size) / 2
        eyes = (IRISES - middle) @ [[cos, -sin], [sin, cos]] + middle
        np.testing.assert_allclose(places[EYE_CORNERS].mean(1), eyes, atol=6)


def test_it_draws_and_its_replay_notices_swapped_colours(portrait, tmp_path, capsys):
    folder, photos, out = (tmp_path / name for name in ("faces", "photos", "out"))
    shutil.copytree(ROOT / "examples/faces", folder)
    photos.mkdir()
    pair = np.hstack([portrait.crop((100, 0, 420, 400))] * 2)
    Image.fromarray(pair).save(photos / "pair.png")
    Image.new("RGB", (90, 60), "teal").save(photos / "wall.png")
    main = runpy.run_path(folder / "faces.py")["main"]
    assert main(MODELS, photos, out) == 0
    assert {"pair.png: 2 found", "wall.png: 0 found"} < {*capsys.readouterr().out.splitlines()}
    with Image.open(out / "pair-faces.png") as drawn:
        assert 0.01 < (np.asarray(drawn) != pair).any(2).mean() < 0.2
    settings = folder / "detector.toml"
    settings.write_text(settings.read_text().replace("[image]", '[image]\ncolor = "bgr"'))
    assert main(MODELS, photos, out) == 1
    assert "BGR" in capsys.readouterr().out
