"""Sets the score of a model's variants against their latency and size."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from mslite._display import size_text, time_text
from mslite.lite import Interpreter
from mslite.lite._arrays import Arrays
from mslite.replay.report import costs, plots
from mslite.replay.report.parts import Chart, Table
from mslite.replay.report.subject import Variant


def trade_off_charts(variants: Sequence[Variant], threads: int, inputs: Arrays) -> list[Chart]:
    with ExitStack() as stack:
        interpreters = [stack.enter_context(Interpreter(x.model, threads)) for x in variants]
        seconds = [cost.seconds for cost in costs.measure(interpreters, inputs)]
    sizes, metric = [len(x.model._content) for x in variants], variants[0].metric
    metric = metric[:1].upper() + metric[1:]
    note = "A bar is the 95% interval of the drop from float32."
    note *= any(x.low < x.high for x in variants)
    charts = []
    axes: list[tuple[str, Sequence[float], Callable[[Any], str]]]
    axes = [("latency", seconds, time_text), ("size", sizes, size_text)]
    for what, amounts, text in axes:
        rows = [[x.name, f"{x.score:.2f}", text(n)] for x, n in zip(variants, amounts, strict=True)]
        table = Table("Figures", ["Model", f"{metric}>", f"{what.capitalize()}>"], rows, note)
        plot = plots.trade_off_plot(variants, amounts, text)
        charts.append(Chart(f"{metric} against {what}", plot, table, True))
    return charts
