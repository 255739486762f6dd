"""`runparity diff`."""

import json
from pathlib import Path

import click

from runparity._base.errors import UsageError

_FAILED, _INCOMPLETE = 1, 3


@click.command()
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@click.option("--vectors", metavar="CLASS", help="Compare only this class of vector.")
@click.option("--all", "show_all", is_flag=True, help="Shorten no list.")
@click.option("--json", "as_json", is_flag=True, help="Print every change as JSON.")
def command(old: Path, new: Path, vectors: str | None, show_all: bool, as_json: bool) -> None:
    """List what changed between two runs.

    Exits with 1 if a cell regressed, vanished or lost its verdict, or if NEW misses a gate.
    Otherwise it exits with 3 if a gate of NEW could not be measured.
    """
    from runparity._runs.diff import BAD_NEWS, compare
    from runparity._runs.gates import unmet_gates_of
    from runparity._runs.store import load_run
    from runparity._runs.vector_class import canonical_class, narrow
    from runparity._terminal import diff as diff_text

    runs = [load_run(old), load_run(new)]
    missed, unmeasured = unmet_gates_of(runs[1].cells)
    if vectors:
        runs = [narrow(run, canonical_class(vectors)) for run in runs]
        if not any(run.cells for run in runs):
            raise UsageError(f"neither run has a vector of class {vectors}. Choose another class.")
    comparison = compare(*runs)
    is_worse = any(change.kind in BAD_NEWS for change in comparison.changes)
    status = _FAILED if is_worse or missed else _INCOMPLETE if unmeasured else 0
    if as_json:
        gates = {"missed_gates": missed, "unmeasured_gates": unmeasured}
        click.echo(
            json.dumps({"ok": not status, **diff_text.as_json(comparison), **gates}, indent=2)
        )
    else:
        lines = diff_text.as_lines(comparison, show_all=show_all)
        click.echo("\n".join([*lines, *map(diff_text.plain, missed + unmeasured)]))
    raise click.exceptions.Exit(status)
