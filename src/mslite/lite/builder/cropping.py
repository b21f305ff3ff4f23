"""Finds the kernels that some models need."""

import ctypes
import itertools
import warnings
from collections.abc import Iterable

from mslite.lite import _native
from mslite.lite._model import Model
from mslite.lite.builder.library import TRAINING

FLOAT16_TWINS = {x: f"{x}_float16" for x in ("conv_indirect", "conv_winograd", "matmul_packed")}


def kernels_for(models: Iterable[Model], float16: bool) -> frozenset[str]:
    """What a kernel accepts can depend on the width of vectors, so the narrowest set counts too."""
    library, names = _native.library(), set()
    for given in models:
        if library.msl_attachment(given._handle, b"training", ctypes.c_size_t()):
            names.add(TRAINING)
        for model in given, Model._adopt(given._content, is_baseline=True):
            found = (library.msl_kernel_at(model._handle, index) for index in itertools.count())
            names |= set(map(_native.text, itertools.takewhile(bool, found)))
    if float16:
        names |= (twins := {twin for name, twin in FLOAT16_TWINS.items() if name in names})
        if not twins:
            message = "no layer here can multiply in float16, so the library will refuse to"
            warnings.warn(message, stacklevel=1)
    return frozenset(names)
