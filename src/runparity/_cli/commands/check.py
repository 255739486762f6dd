"""`runparity check`."""

from pathlib import Path
from typing import Any

import click

from runparity._base.errors import UsageError
from runparity._base.text import printable
from runparity._cli.options import pytest_options, run_options

CELL_TIMEOUT = 1800.0
_TOKENS, _MOST_TOKENS = 32, 1024
_HELP = {
    "dtype": "Cast the model and its inputs to this floating dtype; native leaves them as saved.",
    "cell_timeout": f"A cell's deadline. Default: {CELL_TIMEOUT:g}.",
}


@click.command()
@click.argument("model")
@click.option(
    "--artifact",
    metavar="FILE[,WEIGHTS][:METHOD]",
    multiple=True,
    help="Run this very file, such as a .onnx or .pte, and compile nothing.",
)
@click.option(
    "--map",
    "mapping",
    metavar="NAME=OWN",
    multiple=True,
    help="Say which of the model's tensors the file's NAME is, where names and shapes do not tell. "
    "OWN may end in :nhwc, or be a number for an input, or nothing for an output to leave out.",
)
@click.option(
    "--inputs",
    metavar="DATA",
    multiple=True,
    help="Your samples: a .npz, .npy or .safetensors file, a folder of them, or FILE.py:function "
    "that yields batches. For hf:NAME also images, sound (WAV, FLAC, MP3) and text "
    "(lines, CSV, JSON Lines).",
)
@click.option(
    "--require",
    metavar="GATE",
    multiple=True,
    help='Also fail unless this holds, as in "top1>=0.99" or "min(cosine)>=0.98". Figures: top1, '
    "top5, cosine, kl, snr, boxes.",
)
@click.option("--prompt", metavar="TEXT", help="Let a language model from hf:NAME continue this.")
@click.option(
    "--generate",
    metavar="N",
    type=click.IntRange(1, _MOST_TOKENS),
    help=f"How many tokens to write, for --prompt or an encoder's --inputs. Default: {_TOKENS}.",
)
@run_options(**_HELP)
@pytest_options
def command(
    model: str,
    artifact: tuple[str, ...],
    mapping: tuple[str, ...],
    inputs: tuple[str, ...],
    require: tuple[str, ...],
    prompt: str | None,
    generate: int | None,
    **given: Any,
) -> None:
    """Run your own model on runners, and write the matrix.

    MODEL is FILE.pt2, FILE.py:function or hf:NAME (a name on the Hugging Face hub, or a folder).
    A .py, a .pt2 and an artifact run code, so give only those that you trust. The other options
    and the exit status are those of `runparity run`.
    """
    from runparity._api.tasks import Requirement
    from runparity._check.artifact_columns import artifact_columns, batch_size
    from runparity._check.case_file import case_text, placed, require_room
    from runparity._check.request import Request, parts_among
    from runparity._check.source import parse_source
    from runparity._cli.session import PytestOptions, run_session
    from runparity._runs.output import Output
    from runparity._setup.config import load_config
    from runparity._setup.options import RunOptions
    from runparity._setup.runners import locate_runner

    extras, options = PytestOptions.take(given), RunOptions(**given)
    source, config, output = parse_source(model), load_config(options.config), Output(options)
    # What is quick to refuse comes before the model loads.
    extras.as_arguments()
    gates = [str(Requirement.parse(each)) for written in require for each in written.split(",")]
    for selector in options.runner:
        locate_runner(selector, config)
    stored = output.earlier.selection if output.earlier else {}
    options.dtype = source.dtypes(options.dtype or stored.get("dtype", []))
    options.cell_timeout = (
        options.cell_timeout or stored.get("cell_timeout") or config.cell_timeout or CELL_TIMEOUT
    )
    files = [str(Path(file).expanduser().absolute()) for file in inputs]
    if mapping and not (artifact and all("=" in each for each in mapping)):
        raise UsageError("--map goes with --artifact, and is written as NAME=OWN.")
    pairs = (each.partition("=") for each in mapping)
    request = Request(source, files, gates, mapping={a.strip(): b.strip() for a, _, b in pairs})
    if prompt is not None or generate:
        if source.kind != "hub":
            raise UsageError("generation takes hf:NAME.")
        if not (prompt or inputs):
            raise UsageError('there is nothing to generate from. Give --prompt "TEXT".')
        from runparity._check.generation import parts_of

        request.prompt, request.generate = prompt or "", generate or _TOKENS
        request.parts = parts_of(source.place)
    columns = artifact_columns(artifact, options.runner, config) if artifact else {}
    if columns:
        options.runner = list(columns)
        found = list(columns.values())
        request.files = [each.as_described() for each in found]
        request.batch = max(map(batch_size, found)) if inputs else 0
        request.parts = [p for p in request.parts if request.files_of(p)] or parts_among(found)
    text = case_text(request, options.dtype)
    if options.out or options.resume:
        require_room(output, text)
    if output.earlier is None:
        click.echo(f"Loading and exporting {source.name} ...", err=True)
        from runparity._check.dry_run import try_model

        seconds = max(options.cell_timeout, CELL_TIMEOUT)
        lines = [line for dtype in options.dtype for line in try_model(request, dtype, seconds)]
        for line in dict.fromkeys(lines):
            click.echo(printable(line), err=True)
    with placed(options, text) as settled:
        status = run_session(settled, extras)
    raise SystemExit(status)
