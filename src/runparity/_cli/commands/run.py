"""`runparity run`."""

from pathlib import Path
from typing import Any

import click

from runparity._cli.options import pytest_options, run_options


@click.command()
@click.argument("suites", metavar="[SUITE_OR_FILE]...", nargs=-1)
@run_options()
@pytest_options
def command(suites: tuple[str, ...], **given: Any) -> None:
    """Run suites on runners, and write the matrix.

    Options that take a name can be repeated. The exit status is 0 when nothing failed
    unexpectedly, 1 when something did, 2 for a wrong call and 3 when a verdict is missing: a cell
    is incomplete or inconclusive, or none got one.
    """
    from runparity._base.errors import UsageError
    from runparity._cli.pytest_options import PytestOptions
    from runparity._cli.session import run_session
    from runparity._runs.output import Output, holds_run
    from runparity._setup.config import load_config
    from runparity._setup.options import RunOptions

    extras = PytestOptions.take(given)
    options = RunOptions(suite=list(suites), **given)
    if options.resume and not options.out and len(suites) == 1 and holds_run(Path(suites[0])):
        options.out, options.suite = suites[0], []
    if not options.suite:
        output = Output(options)
        if output.earlier is not None:
            selection = output.earlier.selection
            options.suite = selection.get("suite") or selection.get("paths", [])
        if options.resume and not options.suite:
            raise UsageError(f"there is no run in {output.folder} to resume. Name its suites.")
        config = load_config(options.config)
        options.suite = options.suite or [config.path_or_name(s) for s in config.default_suites]
    raise SystemExit(run_session(options, extras))
