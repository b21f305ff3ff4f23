"""TFLite's operators on floats and plain integers, one at a time, against LiteRT."""

import itertools

import numpy as np
import pytest
from support.models import normal
from support.tflite import Tensor, assert_matches_litert, given, options, single


def x(*shape, seed=0):
    return given(normal(*shape, seed=seed) * 3)


def ints(*values):
    return given(np.int32(values))


def flags(*shape, seed=0):
    return given(normal(*shape, seed=seed) > 0)


def case(name, *operands, out="float32", table=None, **values):
    """`out` names the outputs' types, and `table` the kind of the options that follow it."""
    results = [Tensor(dtype) for dtype in out.split()]
    graph = single(name, *operands, table=table and options(table, **values), out=results)
    return pytest.param(graph, id=name)


def window(padding, stride, **others):
    return {"padding": padding, "strideH": stride, "strideW": 2} | others


def strided(starts, stops, steps, **masks):
    return case("STRIDED_SLICE", x(4, 5, 6), starts, stops, steps, table="StridedSlice", **masks)


POSITIVE, IMAGE, DIVIDENDS = given(abs(normal(3, 5)) + 0.1), x(2, 7, 6, 4), ints(7, -7, 7, -7, 6)
UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1"
UNARY += " ROUND SIGN SIN SQUARE TANH ZEROS_LIKE LOG_SOFTMAX"
BINARY = "ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE"
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
REDUCTIONS = "SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN"
WINDOWS = [window(padding, stride) for padding in (0, 1) for stride in (1, 3)]
CORNERS = [{}, {"alignCorners": True}, {"halfPixelCenters": True}]
RESIZES = {"RESIZE_BILINEAR": "ResizeBilinear", "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighbor"}

ELEMENTWISE = [
    *(case(name, x(3, 5)) for name in UNARY.split()),
    *(case(name, POSITIVE) for name in ("LOG", "SQRT", "RSQRT")),
    *(case(name, x(2, 3, 5), x(3, 1)) for name in BINARY.split()),
    *(case(name, ints(1, 2, 3), [2], out="bool") for name in COMPARISONS.split()),
    *(
        case(name, DIVIDENDS, [2, 2, -2, -2, -3], out="int32")
        for name in ("DIV", "FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR")
    ),
    *(case(name, flags(9), flags(9, seed=1), out="bool") for name in ("LOGICAL_AND", "LOGICAL_OR")),
    *(case("ADD", x(20), x(1), table="Add", fusedActivationFunction=code) for code in (1, 2, 3)),
    *(case("GELU", x(9), table="Gelu", approximate=flag) for flag in (False, True)),
    case("RIGHT_SHIFT", DIVIDENDS, [1, 1, 0, 31, 2], out="int32"),
    case("LOGICAL_NOT", flags(9), out="bool"),
    case("POW", POSITIVE, x(5)),
    case("LEAKY_RELU", x(9), table="LeakyRelu", alpha=1.5),
    case("ADD_N", x(4), x(4, seed=1), x(4, seed=2)),
    case("SELECT", flags(3), x(3, 3), x(3, 3, seed=1)),
    case("SELECT_V2", flags(3), x(3, 3), x(3, 1)),
    case("CAST", x(9), out="int32"),
]
LAYERS = [
    *(case("CONV_2D", IMAGE, normal(5, 3, 2, 4), normal(5), table="Conv2D", **w) for w in WINDOWS),
    case(
        "CONV_2D",
        *(IMAGE, normal(6, 2, 2, 2), normal(6)),
        table="Conv2D",
        **window(0, 1, dilationHFactor=2, fusedActivationFunction=3),
    ),
    case(
        "DEPTHWISE_CONV_2D",
        *(IMAGE, normal(1, 3, 2, 8), normal(8)),
        table="DepthwiseConv2D",
        **window(0, 1, depthMultiplier=2, dilationWFactor=2),
    ),
    case(
        "CONV_3D",
        *(x(1, 4, 5, 6, 2), normal(2, 3, 2, 2, 3), normal(3)),
        table="Conv3D",
        **window(0, 1, strideD=3),
    ),
    case(
        "CONV_3D_TRANSPOSE",
        *([1, 6, 3, 8, 3], normal(2, 3, 3, 3, 2), x(1, 2, 3, 4, 2), normal(3)),
        table="Conv3D",
        **window(0, 1, strideD=3),
    ),
    *(
        case(
            "TRANSPOSE_CONV",
            *(shape, normal(5, 4, 3, 2), x(1, 3, 3, 2), normal(5)),
            table="TransposeConv",
            **window(padding, 2),
        )
        for padding, shape in [(0, [1, 6, 5, 5]), (1, [1, 9, 7, 5]), (0, ints(1, 5, 6, 5))]
    ),
    *(
        case(name, IMAGE, table="Pool2D", filterHeight=cells, filterWidth=6, **w)
        for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
        for cells, w in zip((7, 7, 2, 2), WINDOWS[::-1], strict=True)
    ),
    *(
        case("FULLY_CONNECTED", x(2, 3, 4), normal(5, 4), None, table="FullyConnected", **keep)
        for keep in ({}, {"keepNumDims": True})
    ),
    *(
        case("BATCH_MATMUL", x(2, 1, 4, 4), x(3, 4, 4), table="BatchMatMul", adjX=a, adjY=b)
        for a, b in itertools.product((False, True), repeat=2)
    ),
    *(
        case(name, IMAGE, size, table=table, **corners)
        for (name, table), corners in itertools.product(RESIZES.items(), CORNERS)
        for size in ([13, 4], ints(1, 12))
    ),
    case("SOFTMAX", x(3, 5), table="Softmax", beta=0.5),
    case("L2_NORMALIZATION", x(3, 5), table="L2Norm"),
    case(
        "LOCAL_RESPONSE_NORMALIZATION",
        IMAGE,
        table="LocalResponseNormalization",
        radius=1,
        bias=2.0,
        alpha=0.5,
        beta=0.75,
    ),
    *(case(name, x(2, 3, 2), [0, -1], table="Reducer") for name in REDUCTIONS.split()),
    case("MEAN", IMAGE, [1, 2], table="Reducer", keepDims=True),
    *(case(f"REDUCE_{k}", flags(9, 2), 1, table="Reducer", out="bool") for k in ("ANY", "ALL")),
    case("ARG_MAX", IMAGE, -2, table="ArgMax", outputType=2, out="int32"),
    case("ARG_MIN", IMAGE, 1, table="ArgMin", outputType=4, out="int64"),
    case("CUMSUM", x(3, 4), -1, table="Cumsum", exclusive=True, reverse=True),
]
MOVEMENT = [
    case("SHAPE", IMAGE, table="Shape", outType=2, out="int32"),
    case("RANK", IMAGE, out="int32"),
    case("RESHAPE", IMAGE, [-1, 8]),
    case("RESHAPE", IMAGE, table="Reshape", newShape=[14, -1]),
    case("SQUEEZE", x(1, 3, 1), table="Squeeze"),
    case("SQUEEZE", x(1, 3, 1), table="Squeeze", squeezeDims=[-1]),
    case("EXPAND_DIMS", x(2, 3), -1),
    case("TRANSPOSE", IMAGE, [3, 0, 2, 1]),
    case("BROADCAST_TO", x(3, 1), [2, 3, 4]),
    case("BROADCAST_ARGS", ints(3, 1), ints(2, 1, 4), out="int32"),
    case("FILL", [2, 3], x()),
    *(case("TILE", x(2, 3), counts) for counts in ([1, 3], [2, 2])),
    case("CONCATENATION", x(2, 3), x(2, 1), table="Concatenation", axis=-1),
    case("PACK", x(2, 3), x(2, 3, seed=1), table="Pack", valuesCount=2, axis=-1),
    case("UNPACK", x(3, 2), table="Unpack", num=2, axis=1, out="float32 " * 2),
    case("SPLIT", 2, IMAGE, table="Split", numSplits=3, out="float32 " * 3),
    case("SPLIT_V", IMAGE, [2, -1, 1], 1, table="SplitV", numSplits=3, out="float32 " * 3),
    case("SLICE", x(4, 5), [1, 2], [-1, 2]),
    case("SLICE", x(4, 5), ints(1, 2), ints(2, -1)),
    strided([1, -1, 0], [3, 0, 9], [1, -2, 4]),
    strided(ints(1, -1, 0), ints(3, 0, 9), [1, -2, 4]),
    strided([1, 1, 1], [2, 2, 2], [-1, 1, -2], beginMask=3, endMask=6),
    strided([-1, 1, 2], [0, 3, 3], [1, 1, 1], shrinkAxisMask=5),
    strided([0, 0, 2], [0, 0, 5], [1, 1, 1], newAxisMask=1, ellipsisMask=2),
    strided([1, 1, 2], [2, 3, 3], [1, 1, 1], offset=True),
    case("REVERSE_V2", IMAGE, [1]),
    case("PAD", x(2, 3), [[0, 1], [2, 3]]),
    case("PADV2", x(2, 3), [[1, 0], [0, 3]], np.float32(7)),
    *(case("MIRROR_PAD", x(3, 4), [[0, 2], [3, 1]], table="MirrorPad", mode=m) for m in (0, 1)),
    case("SPACE_TO_DEPTH", x(2, 4, 6, 3), table="SpaceToDepth", blockSize=2),
    case("DEPTH_TO_SPACE", x(2, 2, 3, 12), table="DepthToSpace", blockSize=2),
    case("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[1, 0], [1, 2]]),
    case("BATCH_TO_SPACE_ND", x(12, 2, 3, 2), [2, 3], [[1, 0], [1, 2]]),
]
INDEXING = [
    case("GATHER", IMAGE, given(np.int32([[5, 0], [1, 1]])), table="Gather", axis=-2),
    case("GATHER", IMAGE, [[5, 0, 2], [1, 1, 3]], table="Gather", axis=2, batchDims=1),
    case("EMBEDDING_LOOKUP", ints(2, 0), normal(3, 4)),
    case("GATHER_ND", IMAGE, [[1, 6], [0, 2]]),
    case("SCATTER_ND", [[1], [3], [1]], x(3, 2), [4, 2]),
    case("SPARSE_TO_DENSE", [[0, 1], [2, 0]], [3, 2], x(2), np.float32(9), table="SparseToDense"),
    case("SEGMENT_SUM", x(4, 2), [0, 0, 1, 2]),
    *(case(f"UNSORTED_SEGMENT_{k}", x(4, 2), [2, -1, 0, 2], 4) for k in ("SUM", "PROD")),
    case("DYNAMIC_UPDATE_SLICE", x(3, 5, 2), x(1, 2, 2), ints(1, 9, 0)),
    case("REVERSE_SEQUENCE", x(2, 4, 3), [3, 1], table="ReverseSequence", seqDim=1),
    case("TOPK_V2", x(3, 6), 2, out="float32 int32"),
    case("ONE_HOT", ints(2, 0, 7), 3, np.float32(5), np.float32(1), table="OneHot", axis=-1),
    case("WHERE", flags(3, 4), out="int64"),
    case("RANGE", 9, given(np.int32(1)), -3, out="int32"),
    case("RANGE", np.float32(1), given(np.float32(3.1)), np.float32(0.5)),
    case("MATRIX_DIAG", x(2, 3)),
    *(case("MATRIX_SET_DIAG", x(*shape), x(2)) for shape in ((2, 3), (3, 2))),
]


@pytest.mark.parametrize("graph", ELEMENTWISE + LAYERS + MOVEMENT + INDEXING)
def test_an_operator_matches_litert(graph):
    assert_matches_litert(graph)
