"""`runparity accept`."""

from pathlib import Path

import click

from runparity._cli.options import run_options


@click.command()
@click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))
@click.option(
    "--baseline",
    metavar="FILE",
    help="A file or folder to write. Default: the run's own, or references/baselines/.",
)
@click.option("--platform", help="Limit new entries to a platform, such as linux-x86_64.")
@click.option("--cpu-feature", help="Limit new entries to CPUs with avx2, or with !avx2 without.")
@run_options("config")
def command(
    folder: Path,
    baseline: str | None,
    platform: str | None,
    cpu_feature: str | None,
    config: str | None,
) -> None:
    """Record a run's failures as known, and drop the entries that it fixed."""
    from runparity._baselines.accept import accept
    from runparity._baselines.baseline import PROJECT_FOLDER
    from runparity._config import load_config
    from runparity._errors import UsageError
    from runparity._options import RunOptions
    from runparity._plugin.settings import baseline_paths
    from runparity._runs.store import load_run
    from runparity._terminal.text import counted, printable

    run = load_run(folder)
    options = RunOptions(baseline=[baseline] if baseline else run.selection.get("baseline", []))
    places = baseline_paths(options, load_config(config)) or [PROJECT_FOLDER]
    if len(places) > 1:
        raise UsageError("the run has several baselines. Choose one with --baseline.")
    try:
        accepted = accept(run, places[0], platform, cpu_feature)
    except OSError as error:
        raise UsageError(f"cannot write {places[0]}: {error.strerror}. Check the path.") from None
    changes = {"added": accepted.added, "updated": accepted.updated, "removed": accepted.removed}
    for verb, cells in changes.items():
        for cell in cells:
            click.echo(printable(f"{verb:8}{cell}"))
    if left := sum(cell.status == "incomplete" for cell in run.cells):
        click.echo(f"Left as they were: {counted(left, 'incomplete cell')}.")
    tally = ", ".join(f"{len(cells)} {verb}" for verb, cells in changes.items())
    click.echo(f"{tally}, in {places[0]}." if accepted.files else f"{places[0]} is up to date.")
