"""The schemes that `--quant` names."""

from mslite.lossy.job import Step
from mslite.quant import integers, search

SCHEMES: dict[str, Step] = {
    "int8": integers.int8,
    "dynamic": integers.dynamic,
    "auto": search.auto,
}
