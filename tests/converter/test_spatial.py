"""Transposed convolution against its definition; sampling, pooling and signals against a peer."""

import itertools

import numpy as np
import pytest
from converter.checks import assert_same, check_against_onnxruntime, summary
from converter.single_nodes import one_node
from support.models import normal, run_onnxruntime

import mslite
from mslite.lite import Interpreter


def check(*arguments, **options):
    return check_against_onnxruntime(*one_node(*arguments, **options))


def spread(x, weight, bias, groups, strides, dilations, starts, lengths):
    """Every input adds the weights to the result, scaled by itself."""
    filters, depth = weight.shape[1], len(weight) // groups
    y = np.zeros((len(x), filters * groups, *lengths))
    for at, cell in itertools.product(np.ndindex(x.shape[2:]), np.ndindex(weight.shape[2:])):
        target = np.multiply(at, strides) + np.multiply(cell, dilations) - starts
        if (target >= 0).all() and (target < lengths).all():
            pixels = x[..., *at].reshape(len(x), groups, depth)
            matrices = weight[..., *cell].reshape(groups, depth, filters)
            y[..., *target] += np.einsum("ngc,gcf->ngf", pixels, matrices).reshape(len(x), -1)
    return np.float32(y + bias.reshape(-1, *[1] * len(lengths)))


@pytest.mark.parametrize("seed", range(48))
def test_transposed_convolution(seed):
    random, rank, groups = np.random.default_rng(seed), seed % 3 + 1, [1, 2, 4, 4, 1][seed % 5]
    sizes, kernel, strides, dilations = random.integers(
        [[3], [1], [1], [1]], [[5], [5], [4], [4]], (4, rank)
    )
    extras = random.integers(strides)
    full = (sizes - 1) * strides + (kernel - 1) * dilations + 1 + extras
    way = ["pads", "SAME_UPPER", "SAME_LOWER", "output_shape"][seed // 12]
    if way == "pads":
        starts, ends = random.integers((full + 1) // 2, size=(2, rank))
        lengths, attributes = full - starts - ends, {"pads": [*starts, *ends]}
    else:
        is_given = way == "output_shape"
        lengths = full + random.integers(-2, 3, rank) if is_given else sizes * strides
        starts = ((full - lengths).clip(0) + (way != "SAME_UPPER")) // 2
        attributes = {"output_shape": lengths} if is_given else {"auto_pad": way}
    filters = 1 if seed % 5 > 2 else 3
    x, weight, bias = normal(2, 4, *sizes), normal(4, filters, *kernel), normal(filters * groups)
    model, inputs = one_node(
        "ConvTranspose",
        {"x": x, "w": weight, "b": bias},
        constants="wb" if seed % 7 else "",
        dynamic={"x": [0, 2, 3, 4]} if seed % 4 < 2 else None,
        group=groups,
        strides=strides,
        dilations=dilations,
        output_padding=extras,
        **attributes,
    )
    expected = spread(x, weight, bias, groups, strides, dilations, starts, lengths)
    assert_same(Interpreter(mslite.convert(model), threads=1).run(inputs), {"y": expected})


@pytest.mark.parametrize("op", ["ConvTranspose", "DeformConv"])
def test_float64_convolutions_answer_as_float32_ones_do(op):
    offsets = {"offset": normal(1, 8, 2, 2)} if op == "DeformConv" else {}
    narrow = {"x": normal(1, 2, 3, 3), "w": normal(2, 2, 2, 2), **offsets, "b": normal(2)}
    model, inputs = one_node(op, {name: np.float64(x) for name, x in narrow.items()})
    expected = np.float64(run_onnxruntime(*one_node(op, narrow))["y"])
    assert_same(Interpreter(mslite.convert(model)).run(inputs), {"y": expected})


def test_large_weights_are_rearranged_at_conversion():
    inputs = {"x": normal(1, 256, 3, 3), "w": normal(256, 160, 3, 3), "b": normal(160)}
    graph = check(
        "ConvTranspose", inputs, "wb", strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]
    )
    assert summary(graph) == (  # Four weights in nine are now zeros, which are not stored.
        "Transpose Densify Conv+bias Reshape Transpose Reshape Slice Transpose"
    )


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"strides": [1 << 30]}, "the strides are too long"),
        ({"strides": [0]}, "must be positive"),
        ({"group": 3}, "do not make 3 groups"),
        ({"pads": [4, 4]}, "leaves nothing"),
        ({"output_padding": [-1]}, "negative"),
    ],
)
def test_transposed_convolutions_that_are_refused(attributes, message):
    model, _ = one_node("ConvTranspose", {"x": normal(1, 2, 3), "w": normal(2, 2, 3)}, **attributes)
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(model)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "rank"), [("nearest", 2), ("linear", 2), ("cubic", 2), ("linear", 3)]
)
def test_grid_sample(mode, rank, padding_mode, align_corners):
    inputs = {"x": normal(2, 3, *[4, 5, 1][:rank]), "grid": 1.5 * normal(2, *[6] * rank, rank)}
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    check("GridSample", inputs, dynamic={"x": [0, 2], "grid": [0, 1]}, **attributes)


BOXES = np.float32(
    [[0, 0, 9, 7], [2.5, 1.2, 3.1, 6], [-4, -3, 30, 5], [5, 5, 5, 5], [17, 15, 22, 19]]
)


@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(opset, mode, sampling_ratio):
    inputs = {"x": normal(2, 3, 6, 8), "boxes": BOXES, "images": np.int64([0, 1, 1, 0, 1])}
    model, _ = one_node(
        "RoiAlign",
        inputs,
        opset=opset,
        dynamic={"x": [0, 2, 3], "boxes": [0], "images": [0]},
        mode=mode,
        sampling_ratio=sampling_ratio,
        output_height=2,
        output_width=3,
        spatial_scale=0.5,
    )
    check_against_onnxruntime(model, inputs, inputs | {"boxes": BOXES[:0], "images": np.int64([])})


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_max_roi_pool(scale):
    regions = np.float32(np.column_stack([[0, 1, 1, 0, 1], BOXES]))
    inputs = {"x": normal(2, 3, 6, 8), "regions": regions}
    check("MaxRoiPool", inputs, pooled_shape=[2, 3], spatial_scale=scale)


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 1), (2, 4)])
def test_deformable_convolution(group, offset_group):
    inputs = {
        "x": normal(2, 4, 7, 6),
        "w": normal(6, 4 // group, 3, 2),
        "offset": 2 * normal(2, 12 * offset_group, 3, 5),
        "b": normal(6),
        "mask": normal(2, 6 * offset_group, 3, 5),
    }
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    check("DeformConv", inputs, ["w", "b"], group=group, offset_group=offset_group, **window)


@pytest.mark.parametrize("constants", [(), ("image", "block")], ids=["given", "stored"])
def test_columns_to_image(constants):
    inputs = {"x": normal(2, 18, 15), "image": np.int64([7, 6]), "block": np.int64([3, 2])}
    check("Col2Im", inputs, constants, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 1])


def test_max_unpool():
    inputs = {"x": normal(2, 1, 3), "at": np.int64([0, 2, 5, 7, 8, 11]).reshape(2, 1, 3)}
    check("MaxUnpool", inputs, kernel_shape=[3], strides=[2], pads=[1, 0], dynamic={"x": [0]})


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LpPool", {"kernel_shape": [2, 3], "p": 1, "pads": [1, 0, 1, 2]}),
        ("LpPool", {"kernel_shape": [2, 3], "p": 3, "strides": [2, 2], "ceil_mode": 1}),
        ("LpPool", {"kernel_shape": [2, 2], "strides": [2, 1], "auto_pad": "SAME_LOWER"}),
        ("LpPool", {"kernel_shape": [2, 2], "dilations": [3, 2]}),
        ("GlobalLpPool", {"p": 3}),
        ("LRN", {"size": 3, "alpha": 0.5}),
        ("LRN", {"size": 9, "alpha": 2.0, "beta": 0.4, "bias": 2.0}),
    ],
)
def test_norms_of_neighbourhoods(op, attributes):
    check(op, {"x": normal(2, 5, 7, 6)}, dynamic={"x": [0, 2, 3]}, **attributes)


def test_an_even_lrn_window_reaches_further_up():
    x = normal(1, 4, 3)
    model, inputs = one_node("LRN", {"x": x}, size=2, alpha=2.0, beta=1.0)
    above = np.pad(x[:, 1:], [(0, 0), (0, 1), (0, 0)])
    assert_same(Interpreter(mslite.convert(model)).run(inputs), {"y": x / (1 + x**2 + above**2)})


@pytest.mark.parametrize(("time_axis", "lengths"), [(0, [4, 1, 3]), (1, [3, 1, 2, 2])])
def test_reverse_sequence(time_axis, lengths):
    inputs = {"x": normal(4, 3, 2), "lengths": np.int64(lengths)}
    axes = {"time_axis": time_axis, "batch_axis": 1 - time_axis}
    check("ReverseSequence", inputs, dynamic={"x": [0, 1], "lengths": [0]}, **axes)


@pytest.mark.parametrize("constants", [(), ("length", "axis")], ids=["given", "stored"])
@pytest.mark.parametrize(("length", "axis"), [(None, 1), (4, -2), (9, 0)])
@pytest.mark.parametrize("transform", ["fft", "ifft", "rfft", "irfft"])
def test_dft(transform, length, axis, constants):
    x = normal(3, 6, 5, 1 if transform == "rfft" else 2)
    inputs = {"x": x, "length": length and np.array(length), "axis": np.array(axis)}
    kind = {"inverse": transform.startswith("i"), "onesided": "r" in transform}
    model, inputs = one_node("DFT", inputs, constants if length else constants[1:], **kind)
    signal = x[..., 0] if transform == "rfft" else x[..., 0] + 1j * x[..., 1]
    y = getattr(np.fft, transform)(signal, length, axis % 4)
    expected = np.stack([y] if transform == "irfft" else [y.real, y.imag], -1, dtype=np.float32)
    assert_same(Interpreter(mslite.convert(model, verify=False)).run(inputs), {"y": expected})


@pytest.mark.parametrize("constants", [(), ("step", "window")], ids=["given", "stored"])
@pytest.mark.parametrize("onesided", [0, 1])
def test_stft(onesided, constants):
    inputs = {"x": normal(2, 50, 1), "step": np.array(7), "window": normal(12)}
    check("STFT", inputs, constants, dynamic={"x": [0, 1]}, onesided=onesided)


@pytest.mark.parametrize(("bands", "length"), [(40, 400), (12, 33)])
def test_mel_weights(bands, length):
    numbers = bands, length, 16000, np.float32(20), np.float32(7600)
    check("MelWeightMatrix", dict(zip("abcde", map(np.array, numbers), strict=True)))
