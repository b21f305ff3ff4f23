"""Scan, branches of differing rank, and sequences."""

import numpy as np
import pytest
from converter.checks import check_against_onnxruntime, inputs_for, summary
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter

INTEGERS = {"zero": np.int64(0), "one": np.int64(1), "last": np.int64(-1), "two": np.int64(2)}
VECTORS = {"first": np.int64([0]), "second": np.int64([1]), "parts": np.int64([1, 2])}
SUMS = """body = b (float[3] s, float[3] a, float[3] b) => (float[3] t, float[3] o)
          { p = Mul(a, w) d = Sub(s, b) t = Add(d, p) o = Neg(t) }"""


def model_of(text, opset=17):
    return onnx_model(text, opset, w=normal(3), **INTEGERS, **VECTORS)


@pytest.mark.parametrize(
    "attributes",
    [
        "",
        "scan_input_directions = [1, 0],",
        "scan_output_directions = [1],",
        "scan_output_axes = [-1], scan_input_directions = [1, 1],",
    ],
)
def test_scan(attributes):
    model = model_of(f"""(float[3] s0, float[n, 3] x, float[3, m] z) => (s1, y) {{
        s1, y = Scan <num_scan_inputs = 2, scan_input_axes = [0, -1], {attributes}
            {SUMS}> (s0, x, z)
    }}""")
    check_against_onnxruntime(model, inputs_for(model, n=4, m=4), inputs_for(model, n=1, m=1))
    interpreter = Interpreter(mslite.convert(model))
    assert interpreter.run(inputs_for(model, n=0, m=0))["y"].size == 0
    with pytest.raises(mslite.Error, match="differ in length"):
        interpreter.run(inputs_for(model, n=2, m=3))


@pytest.mark.parametrize("lengths", ["", "lengths"])
def test_batched_scan_of_opset_8(lengths):
    text = f"""(float[2, 3] s0, float[2, 4, 3] x, int64[2] lengths) => (s1, y) {{
        s1, y = Scan <num_scan_inputs = 2, directions = [0, 1],
            {SUMS}> ("{lengths}", s0, x, x) }}"""
    model = onnx_model(text, 8, w=normal(3))
    inputs = inputs_for(model) | {"lengths": np.int64([2, 4])}
    found = Interpreter(mslite.convert(model, verify=False)).run(inputs)
    for entry, length in enumerate(inputs["lengths"] if lengths else [4, 4]):
        rows = inputs["x"][entry, :length]
        sums = inputs["s0"][entry] + np.cumsum(rows * normal(3) - rows[::-1], 0)
        np.testing.assert_allclose(found["s1"][entry], sums[-1], atol=1e-5)
        padded = np.pad(-sums, [(0, 4 - length), (0, 0)])
        np.testing.assert_allclose(found["y"][entry], padded, atol=1e-5)


def squeezing(output, rest):
    """What PyTorch exports for `x.squeeze(1)`."""
    return model_of(f"""(float[3, n] x) => ({output}) {{
        sizes = Shape(x)  n = Gather(sizes, one)  is_one = Equal(n, one)
        s = If (is_one) <then_branch = t () => (r) {{ r = Squeeze(x, second) }},
                         else_branch = e () => (r) {{ r = Identity(x) }}>
        {rest} }}""")


def test_both_ranks_run_where_the_later_nodes_take_both():
    model = squeezing("y", "z = Abs(x) m = Softmax(s) f = Flatten(m) y = Add(f, z)")
    check_against_onnxruntime(model, inputs_for(model, n=1), inputs_for(model, n=4))


@pytest.mark.parametrize(
    ("output", "rest", "fitting", "other"),
    [
        ("y", "y = Concat <axis = 0> (s, w)", 1, 4),
        ("y", "y = Transpose <perm = [1, 0]> (s)", 4, 1),
        ("float[3] y", "y = Neg(s)", 1, 4),
    ],
)
def test_the_one_rank_that_fits_is_kept_and_the_other_stops_the_run(output, rest, fitting, other):
    model = squeezing(output, rest)
    assert "If" not in summary(check_against_onnxruntime(model, inputs_for(model, n=fitting)))
    with pytest.raises(mslite.Error):
        Interpreter(mslite.convert(model)).run(inputs_for(model, n=other))


def test_an_output_of_undecided_rank_is_refused():
    with pytest.raises(mslite.Error, match="rank of a result depends on the branch"):
        mslite.convert(squeezing("y", "y = Neg(s)"))


def appending(start, body, axis):
    return f"""{start}  sizes = Shape(x)  n = Gather(sizes, zero)
        s, total = Loop (n, "", e, w) <body = b (int64 i, bool c, seq(float) before, float[3] sum)
            => (bool d, seq(float) after, float[3] more) {{
            d = Identity(c)  row = Gather(x, i)  more = Add(sum, row)  {body} }}>
        y = ConcatFromSequence <{axis}> (s)"""


SEQUENCES = [
    "s = SplitToSequence <axis = 1> (x) y = SequenceAt(s, last)",
    "s = SplitToSequence <axis = 1, keepdims = 0> (x) y = ConcatFromSequence <axis = 0> (s)",
    "s = SplitToSequence <axis = -1> (x, two) y = SequenceAt(s, one)",
    "s = SplitToSequence <axis = 1> (x, parts) t = SequenceErase(s, zero) y = SequenceAt(t, zero)",
    "s = SplitToSequence <keepdims = 0> (x) y = ConcatFromSequence <axis = -1, new_axis = 1> (s)",
    "s = SplitToSequence(x) y = ConcatFromSequence <axis = 1> (s)",
    "s = SplitToSequence(x) y = SequenceLength(s)",
    "s = SplitToSequence <axis = 1> (x) i = ArgMax <keepdims = 0> (w) y = SequenceAt(s, i)",
    """a = Abs(x) b = Neg(x) s = SequenceConstruct(x, a) t = SequenceInsert(s, b, last)
       y = ConcatFromSequence <axis = 1, new_axis = 1> (t)""",
    """s = SplitToSequence <axis = 1> (x, parts)
       t = SequenceMap <body = b (float[] a, float[] k) => (float[] r) { r = Mul(a, k) }> (s, half)
       y = ConcatFromSequence <axis = 1> (t)  """,
    "o = Optional(x) y = OptionalGetElement(o)",
    appending(
        "e = SequenceEmpty()", "after = SequenceInsert(before, more)", "axis = 1, new_axis = 1"
    ),
    appending(
        "e = SequenceConstruct(w)",
        "between = SequenceInsert(before, row) after = SequenceInsert(between, more)",
        "axis = 0",
    ),
]


@pytest.mark.parametrize("body", SEQUENCES, ids=range(len(SEQUENCES)))
def test_sequences_inside_a_graph(body):
    model = model_of(f"(float[n, 3] x) => (y) {{ half = Constant <value_float = 0.5> () {body} }}")
    check_against_onnxruntime(model, inputs_for(model, n=4), inputs_for(model, n=1))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = SequenceConstruct(x)", "output 'y' is not a tensor"),
        ("s = SequenceConstruct(x) y = Abs(s)", "is a sequence, but must be a tensor"),
        ("s = SequenceConstruct(x) y = SequenceAt(s, two)", "position 2 does not exist"),
        ("s = SplitToSequence(x, two) y = SequenceAt(s, zero)", "number of parts is not known"),
        ("o = Optional() y = OptionalGetElement(o)", "the optional is empty"),
        (
            appending("e = SequenceConstruct(w)", "after = SequenceErase(before)", "axis = 0"),
            "can only be appended to",
        ),
    ],
    ids=range(6),
)
def test_sequences_that_cannot_be_resolved_are_refused(body, message):
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(model_of(f"(float[n, 3] x) => (y) {{ {body} }}"))


def test_a_huge_split_is_refused_before_it_is_unrolled():
    text = "(float[100000000] x) => (y) { s = SplitToSequence(x, two) y = SequenceAt(s, zero) }"
    with pytest.raises(mslite.Error, match="expands to more than"):
        mslite.convert(model_of(text))
