"""AffineGrid. ONNX's own body for it squeezes without axes, which loses a batch of one."""

from mslite.converter.lowering.axes import element, reshape_to
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


@importer("AffineGrid")
def affine_grid(build: Builder, node: OnnxNode) -> Value:
    theta, sizes, aligned = node[0], node[1], node.attribute("align_corners", 0)
    rank = 2 if sizes.shape == (4,) else 3
    if theta.shape[1:] != (rank, rank + 1) or sizes.shape != (rank + 2,):
        raise NodeError("it takes [n, 2, 3] matrices with 4 sizes, or [n, 3, 4] with 5")
    matrices = build.reshape(theta, (theta.shape[0], *[1] * rank, rank, rank + 1))

    def column(index: int) -> Value:
        return build(ops.Gather(axis=rank + 2), matrices, build.constant(index, sizes.dtype))

    grid = column(rank)
    for axis in range(rank):  # A point lists its coordinates from the last axis to the first.
        size = element(build, sizes, axis + 2)
        shape = [size, build.sizes([1] * (rank - axis))]
        places = build.cast(reshape_to(build, build(ops.Iota(), size), shape), theta.dtype)
        count = build.cast(size, theta.dtype)
        if aligned:
            steps = build(ops.Max(), build(ops.Sub(), count, 1), 1)
            fraction = build(ops.Div(), places, steps)
        else:
            fraction = build(ops.Div(), build(ops.Add(), places, 0.5), count)
        coordinates = build(ops.Sub(), build(ops.Mul(), fraction, 2), 1)
        grid = build(ops.Add(), grid, build(ops.Mul(), coordinates, column(rank - 1 - axis)))
    return grid
