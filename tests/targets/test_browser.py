"""The JavaScript module under Node, and the example page in Chromium."""

import base64
import json
import shutil
import subprocess
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from support import photos
from support.browser import chromium
from support.models import normal, onnx_model
from support.tools import require_tool

import mslite
from mslite.lite import Interpreter
from mslite.replay import record

HERE = Path(__file__).parent
LABELS = [f"<b>{letter}</b> &amp; größe" for letter in "abcdefghij"]
SMALL_MODELS = {
    "sum": (
        """(float[n, 2] x, float[n, 2] total) => (float[n, 2] y, float[n, 2] next) {
            next = Add(x, total)
            y = Neg(next)
        }""",
        {"state": {"total": "next"}},
    ),
    "fill": (
        """(float[1] x, int64[1] size) => (float[1] y) {
            wide = Expand(x, size)
            sums = CumSum(wide, zero)
            y = Gather(sums, last)
        }""",
        {"verify": False},
    ),
}


@pytest.fixture(scope="module")
def site(built, models, tmp_path_factory):
    """The build, the example page, and models with the host's answers."""
    folder = tmp_path_factory.mktemp("site")
    for source in built("wasm32"), HERE.parents[1] / "examples/browser", models:
        shutil.copytree(source, folder, dirs_exist_ok=True)
    pictures = photos.save_photos(folder / "photos", 3)
    (labels := folder / "labels.txt").write_text("\n".join(LABELS))
    for name, source, scores in (
        ("net", "rgb", {}),
        ("bgr", "bgr", {"scores": {"softmax": True, "top_k": 3}}),
        ("rgba", "rgba", {}),
    ):
        settings = {"image": photos.SETTINGS | {"source": source}, **scores}
        model = mslite.convert(photos.classifier(), preprocess=settings, labels=labels)
        model.save(folder / f"{name}.msl")
    record(folder / "net.msl", pictures).save(folder / "golden.replay")
    for name, (text, options) in SMALL_MODELS.items():
        constants = {"zero": np.int64(0), "last": np.int64([-1])}
        mslite.convert(onnx_model(text, **constants), **options).save(folder / f"{name}.msl")
    x, image = normal(2, 3, 9, 7), photos.photo(0)
    host = {
        "x": x.ravel().tolist(),
        "y": Interpreter(folder / "int8.msl").run({"x": x})["y"].ravel().tolist(),
        "image": {"width": image.width, "height": image.height},
        "rgba": np.ravel(image.convert("RGBA")).tolist(),
        "logits": logits_of(folder, image).tolist(),
        "labels": LABELS,
    }
    (folder / "host.json").write_text(json.dumps(host))
    return folder


def logits_of(site, image):
    return Interpreter(site / "net.msl").run({"input": np.asarray(image)})["logits"].ravel()


def test_the_module_under_node(site):
    shutil.copy(HERE / "module.test.mjs", site)
    command = [require_tool("node"), "module.test.mjs"]
    done = subprocess.run(command, cwd=site, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_inner_loops_are_vector_code(site):
    objdump = require_tool("llvm-objdump-19"), "-d", site / "lib/libmslite.a"
    functions = subprocess.check_output(objdump, text=True).split("\n\n")
    for name, instruction in (
        ("gemm_multiply_panel>", "f32x4.mul"),
        ("tiles_multiply>", "i16x8.mul"),
    ):
        [code] = [text for text in functions if name in text.partition("\n")[0]]
        assert code.count(instruction) >= 12
        assert "\tf32.mul" not in code
    undefined = subprocess.check_output([require_tool("llvm-nm-19"), "-u", objdump[2]], text=True)
    assert not {"fma", "fmaf"} & set(undefined.split())


class Page:
    def __init__(self, browser, url):
        self.browser = browser
        browser.send("/url", url=url)
        assert self.outcome() == "The model is ready."

    def outcome(self):
        for _ in range(1200):
            if self.browser.each("#status", "x.ariaBusy") == ["false"]:
                return self.browser.texts("#status")[0]
            time.sleep(0.05)
        pytest.fail(f"the page stays busy: {self.browser.send('/se/log', type='browser')}")

    def drop(self, path):
        event = """document.body.dispatchEvent(((files) => {
            const bytes = Uint8Array.from(atob(arguments[1]), (x) => x.charCodeAt(0));
            files.items.add(new File([bytes], arguments[0]));
            return new DragEvent("drop", { dataTransfer: files, bubbles: true });
        })(new DataTransfer()))"""
        self.browser.value(event, path.name, base64.b64encode(path.read_bytes()).decode())
        return self.outcome()

    def act(self, selector, action, **body):
        [element] = self.browser.send("/element", using="css selector", value=selector).values()
        self.browser.send(f"/element/{element}/{action}", **body)
        return self.outcome()


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *details):
        pass


@pytest.fixture(scope="module")
def open_page(site):
    handler = partial(QuietHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, chromium() as browser:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield partial(Page, browser, f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()


@pytest.mark.parametrize("name", ["float", "int8", "text"])
def test_the_hosts_replay_sets_pass_in_the_page(site, open_page, name):
    page = open_page()
    assert page.drop(site / f"{name}.msl") == "The model is ready."
    assert page.drop(site / f"{name}.replay").startswith("The replay check passed.")


def test_the_button_checks_the_model(open_page):
    outcome = open_page().act("#check", "click")
    assert outcome.startswith("The self-check passed. The replay check passed. Samples: 3,")


@pytest.mark.parametrize(("model", "count"), [("net", 5), ("bgr", 3)])
def test_an_image_gets_the_hosts_labels_as_text(site, open_page, model, count):
    page = open_page()
    page.drop(site / f"{model}.msl")
    pick = lambda path: page.act("#file", "value", text=str(path))  # noqa: E731
    for seed, give in enumerate([page.drop, pick]):
        assert give(site / f"photos/photo{seed:02}.png").endswith(" ms.")
        best = np.argsort(-logits_of(site, photos.photo(seed)))[:count]
        assert page.browser.texts("li span") == [LABELS[index] for index in best]


def test_the_page_reports_mistakes_and_goes_on(site, open_page):
    page = open_page()
    assert "is no image" in page.drop(site / "labels.txt")
    assert page.drop(site / "photos/photo00.png").endswith(" ms.")
    page.drop(site / "float.msl")
    assert page.drop(site / "int8.replay").startswith("The replay check failed: ")
    assert "takes no image" in page.drop(site / "photos/photo00.png")
