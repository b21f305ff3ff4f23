"""A working folder with photos, a classifier, and its converted form."""

from pathlib import Path

import onnx
import pytest
from support.photos import LABELS, SETTINGS, classifier, save_photos

import mslite


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_photos(tmp_path / "photos")
    onnx.save(classifier(), "net.onnx")
    Path("labels.txt").write_text("\n".join(LABELS))
    Path("image.toml").write_text(
        "[image]\n" + "".join(f"{k} = {x}\n" for k, x in SETTINGS.items())
    )
    mslite.convert("net.onnx", preprocess="image.toml", labels="labels.txt").save("net.msl")
    return tmp_path
