"""What the C core and the kernels share. The builder writes the C header from these classes."""

from enum import IntEnum
from typing import Annotated

from mslite._dtypes import MAX_RANK
from mslite.lite.kernels.language.memory import Bytes, Ints, Pointer, Struct


class Fault(IntEnum):
    NONE = 0
    INVALID = 1
    BROADCAST = 2
    MISMATCH = 3
    CHANNELS = 4
    FEATURES = 5
    WINDOW = 6
    RESHAPE = 7
    INDEX = 8
    EMPTY = 9


FAULT_TEXTS = {
    Fault.NONE: "",
    Fault.INVALID: "an attribute or a size is not valid",
    Fault.BROADCAST: "the shapes do not broadcast",
    Fault.MISMATCH: "the shapes do not match",
    Fault.CHANNELS: "the input's channels do not match the weights",
    Fault.FEATURES: "the inner sizes of the matrices differ",
    Fault.WINDOW: "the input is smaller than the window",
    Fault.RESHAPE: "the elements do not fill the new shape",
    Fault.INDEX: "an index is out of range",
    Fault.EMPTY: "the axis is empty",
}


class Tensor(Struct):
    """Dense and row-major. Its type and rank are fixed at load; `size` counts its elements."""

    data: Bytes
    dtype: int
    element_bytes: int
    rank: int
    size: int
    shape: Annotated[Ints, MAX_RANK]


class Tensors(Pointer[Tensor]): ...


class Node(Struct):
    """An omitted input is null. `plan` sets the fields from `tasks` to `flops`, which start at 0.

    `scratch_bytes` is for each thread. Bit `i` of `overwrites` lets the output take the place of
    input `i`. With `last_stage`, all tasks run once for each `stage` from 0 up to it, and pass
    their results on in the `shared_bytes` at `shared`. A `run` that meets bad data sets `fault`.
    """

    attributes: Bytes
    inputs: Tensors
    input_count: int
    outputs: Tensors
    state: Bytes
    packed: Bytes
    threads: int
    tasks: int
    scratch_bytes: int
    shared_bytes: int
    last_stage: int
    overwrites: int
    flops: float
    shared: Bytes
    stage: int
    fault: int
