"""Runs one part of a night."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from runparity._nightly.children import started
from runparity._nightly.home import discard
from runparity._runs.output import Output
from runparity._setup.options import RunOptions


def run_part(folder: Path, arguments: Sequence[str], *, with_summary: bool) -> int:
    """Return the exit status of `run`."""
    if folder.exists() and "--resume" not in arguments:
        _clear(folder)
    summary = None if with_summary else subprocess.DEVNULL
    with started("run", *arguments, "--out", folder, stdout=summary) as process:
        return process.wait()


def _clear(folder: Path) -> None:
    """What an interrupted night left must not pass for tonight's, even if this run dies early."""
    output = Output(RunOptions(out=str(folder), overwrite=True))
    output.claim()  # It refuses a folder that a run is still writing to.
    try:
        discard(folder)
    finally:
        output.release()
