"""`runparity diff`."""

import json
from pathlib import Path

import click

from runparity._base.errors import UsageError


@click.command()
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@click.option("--vectors", metavar="CLASS", help="Compare only this class of vector.")
@click.option("--all", "show_all", is_flag=True, help="Shorten no list.")
@click.option("--json", "as_json", is_flag=True, help="Print every change as JSON.")
def command(old: Path, new: Path, vectors: str | None, show_all: bool, as_json: bool) -> None:
    """List what changed between two runs.

    Exits with 1 if a cell regressed, vanished or lost its verdict.
    """
    from runparity._runs.diff import BAD_NEWS, compare
    from runparity._runs.store import load_run
    from runparity._runs.vector_class import canonical_class, narrow
    from runparity._terminal import diff as diff_text

    runs = [load_run(old), load_run(new)]
    if vectors:
        runs = [narrow(run, canonical_class(vectors)) for run in runs]
        if not any(run.cells for run in runs):
            raise UsageError(f"neither run has a vector of class {vectors}. Choose another class.")
    comparison = compare(*runs)
    is_worse = any(change.kind in BAD_NEWS for change in comparison.changes)
    if as_json:
        click.echo(json.dumps({"ok": not is_worse, **diff_text.as_json(comparison)}, indent=2))
    else:
        click.echo("\n".join(diff_text.as_lines(comparison, show_all=show_all)))
    raise click.exceptions.Exit(int(is_worse))
