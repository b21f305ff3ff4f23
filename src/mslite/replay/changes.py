"""Differences in labels, thresholds and preprocessing between the recorded model and this one."""

import json
from collections.abc import Sequence
from typing import Any

from mslite.ir.file.attachments import decode_labels
from mslite.replay.sets import Head
from mslite.samples.runner import Runner, read_processing

_MEANINGS = {
    "color": "colour order (RGB against BGR)",
    "source": "pixel format (such as RGB against BGR)",
    "range": "range (such as 0..1 against 0..255)",
    "mean": "mean and deviation",
    "std": "mean and deviation",
    "layout": "layout",
    "interpolation": "resize method",
    "antialias": "resize method",
    "resize": "resize and crop",
    "letterbox": "resize and crop",
    "fill": "resize and crop",
    "crop": "resize and crop",
    "resize_rounding": "rounding in the resize and crop",
    "crop_rounding": "rounding in the resize and crop",
    "label_offset": "label offset",
}


def meaning_of(key: str) -> str:
    return _MEANINGS.get(key, key.replace("_", " "))


def setting_text(key: str, value: Any) -> str:
    """As a line of TOML."""
    if value is None:
        return f"no {key}"
    if isinstance(value, dict):
        pairs = (setting_text(json.dumps(name, ensure_ascii=False), x) for name, x in value.items())
        return f"{key} = {{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        value = [int(x) if x == int(x) else x for x in value]
    return f"{key} = {json.dumps(value, ensure_ascii=False)}"


def find_changes(head: Head, runner: Runner) -> list[str]:
    changes = []
    if head.labels is not None:
        recorded = decode_labels(head.labels)
        changes += [_label_change(recorded, runner.labels)] * (recorded != runner.labels)
    sections = read_processing(head.processing or b"")
    # A set from a bare network says nothing of the processing that is baked in later.
    for name in sorted(runner.processing.keys() - sections.keys()) if sections else ():
        given = (setting_text(key, x) for key, x in runner.processing[name].items() if x)
        changes.append(
            f"The model has [{name}] processing, which the set was recorded without: "
            f"{', '.join(given)}."
        )
    for name, old in sections.items():
        if (new := runner.processing.get(name)) is None:
            changes.append(f"The set was recorded with [{name}] processing, which the model lacks.")
            continue
        # Settings that only one of two releases knows are no change.
        changes += [
            f"The {meaning_of(key)} changed: the model has {setting_text(key, new[key])}. "
            f"The set was recorded with {setting_text(key, old[key])} under [{name}]."
            for key in old
            if key in new and old[key] != new[key]
        ]
    return changes


def _label_change(old: Sequence[str], new: Sequence[str]) -> str:
    if not new:
        return "The set was recorded with labels, which the model lacks. Convert it with --labels."
    pairs = list(zip(old, new, strict=False))
    for offset in 1, -1, 2, -2:
        moved = list(zip(old[max(-offset, 0) :], new[max(offset, 0) :], strict=False))
        if len(moved) > 1 and all(a == b for a, b in moved):
            return (
                f"The labels changed by a label offset of {offset:+}: '{moved[0][0]}' is class "
                f"{max(offset, 0)} in the model, and was class {max(-offset, 0)}. "
                "Convert with the list that the set was recorded with."
            )
    differing = [(number, a, b) for number, (a, b) in enumerate(pairs) if a != b]
    if not differing:
        return f"The labels changed: the model has {len(new)}, and the set {len(old)}."
    number, was, now = differing[0]
    return f"{len(differing)} of the labels changed. Class {number} is '{now}', and was '{was}'."
