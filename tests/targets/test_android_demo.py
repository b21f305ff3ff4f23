"""The logic of android_demo, on this machine's JVM."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.photos import SETTINGS, classifier
from targets.apk import APP
from targets.phone import DRIVER, LABELS, save_photo, tinted, use, write_assets

import mslite
from mslite.demo.federation import Processes
from mslite.lite import Interpreter
from mslite.replay import record

ADOPTED = "The new model is in use. Right on"


@pytest.fixture(scope="module")
def phone(java, tmp_path_factory):
    plain = [x for x in APP.rglob("*.java") if "import android." not in x.read_text("utf-8")]
    return java.compile(tmp_path_factory.mktemp("classes"), DRIVER, *plain)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_assets(tmp_path_factory.mktemp("demo")) / "model.msl"


def lessons(folder, colours=range(3), count=8):
    """Actions that add photos to the album."""
    photos = ((colour, tinted(colour, 10 * colour + i)) for colour in colours for i in range(count))
    return [f"{colour} {save_photo(folder, pixels)}" for colour, pixels in photos]


def best_label(shown):
    return shown.splitlines()[0].split("  ")[1]


def test_it_learns_keeps_what_it_learned_and_shows_pythons_scores(phone, model, tmp_path):
    golden, others = model.with_name("golden.replay"), [tinted(x, 99 - x) for x in range(3)]
    asking = [f"classify {save_photo(tmp_path, pixels)}" for pixels in others]
    teaching = *lessons(tmp_path), "teach", "check", "labels"
    *_, learned, checked, labels = use(phone, model, tmp_path, *teaching, golden=golden)
    assert re.fullmatch(rf"{ADOPTED} 6 held-out photos: \d\d?% before, 100% now.", learned)
    assert checked.endswith("kernels\nReplay: Passed, on 3 samples")
    assert labels == "[red, green, blue 🐳]"

    answers = use(phone, model, tmp_path, *asking)
    assert list(map(best_label, answers)) == LABELS
    *lines, latency = answers[1].splitlines()
    (scores,) = Interpreter(tmp_path / "tuned.msl").run({"input": others[1]}).values()
    assert lines == [f"{scores.flat[i]:.3f}  {LABELS[i]}" for i in np.argsort(-scores.ravel())]
    assert re.fullmatch(r"\d+\.\d ms with the \w+ kernels", latency)

    after_update = use(phone, model, tmp_path, *asking, installed=2**62)
    assert list(map(best_label, after_update)) != LABELS


def test_a_worse_model_is_not_kept(phone, model, tmp_path):
    use(phone, model, tmp_path, *lessons(tmp_path, count=4), "teach")
    good = (tmp_path / "tuned.msl").read_bytes()
    # Only the photos that teach are mislabelled.
    colours = [(label, label if i % 4 == 1 else 1 - label) for label in (0, 1) for i in range(40)]
    wrong = [f"{x} {save_photo(tmp_path, tinted(y, 100 + i))}" for i, (x, y) in enumerate(colours)]
    verdict = use(phone, model, tmp_path, *wrong, "teach")[-1]
    assert verdict == "The old model stays: the tuned model is worse on the 23 held-out samples"
    assert (tmp_path / "tuned.msl").read_bytes() == good


def test_a_model_that_changes_a_high_risk_decision_is_not_kept(phone, model, tmp_path):
    np.savez(tmp_path / "x.npz", input=[tinted(x, 0) for x in range(3)])
    record(model, tmp_path / "x.npz", tag="high-risk").save(golden := tmp_path / "set.replay")
    verdict = use(phone, model, tmp_path, *lessons(tmp_path), "teach", golden=golden)[-1]
    assert re.fullmatch(r"The old model stays: .* of 3 high-risk samples", verdict)
    assert not (tmp_path / "tuned.msl").exists()


def test_one_class_or_one_photo_twice_is_too_little(phone, model, tmp_path):
    added = *lessons(tmp_path, [0]), *lessons(tmp_path, [1], count=1) * 2
    assert "at least two each of two classes" in use(phone, model, tmp_path, *added, "teach")[-1]


def test_two_phones_learn_from_each_other_in_a_servers_rounds(phone, model, tmp_path):
    keys = tmp_path / "keys/a.key", tmp_path / "keys/b.key"
    command = sys.executable, "-m", "mslite", "federated"

    def take_part(key, colours):
        (folder := tmp_path / key.stem).mkdir()
        asking = [f"classify {save_photo(folder, tinted(x, 99 - x))}" for x in range(3)]
        return use(phone, model, folder, *lessons(folder, colours), f"join {key}", *asking)[-4:]

    with Processes(tmp_path, print) as processes, ThreadPoolExecutor() as pool:
        processes.run("keys", *command, "keys", "keys", "a", "b", "--server", "127.0.0.1:0")
        serving = "--keys", "keys", "--listen", "127.0.0.1:0", "--rounds", "6", "-o", "server.msl"
        processes.start("server", *command, "server", model, *serving)
        address = processes.follow(until="Listening on ")
        for key in keys:
            key.write_text(key.read_text().replace("127.0.0.1:0", address))
        trying = f"join {model}", f"join {keys[0]}", *lessons(tmp_path, [0]), f"leave {keys[0]}"
        no_key, no_photos, *_, left = use(phone, model, tmp_path, *trying)
        screens = list(pool.map(take_part, keys, [(0, 1), (1, 2)]))
    assert no_key.startswith("this is not a client's key file")
    assert (no_photos, left) == (
        "First teach it two photos of a class.",
        "the client was cancelled",
    )
    assert not (tmp_path / "tuned.msl").exists()
    for key, (verdict, *answers) in zip(keys, screens, strict=True):
        assert verdict.startswith(f"Trained in 6 of the rounds.\n{ADOPTED} 4 held-out photos")
        assert list(map(best_label, answers)) == LABELS  # One of them, this phone has never seen.
        tuned = tmp_path / key.stem / "tuned.msl"
        assert tuned.read_bytes() == (tmp_path / "server.msl").read_bytes()


def test_it_says_what_another_model_lacks(phone, models, tmp_path):
    actions = f"classify {save_photo(tmp_path, tinted(0, 0))}", "labels", "check"
    classified, taught, checked = use(phone, models / "float.msl", tmp_path, *actions)
    assert classified.endswith("not a photo. Convert it with --preprocess.")
    assert taught.endswith("convert it with --trainable")
    assert "replay set" in checked


def test_it_refuses_a_model_that_expects_bgr(phone, tmp_path):
    processing = {"image": SETTINGS | {"source": "bgr"}}
    mslite.convert(classifier(), preprocess=processing).save(model := tmp_path / "bgr.msl")
    (shown,) = use(phone, model, tmp_path, f"classify {save_photo(tmp_path, tinted(0, 0))}")
    assert shown.startswith("The app passes RGB.")
