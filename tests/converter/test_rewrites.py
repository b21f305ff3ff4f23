"""Each rewrite, where it fires and where it must not: the operators left, and their answers.

A case is (inputs, nodes, operators). The outputs are `y`, and `z` where a node computes it.
"""

import re

import numpy as np
import pytest
from converter.checks import check_against_onnxruntime, inputs_for, summary
from support.models import normal, onnx_model

FLOATS = {"zero": 0, "one": 1, "two": 2, "three": 3, "six": 6, "half": 0.5, "sixth": 1 / 6}
FLOATS |= {"inf": np.inf, "ninf": -np.inf, "nan": np.nan, "lowest": -3.4e38, "mild": -2}
FLOATS |= {"root2": 1.4142135, "root_half": 0.70710677, "roughly_root2": 1.41, "epsilon": 1e-3}
FLOATS |= {"cubic": 0.044715, "root_2_pi": 0.7978846, "deep_one": [[[1]]], "deep_two": [[[2]]]}
FLOATS |= {"with_zero": [1, 0, 2, 3], "variance": [1, 2, 3, 4], "deep_epsilon": [[[1e-3]]]}


def constants_in(nodes):
    """Constants go by their names: `w3x4` is random, `i1_m2` is [1, -2], `s3` is the int 3."""
    for name in re.findall(r"\w+", nodes):
        if name in FLOATS:
            yield name, np.float32(FLOATS[name])
        elif re.fullmatch(r"w\d[\dx]*", name):
            yield name, normal(*map(int, name[1:].split("x")))
        elif re.fullmatch(r"[is]m?\d[\dm_]*", name):
            numbers = np.int64([int(n) for n in name[1:].replace("m", "-").split("_")])
            yield name, numbers if name[0] == "i" else numbers[0]


def check(inputs, nodes, operators):
    outputs = "y, z" if re.search(r"\bz =", nodes) else "y"
    model = onnx_model(f"({inputs}) => ({outputs}) {{ {nodes} }}", **dict(constants_in(nodes)))
    sizes = {"n": 2, "h": 8, "w": 6}, {"n": 3, "h": 5, "w": 9}
    graph = check_against_onnxruntime(model, *(inputs_for(model, **s) for s in sizes))
    assert summary(graph) == operators


def cases(**table):
    return pytest.mark.parametrize("case", table.values(), ids=list(table))


X = "float[n, 3] x"
IMAGE = "float[n, 4, h, w] x"
CONV = "c = Conv<pads = [1, 1, 1, 1]>(x, w4x4x3x3)"


@cases(
    neutral=(X, "a = Add(zero, x) b = Sub(a, zero) c = Mul(b, one) y = Div(c, one)", ""),
    more_neutral=(X, "a = Pow(x, one) b = Max(a, ninf) c = Min(b, inf) y = Concat<axis=0>(c)", ""),
    neutral_adds_axes=(X, "y = Mul(x, deep_one)", "Reshape"),
    neutral_on_the_left=(X, "a = Sub(zero, x) y = Div(one, a)", "[Sub Div]"),
    same_shape=("float[2, 1] x", "a = Reshape(x, i2_1) b = Expand(a, i1) y = ReduceSum(b, i1)", ""),
    cast_there_and_back=(X, "a = Cast<to = 6>(x) y = Cast<to = 1>(a)", "[Cast Cast]"),
    expand_may_grow=("float[n, 1] x", "y = Expand(x, i3)", "Expand"),
    whole_slice=(X, "y = Slice(x, i0_0, i9223372036854775807_7)", ""),
    reversing_slice=(X, "y = Slice(x, im1, im9, i1, im1)", "Slice"),
    slice_of_a_dynamic_axis=(X, "y = Slice(x, i0, i2)", "Slice"),
    empty_padding=(X, "y = Pad(x, i0_0_0_0)", ""),
    padding_that_shifts=(X, "y = Pad(x, i0_1_0_m1)", "Pad"),
    reshapes=(X, "a = Reshape(x, im1) y = Reshape(a, i3_m1)", "Reshape"),
    transposes=(IMAGE, "a = Transpose(x) y = Transpose<perm = [1, 0, 2, 3]>(a)", "Transpose"),
    transposes_cancel=(IMAGE, "a = Transpose(x) y = Transpose(a)", ""),
    transpose_of_a_unit_axis=("float[n, 1] x", "y = Transpose(x)", "Reshape"),
    subtraction=(X, "y = Sub(x, w3)", "[Add]"),
    integer_subtraction=("int64[n] x", "y = Sub(x, s3)", "[Sub]"),
    square=(X, "y = Pow(x, two)", "[Mul]"),
    cube=(X, "y = Pow(x, three)", "[Mul Mul]"),
    same_choice=(X, "c = Less(x, one) y = Where(c, x, x)", ""),
    same_choice_broadcasts=(X, "c = Less(x, one) y = Where(c, w3, w3)", "[Less Where]"),
    other_power=(X, "y = Pow(x, six)", "[Pow]"),
)
def test_identities(case):
    check(*case)


@cases(
    constants=(X, "a = Exp(w3) b = Mul(a, two) y = Add(x, b)", "[Add]"),
    constant_output=(X, "y = Exp(w3)", ""),
    large_fill_stays_small=(X, "y = Expand(half, i600_600)", "Expand"),
    common=(X, "a = Softmax(x) b = Softmax(x) y = Add(a, b)", "Softmax [Add]"),
    common_outputs=(X, "y = Exp(x) z = Exp(x)", "[Exp]"),
    equal_constants=(X, "k = Add(one, one) y = Mul(x, k) z = Mul(x, two)", "[Mul]"),
    other_attributes=(X, "y = ReduceMax(x) z = ReduceMin(x)", "Reduce Reduce"),
    dead=(X, "a = Softmax(x) b = Exp(a) y = Abs(x)", "[Abs]"),
    static_shape=("float[2, 3] x", "a = Exp(x) y = Shape(a)", ""),
    static_size=(X, "a = Exp(x) s = Shape(a) y = Gather(s, s1)", ""),
    shape_from_the_input=(X, "a = Exp(x) y = Shape(a)", "Shape Gather Concat"),
    shape_of_the_input=(X, "y = Shape(x)", "Shape"),
    reshape_to_its_own_shape=(IMAGE, "a = Exp(x) s = Shape(a) y = Reshape(x, s)", ""),
    shape_read_does_not_block_fusion=(
        X,
        "a = MatMul(x, w3x4) s = Shape<end = 1>(a) b = Relu(a) t = Concat<axis = 0>(s, i2_2)"
        " y = Reshape(b, t)",
        "Shape Gather MatMul+clip Concat Reshape",
    ),
    inside_branches=(
        f"{X}, bool flag",
        """y = If(flag) <then_branch = a () => (p) { m = MatMul(x, w3x3) p = Relu(m) },
            else_branch = b () => (q) { s = Sigmoid(x) dead = Exp(x) q = Mul(x, s) }>""",
        "If(MatMul+clip | [Silu])",
    ),
    inside_a_loop=(
        X,
        """y = Loop(s3, "", x) <body = b (int64 i, bool go, float[n, 3] v) => (on, next) {
            on = Identity(go) m = MatMul(v, w3x3) a = Add(m, w3) next = Tanh(a) }>""",
        "Loop(MatMul+bias+activation)",
    ),
)
def test_folding_and_sharing(case):
    check(*case)


ERF = "d = Div(x, root2) e = Erf(d) g = Add(e, one)"
TANH_OF_M = "a = Add(x, m) s = Mul(a, root_2_pi) t = Tanh(s) g = Add(one, t)"
TANH = f"m = Mul(cubic, p) {TANH_OF_M}"


@cases(
    gelu=(X, f"{ERF} m = Mul(x, g) y = Mul(m, half)", "[Gelu]"),
    gelu_halves_x=(X, f"{ERF} m = Mul(x, half) y = Mul(m, g)", "[Gelu]"),
    gelu_halves_the_gate=(X, f"{ERF} m = Div(g, two) y = Mul(m, x)", "[Gelu]"),
    gelu_multiplies=(
        X,
        "d = Mul(x, root_half) e = Erf(d) g = Add(one, e) m = Mul(half, g) y = Mul(x, m)",
        "[Gelu]",
    ),
    gelu_with_its_gate_needed=(
        X,
        f"{ERF} m = Mul(x, g) y = Mul(m, half) z = Identity(g)",
        "[Div Erf Add] [Gelu]",
    ),
    gelu_with_a_rough_constant=(
        X,
        f"{ERF.replace('root2', 'roughly_root2')} m = Mul(x, g) y = Mul(m, half)",
        "[Div Erf Add Mul Mul]",
    ),
    gelu_gates_another=(
        f"{X}, float[3] u",
        f"{ERF} m = Mul(u, g) y = Mul(m, half)",
        "[Div Erf Add Mul Mul]",
    ),
    tanh_gelu=(X, f"p = Pow(x, three) {TANH} k = Mul(x, half) y = Mul(k, g)", "[GeluTanh]"),
    tanh_gelu_multiplies=(
        X,
        f"q = Mul(x, x) p = Mul(x, q) {TANH} k = Mul(x, g) y = Mul(half, k)",
        "[GeluTanh]",
    ),
    tanh_gelu_scales_first=(
        X,
        f"c = Mul(cubic, x) q = Mul(x, c) m = Mul(x, q) {TANH_OF_M} k = Mul(half, g) y = Mul(x, k)",
        "[GeluTanh]",
    ),
    tanh_gelu_scales_one_factor=(
        X,
        f"c = Mul(cubic, x) q = Mul(x, x) m = Mul(c, q) {TANH_OF_M} k = Mul(half, g) y = Mul(x, k)",
        "[GeluTanh]",
    ),
    silu=(X, "s = Sigmoid(x) y = Mul(s, x)", "[Silu]"),
    hard_swish=(
        X,
        "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)",
        "[HardSwish]",
    ),
    hard_sigmoid=(X, "s = HardSigmoid<alpha = 0.16666667>(x) y = Mul(x, s)", "[HardSwish]"),
    other_hard_sigmoid=(X, "s = HardSigmoid(x) y = Mul(x, s)", "[Mul Add Max Min Mul]"),
    integer_hard_swish=(
        "int64[n, 3] x",
        "a = Add(x, s3) c = Clip(a, s0, s6) m = Mul(x, c) y = Div(m, s6)",
        "[Add Max Min Mul Div]",
    ),
)
def test_activations(case):
    check(*case)


def deviation(axis=-1, epsilon="epsilon"):
    return f"""m = ReduceMean<axes = [{axis}]>(x) c = Sub(x, m) q = Pow(c, two)
        v = ReduceMean<axes = [{axis}]>(q) e = Add(v, {epsilon}) d = Sqrt(e)"""


NORMALIZED = f"{deviation()} u = Div(c, d)"


@cases(
    divides=(X, f"{NORMALIZED} s = Mul(u, w3) y = Add(s, w1x3)", "LayerNorm+scale+bias"),
    multiplies=(X, f"{deviation()} r = Reciprocal(d) y = Mul(r, c)", "LayerNorm"),
    operator=(X, "y = LayerNormalization(x, w3, w3)", "LayerNorm+scale+bias"),
    epsilon_adds_axes=(X, f"{deviation(-1, 'deep_epsilon')} y = Div(c, d)", "LayerNorm Reshape"),
    other_axis=(X, f"{deviation(0)} y = Div(c, d)", "Reduce [Sub Mul] Reduce [Add Sqrt] [Sub Div]"),
    scale_after_bias=(X, f"{NORMALIZED} s = Add(u, w3) y = Mul(s, w3)", "LayerNorm+bias [Mul]"),
    still_needed=(X, f"{NORMALIZED} y = Mul(u, w3) z = Identity(u)", "LayerNorm [Mul]"),
    scale_by_row=("float[3, 3] x", f"{NORMALIZED} y = Mul(u, w3x1)", "LayerNorm [Mul]"),
)
def test_layer_norm(case):
    check(*case)


QKV = "float[2, 3, h, 4] q, float[2, 3, w, 4] k, float[2, 3, w, 5] v"
KEYS = "t = Transpose<perm = [0, 1, 3, 2]>(k)"
SCORES = f"{KEYS} p = MatMul(q, t) s = Div(p, two)"
PLAIN = "MatMul Softmax MatMul"


def attend(scores):
    return f"a = Softmax({scores}) y = MatMul(a, v)"


@cases(
    scaled_scores=(QKV, f"{SCORES} {attend('s')}", "Attention"),
    torch_sdpa=(
        QKV,
        f"""d = Shape<start = -1>(q) f = Cast<to = 1>(d) r = Sqrt(f) e = Div(one, r) g = Sqrt(e)
            {KEYS} qs = Mul(q, g) ts = Mul(t, g) s = MatMul(qs, ts) {attend("s")}""",
        "Attention",
    ),
    mask=(f"{QKV}, float[2, 1, 1, w] m", f"{SCORES} u = Add(m, s) {attend('u')}", "Attention"),
    masked_fill=(
        f"{QKV}, bool[1, 1, h, w] m",
        f"{SCORES} u = Where(m, lowest, s) {attend('u')}",
        "[Where] Attention",
    ),
    masked_fill_with_infinity=(
        f"{QKV}, bool[1, 1, 1, w] m",
        f"{SCORES} u = Where(m, ninf, s) {attend('u')}",
        "[Where] Attention",
    ),
    kept_where_visible=(
        f"{QKV}, bool[1, 1, h, w] m",
        f"{SCORES} u = Where(m, s, lowest) {attend('u')}",
        "[Where] Attention",
    ),
    nan_cleared=(
        f"{QKV}, bool[1, 1, h, 1] m",
        f"""{SCORES} u = Where(m, ninf, s) a = Softmax(u) n = IsNaN(a) c = Where(n, zero, a)
            y = MatMul(c, v)""",
        "[Where] Attention",
    ),
    mild_fill=(
        f"{QKV}, bool[h, w] m",
        f"{SCORES} u = Where(m, mild, s) {attend('u')}",
        "MatMul [Div] [Where] Softmax MatMul",
    ),
    no_heads=(
        "float[5, 4] q, float[4, 6] t, float[6, 2] v",
        f"s = MatMul(q, t) {attend('s')}",
        "Transpose Reshape Reshape Reshape Attention Reshape",
    ),
    shared_keys=(
        "float[2, 3, h, 4] q, float[2, 1, w, 4] k, float[1, 1, w, 5] v",
        f"{SCORES} {attend('s')}",
        "Attention",
    ),
    heads_in_place=(
        "float[n, h, 3, 4] x",
        """q = Transpose<perm = [0, 2, 1, 3]>(x) t = Transpose<perm = [0, 2, 3, 1]>(x)
            s = MatMul(q, t) a = Softmax(s) o = MatMul(a, q)
            y = Transpose<perm = [0, 2, 1, 3]>(o)""",
        "Attention",
    ),
    heads_still_needed=(
        QKV,
        f"{SCORES} {attend('s')} z = Transpose<perm = [0, 2, 1, 3]>(y)",
        "Attention Transpose",
    ),
    no_product=("float[2, h] x, float[h, 2] v", attend("x"), "Softmax MatMul"),
    ranks_differ=(
        "float[2, h, 4] q, float[4, w] t, float[w, 5] v",
        f"s = MatMul(q, t) {attend('s')}",
        PLAIN,
    ),
    three_batch_axes=(
        "float[2, 1, 2, h, 4] q, float[2, 1, 2, 4, w] t, float[2, 1, 2, w, 5] v",
        f"s = MatMul(q, t) {attend('s')}",
        PLAIN,
    ),
    weights_needed=(QKV, f"{KEYS} s = MatMul(q, t) {attend('s')} z = Identity(a)", PLAIN),
    scores_needed=(QKV, f"{KEYS} z = MatMul(q, t) {attend('z')}", PLAIN),
    mask_widens_one_key=(
        "float[h, 4] q, float[4, 1] t, float[3, 2] v",
        f"s = MatMul(q, t) u = Add(s, w3) {attend('u')}",
        "MatMul [Add] Softmax MatMul",
    ),
)
def test_attention(case):
    check(*case)


PRODUCT = "m = MatMul(x, w3x4)"
BATCH_NORM = "BatchNormalization(c, w4, w4, with_zero, variance)"


@cases(
    scale_and_shift=(
        X,
        f"{PRODUCT} a = Add(m, w4) b = Mul(w1x4, a) y = Div(b, two)",
        "MatMul+bias",
    ),
    scale_of_transposed=(
        X,
        "m = Gemm<transB = 1, alpha = 2.0>(x, w3x3, w3) y = Mul(m, w3)",
        "MatMul+bias",
    ),
    scale_of_batched=("float[2, n, 3] x", "m = MatMul(x, w2x3x4) y = Mul(m, w4)", "MatMul"),
    scale_adds_axes=(X, f"{PRODUCT} y = Mul(m, deep_two)", "Reshape MatMul"),
    scale_by_row=("float[4, 3] x", f"{PRODUCT} y = Mul(m, w4x1)", "MatMul [Mul]"),
    scale_widens=(X, "m = MatMul(x, w3x1) y = Mul(m, w4)", "MatMul [Mul]"),
    scale_of_input_weights=(
        f"{X}, float[3, 4] u",
        "m = MatMul(x, u) y = Mul(m, two)",
        "MatMul [Mul]",
    ),
    scale_of_input_bias=(
        f"{X}, float[4] u",
        f"{PRODUCT} a = Add(m, u) y = Mul(a, two)",
        "MatMul+bias [Mul]",
    ),
    scale_not_finite=(X, f"{PRODUCT} y = Div(m, with_zero)", "MatMul [Div]"),
    divisor=(X, f"{PRODUCT} y = Div(two, m)", "MatMul [Div]"),
    scale_after_clip=(X, f"{PRODUCT} r = Relu(m) y = Mul(r, w4)", "MatMul+clip [Mul]"),
    scale_after_residual=(
        X,
        "m = MatMul(x, w3x3) a = Add(m, x) y = Mul(a, w3)",
        "MatMul+residual [Mul]",
    ),
    shift_after_residual=(
        X,
        "m = MatMul(x, w3x3) a = Add(x, m) y = Add(a, w3)",
        "MatMul+bias+residual",
    ),
    shift_after_activation=(X, f"{PRODUCT} t = Tanh(m) y = Add(t, w4)", "MatMul+activation [Add]"),
    shift_by_row=("float[4, 3] x", f"{PRODUCT} y = Add(m, w4x1)", "MatMul [Add]"),
    shift_without_channels=(
        "float[1, 3] x",
        "m = MatMul(x, w3x0) y = Add(m, w2x0)",
        "MatMul [Add]",
    ),
    product_needed=(X, "z = MatMul(x, w3x4) y = Mul(z, w4)", "MatMul [Mul]"),
    product_needed_by_many=(
        X,
        f"{PRODUCT} a = Add(m, w4) r = Relu(m) t = Tanh(m) y = Sum(a, r, t)",
        "MatMul [Add Max Add Tanh Add]",
    ),
    doubled=(X, f"{PRODUCT} y = Add(m, m)", "MatMul [Add]"),
    two_residuals=(X, "m = MatMul(x, w3x3) y = Sum(m, x, x)", "MatMul+residual [Add]"),
    residual_may_broadcast=(f"{X}, float[n, 4] u", f"{PRODUCT} y = Add(m, u)", "MatMul [Add]"),
    clip=(X, f"{PRODUCT} c = Clip(m, zero, six) y = Tanh(c)", "MatMul+clip+activation"),
    crossed_clip=(X, f"{PRODUCT} c = Min(m, mild) y = Max(c, one)", "MatMul+clip"),
    clip_after_activation=(X, f"{PRODUCT} t = Tanh(m) y = Relu(t)", "MatMul+activation [Max]"),
    clip_to_nan=(X, f"{PRODUCT} y = Max(m, nan)", "MatMul [Max]"),
    two_activations=(X, f"{PRODUCT} t = Tanh(m) y = Sigmoid(t)", "MatMul+activation [Sigmoid]"),
    transposed=(X, "t = Transpose(x) y = MatMul(x, t)", "MatMul"),
    transposed_twice=(X, "t = Transpose(x) y = Gemm<transB = 1>(t, t)", "Transpose MatMul"),
    batch_transposed=(
        "float[3, 3, 3] x",
        "t = Transpose<perm = [1, 0, 2]>(x) y = MatMul(x, t)",
        "Transpose MatMul",
    ),
    batch_norm=(
        IMAGE,
        f"{CONV} b = {BATCH_NORM} y = Relu(b)",
        "Transpose Conv+bias+clip Transpose",
    ),
    batch_norm_with_a_shared_weight=(
        IMAGE,
        f"{CONV} b = {BATCH_NORM} y = Conv(b, w4x4x3x3)",
        "Transpose Conv+bias Conv Transpose",
    ),
    flattened_rows=(
        "float[n, 2, 3] x",
        "a = Reshape(x, im1_3) b = Gemm(a, w3x4, w4) c = Reshape(b, im1_2_4) y = Tanh(c)",
        "MatMul+bias+activation",
    ),
    split_columns=(
        X,
        "b = MatMul(x, w3x4) c = Reshape(b, im1_2_2) y = Tanh(c)",
        "MatMul Reshape [Tanh]",
    ),
    flat_rows_still_needed=(
        "float[4, 3] x",
        "z = MatMul(x, w3x4) c = Reshape(z, i2_2_4) y = Tanh(c)",
        "MatMul Reshape [Tanh]",
    ),
    padding=(
        IMAGE,
        "p = Pad(x, i0_0_1_2_0_0_0_1) y = Conv<pads = [1, 0, 0, 1]>(p, w2x4x3x3)",
        "Transpose Conv Transpose",
    ),
    padding_between_layers=(
        IMAGE,
        f"{CONV} p = Pad(c, i0_0_4_2_0_0_0_1) y = Conv(p, w2x4x3x3)",
        "Transpose Conv Conv Transpose",
    ),
    **{
        name: (IMAGE, f"p = Pad(x, {pads}) y = Conv{conv}", "Pad Transpose Conv Transpose")
        for name, pads, conv in [
            ("padding_of_ones", "i0_0_1_1_0_0_1_1, one", "(p, w2x4x3x3)"),
            ("padding_of_channels", "i0_1_1_1_0_0_1_1", "(p, w2x5x3x3)"),
            ("cropping", "i0_0_m1_1_0_0_1_1", "(p, w2x4x3x3)"),
            ("padding_twice", "i0_0_1_1_0_0_1_1", '<auto_pad = "SAME_UPPER">(p, w2x4x3x3)'),
        ]
    },
)
def test_fusing_into_products(case):
    check(*case)


def between_convolutions(nodes, operators, channels=4):
    nodes = f"{CONV} {nodes} y = Conv(u, w2x{channels}x1x1)"
    return IMAGE, nodes, f"Transpose Conv {operators} Conv Transpose"


@cases(
    pointwise=between_convolutions("u = PRelu(c, w4x1x1)", "[Less Mul Where]"),
    concat=between_convolutions("u = Concat<axis = 1>(c, x)", "Concat", 8),
    reduce=between_convolutions("u = ReduceMax<axes = [1]>(c)", "Reduce", 1),
    slice=between_convolutions("u = Slice(c, i1_0, i3_m1, i1_3)", "Slice", 2),
    pad=between_convolutions("u = Pad(c, i0_1_2_0_0_0_1_3, two)", "Pad", 5),
    gather=between_convolutions("u = Gather<axis = 1>(c, i3_0_0)", "Gather", 3),
    axes_part=(IMAGE, f"{CONV} y = ReduceMax<axes = [1, 2]>(c)", "Transpose Conv Transpose Reduce"),
    rank_changes=(IMAGE, f"{CONV} y = Gather<axis = 1>(c, s1)", "Transpose Conv Transpose Gather"),
    residual_from_the_input=(IMAGE, f"{CONV} y = Add(c, x)", "Transpose Conv+residual Transpose"),
    both_layouts_needed=(
        IMAGE,
        f"{CONV} y = Mul(c, x) z = Identity(c)",
        "Transpose Conv Transpose [Mul] Transpose",
    ),
    operand_in_the_other_layout=(
        f"{IMAGE}, float[n, 4, h, w] u",
        f"{CONV} y = Mul(c, u)",
        "Transpose Conv Transpose [Mul]",
    ),
    operand_by_channel=(
        f"{IMAGE}, float[4, 1, 1] u",
        f"{CONV} y = Mul(c, u)",
        "Transpose Conv Reshape [Mul] Transpose",
    ),
    squeeze=(
        "float[n, 4, 7, 1] x",
        "c = Conv(x, w3x4x2x1) s = Squeeze(c, i3) y = Conv(s, w2x3x2)",
        "Transpose Conv Reshape Conv Transpose",
    ),
    squeezed_transpose_is_still_needed=(
        "float[n, 4, 7, 1] x",
        "z = Conv(x, w3x4x2x1) y = Squeeze(z, i3)",
        "Transpose Conv Transpose Reshape",
    ),
    whole_network=(
        IMAGE,
        f"""{CONV} b = {BATCH_NORM} stem = HardSwish(b)
            deep = Conv<group = 4, pads = [1, 1, 1, 1]>(stem, w4x1x3x3, w4)
            mean = GlobalAveragePool(deep) squeezed = Conv(mean, w2x4x1x1) r = Relu(squeezed)
            excited = Conv(r, w4x2x1x1) gate = Sigmoid(excited) gated = Mul(deep, gate)
            projected = Conv(gated, w4x4x1x1) sum = Add(projected, stem) block = Relu(sum)
            both = Concat<axis = 1>(block, stem)
            pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(both)
            y = Conv(pooled, w3x8x1x1)""",
        "Transpose Conv+bias+activation Conv+bias Reduce Conv+clip Conv+activation [Mul] "
        "Conv+residual+clip Concat MaxPool Conv Transpose",
    ),
)
def test_layout(case):
    check(*case)


NINE = [f"x{i}" for i in range(9)]


@cases(
    chain=(X, "a = Abs(x) b = Less(a, one) c = Exp(x) y = Where(b, c, x)", "[Abs Less Exp Where]"),
    read_twice=(X, "a = Exp(x) y = Mul(a, a)", "[Exp Mul]"),
    still_needed=(X, "z = Exp(x) y = Abs(z)", "[Exp] [Abs]"),
    repeated=(X, "a = Add(x, w3) z = Exp(a) y = Abs(a)", "[Add Exp] [Add Abs]"),
    repeated_once_in_a_program=(X, "a = Add(x, w3) b = Exp(a) y = Mul(a, b)", "[Add Exp Mul]"),
    costly_to_repeat=(X, "a = Exp(x) z = Floor(a) y = Abs(a)", "[Exp] [Floor] [Abs]"),
    two_large_operands=(
        "float[2, 3] x, float[2, 3] u",
        "a = Add(x, u) z = Exp(a) y = Abs(a)",
        "[Add] [Exp] [Abs]",
    ),
    stored_anyway=(X, "a = Add(x, w3) z = Softmax(a) y = Abs(a)", "[Add] Softmax [Abs]"),
    expanded=("float[2, 3] x, float[3] u", "a = Expand(u, i2_3) y = Mul(x, a)", "[Mul]"),
    expanded_last=("float[3] x", "a = Expand(x, i2_3) y = Exp(a)", "[Exp] Expand"),
    expanded_dynamically=("float[n, 1] x", "a = Expand(x, i3) y = Exp(a)", "Expand [Exp]"),
    transposed_expansion=("float[3] x", "a = Expand(x, i2_3) y = Transpose(a)", "Reshape Expand"),
    broadcast=(f"{X}, float[3] u", "a = Exp(u) y = Add(x, a)", "[Exp] [Add]"),
    integers=(f"{X}, int64[n, 3] u", "a = Cast<to = 1>(u) y = Abs(a)", "[Cast] [Abs]"),
    too_many_inputs=(
        ", ".join(f"float[3] {name}" for name in NINE),
        f"y = Sum({', '.join(NINE)})",
        "[Add Add Add Add Add Add Add] [Add]",
    ),
    too_many_steps=(X, f"y = Sum({', '.join('x' * 26)})", f"[{' '.join(['Add'] * 24)}] [Add]"),
)
def test_fusing_pointwise_chains(case):
    check(*case)


IDS = "int64[n, 7, 1] x"
ONE_HOT = "e = Equal(x, i0_1_2_3_4) hot = Cast<to = 1>(e)"


@cases(
    cast=(IDS, f"{ONE_HOT} y = MatMul(hot, w5x3)", "Reshape [Max Min] Gather"),
    where=(
        IDS,
        "e = Equal(i0_1_2_3_4, x) hot = Where(e, one, zero) y = MatMul(hot, w5x3)",
        "Reshape [Max Min] Gather",
    ),
    other_classes=(
        IDS,
        "e = Equal(x, i1_0_2) hot = Cast<to = 1>(e) y = MatMul(hot, w3x3)",
        "[Equal] [Cast] MatMul",
    ),
    no_single_index=("int64[n, 5] x", f"{ONE_HOT} y = MatMul(hot, w5x3)", "[Equal] [Cast] MatMul"),
    several_tables=(IDS, f"{ONE_HOT} y = MatMul(hot, w1x5x3)", "[Equal] [Cast] MatMul"),
    infinite_table=(
        IDS,
        f"{ONE_HOT} table = Mul(w5x3, inf) y = MatMul(hot, table)",
        "[Equal] [Cast] MatMul",
    ),
)
def test_one_hot_products(case):
    check(*case)
