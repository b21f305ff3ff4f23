"""The rounds' curves, as one HTML file."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from markupsafe import Markup

from mslite._display import share_text, size_text
from mslite._files import PathLike
from mslite.federated.history import Round
from mslite.federated.settings import Settings
from mslite.replay.report.page import write_page
from mslite.replay.report.parts import Table
from mslite.replay.report.plots import curve_plot

_MOST_ROWS = 200


def write_report(
    path: PathLike, name: str, verdict: str, settings: Settings, history: Sequence[Round]
) -> None:
    write_page(
        Path(__file__).with_name("report.html"),
        path,
        name=name,
        verdict=verdict,
        is_written=any(x.is_published for x in history),
        charts=list(_charts(history)),
        tables=_tables(settings, history[1:]),
        most_rows=_MOST_ROWS,
    )


def _charts(history: Sequence[Round]) -> Iterator[tuple[str, Markup]]:
    def curve(field: str, factor: float = 1, shift: int = 0, first: int = 0) -> dict[int, float]:
        values = {x.number + shift: getattr(x, field) for x in history[first:]}
        return {number: factor * value for number, value in values.items() if value is not None}

    # Clients score the weights of the round before.
    accuracy = {"validation": curve("accuracy", 100), "clients": curve("client_accuracy", 100, -1)}
    loss = {"validation": curve("loss"), "clients": curve("client_loss", shift=-1)}
    for title, unit, curves in (
        ("Accuracy", "%", accuracy),
        ("Loss", "mean loss", loss),
        ("Clients", "clients", {name: curve(name, first=1) for name in ("asked", "counted")}),
        ("Privacy", "epsilon", {"spent": curve("epsilon")}),
    ):
        if shown := {name: points for name, points in curves.items() if points}:
            yield title, curve_plot(shown, "round", unit)


def _tables(settings: Settings, rounds: Sequence[Round]) -> list[Table]:
    latest = rounds[::-1]
    rows = [
        (
            *(x.number, f"{x.counted} of {x.asked}", size_text(x.upload_bytes)),
            *("" if x.loss is None else f"{x.loss:.4g}", share_text(x.accuracy)),
            x.skipped or x.gate or "published",
        )
        for x in latest
    ]
    headers = "Round>", "Clients>", "Upload>", "Validation loss>", "Accuracy>", "Outcome"
    rejected = [(x.number, *item) for x in latest for item in x.rejected.items()]
    given = [item for item in asdict(settings).items() if item[1] is not None]
    return [
        Table("Rejected updates", ["Round>", "Client", "Reason"], rejected),
        Table("Rounds", headers, rows),
        Table("Settings", ["", ""], given),
    ]
