"""The schemes that `--quant` names."""

from functools import partial

from mslite.lossy.job import Step
from mslite.quant import integers, search
from mslite.quant.weights.schemes import narrow_weights

SCHEMES: dict[str, Step] = {
    "int8": integers.int8,
    "dynamic": integers.dynamic,
    "w8": partial(narrow_weights, 8),
    "w4": partial(narrow_weights, 4),
    "fp16": partial(narrow_weights, 16),
    "auto": search.auto,
}
