"""A sample with its golden answer, and its form in a file."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir.file.records import Field, Part, text_field
from mslite.replay.tags import TYPICAL
from mslite.samples.sample import Arrays, Picture, Raw, Sample, Sound, find_label


@dataclass(frozen=True)
class Case:
    """The answer is `outputs`, or a `decision`: a class's number or label. A new case has neither.

    `prepared` is what the model was given, where a device could not make that of the raw input.
    """

    sample: Sample
    outputs: Arrays = field(default_factory=dict)
    decision: int | str | None = None
    prepared: Arrays = field(default_factory=dict)
    tag: str = TYPICAL


def class_of(label: str, labels: tuple[str, ...]) -> int:
    """A golden label that the model lacks gets a number that it never decides."""
    number = find_label(label, labels)
    return len(labels) if number is None else number


def case_fields(case: Case) -> list[Field]:
    sample, inputs = case.sample, case.prepared
    notes: dict[str, Any] = {"name": sample.name, "label": sample.label, "decision": case.decision}
    notes["label name"] = sample.label_name or None
    if isinstance(sample.raw, Picture):
        notes["image"] = sample.raw.pixels
    elif isinstance(sample.raw, Sound):
        notes["audio"], notes["rate"] = sample.raw
    elif isinstance(sample.raw, str):
        notes["text"] = sample.raw
    else:
        inputs = inputs or sample.raw
    fields = [
        text_field(name, x) if isinstance(x, str) else Field(Part.NOTE, name, np.asarray(x))
        for name, x in notes.items()
        if x is not None
    ]
    for part, arrays in (Part.INPUT, inputs), (Part.OUTPUT, case.outputs):
        for name, array in arrays.items():
            if array.dtype not in [known.numpy for known in DType]:
                raise Error(f"sample '{sample.name}': '{name}' is {array.dtype}, not plain numbers")
            fields.append(Field(part, name, array))
    return fields


def case_of(fields: list[Field], tag: str) -> Case:
    notes, inputs, outputs = (
        {x.name: x.data for x in fields if x.part == part}
        for part in (Part.NOTE, Part.INPUT, Part.OUTPUT)
    )

    def note(name: str) -> Any:
        found = notes.get(name)
        if found is None:
            return None
        return found.tobytes().decode(errors="replace") if found.ndim else int(found)

    raw: Raw = inputs
    if "image" in notes:
        raw = Picture(notes["image"])
    elif "audio" in notes:
        raw = Sound(notes["audio"], int(notes["rate"]))
    elif "text" in notes:
        raw = note("text")
    sample = Sample(str(note("name")), raw, note("label"), note("label name") or "")
    return Case(sample, outputs, note("decision"), {} if raw is inputs else inputs, tag)
