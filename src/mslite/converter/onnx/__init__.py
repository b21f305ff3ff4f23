"""The ONNX importer. Importing a module registers its operators."""

from mslite.converter.onnx import (
    algebra,
    arithmetic,
    control,
    grids,
    indexing,
    layers,
    loops,
    microsoft,
    microsoft_attention,
    microsoft_blocks,
    movement,
    ngrams,
    normalization,
    packed,
    padding,
    pooling,
    quantized,
    quantized_products,
    random,
    recurrent,
    reduction,
    regions,
    resize,
    sampling,
    scatter,
    sequences,
    signal,
    sorting,
    spatial,
)
from mslite.converter.onnx.importer import import_onnx

__all__ = ["import_onnx"]
