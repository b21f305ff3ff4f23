"""DFT, STFT and MelWeightMatrix. A last axis of size two holds real and imaginary parts."""

from collections.abc import Callable

from mslite._dtypes import DType
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.converter.onnx.tensors import computed_dtype, declared_dtype
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.terms import Term, join, size_term

_MEL_BREAK_HERTZ = 700


def _as_size(build: Builder, number: Value) -> Dim:
    """A number that only the run can tell becomes the length of a vector."""
    return size_term(build, number).count_up().shape[0]


def _fitted(x: Term, axis: int, length: Dim) -> Term:
    """Cropped, or padded with zeros, at the end of an axis."""
    pads: list[Dim] = [0] * (2 * x.rank)
    pads[x.rank + axis] = length - x.shape[axis]
    return x.apply(ops.Pad(), Term(x.build, x.build.sizes(pads)), 0)


def _complex(x: Term) -> Term:
    parts = x.shape[-1]
    if isinstance(parts, int) and parts not in (1, 2):
        raise NodeError(f"the last axis has {parts} elements, not one (real) or two (complex)")
    return _fitted(x, x.rank - 1, 2)


def _around_axis(x: Term, axis: Value) -> tuple[Term, Callable[[Term], Term]]:
    """`x` as [before, along, after, parts], and the way back for a result of that form."""
    build, (*shape, parts), known = x.build, x.shape, axis.type.known_integers()
    if known:
        at = normal_axis(known[0], x.rank)
        if at == len(shape):
            raise NodeError("the last axis holds real and imaginary parts, not a signal")
        before, after = shape[:at], shape[at + 1 :]
        lines = x.reshape(dims.product(before), shape[at], dims.product(after), parts)
        return lines, lambda y: y.reshape(*before, y.shape[1], *after, y.shape[3])

    given, sizes = size_term(build, axis), Term(build, build.sizes(shape))
    chosen, axes = (given + x.rank).where(given < 0, given), size_term(build, len(shape))
    numbers = axes.count_up()
    outer, inner = (
        sizes.where(side, 1).reduce(ops.Reduction.PRODUCT, 0)
        for side in (numbers < chosen, numbers > chosen)
    )

    def restore(y: Term) -> Term:
        length, last = (size_term(build, y.shape[i]) for i in (1, 3))
        new = length.where(numbers.apply(ops.Equal(), chosen), sizes)
        return y.apply(ops.Reshape(), join([new, last], 0))

    folded = join([outer, sizes.take(chosen), inner, size_term(build, parts)], 0)
    return x.apply(ops.Reshape(), folded), restore


def _whole_spectrum(half: Term, length: Dim) -> Term:
    """The spectrum of a real signal, whose upper half mirrors and conjugates the lower."""
    build = half.build
    bins = size_term(build, length).count_up()
    mirrored = size_term(build, length) - bins
    conjugate = Term(build, build.constant([1, -1], half.dtype))
    signs = conjugate.where((mirrored < bins).along(1, 4), 1)
    return _fitted(half, 1, length // 2 + 1).take(bins.at_most(mirrored), 1) * signs


@importer("DFT")
def dft(build: Builder, node: OnnxNode) -> Value:
    is_inverse, is_one_sided = (bool(node.attribute(name, 0)) for name in ("inverse", "onesided"))
    default_axis = node.attribute("axis", 1) if node.opset < 20 else -2
    axis = node.optional(2) or build.constant(default_axis, DType.INT64)
    x, restore = _around_axis(_complex(Term(build, node[0])), axis)
    is_real_result, size = is_inverse and is_one_sided, x.shape[1]
    given = node.optional(1)
    length = _as_size(build, given) if given else (size - 1) * 2 if is_real_result else size

    x = _whole_spectrum(x, length) if is_real_result else _fitted(x, 1, length)
    y = x.apply(ops.Fourier(inverse=is_inverse))
    if is_one_sided:
        y = _fitted(y, 3, 1) if is_inverse else _fitted(y, 1, length // 2 + 1)
    return restore(y).value


@importer("STFT")
def stft(build: Builder, node: OnnxNode) -> Value:
    signal = node[0] if node[0].rank != 2 else build.reshape(node[0], (*node[0].shape, 1))
    (batch, size, parts), window, given = signal.shape, node.optional(2), node.optional(3)
    length = window.shape[0] if window else _as_size(build, given) if given else size
    step = _as_size(build, node[1])
    if step == 0:
        raise NodeError("the frame step is 0")
    count = (size - length + step) // step
    starts = size_term(build, count).count_up() * size_term(build, step)
    samples = starts.along(0, 2) + size_term(build, length).count_up()
    frames = Term(build, signal).take(samples, 1)
    if window:
        frames *= Term(build, window).along(2, 4)
    y = _complex(frames.reshape(batch * count, length, 1, parts)).apply(ops.Fourier())
    bins = length // 2 + 1 if node.attribute("onesided", 1) else length
    return _fitted(y, 1, bins).reshape(batch, count, bins, 2).value


@importer("MelWeightMatrix")
def mel_weight_matrix(build: Builder, node: OnnxNode) -> Value:
    """Triangles whose corners lie on whole bins, where ONNX's own tests put them."""
    bands, length, rate, low, high = (
        Term(build, node[index]).reshape(1).cast(DType.FLOAT64) for index in range(5)
    )
    # The mel scale's constant factor cancels on the way back to hertz.
    first, last = ((hertz / _MEL_BREAK_HERTZ + 1).apply(ops.Log()) for hertz in (low, high))
    band = size_term(build, node[0]).count_up().cast(DType.FLOAT64)

    def corner(number: Term) -> Term:
        growth = (number * (last - first) / (bands + 2)).apply(ops.Exp())
        hertz = low * growth + _MEL_BREAK_HERTZ * (growth - 1)
        return ((length + 1) * hertz / rate).floor()

    left, peak, right = (corner(band + offset) for offset in range(3))
    bins = (size_term(build, node[1]) / 2 + 1).count_up().cast(DType.FLOAT64).along(0, 2)
    rise = 1 - (peak - bins) / (peak - left).at_least(1)
    fall = 1 - (bins - peak) / (right - peak).at_least(1)
    dtype = computed_dtype(declared_dtype(node.attribute("output_datatype", 1)))
    return rise.at_most(fall).at_least(0).cast(dtype).value
