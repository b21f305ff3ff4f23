"""mslite replay record, check and add"""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from mslite.cli import options
from mslite.cli.output import note, print_json, print_table, say, share_text, size_text

Command = TypeVar("Command", bound=Callable[..., Any])
_SHOWN_CLASSES = 20


def _parse_by_tag(
    context: click.Context, option: click.Parameter, given: Sequence[str]
) -> dict[str, float]:
    from mslite.replay.tags import by_tag

    limits: dict[str, float] = {}
    for text in given:
        tag, _, number = text.rpartition("=")
        try:
            value = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
        except ValueError:
            raise click.BadParameter(f"'{text}' is not a number, or TAG=NUMBER") from None
        limits |= by_tag({tag: value} if tag else value, str(option.name))
    return limits


def _limit(flag: str, name: str, text: str) -> Callable[[Command], Command]:
    return click.option(
        flag, metavar=f"[TAG=]{name}", multiple=True, callback=_parse_by_tag, help=text
    )


tolerance = _limit("--tolerance", "ERROR", "The error allowed, relative to the largest output.")
max_changed = _limit("--max-changed", "SHARE", "The share of decisions that may change.")
_TAGS = "typical, boundary, past-failure, high-risk or adversarial"


@click.group()
def replay() -> None:
    """Record golden answers, and check a model against them."""


@replay.command()
@click.argument("model")
@click.argument("samples")
@click.option("-o", "--output", required=True, metavar="SET.replay", help="The file to write.")
@click.option("--tag", help=f"For every sample: {_TAGS}.")
@options.attack
@tolerance
@max_changed
@options.threads
@options.device
@options.graph
@options.as_json
def record(model: str, samples: str, output: str, as_json: bool, **settings: Any) -> None:
    """Record a model's answers for SAMPLES: a folder, an .npz, a table of texts, or a set."""
    from mslite.replay import record
    from mslite.replay.sets import is_replay_set

    options.check_destination(output, model, *[samples] * (not is_replay_set(samples)))
    attack = options.read_attack(model, settings)
    if attack and settings["graph"] is not None:
        raise click.UsageError("--attack is for a model's first graph.")
    recorded = record(model, samples, **settings)
    if attack:
        attack.extend(recorded)
    recorded.save(output)
    tags, size = Counter(recorded._head.tags), os.path.getsize(output)
    if as_json:
        print_json({"output": output, "samples": len(recorded), "tags": tags, "file_bytes": size})
        return
    counts = ", ".join(f"{count} {tag}" for tag, count in tags.most_common())
    say(f"Wrote {output} ({size_text(size)}) with {len(recorded)} samples: {counts}.")


@replay.command()
@click.argument("model")
@click.argument("replay_set", metavar="[SET.replay]", required=False)
@click.option("--source", metavar="MODEL", help="What it was converted from, to find a wrong pass.")
@click.option("--junit", metavar="FILE.xml", help="Also write the result as JUnit XML.")
@options.report
@click.option("--isa", help="A lower instruction set than the machine's best, such as portable.")
@tolerance
@max_changed
@options.threads
@options.device
@options.graph
@options.as_json
def check(
    model: str,
    replay_set: str | None,
    junit: str | None,
    isa: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Compare a model with a set's golden answers.

    Without a set, run its self-check, and then the set that is embedded in it, if there is one.
    """
    from mslite.replay import check
    from mslite.replay.junit import write_junit

    if junit is not None:
        options.check_destination(junit, model, replay_set, settings["source"], settings["report"])
    with options.instruction_set(isa):
        alone = {} if replay_set else _check_itself(model, junit, as_json, settings)
        if alone.get("samples") == 0:
            return
        result = check(model, replay_set, **settings)
    if junit is not None:
        write_junit(result, junit)
    facts = alone | result.to_dict()
    if as_json:
        print_json(facts)
    else:
        _print_groups(facts)
        for line in str(result).split("\n"):
            say(line)
    if not result.passed:
        raise SystemExit(1)


@replay.command()
@click.argument("replay_set", metavar="SET.replay")
@click.argument("inputs", nargs=-1, required=True)
@click.option("--tag", help=f"One of {_TAGS}. [default: past-failure]")
@click.option("--label", help="The right decision: a label, or a class's number.")
@click.option("--model", help="Take the answers from this model. [default: the recorded one]")
@options.as_json
def add(
    replay_set: str,
    inputs: tuple[str, ...],
    tag: str | None,
    label: str | None,
    model: str | None,
    as_json: bool,
) -> None:
    """Keep more samples in a set, such as a failure from the field, or give some another tag."""
    from mslite.replay.adding import add

    added = add(replay_set, inputs, tag, label, model)
    if added.unanswered:
        note(
            f"Warning: {added.unanswered} of them have no golden answer, so a check only runs "
            "them. Add them again with --label or --model."
        )
    if as_json:
        print_json({"output": replay_set, **added._asdict()})
    else:
        say(f"Added {added.new} and updated {added.updated}, of {added.total} samples in all.")


def _check_itself(
    model: str, junit: str | None, as_json: bool, settings: dict[str, Any]
) -> dict[str, Any]:
    """Reports in full, with no samples, unless an embedded set is to follow."""
    from mslite.replay.junit import write_self_check_junit
    from mslite.replay.self_checking import check_itself, report_outcome

    where = {name: settings[name] for name in ("threads", "device", "graph")}
    if (report := settings["report"]) is not None:
        options.check_destination(report, model, settings["source"])
    outcome = check_itself(model, **where)
    facts: dict[str, Any] = {"self_check": outcome.verdict}
    if not as_json:
        say(outcome.message)
    if outcome.has_set and outcome.verdict != "failed":
        return facts
    failures = [outcome.message] * (outcome.verdict == "failed")
    facts |= {"passed": not failures, "failures": failures, "isa": outcome.isa, "samples": 0}
    if junit is not None:
        write_self_check_junit(failures, junit)
    if report is not None:
        report_outcome(outcome, model, settings["source"], report, **where)
    if as_json:
        print_json(facts)
    if failures:
        raise SystemExit(1)
    return facts


def _print_groups(facts: dict[str, Any]) -> None:
    def row(name: str, x: dict[str, Any]) -> list[object]:
        error = "inf" if x["max_error"] is None else f"{x['max_error']:.1e}"
        shares = map(share_text, (x["golden_accuracy"], x["accuracy"]))
        return [name, x["samples"], error, x["changed"], *shares]

    columns = ["Samples>", "Largest error>", "Changed>", "Golden accuracy>", "Accuracy>"]
    print_table(["Tag", *columns], [*(row(*x) for x in facts["tags"].items()), row("all", facts)])
    classes = facts["classes"]
    if len(classes) > _SHOWN_CLASSES:
        classes = sorted((x for x in classes if x["changed"]), key=lambda x: -x["changed"])
    if classes:
        say()
        print_table(["Class", *columns], (row(x["label"], x) for x in classes[:_SHOWN_CLASSES]))
    say()
    device = "" if facts["device"] == "cpu" else f", device: {facts['device']}"
    say(f"Threads: {facts['threads']}, instruction set: {facts['isa']}{device}")
