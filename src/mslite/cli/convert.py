"""mslite convert"""

from collections.abc import Sequence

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
@click.option("-o", "--output", required=True, metavar="OUT.msl", help="The file to write.")
@options.input_shape
@click.option(
    "--state",
    metavar="INPUT=OUTPUT",
    multiple=True,
    callback=_parse_state,
    help="Feed an input from an output of the last call; * is the same text in both names.",
)
@click.option("--no-verify", is_flag=True, help="Do not compare the result with its source.")
@options.as_json
def convert(
    model: str,
    output: str,
    shapes: options.Shapes,
    state: dict[str, str],
    no_verify: bool,
    as_json: bool,
) -> None:
    """Convert and optimize an ONNX, TFLite, MindIR, .mir or .msl model."""
    from mslite.converter.pipeline import convert_and_report

    options.check_destination(output, model)
    converted, verdict = convert_and_report(model, shapes, not no_verify, state)
    converted.save(output)
    size = len(converted._content)
    if verdict.skipped and not no_verify:
        note(f"Warning: the conversion was not checked: {verdict.skipped}")
    if as_json:
        error = None if verdict.skipped else min(verdict.error, 1.0)
        print_json(
            {
                "output": output,
                "file_bytes": size,
                "verified": not verdict.skipped,
                "relative_error": error,
            }
        )
        return
    say(f"Wrote {output} ({size_text(size)}).")
    if not verdict.skipped:
        say(f"Checked against the source: it differs by {verdict.error:.1e} of the largest output.")
