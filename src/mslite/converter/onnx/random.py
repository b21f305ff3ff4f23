"""ONNX's random operators. The spec leaves the generator open, so only distributions match."""

import numpy as np

from mslite._dtypes import DType
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.converter.onnx.tensors import computed_dtype, declared_dtype
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.types import Shape

# The largest prime that an attribute can hold. A remainder by it depends on every bit of a float.
_SEEDS = 4_194_301


def draw(build: Builder, node: OnnxNode, shape: Shape, dtype: DType, normal: bool = False) -> Value:
    """Random numbers under the node's `seed` attribute."""
    given = node.attribute("seed", None)
    seed = 0 if given is None else 1 + int(np.float32(given).view(np.uint32)) % _SEEDS
    return build(ops.Random(dtype=dtype, normal=normal, seed=seed), build.sizes(shape))


def _result_dtype(node: OnnxNode, default: DType) -> DType:
    code = node.attribute("dtype", None)
    return default if code is None else computed_dtype(declared_dtype(code))


@importer("RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike")
def random_tensor(build: Builder, node: OnnxNode) -> Value:
    if node.op_type.endswith("Like"):
        shape, dtype = node[0].shape, _result_dtype(node, node[0].dtype)
    else:
        shape, dtype = tuple(node.attribute("shape")), _result_dtype(node, DType.FLOAT32)
    normal = node.op_type.startswith("RandomNormal")
    if normal:
        start, width = node.attribute("mean", 0.0), node.attribute("scale", 1.0)
    else:
        start = node.attribute("low", 0.0)
        width = node.attribute("high", 1.0) - start
    return build(ops.Add(), build(ops.Mul(), draw(build, node, shape, dtype, normal), width), start)


@importer("Bernoulli")
def bernoulli(build: Builder, node: OnnxNode) -> Value:
    chances = node[0]
    hits = build(ops.Less(), draw(build, node, chances.shape, chances.dtype), chances)
    return build.cast(hits, _result_dtype(node, chances.dtype))


@importer("Multinomial")
def multinomial(build: Builder, node: OnnxNode) -> Value:
    if node[0].rank != 2:
        raise NodeError("the input is not [batch, classes]")
    (batch, classes), samples = node[0].shape, node.attribute("sample_size", 1)
    logits = build.reshape(build.cast(node[0], DType.FLOAT64), (batch, 1, classes))
    weights = build(
        ops.Exp(), build(ops.Sub(), logits, build.reduce(logits, ops.Reduction.MAX, [2]))
    )
    edges = build(ops.Cumulative(axis=2), weights)
    total = build(ops.Gather(axis=2), edges, build.sizes([-1]))
    points = build(ops.Mul(), draw(build, node, (batch, samples, 1), DType.FLOAT64), total)
    # The first class whose upper edge lies above the point: never one of weight zero.
    chosen = build(ops.ArgMax(axis=2), build.cast(build(ops.Less(), points, edges), DType.UINT8))
    return build.cast(build.reshape(chosen, (batch, samples)), _result_dtype(node, DType.INT32))
