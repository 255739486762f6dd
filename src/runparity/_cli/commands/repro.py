"""`runparity repro`."""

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
@shrinking_options("repro.py")
@real_values_option
@json_option
def command(
    out: Path, overwrite: bool, time_budget: float, real_values: bool, **given: Any
) -> None:
    """Shrink one failed cell, and write a script that shows it without runparity.

    Your weights and samples are replaced with drawn values. Exits with 1 if no script shows the
    failure here.
    """
    from runparity._triage.answers import Answer, answer, check_destination
    from runparity._triage.inquiry import Inquiry
    from runparity._triage.reproductions import write_repro
    from runparity._triage.shipped_file import write_file_repro

    def work(inquiry: Inquiry) -> Answer:
        if inquiry.spec.artifact:
            return write_file_repro(inquiry, out, real_values)
        return write_repro(inquiry, out, time_budget, real_values)

    check_destination(out, overwrite)
    answer(work, {"out": None}, given)
