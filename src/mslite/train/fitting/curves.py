"""Writes a run's curves for TensorBoard, and its lineage beside them."""

import json
import textwrap
import time
from pathlib import Path
from typing import Any

from mslite._files import replacing
from mslite.train.fitting.callbacks import Callback, Run


class Curves(Callback):
    def __init__(self, folder: Path, lineage: dict[str, Any], first_step: int) -> None:
        from tensorboardX import SummaryWriter  # Slow to import, and few runs need it.

        text = json.dumps(lineage, indent=2)
        with replacing(folder / "lineage.json") as file:
            file.write(f"{text}\n".encode())
        self._writer = SummaryWriter(
            str(folder.absolute()),  # The writer would take a prefix such as "s3:" for a service.
            purge_step=first_step,  # Hides what an interrupted run logged after its checkpoint.
            flush_secs=5,
            filename_suffix=f".{time.time_ns()}",  # Orders two runs that start in one second.
        )
        self._writer.add_text("lineage", textwrap.indent(text, "    "), first_step)

    def on_step_end(self, run: Run) -> None:
        self._add("step", run.metrics, run.step)

    def on_epoch_end(self, run: Run) -> None:
        assert run.model.optimizer
        rate = {"learning_rate": run.model.optimizer.learning_rate}
        self._add("epoch", run.metrics | rate, run.step)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _add(self, group: str, metrics: dict[str, float], step: int) -> None:
        for name, value in metrics.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)
