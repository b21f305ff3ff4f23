"""Attention, in one launch."""

from mslite.ir import operators as ops
from mslite.ir.graph import Node
from mslite.lite.gpu.lowering.rules import FLOAT32, lowers
from mslite.lite.gpu.lowering.strides import broadcast, walk
from mslite.lite.gpu.recording import Recording
from mslite.lite.gpu.source import Terms, file
from mslite.lite.gpu.tensors import Tensor


def _heads_first(x: Tensor, head_axis: int) -> tuple[list[int], list[int]]:
    """The sizes and steps of [batch, heads, tokens, features]."""
    order, steps = (0, head_axis, 3 - head_axis, 3), broadcast(x.shape, 4)
    return [x.shape[axis] for axis in order], [steps[axis] for axis in order]


def _local_bytes(lanes: int, queries: int) -> int:
    lines = queries + 4 * lanes + max(4 * lanes, queries)
    return 4 * (lines * (4 * lanes + 4) + queries * lanes)


def _shares(recording: Recording, features: int, rows: int) -> tuple[int, int, int]:
    """The threads that share queries, the group's size, and how many queries they share."""
    hardware, lanes = recording.hardware, 16 if features > 32 else 8
    while lanes > 4 and (
        _local_bytes(lanes, 16) > hardware.local_bytes or 16 * lanes > recording.threads
    ):
        lanes //= 2
    threads = min(16 * lanes, recording.threads)
    # Two queries for a thread halve its reads, but leave fewer groups to fill the device with.
    is_full = rows >= 32 * hardware.units and _local_bytes(lanes, 32) <= hardware.local_bytes
    return lanes, threads, 2 if is_full else 1


@lowers(ops.Attention, dtypes=FLOAT32)
def _attention(recording: Recording, node: Node, op: ops.Attention) -> Tensor:
    tensors = [*map(recording.__getitem__, node.operands[:3]), recording.like(node.outputs[0])]
    shapes, steps = zip(*map(_heads_first, tensors, op.head_axes), strict=True)
    (batch, heads, queries, value_features), (*_, keys, features) = shapes[3], shapes[1]
    mask = recording.optional(node, 3)
    if mask and mask.shape[3] not in (1, keys):
        raise recording.error("the shapes do not broadcast")
    mask_steps = broadcast(mask.shape if mask else (), 4)
    code, terms = walk((batch, heads), *(listed[:2] for listed in (*steps, mask_steps)))
    for name, x, listed in zip("qkvy", tensors, steps, strict=True):
        terms |= {name: x, f"{name.upper()}_STEP": listed[2]}
    lanes, threads, own = _shares(recording, value_features, batch * heads * queries)
    blocks, slices = -(-queries * lanes // (threads * own)), -(-value_features // (4 * lanes))
    sizes: Terms = {"QUERY_COUNT": queries, "KEY_COUNT": keys, "FEATURES": features}
    sizes |= {"VALUE_FEATURES": value_features, "QUERY_BLOCKS": blocks, "SLICES": slices}
    terms |= sizes | {"mask": mask, "MASK_STEP": mask_steps[2], "MASK_KEY_STEP": mask_steps[3]}
    terms |= {"LANES": str(lanes), "OWN": str(own), "ALIGNED": not (features | value_features) % 4}
    terms |= {"SCALE": float(op.scale), "CLEARS_NAN": int(op.clears_nan)}
    flops = 2 * batch * heads * queries * keys * (features + value_features)
    groups = batch * heads * blocks * slices
    recording.launch("attention", [code, file("attention")], groups, threads, terms, flops)
    return tensors[3]
