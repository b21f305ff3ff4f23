"""ONNX's gathers, scatters, sorts and running totals, at sizes that are known only at run time."""

import numpy as np
import pytest
from converter.checks import assert_same, check_against_onnxruntime
from converter.nodes import dynamic_model, run_node
from onnx import helper
from support.models import normal

import mslite
from mslite.lite import Interpreter


def integers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape)


def ints(*values):
    return np.array(values, np.int64)


X, BOXES, SCORES = normal(3, 4, 5), normal(2, 30, 4), normal(2, 3, 30)
PAIRS = integers(-3, 3, 7, 2)
LIMITS = ints(2**63 - 1), np.float32([0.2]), np.float32([-0.3])
CASES = [
    *(("GatherElements", [X, integers(-3, 3, 2, 3, 4)], {"axis": a}) for a in (0, 1, -1)),
    ("GatherElements", [X, integers(0, 4, 3, 0, 5)], {"axis": 1}),
    ("GatherElements", [X, integers(0, 5, 3, 4, 9).astype(np.int32)], {"axis": 2}),
    *(
        ("ScatterElements", [X, integers(-4, 4, 2, 6, 3), normal(2, 6, 3)], {"axis": 1} | kind)
        for kind in ({"reduction": name} for name in ("add", "mul", "min", "max"))
    ),
    *(("TopK", [X.round(), ints(k)], {"axis": a}) for k in (0, 1, 3) for a in (0, 1, 2)),
    ("TopK", [integers(-3, 3, 4, 9) + 2**60, ints(9)], {"largest": 0}),
    *(("CumSum", [X, np.array(a)], {"exclusive": 1, "reverse": a % 2}) for a in (0, 1, -1)),
    ("CumSum", [normal(2, 0, 3), np.array(1)], {}),
    *(("Compress", [X, normal(3) > 0], {"axis": a}) for a in (0, -1)),
    ("Compress", [X, normal(17) > 9], {}),
    *(("OneHot", [PAIRS * 2, np.array(4), np.float32([2, 5])], {"axis": a}) for a in (0, 1, -1)),
    *(("EyeLike", [normal(3, 5)], {"k": k}) for k in (-1, 0, 7)),
    *(("Unique", [integers(0, 2, 9, 2, 1)], {"sorted": s, "axis": 0}) for s in (0, 1)),
    *(("Unique", [X.round()], {"sorted": s}) for s in (0, 1)),
    *(("NonMaxSuppression", [BOXES, SCORES, *LIMITS[:n]], {}) for n in range(4)),
    ("NonMaxSuppression", [abs(BOXES), SCORES, ints(4), LIMITS[1]], {"center_point_box": 1}),
    ("NonMaxSuppression", [BOXES[:, :0], SCORES[:, :, :0], *LIMITS], {}),
    ("Det", [normal(2, 3, 6, 6)], {}),
    ("Det", [np.float32([[[0, 1], [1, 0]], [[0, 1], [0, 2]], [[1, 2], [2, 4]]])], {}),
]
COORDINATE_CASES = [
    ("GatherND", [X, PAIRS], {}),
    ("GatherND", [X, PAIRS[:0]], {}),
    ("GatherND", [X, ints(-1, 2, 4)], {}),
    ("GatherND", [X, integers(-4, 4, 3, 6, 2)], {"batch_dims": 1}),
    ("GatherND", [X, integers(-5, 5, 3, 4, 1)], {"batch_dims": 2}),
    ("ScatterND", [X, PAIRS, normal(7, 5)], {"reduction": "add"}),
    ("ScatterND", [X, ints([2], [-3]), normal(2, 4, 5)], {}),
    ("ScatterND", [X, PAIRS[:0], normal(0, 5)], {}),
]
OUTPUT_COUNTS = {"TopK": 2, "Unique": 4}


@pytest.mark.parametrize(("op_type", "arrays", "attributes"), CASES + COORDINATE_CASES)
def test_matches_onnxruntime(op_type, arrays, attributes):
    node = {"op_type": op_type, "outputs": OUTPUT_COUNTS.get(op_type, 1)} | attributes
    check_against_onnxruntime(*dynamic_model(arrays, fixed_last=op_type.endswith("ND"), **node))


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes"),
    [
        ("GatherElements", [normal(2, 3), ints([3], [0])], {"axis": 1}),
        ("GatherElements", [normal(2, 3), ints([0], [-4])], {"axis": 1}),
        ("GatherElements", [normal(2, 3), ints([0, 0, 0, 0])], {"axis": 0}),
        ("GatherND", [normal(2, 3), ints([0, 3])], {}),
        ("ScatterElements", [normal(2, 3), ints([3]), normal(1, 1)], {"axis": 1}),
        ("ScatterND", [normal(2, 3), ints([1, -4]), normal(1)], {}),
        ("TensorScatter", [normal(2, 3, 1), normal(2, 2, 1), ints(2, 0)], {"opset": 24}),
        ("CumSum", [normal(2, 3), np.array(2)], {}),
    ],
)
def test_an_index_never_reaches_a_neighbour(op_type, arrays, attributes):
    with pytest.raises(mslite.Error, match="out of range"):
        run_node(arrays, op_type, fixed_last=op_type.endswith("ND"), **attributes)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
def test_a_scattered_mean_rounds_down_and_does_not_overflow(dtype):
    x, updates = (integers(-128, 128, n).astype(dtype) for n in (5, 23))
    indices = integers(0, 4, 23)
    means = np.array([np.mean([x[i], *updates[indices == i]], dtype=float) for i in range(5)])
    expected = means if dtype == "float32" else np.floor(means)
    found = run_node([x, indices, updates], "ScatterElements", opset=29, reduction="mean")
    assert_same(found, {"y0": expected.astype(dtype)})


def test_coordinates_of_no_length_name_the_whole_tensor():
    arrays = [X, np.zeros((2, 0), np.int64), normal(2, *X.shape)]
    model, inputs = dynamic_model(arrays, "ScatterND", fixed_last=True, reduction="add")
    with Interpreter(mslite.convert(model)) as interpreter:
        assert_same(interpreter.run(inputs), {"y0": X + arrays[2].sum(0)})


def test_scatter_leaves_an_input_that_is_still_needed():
    model, inputs = dynamic_model([X, ints([1]), normal(1, 4, 5)], "ScatterND", fixed_last=True)
    model.graph.node[0].input[0], model.graph.node[0].output[0] = "size", "changed"
    model.graph.node.insert(0, helper.make_node("Abs", ["x0"], ["size"]))
    model.graph.node.append(helper.make_node("Sub", ["changed", "size"], ["y0"]))
    check_against_onnxruntime(model, inputs)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("shape", [(2,), (3, 19)], ids=str)
def test_n_grams(mode, shape):
    attributes = {
        "pool_int64s": [0, 2, 0, 1, 1, 1, 2, 0, 1],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [0, 1, 2, 3, 4],
        "weights": [0.5, 2.0, 3.0, 4.0, 5.0],
        "min_gram_length": 1,
        "max_gram_length": 3,
        "max_skip_count": 2,
    }
    tokens = [integers(0, 3, *shape)]
    check_against_onnxruntime(*dynamic_model(tokens, "TfIdfVectorizer", mode=mode, **attributes))
