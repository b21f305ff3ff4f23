"""Finds faces, turns each upright, and draws its 468 landmarks.

python examples/faces/faces.py MODELS PHOTOS OUT

MODELS is a folder that holds, at any depth, Google's face_detection_short_range.tflite and
face_landmark.tflite (Apache-2.0). MediaPipe's wheel has both:

    pip install --no-deps --target MODELS mediapipe==0.10.14

OUT gets a drawing for each image in the folder PHOTOS, both converted models, and a replay set for
each. Later runs check against those sets, so a change to a model or its .toml ends with status 1.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import mslite
from mslite.lite import Interpreter
from mslite.replay import check, record

STAGES = {"detector": "face_detection_short_range.tflite", "landmarks": "face_landmark.tflite"}
CROP_SIDE = 192
MARGIN = 1.5  # The landmark network was trained with this much room around a face.


def convert(models: Path, stage: str) -> mslite.lite.Model:
    source = next(models.rglob(STAGES[stage]), None)
    if source is None:
        sys.exit(f"'{models}' holds no {STAGES[stage]}.\n\n{__doc__}")
    return mslite.convert(source, config=Path(__file__).with_name(f"{stage}.toml"))


def alignment(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The [2, 3] matrix from the upright crop to the photo. The first two points are the eyes."""
    cos, sin = (points[1] - points[0]) / np.linalg.norm(points[1] - points[0])
    turn = np.array([[cos, -sin], [sin, cos]]) * MARGIN * (box[2:] - box[:2]).max() / CROP_SIDE
    return np.column_stack([turn, (box[:2] + box[2:]) / 2 - turn.sum(1) * CROP_SIDE / 2])


def crop(photo: Image.Image, matrix: np.ndarray) -> Image.Image:
    """It is cut out at about the photo's resolution, so that shrinking it can antialias."""
    zoom = max(round(np.linalg.norm(matrix[:, 0])), 1)
    steps = (matrix / [zoom, zoom, 1]).ravel().tolist()
    side = CROP_SIDE * zoom
    return photo.transform((side, side), Image.AFFINE, steps, Image.BILINEAR).reduce(zoom)


def find_faces(detector: Interpreter, landmarks: Interpreter, photo: Image.Image):
    """Each face's box, upright crop, and landmarks in the photo's pixels."""
    found = detector.run({"input": np.asarray(photo)})
    for box, points in zip(found["boxes"], found["points"], strict=True):
        matrix = alignment(box, points)
        upright = crop(photo, matrix)
        mesh = landmarks.run({"input_1": np.asarray(upright)})
        if mesh["top_classes"].item():
            places = mesh["conv2d_21"].reshape(-1, 3)[:, :2]
            yield box, upright, places @ matrix[:, :2].T + matrix[:, 2]


def draw(canvas: Image.Image, box: np.ndarray, places: np.ndarray) -> None:
    pen, thickness = ImageDraw.Draw(canvas), max(round((box[2] - box[0]) / 100), 1)
    pen.rectangle(box.tolist(), outline="orange", width=thickness)
    for place in places.tolist():
        pen.circle(place, 0.6 * thickness, fill="springgreen")


def replay(model: mslite.lite.Model, samples: Path, path: Path) -> bool:
    if not path.exists() and any(samples.iterdir()):
        record(model, samples).save(path)
    if not path.exists():
        return True
    result = check(model, path)
    print(f"{path.name}: {result}")
    return result.passed


def main(models: Path, photos: Path, out: Path) -> int:
    detector, landmarks = (convert(models, stage) for stage in STAGES)
    interpreters = Interpreter(detector), Interpreter(landmarks)
    (out / "aligned").mkdir(parents=True, exist_ok=True)
    for path in sorted(photos.glob("[!.]*")):
        if path.suffix.lower() not in Image.registered_extensions():
            continue
        with Image.open(path) as stored:
            photo = ImageOps.exif_transpose(stored).convert("RGB")
        faces = list(find_faces(*interpreters, photo))
        for number, (box, upright, places) in enumerate(faces):
            upright.save(out / "aligned" / f"{path.stem}-{number}.png")
            draw(photo, box, places)
        photo.save(out / f"{path.stem}-faces.png")
        print(f"{path.name}: {len(faces)} found")

    passed = True
    for stage, model, samples in zip(
        STAGES, (detector, landmarks), (photos, out / "aligned"), strict=True
    ):
        if replay(model, samples, out / f"{stage}.replay"):
            model.save(out / f"{stage}.msl")
        else:
            passed = False
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main(*map(Path, sys.argv[1:])) if len(sys.argv) == 4 else __doc__)
    except mslite.Error as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
