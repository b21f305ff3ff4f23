"""mslite eval"""

from typing import Any

import click

from mslite.cli import options
from mslite.cli.output import note, print_json, print_table, say, share_text

_LARGEST_MATRIX, _SHOWN_CONFUSIONS = 20, 10


@click.command("eval")
@click.argument("model")
@click.argument("samples")
@options.threads
@options.device
@options.graph
@options.as_json
def evaluate(model: str, samples: str, as_json: bool, **settings: Any) -> None:
    """Give a model's accuracy on labelled samples, and its confusion matrix."""
    from mslite.replay.evaluation import evaluate
    from mslite.replay.opening import runner_of

    found = evaluate(runner_of(options.open_model(model), **settings), samples)
    facts = found.to_dict()
    if offset := found.likely_offset():
        note(
            f"Warning: this looks like a label offset. {found.correct(offset)} samples would be "
            f"right if their labels were {'higher' if offset > 0 else 'lower'} by one."
        )
    if as_json:
        print_json(facts)
        return
    names = {x["class"]: x["label"] for x in facts["classes"]}
    if len(names) <= _LARGEST_MATRIX:
        rows = (
            (x["label"], *counts, share_text(x["recall"]), share_text(x["precision"]))
            for x, counts in zip(facts["classes"], facts["confusion"], strict=True)
        )
        decisions = (f"{name}>" for name in names.values())
        print_table(["Label \\ decision", *decisions, "Recall>", "Precision>"], rows)
    else:
        wrong = [(names[a], names[b], n) for (a, b), n in found.counts.most_common() if a != b]
        print_table(["Label", "Most often taken for", "Samples>"], wrong[:_SHOWN_CONFUSIONS])
        say("--json has the whole confusion matrix.")
    low, high = map(share_text, facts["interval"])
    say()
    say(
        f"Accuracy: {share_text(facts['accuracy'])} ({facts['correct']} of {facts['samples']}; "
        f"95% interval {low} to {high})"
    )
