"""Updates the shipped index from stored runs: python -m runparity._coverage RUN..."""

from pathlib import Path

import click

from runparity._base.errors import UsageError
from runparity._base.files import write_atomically
from runparity._cases.suites import find_rows, registered_suites
from runparity._runs.operator_index import Index, shipped_index
from runparity._runs.store import load_run


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--index", "file", type=click.Path(path_type=Path), default=shipped_index)
def main(runs: tuple[str, ...], file: Path) -> None:
    """Add what the runs' compiles produced, and drop the rows that no registered suite has."""
    try:
        index = Index.load(file) if file.exists() else Index()
        for run in runs:
            index.learn(load_run(run))
        suites = {row.partition("/")[0] for row in index.rows} & registered_suites().keys()
        existing = {row.id for row in find_rows(suites)[0]}
    except UsageError as error:
        raise click.UsageError(str(error)) from None
    index.rows = {row: graphs for row, graphs in index.rows.items() if row in existing}
    write_atomically(file, index.as_json())
    click.echo(f"Written to {file}: {len(index.rows):,} rows, {file.stat().st_size:,} bytes.")


if __name__ == "__main__":
    main()
