"""Finds the kernels that some models need."""

import ctypes
import itertools
from collections.abc import Iterable

from mslite.lite import _native
from mslite.lite._model import Model
from mslite.lite.builder.library import TRAINING


def kernels_for(models: Iterable[Model]) -> frozenset[str]:
    """What a kernel accepts can depend on the width of vectors, so the narrowest set counts too."""
    library, names = _native.library(), set()
    for given in models:
        if library.msl_attachment(given._handle, b"training", ctypes.c_size_t()):
            names.add(TRAINING)
        for model in given, Model._adopt(given._content, is_baseline=True):
            found = (library.msl_kernel_at(model._handle, index) for index in itertools.count())
            names |= set(map(_native.text, itertools.takewhile(bool, found)))
    return frozenset(names)
