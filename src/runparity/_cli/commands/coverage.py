"""`runparity coverage`."""

import json
from pathlib import Path
from typing import Any

import click

from runparity._cli.options import json_option, run_options

_HELP = {
    "runner": "Only this runner's verdicts.",
    "dtype": "Only cases of this dtype.",
    "op": "Only this operator of the file, with every case and verdict.",
}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--run", "runs", metavar="RUN", multiple=True, help="Take verdicts from this run.")
@run_options("runner", "dtype", "op", "config", **_HELP)
@json_option
def command(file: Path, runs: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """List a model's operators, the cases that exercise them, and their verdicts.

    FILE is a .pt2, an .mlpackage, MIL text, torch or ONNX-dialect MLIR, TVMScript or an ExecuTorch
    graph log. Text may be gzipped, and hold up to 128 MiB. The file is parsed, never executed.
    """
    from runparity._base.imports import long_lived_objects
    from runparity._base.text import show
    from runparity._coverage import report, text
    from runparity._setup.options import RunOptions

    options = RunOptions(**given)
    with long_lived_objects():
        found = report.make_report(file.expanduser(), runs, options)
    if as_json:
        click.echo(json.dumps(report.as_json(found), indent=2))
    else:
        show(text.as_lines(found, every_case=bool(options.op)))
