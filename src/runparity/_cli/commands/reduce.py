"""`runparity reduce`."""

from pathlib import Path
from typing import Any

import click

from runparity._cli.options import json_option, shrinking_options, target_options


@click.command()
@target_options
@shrinking_options("reduced.py")
@json_option
def command(out: Path, overwrite: bool, time_budget: float, **given: Any) -> None:
    """Shrink one failed cell, and write it as a file of cases.

    Exits with 1 if the file, read back, does not fail in the same way.
    """
    from runparity._triage.answers import answer, check_destination
    from runparity._triage.deliver import write_reduced

    check_destination(out, overwrite)
    answer(lambda inquiry: write_reduced(inquiry, out, time_budget), {"out": None}, given)
