"""mslite finetune"""

import os
from typing import Any

import click

from mslite.cli import options
from mslite.cli.output import print_json, say, size_text
from mslite.errors import CheckError


@click.command()
@click.argument("model", metavar="MODEL.msl")
@click.argument("samples")
@click.option("-o", "--output", required=True, metavar="OUT.msl", help="It may be the model.")
@click.option("--epochs", type=int, metavar="N", help="[default: by the samples and their cost]")
@click.option("--lr", type=float, metavar="RATE", help="Adam's. [default: one for each tensor]")
@click.option("--batch-size", type=int, metavar="N", help="[default: 16]")
@click.option("--validation", metavar="SAMPLES", help="To judge on. [default: a fifth of SAMPLES]")
@click.option("--replay", metavar="SET.replay", help="Its high-risk samples must pass.")
@click.option("--privacy", type=float, metavar="EPSILON", help="Train privately, on this budget.")
@click.option("--delta", type=float, help="The budget's delta. [default: 1e-5]")
@click.option("--clip", type=float, help="The longest gradient of a sample. [default: 1]")
@click.option("--noise", type=float, help="In clips. [default: the least that the budget allows]")
@options.attack
@options.threads
@options.device
@options.memory_limit
@options.as_json
def finetune(model: str, samples: str, output: str, as_json: bool, **settings: Any) -> None:
    """Tune a trainable model on local samples, and write it only if it is no worse."""
    from mslite.learning.finetuning import finetune

    options.check_destination(output, samples, settings["validation"], settings["replay"])
    opened, privacy = options.open_model(model), _read_privacy(settings)
    attack = options.read_attack(opened, settings)
    try:
        tuned = finetune(opened, samples, privacy=privacy, attack=attack, **settings)
    except CheckError as error:
        raise CheckError(f"{error}\nNothing was written.") from None
    tuned.model.save(output)
    size = os.path.getsize(output)
    facts = {"output": output, "file_bytes": size, "samples": tuned.trained_on}
    facts |= {"before": tuned.before._asdict(), "after": tuned.after._asdict()}
    if privacy:
        budget = privacy.budget
        facts["privacy"] = {"epsilon": budget.spent, "delta": budget.delta, "steps": tuned.steps}
    if as_json:
        print_json(facts)
        return
    say(f"Wrote {output} ({size_text(size)}), tuned on {tuned.trained_on} samples.")
    kind = "held-out samples" + " and attacks on them" * bool(attack)
    say(f"On {tuned.after.samples} {kind}: {tuned.after}. Before: {tuned.before}.")
    if privacy:
        say(f"{tuned.steps} steps spent epsilon {budget.spent:.3g}, at delta {budget.delta:g}.")


def _read_privacy(settings: dict[str, Any]) -> Any:
    """Takes its options out of `settings`."""
    from mslite.learning.stepping import Privacy
    from mslite.privacy.budget import DEFAULT_DELTA, Budget

    epsilon = settings.pop("privacy")
    given = {x: y for x in ("delta", "clip", "noise") if (y := settings.pop(x)) is not None}
    if epsilon is None and given:
        raise click.UsageError(f"--{min(given)} needs --privacy.")
    if epsilon is None:
        return None
    return Privacy(Budget(epsilon, given.pop("delta", DEFAULT_DELTA)), **given)
