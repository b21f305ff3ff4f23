"""Spectrogram. Each lane holds a frame, so the fast Fourier transform needs no shuffles."""

import math

from mslite._dtypes import DType
from mslite.ir.operators.spectra import MAX_FFT_SIZE, Spectrogram
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Floats, Ints, zero_bytes
from mslite.lite.kernels.language.simd import LANES, Vec, fma, load, splat, sqrt, store
from mslite.lite.kernels.scalar.fourier import smallest_factor
from mslite.lite.kernels.scalar.planning import share

Attributes = attributes_of(Spectrogram)
_PAIR = 2 * LANES  # A complex number for each lane: the real parts, then the imaginary ones.


@routine
def accepts(node: Node) -> bool:
    op, y = Attributes(node.attributes), node.outputs[0]
    for index in range(4):
        x = node.inputs[index]
        if x.dtype != (DType.INT64 if index == 3 else DType.FLOAT32) or x.rank != 1 + (index == 2):
            return False
    return op.hop > 0 and 0 < op.size <= MAX_FFT_SIZE and y.dtype == DType.FLOAT32 and y.rank == 2


@routine
def plan(node: Node) -> int:
    op, y = Attributes(node.attributes), node.outputs[0]
    signal, window, weights = node.inputs[0], node.inputs[1], node.inputs[2]
    if not 0 < window.size <= op.size or weights.shape[1] > op.size // 2 + 1:
        return Fault.INVALID
    if signal.size < window.size or node.inputs[3].size != weights.shape[0]:
        return Fault.MISMATCH
    y.shape[0], y.shape[1] = (signal.size - window.size) // op.hop + 1, weights.shape[0]
    node.scratch_bytes = 4 * op.size * (2 * _PAIR + 2)  # Two lines, and the roots of unity.
    # A task starts by computing the roots, which costs about as much as a few vectors of frames.
    node.tasks = max(min(4 * node.threads, y.shape[0] // (32 * LANES)), 1)
    return Fault.NONE


@routine
def _read_frames(node: Node, first: int, count: int, line: Floats) -> None:
    """For an even size, two samples make one complex number, which halves the transform."""
    op, window, length = Attributes(node.attributes), node.inputs[1].data, node.inputs[1].size
    step = LANES * (1 + op.size % 2)
    zero_bytes(line, 4 * op.size * step)
    for lane in range(count):
        frame = Floats(node.inputs[0].data) + (first + lane) * op.hop
        for i in range(length):
            line[i * step + lane] = frame[i]
    total = splat(0.0)
    for i in range(length if op.remove_mean else 0):
        total += load(line + i * step)
    mean, emphasis = total / float(length), splat(-op.emphasis)
    before = load(line) - mean
    for i in range(length):
        x = load(line + i * step) - mean
        store(line + i * step, fma(before, emphasis, x) * Floats(window)[i])
        before = x


@inline
def _turned(a: Vec, b: Vec, root: Floats) -> tuple[Vec, Vec]:
    return fma(a, root[0], b * -root[1]), fma(a, root[1], b * root[0])


@routine
def _merge_pairs(
    source: Floats, target: Floats, roots: Floats, size: int, done: int, rest: int
) -> None:
    """`_merge` for a factor of two, where both results share one product."""
    step, half = size // done, done * rest * _PAIR
    for frequency in range(done):
        for _ in range(rest):
            odd, real, imaginary = source + rest * _PAIR, load(source), load(source + LANES)
            a, b = _turned(load(odd), load(odd + LANES), roots + frequency * step)
            store(target, real + a)
            store(target + LANES, imaginary + b)
            store(target + half, real - a)
            store(target + half + LANES, imaginary - b)
            source, target = source + _PAIR, target + _PAIR
        source += rest * _PAIR


@routine
def _merge(
    source: Floats, target: Floats, roots: Floats, size: int, done: int, factor: int, rest: int
) -> None:
    """Joins interleaved transforms of length `done`, `factor` at a time, which leaves `rest`."""
    step = size // (done * factor)
    for turn in range(factor):
        for low in range(done):
            angle = (turn * done + low) * step
            for line in range(rest):
                part = source + (low * factor * rest + line) * _PAIR
                real, imaginary, root = load(part), load(part + LANES), 0
                for _ in range(1, factor):
                    part += rest * _PAIR
                    root += angle - size if root + angle >= size else angle
                    a, b = _turned(load(part), load(part + LANES), roots + 2 * root)
                    real, imaginary = real + a, imaginary + b
                store(target, real)
                store(target + LANES, imaginary)
                target += _PAIR


@routine
def _magnitudes(node: Node, line: Floats, roots: Floats, target: Floats) -> None:
    op = Attributes(node.attributes)
    half = op.size // 2
    for k in range(half + 1):
        own = line + (0 if 2 * k == op.size else k) * _PAIR
        real, imaginary = load(own), load(own + LANES)
        if op.size % 2 == 0:  # Separates the transforms of the even and of the odd samples.
            mirror = line + (half - k if k else 0) * _PAIR
            c, d = load(mirror), load(mirror + LANES)
            a, b = _turned(imaginary + d, c - real, roots + 2 * k)
            real, imaginary = (real + c + a) * 0.5, (imaginary - d + b) * 0.5
        power = fma(real, real, imaginary * imaginary)
        store(target + k * LANES, power if op.squared else sqrt(power))


@routine
def _sum_bands(node: Node, spectra: Floats, first: int, count: int, spare: Floats) -> None:
    bands, width = node.inputs[2].shape[0], node.inputs[2].shape[1]
    room = Attributes(node.attributes).size // 2 + 1 - width
    weights, y = Floats(node.inputs[2].data), Floats(node.outputs[0].data) + first * bands
    for band in range(bands):
        start, total = min(max(Ints(node.inputs[3].data)[band], 0), room), splat(0.0)
        for i in range(width):
            total = fma(load(spectra + (start + i) * LANES), weights[band * width + i], total)
        store(spare, total)
        for lane in range(count):
            y[lane * bands + band] = spare[lane]


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    size, frames = Attributes(node.attributes).size, node.outputs[0].shape[0]
    length, roots = size if size % 2 else size // 2, Floats(scratch) + 2 * size * _PAIR
    for i in range(size):
        angle = -2 * math.pi * i / size
        roots[2 * i], roots[2 * i + 1] = math.cos(angle), math.sin(angle)
    start, stop = share(node, task, (frames + LANES - 1) // LANES)
    for first in range(start * LANES, stop * LANES, LANES):
        source, target = Floats(scratch), Floats(scratch) + length * _PAIR
        count, rest = min(LANES, frames - first), length
        _read_frames(node, first, count, source)
        while rest > 1:
            factor = smallest_factor(rest)
            if factor == 2:
                _merge_pairs(source, target, roots, size, length // rest, rest // 2)
            else:
                _merge(source, target, roots, size, length // rest, factor, rest // factor)
            source, target, rest = target, source, rest // factor
        _magnitudes(node, source, roots, target)
        _sum_bands(node, target, first, count, source)


spectrogram = Kernel(Spectrogram, accepts, plan, run)
