"""How far a sample's outputs are from the golden ones. The C library follows the same rules."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mslite._dtypes import is_discrete
from mslite.errors import quoted
from mslite.ir.graph import Role
from mslite.ir.types import Array
from mslite.samples.decisions import Roles, named, score_rows, scores_name
from mslite.samples.sample import FIRST, Arrays

# A float16 result may round to the neighbouring number.
_FLOAT16_ROUNDING = 2e-3
# In a map of classes, a few pixels tie.
_TIED_SHARE = 1e-3


class Difference(NamedTuple):
    """The largest error, the output that has it, and why it is infinite if it is."""

    error: float = 0.0
    output: str = ""
    cause: str = ""
    changed: bool = False


def by_name(golden: Mapping[str, Array], found: Arrays) -> Arrays:
    """The golden outputs under the model's names."""
    return {next(iter(found)) if name == FIRST else name: y for name, y in golden.items()}


def compare(golden: Arrays, found: Arrays, roles: Roles, scales: Mapping[str, float]) -> Difference:
    usual = {
        name: scales.get(key, 0) for key, name in zip(golden, by_name(golden, found), strict=False)
    }
    golden = by_name(golden, found)
    if missing := [name for name in golden if name not in found]:
        cause = f"the model has no output {quoted(missing)}, only {quoted(found)}"
        return Difference(np.inf, missing[0], cause)
    scale = {name: max(magnitude(y), usual[name]) or 1 for name, y in golden.items()}
    rows = named(golden, roles, Role.DETECTIONS)
    differences = [_of_detections(rows, golden, found, scale)] if rows else []
    deciding = None if named(golden, roles, Role.RANKING) else scores_name(found, roles)
    for name, expected in golden.items():
        if name not in rows:
            role = roles.get(name, Role.BY_TYPE)
            differences.append(_of_output(name, expected, found[name], role, scale[name]))
            if name == deciding and not differences[-1].cause:
                best = (
                    score_rows(y.reshape(found[name].shape)).argmax(1)
                    for y in (expected, found[name])
                )
                differences.append(Difference(changed=not np.array_equal(*best)))
    worst = max(differences, key=lambda x: x.error, default=Difference())
    return worst._replace(changed=any(x.changed for x in differences))


def magnitude(y: Array) -> float:
    sizes = np.abs(y.astype(np.float64))
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def _of_output(name: str, golden: Array, found: Array, role: Role, scale: float) -> Difference:
    if golden.squeeze().shape != found.squeeze().shape:
        cause = f"output '{name}' has shape {list(found.shape)}, not {list(golden.shape)}"
        return Difference(np.inf, name, cause, changed=is_discrete(found))
    golden = golden.reshape(found.shape)
    if role == Role.RANKING:
        return Difference(changed=not np.array_equal(golden[..., :1], found[..., :1]))
    if is_discrete(found):
        return Difference(changed=int((golden != found).sum()) > _TIED_SHARE * found.size)
    error = float(_distance(golden, found).max(initial=0)) / scale
    if np.float16 in (golden.dtype, found.dtype):
        error = max(error - _FLOAT16_ROUNDING, 0)
    return Difference(error, name, f"output '{name}' is NaN or infinite" * (error == np.inf))


def _of_detections(
    names: list[str], golden: Arrays, found: Arrays, scale: Mapping[str, float]
) -> Difference:
    """Each row of the shorter table is compared with the nearest row of the other."""
    counts = [len(np.atleast_1d(outputs[names[0]])) for outputs in (golden, found)]
    if 0 in counts:
        return Difference(changed=counts[0] != counts[1])
    errors, differs = np.zeros(counts), np.zeros(counts, bool)
    for name in names:
        if golden[name].size * counts[1] != found[name].size * counts[0]:
            return Difference(np.inf, name, f"the rows of output '{name}' have another size")
        a, b = golden[name].reshape(counts[0], 1, -1), found[name].reshape(1, counts[1], -1)
        if is_discrete(found[name]):
            differs |= (a != b).any(2)
        else:
            errors = np.maximum(errors, _distance(a, b).max(2, initial=0) / scale[name])
    if counts[0] > counts[1]:
        errors, differs = errors.T, differs.T
    nearest = np.arange(len(errors)), (errors + differs).argmin(1)
    changed = counts[0] != counts[1] or bool(differs[nearest].any())
    return Difference(float(errors[nearest].max()), names[0], changed=changed)


def _distance(golden: Array, found: Array) -> Array:
    with np.errstate(invalid="ignore"):
        apart = np.abs(found.astype(np.float64) - golden)
    is_same = (found == golden) | (np.isnan(found) & np.isnan(golden))
    return np.where(is_same, 0, np.where(np.isnan(apart), np.inf, apart))
