"""`runparity repro`."""

from pathlib import Path
from typing import Any

import click

from runparity._cli.options import json_option, shrinking_options, target_options


@click.command()
@target_options
@shrinking_options("repro.py")
@json_option
def command(out: Path, overwrite: bool, time_budget: float, **given: Any) -> None:
    """Shrink one failed cell, and write a script that shows it without runparity.

    The script is run once. Exits with 1 if it does not show the failure here.
    """
    from runparity._triage.answers import answer, check_destination
    from runparity._triage.deliver import write_repro

    check_destination(out, overwrite)
    answer(lambda inquiry: write_repro(inquiry, out, time_budget), {"out": None}, given)
