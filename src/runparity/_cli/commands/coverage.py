"""`runparity coverage`."""

import json
from typing import Any

import click

from runparity._cli.options import json_option, run_options

_HELP = {
    "runner": "Only this runner's defects and verdicts.",
    "dtype": "Cast a model to this dtype, and take only its cases.",
    "op": "Only this operator of the file, with every case and verdict.",
}


@click.command()
@click.argument("model")
@click.option("--inputs", metavar="DATA", multiple=True, help="For a model that has none.")
@click.option("--run", "runs", metavar="RUN", multiple=True, help="Take verdicts from this run.")
@run_options("runner", "dtype", "op", "config", **_HELP)
@json_option
def command(
    model: str, inputs: tuple[str, ...], runs: tuple[str, ...], as_json: bool, **given: Any
) -> None:
    """List the known defects that a model could meet, and the cases for its operators.

    MODEL is FILE.pt2, FILE.py:function or hf:NAME. A .py and a .pt2 run code, so give only those
    that you trust. It may also be an .onnx, .pte, .tflite, .xml or .mlpackage, or a printed graph.
    Those are only parsed.
    """
    from runparity._base.imports import long_lived_objects
    from runparity._base.text import show
    from runparity._coverage import report, text
    from runparity._setup.options import RunOptions

    options = RunOptions(**given)
    with long_lived_objects():
        found = report.make_report(model, inputs, runs, options)
    if as_json:
        click.echo(json.dumps(report.as_json(found), indent=2))
    else:
        show(text.as_lines(found, every_case=bool(options.op)))
