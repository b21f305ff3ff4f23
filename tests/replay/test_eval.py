"""`mslite eval` against scikit-learn, and `mslite run` on photos."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics
from support.photos import LABELS, photo, pipeline, prepare

import mslite

PATHS = [f"photos/photo{seed:02}.png" for seed in range(24)]


@pytest.fixture
def decided():
    return np.array([pipeline()(path).argmax() for path in PATHS])


@pytest.fixture
def truth(decided):
    return np.where(np.arange(24) % 4, decided, np.arange(24) % 10)


def as_table(truth, name=str, header="file,label\n", separator=",", end="\n"):
    rows = (
        f"{Path(path).name}{separator}{name(n)}{end}" for path, n in zip(PATHS, truth, strict=True)
    )
    Path("photos/labels.csv").write_text(header + "".join(rows), newline="")
    return "net.msl", "photos"


def as_spreadsheet(truth):
    return as_table(truth, lambda n: LABELS[n].title(), "\ufeffFile;Label\r\n", ";", "\r\n;\r\n")


def as_folders(truth):
    for path, n in zip(PATHS, truth, strict=True):
        Path("sorted", LABELS[n].replace(" ", "_")).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("sorted", LABELS[n].replace(" ", "_"), Path(path).name.upper()))
    Path("sorted/.DS_Store").write_text("x")
    return "net.msl", "sorted"


def as_rows(truth):
    rows = np.stack([prepare(Image.open(path)).transpose(2, 0, 1) for path in PATHS])
    np.savez("rows.npz", input=np.asfortranarray(rows), label=truth, classes=LABELS)
    return "net.onnx", "rows.npz"


@pytest.mark.parametrize("arrange", [as_table, as_spreadsheet, as_folders, as_rows])
def test_accuracy_and_confusion(cli, arrange, truth, decided):
    facts = cli("eval", *arrange(truth), "--json").json
    assert facts["accuracy"] == metrics.accuracy_score(truth, decided) < 1
    assert facts["confusion"] == metrics.confusion_matrix(truth, decided).tolist()
    assert facts["interval"][0] < facts["accuracy"] < facts["interval"][1]


def test_a_check_gives_accuracy_for_each_class(cli, truth, decided):
    cli("replay", "record", *as_table(truth), "-o", "set.replay")
    facts = cli("replay", "check", "net.msl", "set.replay", "--json").json
    assert facts["accuracy"] == facts["golden_accuracy"] == np.mean(truth == decided)
    recalls = metrics.recall_score(truth, decided, labels=np.unique(truth), average=None)
    assert [x["accuracy"] for x in facts["classes"]] == pytest.approx(recalls)
    assert f"{np.mean(truth == decided):.1%}" in cli("eval", "net.msl", "set.replay").out


def test_labels_that_do_not_fit_are_explained(cli, truth, decided):
    cli("eval", "net.msl", "photos").assert_error("'photo00.png' has no label")
    cli("eval", *as_table(truth, lambda n: "clas b")).assert_error("'class b'?")
    cli("eval", *as_table(truth + 10)).assert_error("has 10 classes")
    assert "label offset" in cli("eval", *as_table((decided + 1) % 10)).err


def test_run_prints_labels_and_scores(cli):
    photo(1).save("photo.JPG", quality=95)
    scores = pipeline()("photo.JPG")[0]
    lines = cli("run", "net.msl", "photo.JPG").out.splitlines()[1:]
    assert [line[:7] for line in lines] == [LABELS[n] for n in np.argsort(-scores)[:5]]
    assert float(lines[0].split()[-1]) == pytest.approx(scores.max(), rel=1e-3)
    cli("run", "net.onnx", "photo.JPG").assert_error("--preprocess")


def test_run_takes_a_folder(cli, decided):
    lines = cli("run", "net.msl", "photos", "-o", "all.npz").out.splitlines()
    assert lines[3].startswith(f"photo03.png: {LABELS[decided[3]]}")
    assert np.load("all.npz")["logits"].argmax(1).tolist() == decided.tolist()


def test_markup_in_a_label_stays_text_in_the_confusion_matrix(cli, decided):
    names = [f"[/red]<b>{n}</b>" for n in range(10)]
    mslite.convert("net.onnx", preprocess="image.toml", labels=names).save("net.msl")
    header = cli("eval", *as_table(decided)).out.splitlines()[0]
    assert all(names[n] in header for n in decided)


def test_bench_takes_the_first_sample_of_a_folder(cli):
    width, height = photo(0).size
    assert f"[{height}, {width}, 3]" in cli("bench", "net.msl", "photos", "--runs", "1").out
