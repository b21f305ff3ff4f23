"""Plots as SVG. The browser sets their text, so it has every font and the page's colours."""

import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from mslite._display import shortened
from mslite.ir.types import Array
from mslite.replay.report.subject import Variant

# They read well on a light page and on a dark one.
BLUE, ORANGE, GREY = "#3b82f6", "#e8710a", "#888888"
MOST_NAMED = 24
_MOST_COLUMNS, _NAME_LENGTH = 250, 22
# float32 tells nothing below the first, and the second is beyond any use.
_LEAST_ERROR, _MOST_ERROR = 1e-9, 1e3
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "mslite",
    "text.parse_math": False,
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GREY,
    "grid.alpha": 0.25,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}


def error_plot(names: Sequence[str], errors: Sequence[float | None]) -> Markup:
    heights = np.array(errors, float).clip(_LEAST_ERROR, _MOST_ERROR)
    return _layer_plot(names, heights, "relative error", ORANGE, _LEAST_ERROR)


def time_plot(names: Sequence[str], seconds: Sequence[float]) -> Markup:
    unit, scale = ("ms", 1e3) if max(seconds) >= 1e-3 else ("µs", 1e6)
    return _layer_plot(names, scale * np.array(seconds), unit, BLUE, 0)


def trade_off_plot(
    variants: Sequence[Variant], amounts: Sequence[float], text: Callable[[Any], str]
) -> Markup:
    """The first is the float model and the last the result. Points can coincide, so a legend."""
    with _axes(4.8, 2.8) as axes:
        for x, amount, marker in zip(variants, amounts, itertools.cycle("os^vDP<>"), strict=False):
            colour = BLUE if x is variants[0] else ORANGE if x is variants[-1] else GREY
            axes.vlines(amount, x.low, x.high, color=colour, linewidth=1)
            axes.plot(amount, x.score, marker, color=colour, label=x.name)
        axes.set(xlim=(0, 1.1 * max(amounts)), ylabel="points")
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: text(x) if x else "0"))
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        return _svg(axes)


def line_plot(lines: Sequence[Array]) -> Markup:
    """One flattened array, or a golden one and a found one. Long ones keep their extremes."""
    with _axes(2.6, 1.5) as axes:
        for line, colour, width in zip(lines, (BLUE, ORANGE), (2, 1), strict=False):
            flat = line.ravel()
            places = np.arange(flat.size)
            if flat.size > _MOST_COLUMNS:
                starts = _starts(flat.size, _MOST_COLUMNS // 2)
                ends = [extreme.reduceat(flat, starts) for extreme in (np.fmin, np.fmax)]
                places, flat = starts.repeat(2), np.stack(ends, 1).ravel()
            marker = "." if flat.size <= 32 else ""
            finite = np.where(np.isfinite(flat), flat, np.nan).astype(float).clip(-1e300, 1e300)
            axes.plot(places, finite, color=colour, linewidth=width, marker=marker)
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(3))
        return _svg(axes)


def curve_plot(curves: Mapping[str, Mapping[int, float]], step: str, unit: str) -> Markup:
    """Named curves over whole steps."""
    with _axes(4.8, 2.6) as axes:
        for (name, points), colour in zip(curves.items(), (BLUE, ORANGE, GREY), strict=False):
            marker = "." if len(points) <= 32 else ""
            axes.plot(list(points), list(points.values()), color=colour, marker=marker, label=name)
        axes.set(xlabel=step, ylabel=unit)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
        return _svg(axes)


def _layer_plot(
    names: Sequence[str], heights: Array, unit: str, colour: str, base: float
) -> Markup:
    """Named bars for a few layers, and a skyline for many. A `base` makes it logarithmic."""
    count, is_named = len(names), len(names) <= MOST_NAMED
    top = max(np.nanmax(heights, initial=0) * (3 if base else 1.05), base * 1e4) or 1
    heights = np.nan_to_num(heights, nan=base)
    values: Axis
    layers: Axis
    with _axes(4.8, 0.7 + 0.22 * count if is_named else 2.6) as axes:
        if is_named:
            labels = [shortened(name, _NAME_LENGTH) for name in names]
            axes.barh(range(count), heights - base, 0.65, left=base, color=colour)
            axes.set_yticks(range(count), labels)
            axes.set(xscale="log" if base else "linear", xlim=(base, top), xlabel=unit)
            axes.set_ylim(count - 0.5, -0.5)
            values, layers = axes.xaxis, axes.yaxis
        else:
            starts = _starts(count, _MOST_COLUMNS)
            peaks, edges = np.maximum.reduceat(heights, starts), np.append(starts, count) + 0.5
            axes.stairs(peaks, edges, baseline=base, fill=True, color=colour)
            axes.set(yscale="log" if base else "linear", ylim=(base, top), ylabel=unit)
            axes.set(xlim=(0.5, count + 0.5), xlabel="layer")
            values, layers = axes.yaxis, axes.xaxis
        layers.grid(False)
        if base:
            values.set_major_locator(LogLocator(numticks=6))
            values.set_minor_locator(NullLocator())
            values.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}".replace("e-0", "e-")))
        return _svg(axes)


def _starts(count: int, most: int) -> Array:
    return np.unique(np.linspace(0, count, most, endpoint=False).astype(int))


@contextmanager
def _axes(width_inches: float, height_inches: float) -> Iterator[Axes]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # matplotlib's font only measures the text.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently|constrained_layout")
        yield Figure((width_inches, height_inches), layout="constrained").add_subplot()


def _svg(axes: Axes) -> Markup:
    """matplotlib has escaped the text. Its groups' ids would repeat on a page of several plots."""
    text, figure = io.StringIO(), axes.figure
    assert isinstance(figure, Figure)
    unstated = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", transparent=True, metadata=unstated)
    return Markup(re.sub(r'<g id="\w[\w.]*"', "<g", "<svg" + text.getvalue().partition("<svg")[2]))
