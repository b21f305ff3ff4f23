"""Writes a small ONNX network that tells the direction of stripes, and pictures to try it on.

python examples/stripes.py FOLDER

Its four filters are set by hand, so it needs no training and no download.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

# How far a step right, and a step down, move across the stripes.
DIRECTIONS = {"horizontal": (0, 1), "vertical": (1, 0), "rising": (1, 1), "falling": (1, -1)}
NETWORK = """
<ir_version: 8, opset_import: ["": 17]>
stripes (float[batch, 1, height, width] image) => (float[batch, 4] scores, int64[batch] direction) {
    [filter] responses = Conv(image, filters)
    [rectify] strengths = Relu(responses)
    [pool] pooled = GlobalAveragePool(strengths)
    [flatten] features = Flatten(pooled)
    [classify] logits = Gemm(features, weights)
    [softmax] scores = Softmax(logits)
    [decide] direction = ArgMax<axis = 1, keepdims = 0>(logits)
}
"""


def stripes(direction: str, size: int) -> np.ndarray:
    right, down = DIRECTIONS[direction]
    rows, columns = np.mgrid[:size, :size]
    return np.cos((columns * right + rows * down) * np.pi / 2).astype(np.float32)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model = parser.parse_model(NETWORK)
    filters = np.stack([stripes(direction, 4) for direction in DIRECTIONS])[:, None]
    for name, array in ("filters", filters), ("weights", 2 * np.eye(4, dtype=np.float32)):
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.save(model, folder / "stripes.onnx")
    (folder / "labels.txt").write_text("\n".join(DIRECTIONS))
    noise = np.random.default_rng(0).normal(0, 0.5, (1, 1, 32, 32)).astype(np.float32)
    for direction in DIRECTIONS:
        np.save(folder / f"{direction}.npy", stripes(direction, 32) + noise)
    print("Directions:", ", ".join(f"{index} {name}" for index, name in enumerate(DIRECTIONS)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
