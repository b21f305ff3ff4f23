"""Measures a model, and words what the page shows of it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from mslite._display import error_text, share_text, size_text, time_text
from mslite.errors import Error
from mslite.ir.file.read import read_model
from mslite.ir.graph import Graph
from mslite.lite import Interpreter, Layer
from mslite.lite._arrays import Arrays
from mslite.lite._trial import made_up_inputs
from mslite.replay.checking import Result
from mslite.replay.layers import named_graph
from mslite.replay.report import costs, plots
from mslite.replay.report.layer_errors import LayerError, layer_errors
from mslite.replay.report.parts import Chart, Table, Tile
from mslite.replay.report.subject import Subject
from mslite.replay.report.trade_offs import trade_off_charts
from mslite.samples.runner import Runner

_TOP_LAYERS = 8
_GROUP_HEADERS = "Samples>", "Largest error>", "Changed>", "Golden accuracy>", "Accuracy>"


@dataclass
class Measured:
    """`gaps` says what could not be measured, and why."""

    input_name: str = "made-up inputs"
    tiles: list[Tile] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A report is needed most when the model is broken."""
        try:
            yield
        except (Error, MemoryError) as error:
            cause = str(error).partition("\n")[0] or "out of memory"
            self.gaps.append(f"{what} could not be measured: {cause}.")


def measure(subject: Subject) -> Measured:
    runner, result, measured = subject.runner, subject.result, Measured()
    content = runner.interpreter.model._content
    graphs, manifest = read_model(content)
    size = costs.source_bytes(subject.source, manifest.get("source", {}).get("format", ""))
    measured.tiles.append(_tile("File size", size, len(content), size_text, "smaller", "larger"))
    if isinstance(lossy := manifest.get("lossy"), dict):
        measured.tables += _fact_tables(lossy)
    original = named_graph(subject.originals, runner) if subject.originals else None
    with measured.attempt("Time and error"):
        if result is None and subject.trail.sample:
            name, inputs = subject.trail.sample
            measured.input_name = f"the sample '{name}'"
        elif result is None:
            inputs = made_up_inputs(runner.interpreter, {}, runner.interpreter.run)
        else:
            sample = result._set._case((result._failing() or result._worst())[0]).sample
            inputs, measured.input_name = runner.feed(sample.raw), f"the sample '{sample.name}'"
        measured.tiles += _cost_tiles(runner, original, inputs, measured)
        if variants := subject.trail.variants:
            measured.charts += trade_off_charts(variants, runner.interpreter.threads, inputs)
        with measured.attempt("The error per layer"):
            if original:
                is_equalized = isinstance(lossy, dict) and "calibration" in lossy
                layers = layer_errors(named_graph(graphs, runner), original, inputs, is_equalized)
                measured.charts += _error_chart(layers)
        measured.charts += _time_chart(runner, inputs)
    return measured


def group_tables(result: Result) -> list[Table]:
    def cells(x: dict[str, Any]) -> list[object]:
        shares = map(share_text, (x["golden_accuracy"], x["accuracy"]))
        error = float("inf") if x["max_error"] is None else x["max_error"]
        return [x["samples"], error_text(error), x["changed"], *shares]

    facts = result.to_dict()
    tags = [
        [tag, *cells(x), f"{x['tolerance']['error']:g}", f"{100 * x['tolerance']['changed']:g}%"]
        for tag, x in facts["tags"].items()
    ]
    headers = "Tag", *_GROUP_HEADERS, "Error allowed>", "Changes allowed>"
    classes = sorted(facts["classes"], key=lambda x: -x["changed"])
    return [
        Table("By tag", headers, [*tags, ["all", *cells(facts), "", ""]]),
        Table("By class", ["Class", *_GROUP_HEADERS], [[x["label"], *cells(x)] for x in classes]),
    ]


def _fact_tables(lossy: dict[str, Any]) -> list[Table]:
    """Whatever the lossy steps have put into the manifest, so a new step needs nothing here."""
    rows, lists = [], []
    for name, items in _facts(lossy):
        if items and all(isinstance(x, dict) for x in items):
            keys = sorted(items[0], key=lambda key: not isinstance(items[0][key], str))
            headers = [key.replace("_", " ").capitalize() for key in keys]
            cells = [[_fact_text(x.get(key, "")) for key in keys] for x in items]
            lists.append(Table(name.capitalize(), headers, cells))
        else:
            rows.append([name, ", ".join(map(_fact_text, items)) or "none"])
    return [Table("What was made smaller, and at what cost", ["", ""], rows), *lists]


def _facts(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in table.items():
        name = prefix + key.replace("_", " ")
        if isinstance(value, dict):
            yield from _facts(value, f"{name}: ")
        elif value is not None:
            yield name, value if isinstance(value, list) else [value]


def _fact_text(fact: object) -> str:
    return f"{fact:.4g}" if isinstance(fact, float) else str(fact)


def _cost_tiles(
    runner: Runner, original: Graph | None, inputs: Arrays, measured: Measured
) -> list[Tile]:
    model, threads = runner.interpreter.model, runner.interpreter.threads
    device = runner.interpreter.device
    with ExitStack() as stack:
        # A new one has not grown to fit other samples.
        interpreters = [
            stack.enter_context(Interpreter(model, threads, device, graph=runner.graph))
        ]
        with measured.attempt("The source graph's time"):
            if original and device == "cpu":
                plain = stack.enter_context(Interpreter(costs.as_imported(original), threads))
                plain.run(inputs)
                interpreters.append(plain)
        after, *others = costs.measure(interpreters, inputs)
    seconds, memory, layers = others[0] if others else (None, None, None)
    return [
        _tile("Latency", seconds, after.seconds, time_text, "faster", "slower"),
        _tile("Working memory", memory, after.memory_bytes, size_text, "smaller", "larger"),
        Tile("Layers", f"{after.layers:,}", f"{layers:,}" if layers else ""),
    ]


def _tile(
    title: str, before: float | None, after: float, text: Callable[[Any], str], less: str, more: str
) -> Tile:
    if not before or not after:
        return Tile(title, text(after))
    ratio, word = max((before / after, less), (after / before, more))
    change = f"{ratio:.1f}\N{MULTIPLICATION SIGN} {word}" if ratio >= 1.05 else "about the same"
    return Tile(title, text(after), text(before), change)


def _error_chart(layers: Sequence[LayerError]) -> list[Chart]:
    errors = [layer.error for layer in layers]
    if not (known := {i: error for i, error in enumerate(errors) if error is not None}):
        return []
    rows = [
        [i + 1, layers[i].name, f"{layers[i].op}, {layers[i].dtype}", error_text(known[i])]
        for i in sorted(known, key=lambda i: -known[i])[:_TOP_LAYERS]
    ]
    note = "The norm of each layer's difference from the source graph's, over the latter's norm."
    if missing := len(layers) - len(known):
        note += f" {missing} of {len(layers)} layers have no counterpart there, and no bar."
    plot = plots.error_plot(_bar_names(layers), errors)
    table = Table("Largest errors", ["#>", "Layer", "Operator", "Error>"], rows, note)
    return [Chart("Error per layer", plot, table, len(layers) > plots.MOST_NAMED)]


def _time_chart(runner: Runner, inputs: Arrays) -> list[Chart]:
    layers = [x for x in costs.profile(runner.interpreter, runner.graph, inputs) if x.seconds]
    if not (total := sum(layer.seconds for layer in layers)):
        return []
    rows = [
        [i + 1, x.name, x.kernel, time_text(x.seconds), share_text(x.seconds / total)]
        for i, x in sorted(enumerate(layers), key=lambda pair: -pair[1].seconds)[:_TOP_LAYERS]
    ]
    names, seconds = _bar_names(layers), [x.seconds for x in layers]
    note = "In the order that they run. A fused layer has the name of its main part."
    table = Table("Slowest layers", ["#>", "Layer", "Kernel", "Time>", "Share>"], rows, note)
    return [
        Chart(
            "Time per layer", plots.time_plot(names, seconds), table, len(layers) > plots.MOST_NAMED
        )
    ]


def _bar_names(layers: Sequence[Layer | LayerError]) -> list[str]:
    """One layer of the source can become several."""
    counts = Counter(layer.name for layer in layers)
    return [x.name if x.name and counts[x.name] == 1 else f"{x.name} {x.op}" for x in layers]
