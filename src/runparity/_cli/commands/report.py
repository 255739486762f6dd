"""`runparity report`."""

from pathlib import Path

import click

from runparity._base.errors import UsageError

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=_PATH)
@click.option("--out", type=_PATH, help="Where to write. For one run, its folder by default.")
@click.option("--against", metavar="OLD", type=_PATH, help="Mark what changed since this run.")
@click.option("--vectors", metavar="CLASS", help="Show only this class of vector.")
@click.option("--history", is_flag=True, help="Write the history site even for one run.")
@click.option("--json", "as_json", is_flag=True, help="Print the totals, or the history, as JSON.")
def command(
    runs: tuple[Path, ...],
    out: Path | None,
    against: Path | None,
    vectors: str | None,
    history: bool,
    as_json: bool,
) -> None:
    """Write a run's reports again, or a history site of several runs."""
    from runparity._runs.folders import folder_of
    from runparity._runs.history import totals
    from runparity._runs.publish import publish_history, publish_run
    from runparity._runs.vector_class import canonical_class
    from runparity._setup.config import load_config

    catalogue = load_config().catalogue()
    category = canonical_class(vectors) if vectors else None
    if len(runs) == 1 and not history:
        folder = folder_of(runs[0])
        out = out or (folder / f"vectors-{category}" if category else folder)
        answer = totals(folder.name, publish_run(runs[0], out, against, category, catalogue))
        click.echo(answer.model_dump_json(indent=2) if as_json else f"Wrote the reports to {out}.")
        if not (answer.complete or as_json):
            click.echo("The run is incomplete, and they say so.")
        return
    if out is None:
        raise UsageError("a history site needs a folder of its own. Name one with --out.")
    if against is not None:
        raise UsageError("a history compares each run with the one before. Drop --against.")
    site = publish_history(runs, out, category, catalogue)
    click.echo(site.model_dump_json(indent=2) if as_json else f"Wrote the history site to {out}.")
