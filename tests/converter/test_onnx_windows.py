"""Pools and convolution across their rounding and padding modes, against the spec's formulas."""

import itertools
import math

import numpy as np
import pytest
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter

SIZES = (7, 5), (6, 8)
PADDINGS = [(0, 0), (1, 0), (0, 1), (1, 1), "VALID", "SAME_UPPER", "SAME_LOWER"]
# The kernel, the stride and the dilation.
WINDOWS = (2, 2, 1), (3, 2, 1), (2, 3, 2), (3, 1, 2)


def cells_of(size, kernel, stride, dilation, padding, rounds_up):
    """For each position along one axis: its coordinates, without those past the padding."""
    reach = (kernel - 1) * dilation + 1
    if padding in ("SAME_UPPER", "SAME_LOWER"):
        count = math.ceil(size / stride)
        total = max((count - 1) * stride + reach - size, 0)
        before = total // 2 if padding == "SAME_UPPER" else total - total // 2
        after = total - before
    elif padding == "VALID":
        before, after, count = 0, 0, math.ceil((size - reach + 1) / stride)
    else:
        before, after = padding
        count = (math.ceil if rounds_up else math.floor)(
            (size + before + after - reach) / stride
        ) + 1
    starts = [at for at in range(-before, count * stride - before, stride) if at < size]
    return [[at for at in range(s, s + reach, dilation) if at < size + after] for s in starts]


def over_windows(x, window, padding, rounds_up, function):
    """`function(plane, cells, real)` at every position. `real` are the cells inside the input."""
    rows, columns = (cells_of(size, *window, padding, rounds_up) for size in x.shape[2:])
    y = []
    for plane, down, across in itertools.product(x[0], rows, columns):
        cells = list(itertools.product(down, across))
        real = [(i, j) for i, j in cells if 0 <= i < plane.shape[0] and 0 <= j < plane.shape[1]]
        y.append(function(plane, cells, real))
    return np.reshape(y, (1, -1, len(rows), len(columns)))


def interpreter_of(call, window, padding, outputs="y", dtype="float", **weights):
    kernel, stride, dilation = ([n, n] for n in window)
    pads = f'auto_pad = "{padding}"'
    if not isinstance(padding, str):
        pads = f"pads = {np.repeat(padding, 2).tolist()}"
    attributes = f"kernel_shape = {kernel}, strides = {stride}, dilations = {dilation}, {pads}"
    text = f"({dtype}[1, 2, h, w] x) => ({outputs}) {{ {outputs} = {call.format(attributes)} }}"
    return Interpreter(mslite.convert(onnx_model(text, 22, **weights), verify=False), threads=1)


@pytest.mark.parametrize("padding", PADDINGS, ids=str)
def test_average_pool(padding):
    for window, rounds_up, counts_padding in itertools.product(WINDOWS, (0, 1), (0, 1)):

        def mean(plane, cells, real, counts_padding=counts_padding):
            return sum(plane[at] for at in real) / len(cells if counts_padding else real)

        options = f"ceil_mode = {rounds_up}, count_include_pad = {counts_padding}"
        interpreter = interpreter_of(f"AveragePool <{{}}, {options}> (x)", window, padding)
        for x in (normal(1, 2, *size) for size in SIZES):
            expected = over_windows(x, window, padding, rounds_up, mean)
            np.testing.assert_allclose(interpreter.run({"x": x})["y"], expected, atol=1e-6)


def largest(plane, cells, real):
    return max(plane[at] for at in real)


@pytest.mark.parametrize("padding", PADDINGS, ids=str)
@pytest.mark.parametrize(("name", "dtype"), [("float", "f4"), ("double", "f8"), ("int8", "i1")])
def test_padding_never_wins_a_max_pool(padding, name, dtype):
    for window, rounds_up in itertools.product(WINDOWS, (0, 1)):
        call = f"MaxPool <{{}}, ceil_mode = {rounds_up}> (x)"
        x = (-1 - 20 * abs(normal(1, 2, 7, 6)).astype("f8") / 3).astype(dtype)
        y = interpreter_of(call, window, padding, dtype=name).run({"x": x})["y"]
        expected = over_windows(x, window, padding, rounds_up, largest)
        np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize("padding", PADDINGS, ids=str)
def test_max_pool_gives_the_index_of_the_first_maximum(padding):
    for window, order in itertools.product(WINDOWS, (0, 1)):

        def index(plane, cells, real, order=order):
            at = max(real, key=plane.__getitem__)
            return np.ravel_multi_index(at, plane.shape, order="CF"[order])

        call = f"MaxPool <{{}}, ceil_mode = 1, storage_order = {order}> (x)"
        x = normal(1, 2, 7, 6).round()
        found = interpreter_of(call, window, padding, "y, i").run({"x": x})["i"]
        planes = np.reshape([0, 7 * 6], (2, 1, 1))
        np.testing.assert_array_equal(found, over_windows(x, window, padding, 1, index) + planes)


@pytest.mark.parametrize("padding", PADDINGS, ids=str)
@pytest.mark.parametrize(("name", "dtype"), [("float", "f4"), ("double", "f8")])
def test_conv(padding, name, dtype):
    for window in WINDOWS:
        weight = normal(window[0], window[0]).astype(dtype)

        def weighted(plane, cells, real, weight=weight):
            return sum(
                plane[at] * w for at, w in zip(cells, weight.flat, strict=True) if at in real
            )

        filters = np.stack([weight[None]] * 2)
        call = "Conv <{}, group = 2> (x, k)"
        interpreter = interpreter_of(call, window, padding, dtype=name, k=filters)
        for x in (normal(1, 2, *size).astype(dtype) for size in SIZES):
            y = interpreter.run({"x": x})["y"]
            assert y.dtype == dtype
            np.testing.assert_allclose(y, over_windows(x, window, padding, 0, weighted), atol=1e-5)
