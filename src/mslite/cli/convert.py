"""mslite convert"""

from collections.abc import Sequence
from typing import Any

import click

from mslite.cli import options
from mslite.cli.output import note, print_json, say, size_text


def _parse_state(
    context: click.Context, option: click.Parameter, given: Sequence[str]
) -> dict[str, str]:
    if wrong := [text for text in given if not all(text.partition("="))]:
        raise click.BadParameter(f"'{wrong[0]}' is not of the form INPUT=OUTPUT")
    return {name: output for name, _, output in (text.partition("=") for text in given)}


@click.command()
@click.argument("model")
@click.option("-o", "--output", metavar="OUT.msl", help="The file to write.")
@click.option("--config", metavar="FILE.toml", help="Any of these options; a flag overrides it.")
@options.input_shape
@click.option(
    "--state",
    metavar="INPUT=OUTPUT",
    multiple=True,
    callback=_parse_state,
    help="Feed an input from an output of the last call; * is the same text in both names.",
)
@click.option("--preprocess", metavar="FILE.toml", help="Processing to bake into the model.")
@click.option("--labels", metavar="FILE", help="The classes' names, one on each line.")
@click.option("--replay", metavar="SET.replay", help="Write nothing unless this set passes.")
@click.option("--embed-replay", is_flag=True, help="Put that set's samples into the model.")
@options.report
@click.option("--no-verify", is_flag=True, help="Do not compare the result with its source.")
@click.option("--prune", type=float, metavar="FRACTION", help="Share of multiply-adds to remove.")
@click.option("--keep-whole", metavar="GLOB", multiple=True, help="Layers not to prune.")
@click.option("--quant", metavar="int8|dynamic|w8|w4|fp16|auto", help="How to quantize.")
@click.option("--sparsity", type=float, metavar="FRACTION", help="The weights to set to zero.")
@click.option("--calibration", metavar="SAMPLES", help="Typical inputs, to fit the result to.")
@click.option("--validation", metavar="SAMPLES", help="Other inputs, to judge the result on.")
@click.option("--max-drop", type=float, metavar="POINTS", help="Write nothing if more is lost.")
@click.option(
    "--metric", metavar="NAME", help="accuracy, agreement, cosine, closeness, characters."
)
@click.option("--target", metavar="TARGET", help="The processor that the model is meant for.")
@click.option("--keep-float", metavar="GLOB", multiple=True, help="Layers not to quantize.")
@click.option("--calibrator", metavar="NAME", help="mse (the default), minmax, percentile or kl.")
@click.option("--tune", type=int, metavar="EPOCHS", help="Train the smaller model this long.")
@click.option(
    "--trainable",
    metavar="GLOB|all",
    multiple=True,
    help="What can learn on the device; also head, biases[:GLOB] and adapters[:GLOB].",
)
@click.option(
    "--new-head", metavar="CLASSES", help="A number, a file of names, or SAMPLES' folder."
)
@click.option("--adapter-rank", type=int, metavar="N", help="The adapters' rank; 4 by default.")
@options.as_json
def convert(
    model: str,
    config: str | None,
    shapes: options.Shapes,
    no_verify: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Convert and optimize an ONNX, TFLite, MindIR, .mir or .msl model."""
    from mslite.conversion.config import configure
    from mslite.conversion.steps import run_steps

    flags["input_shape"] = shapes
    given = {name: x for name, x in flags.items() if x is not False and x not in ((), {})}
    settings = configure(config, **given, verify=False if no_verify else None)
    if (output := settings.output) is None:
        raise click.UsageError("Missing option '-o' / '--output'.")
    sources = [model, config, settings.preprocess, settings.labels, settings.replay]
    sources += settings.calibration, settings.validation, settings.new_head
    options.check_destination(output, *sources)
    conversion, result = run_steps(model, settings)
    conversion.model.save(output)
    size, verdict = len(conversion.model._content), conversion.verdict
    if verdict.skipped and settings.verify:
        note(f"Warning: the conversion was not checked: {verdict.skipped}")
    if as_json:
        facts = {"output": output, "file_bytes": size, "verified": not verdict.skipped}
        facts["relative_error"] = None if verdict.skipped else min(verdict.error, 1.0)
        facts |= {"lossy": conversion.loss.to_dict()} if conversion.loss else {}
        print_json(facts | ({"replay": result.to_dict()} if result else {}))
        return
    say(f"Wrote {output} ({size_text(size)}).")
    if conversion.loss:
        for line in str(conversion.loss).splitlines():
            say(line)
    elif not verdict.skipped:
        say(f"Checked against the source: it differs by {verdict.error:.1e} of the largest output.")
    if result:
        say(str(result))
    if settings.report is not None:
        say(f"Wrote {settings.report}.")
