"""Finds the kernels that a GPU would need, without one."""

import numpy as np

from mslite._dtypes import DType
from mslite.lite.devices import Backend, Request
from mslite.lite.gpu import lowering
from mslite.lite.gpu.recording import Target
from mslite.lite.gpu.source import Kernel
from mslite.lite.gpu.tensors import Block, Tensor


def _weights(*arrays, layout=None):
    array = layout(*arrays) if layout else arrays[0]
    return Tensor(Block(array.nbytes, "on the device"), array.shape, DType.of(array.dtype))


class OfflineBackend(Backend):
    """It adds each graph's kernels to a set, and answers with zeros."""

    def __init__(self, hardware, in_float16, kernels):
        super().__init__(Request())
        self._target, self._kernels = Target(hardware, in_float16, _weights), kernels

    def declines(self, node):
        return lowering.declines(node, self._target.hardware)

    def compile(self, graph):
        launches = lowering.lower(graph, self._target).launches
        self._kernels.update(x.work for x in launches if isinstance(x.work, Kernel))
        values = [port.value for port in graph.outputs]
        return lambda inputs: [np.zeros(y.shape, y.dtype.numpy) for y in values]
