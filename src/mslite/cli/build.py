"""mslite build"""

import importlib.util
import tempfile
from pathlib import Path

import click

from mslite.cli import options
from mslite.cli.output import note, print_json, print_table, size_text
from mslite.errors import Error


@click.command()
@click.option("--target", required=True, help="Such as aarch64-linux; a wrong one lists them.")
@click.option(
    "--for", "models", metavar="MODEL", multiple=True, help="Keep only its kernels. Repeatable."
)
@options.input_shape
@click.option("--cc", "compiler", metavar="COMMAND", help="Your own C compiler for the target.")
@click.option("--float16", is_flag=True, help="With --for, keep Arm's float16 kernels too.")
@click.option("-o", "--output", metavar="FOLDER", required=True, help="Where to write it.")
@options.as_json
def build(
    target: str,
    models: tuple[str, ...],
    shapes: options.Shapes,
    compiler: str | None,
    float16: bool,
    output: str,
    as_json: bool,
) -> None:
    """Build the runtime for another machine: the libraries, the header and mslite-run."""
    if not importlib.util.find_spec("numba"):
        raise Error("compiling the kernels needs numba", 'in a clone, run: pip install ".[cross]"')
    from mslite.lite.builder.cropping import kernels_for
    from mslite.lite.builder.package import Request, check_folder, write_files
    from mslite.lite.builder.targets import builder_for
    from mslite.lite.builder.toolchain import own_compiler

    build_files = builder_for(target)
    command = None if compiler is None else own_compiler(compiler)
    check_folder(Path(output))
    if shapes and not models:
        raise Error("--input-shape describes a model, and there is none", "name it with --for")
    opened = [options.open_model(model, shapes) for model in models]
    kept = kernels_for(opened, float16) if opened else None
    note(f"Building for {target}. The first time takes a minute or two.")
    with tempfile.TemporaryDirectory() as scratch:
        request = Request(target, command, opened, kept, Path(scratch), models, shapes)
        files = build_files(request)
    sizes = {str(x): x.stat().st_size for x in write_files(files, Path(output))}
    if as_json:
        kernels = None if kept is None else sorted(kept)
        print_json({"target": target, "files": sizes, "kernels": kernels} | request.facts)
    else:
        print_table(["File", "Size>"], ((name, size_text(size)) for name, size in sizes.items()))
