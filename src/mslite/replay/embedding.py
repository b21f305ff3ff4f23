"""A replay set as a model carries it, with all that a device cannot work out for itself."""

import io
from dataclasses import replace

from mslite.replay.cases import class_of
from mslite.replay.sets import ReplaySet
from mslite.samples.runner import Runner
from mslite.samples.sample import Picture, Sound


def for_device(recorded: ReplaySet, runner: Runner) -> bytes:
    made, content = ReplaySet._of(), io.BytesIO()
    made._head = replace(recorded._head, tags=[])
    is_frame = runner.processing.get("image", {}).get("source", "").startswith("nv21")
    for case in recorded._cases():
        raw, decision = case.sample.raw, case.decision
        is_beyond_c = isinstance(raw, Sound | str) or (isinstance(raw, Picture) and is_frame)
        if isinstance(decision, str):
            decision = class_of(decision, runner.labels)
        made._put(
            replace(case, decision=decision, prepared=runner.feed(raw) if is_beyond_c else {})
        )
    made._write(content)
    return content.getvalue()
