"""The schemes that `--quant` names."""

from mslite.lossy.job import Step

SCHEMES: dict[str, Step] = {}
