"""[boxes], against suppression in plain Python, and against where a patch is in a picture."""

import numpy as np
import onnx
import pytest
from PIL import Image
from processing.probes import baked, reciting
from support.models import onnx_model

import mslite

LABELS = ["cat", "dog", "bird"]
BLANK = {"x": np.zeros((64, 64, 3), np.uint8)}
_random = np.random.default_rng(0)
CENTRES, SIZES = _random.uniform(14, 50, (90, 2)), _random.uniform(10, 26, (90, 2))
CORNERS = np.hstack([CENTRES - SIZES / 2, CENTRES + SIZES / 2])
SCORES, OBJECTNESS = _random.random((90, 3)) ** 4, _random.uniform(0.5, 1, (90, 1))
YOLO = np.hstack([CENTRES, SIZES, SCORES]).T[None]


def overlap(a, b):
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def clusters(scores=SCORES, least=(0.25,) * 3, iou=0.45, across=False):
    """Each kept row, followed by those that it suppresses."""
    best, classes, found = scores.max(1), scores.argmax(1), []
    for row in np.argsort(-best):
        if best[row] >= least[classes[row]]:
            rivals = (x for x in found if across or classes[x[0]] == classes[row])
            if home := next(
                (x for x in rivals if overlap(CORNERS[x[0]], CORNERS[row]) > iou), None
            ):
                home.append(row)
            else:
                found.append([row])
    return found


def assert_detects(network, boxes, scores=SCORES, labels=LABELS, most=None, **rules):
    found = baked(network, labels, image={}, boxes=boxes).run(BLANK)
    rows = [x[0] for x in clusters(scores, **rules)][:most]
    assert 3 < len(rows) < (scores.max(1) > 0.1).sum()
    np.testing.assert_allclose(found["boxes"], CORNERS[rows], atol=1e-3)
    np.testing.assert_allclose(found["scores"], scores[rows].max(1), atol=1e-5)
    np.testing.assert_array_equal(found["classes"], scores[rows].argmax(1))
    return found, rows


@pytest.mark.parametrize("labels", [LABELS, None])
def test_yolo_heads(labels):
    assert_detects(reciting(y=YOLO), {"preset": "yolov8"}, labels=labels, iou=0.7)
    older = np.hstack([CENTRES, SIZES, OBJECTNESS, SCORES])[None]
    assert_detects(reciting(y=older), {"preset": "yolov5"}, SCORES * OBJECTNESS, labels)


def test_key_points_with_visibility():
    points = np.random.default_rng(1).uniform(0, 64, (90, 2, 3))
    network = reciting(y=np.hstack([YOLO, points.reshape(90, 6).T[None]]))
    found, rows = assert_detects(network, {"preset": "yolov8", "points": 2}, iou=0.7)
    np.testing.assert_allclose(found["points"], points[rows], atol=1e-4)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize(
    ("coordinates", "table"),
    [
        ("xyxy", CORNERS),
        ("yxyx", CORNERS[:, [1, 0, 3, 2]]),
        ("xywh", np.hstack([CORNERS[:, :2], SIZES])),
        ("cxcywh", np.hstack([CENTRES, SIZES])),
        ("cycxhw", np.hstack([CENTRES[:, ::-1], SIZES[:, ::-1]])),
    ],
)
def test_separate_outputs(coordinates, table, normalized):
    network = reciting(s=SCORES.T[None], b=table[None] / (64 if normalized else 1))
    assert_detects(network, {"coordinates": coordinates, "normalized": normalized})


def test_a_head_that_gives_classes():
    network = reciting(b=CORNERS[None], c=SCORES.argmax(1)[None], s=SCORES.max(1)[None], n=[90])
    boxes = {"coordinates": "xyxy", "scores_output": "s", "classes_output": "c"}
    assert list(assert_detects(network, boxes, labels=None)[0]) == [
        "boxes",
        "scores",
        "classes",
        "n",
    ]


def test_ssd_anchors_and_a_background_class(tmp_path):
    anchors = np.random.default_rng(2).uniform(0.2, 0.8, (90, 4))
    np.save(tmp_path / "anchors.npy", anchors)
    offsets = (
        (CENTRES / 64 - anchors[:, :2]) / anchors[:, 2:] * 10,
        np.log(SIZES / 64 / anchors[:, 2:]) * 5,
    )
    scores = np.hstack([3 - SCORES.sum(1, keepdims=True), SCORES]) / 3
    network = reciting(b=np.hstack(offsets)[None, :, None], s=np.log(scores)[None] + 2)
    boxes = {"coordinates": "cxcywh", "anchors": tmp_path / "anchors.npy", "threshold": 0.1}
    with pytest.raises(mslite.Error, match="any of 'b', 's' could hold the boxes"):
        baked(network, boxes=boxes)
    boxes["output"] = "b"
    assert_detects(
        network, boxes | {"softmax": True, "label_offset": 1}, SCORES / 3, least=[0.1] * 3
    )


def test_anchors_on_grids():
    logits, offsets = np.full((1, 896, 1), -9.0), np.zeros((1, 896, 16))
    logits[0, [2 * (3 * 16 + 5) + 1, 512 + 6 * (6 * 8 + 1) + 4], 0] = 3, 2
    offsets[..., :6] = 1, -2, 10, 20, 3, 4
    model = baked(
        reciting((128, 128), b=offsets, s=logits), image={}, boxes={"preset": "mediapipe-face"}
    )
    found = model.run({"x": np.zeros((128, 128, 3), np.uint8)})
    np.testing.assert_allclose(found["boxes"], [[40, 16, 50, 36], [20, 92, 30, 112]], atol=1e-4)
    np.testing.assert_allclose(found["points"][:, 0], [[47, 32], [27, 108]], atol=1e-4)


def test_rules_of_suppression():
    network, boxes = reciting(y=YOLO), {"preset": "yolov8", "iou": 0.45}
    assert_detects(network, boxes | {"across_classes": True}, across=True)
    assert_detects(network, boxes | {"max_detections": 5}, most=5)
    assert_detects(
        network, boxes | {"threshold": {"Dog": 0.8, "bird": 0.1}}, least=[0.25, 0.8, 0.1]
    )
    found = baked(network, image={}, boxes=boxes | {"blend": True}).run(BLANK)
    means = [np.average(CORNERS[rows], 0, SCORES[rows].max(1)) for rows in clusters()]
    np.testing.assert_allclose(found["boxes"], means, atol=1e-3)


def patch_finder(height, width):
    """Gives the box around the bright pixels, with the brightest as its score."""
    return onnx_model(
        f"""(float[1, 1, {height}, {width}] x) => (float[1, 1, 4] b, float[1, 1, 1] s) {{
            bright = Greater(x, half)
            places = Where(bright, edges, none)
            far = ReduceMax<axes = [3], keepdims = 0>(places)
            farthest = ReduceMax<axes = [2]>(far)
            row = Transpose<perm = [0, 2, 1]>(farthest)
            b = Abs(row)
            top = ReduceMax<axes = [3], keepdims = 0>(x)
            s = ReduceMax<axes = [2]>(top)
        }}""",
        half=np.float32(0.5),
        none=np.float32(-1e3),
        edges=np.float32([*-np.indices((height, width)), *np.indices((height, width)) + 1])[None],
    )


def picture(height, width, box=(90, 70, 150, 120)):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 255
    return pixels


@pytest.mark.parametrize(
    "image",
    [
        {},
        {"letterbox": True},
        {"letterbox": True, "align": "top-left"},
        {"resize": 150, "crop": [96, 128]},
    ],
    ids=str,
)
@pytest.mark.parametrize("blend", [False, True])
def test_boxes_come_back_in_the_original_pixels(image, blend):
    model = baked(patch_finder(96, 128), image=image, boxes={"coordinates": "yxyx", "blend": blend})
    for size in (171, 301), (233, 190):
        np.testing.assert_allclose(
            model.run({"x": picture(*size)})["boxes"], [[90, 70, 150, 120]], atol=1.3
        )
        assert model.run({"x": 0 * picture(*size)})["boxes"].shape == (0, 4)


def test_boxes_are_clipped_to_the_image():
    network, x = reciting(b=[[[-8, 8, 40, 60]]], s=[[[0.9]]]), {"x": picture(64, 128)}
    for clip, box in (True, [0, 0, 80, 64]), (False, [-16, -16, 80, 88]):
        model = baked(
            network, image={"letterbox": True}, boxes={"coordinates": "xyxy", "clip": clip}
        )
        assert model.run(x)["boxes"].tolist() == [box]


def test_running_and_replaying(cli, tmp_path, monkeypatch):
    def convert(threshold):
        (tmp_path / "net.toml").write_text(
            f'labels = ["patch"]\n[image]\n[boxes]\ncoordinates = "yxyx"\nthreshold = {threshold}'
        )
        assert cli("convert", "net.onnx", "-o", "net.msl", "--config", "net.toml").status == 0

    monkeypatch.chdir(tmp_path)
    onnx.save(patch_finder(100, 100), "net.onnx")
    (tmp_path / "photos").mkdir()
    for name, level in ("none", 0), ("dim", 200), ("bright", 255):
        Image.fromarray(picture(200, 200) & level).save(f"photos/{name}.png")
    convert(0.5)
    assert cli("run", "net.msl", "photos/bright.png").out.split()[-6:] == [
        "patch",
        "1",
        "90",
        "70",
        "150",
        "120",
    ]
    (found,) = cli("run", "net.msl", "photos/bright.png", "--json").json["detections"]
    assert found == {"label": "patch", "class": 0, "score": 1, "box": [90, 70, 150, 120]}
    assert "Nothing" in cli("run", "net.msl", "photos/none.png").out
    assert {"dim.png: patch 0.7843", "none.png: none"} < {
        *cli("run", "net.msl", "photos").out.splitlines()
    }
    assert cli("replay", "record", "net.msl", "photos", "-o", "a.replay").status == 0
    assert cli("replay", "check", "net.msl", "a.replay", "--source", "net.onnx").status == 0
    convert(0.9)
    result = cli("replay", "check", "net.msl", "a.replay")
    assert result.status == 1
    assert "threshold = 0.5" in result.out + result.err


def test_the_network_is_checked_though_made_up_inputs_give_no_boxes(monkeypatch):
    from mslite.converter import pipeline

    wrong = pipeline.import_model(reciting(y=YOLO * 2), {})[0][0]
    optimize, sections = pipeline.optimize, {"boxes": {"preset": "yolov8", "threshold": 9}}
    monkeypatch.setattr(pipeline, "optimize", lambda x: optimize(x if x.outputs[1:] else wrong))
    with pytest.raises(mslite.CheckError):
        mslite.convert(reciting(y=YOLO), preprocess=sections)


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ({}, "needs a preset, or coordinates"),
        ({"preset": "yolo8"}, "did you mean 'yolov8'"),
        ({"preset": "yolov5"}, "3 labels, but a box has 2 class scores"),
        ({"preset": "yolov8", "points": 5}, "a row has over 19 numbers"),
        ({"preset": "yolov8", "strides": [8]}, "64 anchors, but 90 boxes"),
        ({"preset": "yolov8", "anchors": [[1, 2, 3]]}, "rows of 4 numbers"),
        ({"preset": "yolov8", "anchors": "absent.npy"}, "absent.npy"),
        ({"preset": "yolov8", "iou": 45}, "from 0 to 1"),
        ({"preset": "yolov8", "output": "z"}, "not a known output"),
        ({"coordinates": "xyxy", "strides": [8]}, "centres and sizes"),
    ],
)
def test_mistakes(boxes, message):
    with pytest.raises(mslite.Error, match=message):
        baked(reciting(y=YOLO), LABELS, image={}, boxes=boxes)
