"""`runparity reduce`."""

from pathlib import Path
from typing import Any

import click

from runparity._cli.options import (
    json_option,
    real_values_option,
    shrinking_options,
    target_options,
)


@click.command()
@target_options
@shrinking_options("reduced.py")
@real_values_option
@json_option
def command(
    out: Path, overwrite: bool, time_budget: float, real_values: bool, **given: Any
) -> None:
    """Shrink one failed cell, and write it as a file of cases.

    Your weights and samples are replaced with drawn values. Exits with 1 if no file, read back,
    fails in the same way.
    """
    from runparity._triage.answers import answer, check_destination
    from runparity._triage.reproductions import write_reduced

    check_destination(out, overwrite)
    answer(
        lambda inquiry: write_reduced(inquiry, out, time_budget, real_values), {"out": None}, given
    )
