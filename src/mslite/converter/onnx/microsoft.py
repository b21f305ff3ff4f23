"""ONNX Runtime's fused activations, normalizations and products, in the domain com.microsoft."""

from collections.abc import Sequence

from onnx import helper

from mslite._dtypes import DType
from mslite.converter.lowering.elementary import plus
from mslite.converter.lowering.indexing import positions
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.node import IMPORTERS, OnnxNode, importer
from mslite.converter.onnx.scope import Scope
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.operators import Reduction
from mslite.ir.terms import Term

_BERT_EPSILON = 1e-12
# The ONNX operators that can be fused, with the attributes that the fused node's numbers stand for.
_ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softplus", "Softsign", "HardSwish"], ()),
    **dict.fromkeys(["LeakyRelu", "Elu", "ThresholdedRelu"], ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}


@importer("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def gelu(build: Builder, node: OnnxNode) -> Value:
    op = ops.GeluTanh() if node.op_type == "FastGelu" else ops.Gelu()
    return build(op, plus(build, node[0], node.optional(1)))


@importer("com.microsoft.QuickGelu")
def quick_gelu(build: Builder, node: OnnxNode) -> Value:
    x, alpha = Term(build, node[0]), node.attribute("alpha", 1.702)
    return (x.apply(ops.Silu()) if alpha == 1 else x * (x * alpha).apply(ops.Sigmoid())).value


def inverse_root_mean_square(x: Term, epsilon: float, *axes: int) -> Term:
    return x.like(1) / ((x * x).reduce(Reduction.MEAN, *axes) + epsilon).apply(ops.Sqrt())


@importer("SimplifiedLayerNormalization", "com.microsoft.SimplifiedLayerNormalization")
def simplified_layer_norm(build: Builder, node: OnnxNode) -> list[Value]:
    node.ignore("stash_type")  # Statistics are always kept in float32 or better.
    x, rank, scale = Term(build, node[0]), node[0].rank, Term(build, node[1])
    axes = range(node.axis(rank, -1), rank)
    gain = inverse_root_mean_square(x, node.attribute("epsilon", 1e-5), *axes)
    return [((x * gain).cast(node[1].dtype) * scale).value, gain.cast(DType.FLOAT32).value]


@importer("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")
def skip_layer_norm(build: Builder, node: OnnxNode) -> list[Value]:
    is_centred, last = node.op_type == "SkipLayerNormalization", node[0].rank - 1
    epsilon = node.attribute("epsilon", _BERT_EPSILON)
    # The bias comes first, so that it folds into the product before it.
    biased = plus(build, node[0], node.optional(4 if is_centred else 3))
    total = Term(build, build(ops.Add(), biased, node[1]))
    mean = total.reduce(Reduction.MEAN, last)
    if is_centred:
        gain = inverse_root_mean_square(total - mean, epsilon, last)
        y = build(ops.LayerNorm(epsilon=epsilon), total.value, node[2], node.optional(3))
    else:
        gain, mean = inverse_root_mean_square(total, epsilon, last), mean * 0
        y = build(ops.Mul(), (total * gain).value, node[2])
    return [y, mean.value, gain.value, total.value]


@importer("com.microsoft.EmbedLayerNormalization")
def embed_layer_norm(build: Builder, node: OnnxNode) -> list[Value]:
    node.ignore("mask_index_type")  # It only says whether the second output is wanted.
    tokens, segments, mask, look_up = (
        node[0],
        node.optional(1),
        node.optional(7),
        ops.Gather(axis=0),
    )
    batch, length = tokens.shape
    places = node.optional(8) or positions(build, length)
    total = build(ops.Add(), build(look_up, node[2], tokens), build(look_up, node[3], places))
    total = plus(build, total, segments and build(look_up, node[4], segments))
    normalize = ops.LayerNorm(epsilon=node.attribute("epsilon", _BERT_EPSILON))
    if mask:
        kept = build.cast(build(ops.Equal(), mask, 1), DType.INT32)
        lengths = build.reshape(build.reduce(kept, Reduction.SUM, [1]), mask.shape[:1])
    else:
        lengths = build(ops.Expand(), build.constant(0, DType.INT32), build.sizes([batch]))
    return [build(normalize, total, node[5], node[6]), lengths, total]


@importer("com.microsoft.FusedMatMul")
def fused_matmul(build: Builder, node: OnnxNode) -> Value:
    def arranged(x: Value, side: str) -> Value:
        order = list(range(x.rank))
        if node.attribute(f"transBatch{side}", 0):  # The rows come before the batch axes.
            order = [*order[1:-1], 0, order[-1]]
        if node.attribute(f"trans{side}", 0):
            order[-2:] = reversed(order[-2:])
        return build.transpose(x, order)

    product = apply_plain(node, "MatMul", [arranged(node[0], "A"), arranged(node[1], "B")])
    return build(ops.Mul(), product, node.attribute("alpha", 1.0))


@importer("com.microsoft.FusedConv")
def fused_conv(build: Builder, node: OnnxNode) -> Value:
    y, name = plus(build, _as_plain(build, node, "Conv"), node.optional(3)), _activation(node)
    numbers = zip(_ACTIVATIONS.get(name, ()), node.attribute("activation_params", []), strict=True)
    return apply_plain(node, name, [y], **dict(numbers))


@importer("com.microsoft.FusedGemm")
def fused_gemm(build: Builder, node: OnnxNode) -> Value:
    name = _activation(node)
    given = {key: node.attribute(f"activation_{key}", None) for key in _ACTIVATIONS.get(name, ())}
    return apply_plain(node, name, [_as_plain(build, node, "Gemm")], **given)


def _activation(node: OnnxNode) -> str:
    name = node.attribute("activation", "")
    if name and name not in _ACTIVATIONS:
        raise NodeError(f"the activation '{name}' is not supported")
    return name or "Identity"


def _as_plain(build: Builder, node: OnnxNode, op_type: str) -> Value:
    """The result of the default domain's operator, which shares the node's first inputs."""
    result = IMPORTERS[op_type](build, node)
    assert isinstance(result, Value), f"{op_type} has one result"
    return result


def apply_plain(
    node: OnnxNode, op_type: str, inputs: Sequence[Value], **attributes: float
) -> Value:
    """An operator of the default domain, on other values."""
    scope = Scope(node.scope.model, node.scope.build)
    scope.values.update((str(index), x) for index, x in enumerate(inputs))
    proto = helper.make_node(op_type, list(scope.values), ["y"], **attributes)  # type: ignore[arg-type]
    return _as_plain(scope.build, OnnxNode(proto, scope), op_type)
