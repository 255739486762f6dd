"""`runparity accept`."""

import contextlib
from collections import Counter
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
    """Record a run's failures as known, and drop the entries that it fixed.

    New and changed failures run again a few times, so that only what is stable is pinned.
    A cell that misses a gate is not recorded.
    """
    from runparity._base.errors import UsageError
    from runparity._base.text import counted, printable
    from runparity._runs.baselines.accept import Acceptance
    from runparity._runs.baselines.baseline import PROJECT_FOLDER
    from runparity._runs.gates import unmet_gates_of
    from runparity._runs.store import load_run
    from runparity._setup.config import load_config
    from runparity._setup.options import RunOptions
    from runparity._setup.settings import baseline_paths
    from runparity._stability.repeats import REPEATS, repeat_failures
    from runparity._terminal.progress import Display

    run = load_run(folder)
    options = RunOptions(baseline=[baseline] if baseline else run.selection.get("baseline", []))
    settings = load_config(config or _if_there(run.selection.get("config")))
    places = baseline_paths(options, settings) or [PROJECT_FOLDER]
    if len(places) > 1:
        raise UsageError("the run has several baselines. Choose one with --baseline.")

    def announce(count: int) -> None:
        cells = counted(count, "cell")
        display.say(f"Running {cells} {REPEATS} more times, to see what is stable ...")
        display.plan(count)

    acceptance = Acceptance(run, places[0], platform or "", cpu_feature or "")
    with contextlib.closing(Display()) as display:
        wanted = acceptance.lacking_figures()
        repeats = repeat_failures(run, settings, wanted, announce, display.advance)
    try:
        accepted = acceptance.write(repeats.results)
    except OSError as error:
        raise UsageError(f"cannot write {places[0]}: {error.strerror}. Check the path.") from None
    changes = {"added": accepted.added, "updated": accepted.updated, "removed": accepted.removed}
    for verb, cells in changes.items():
        for cell in cells:
            click.echo(printable(f"{verb:8}{cell}"))
    if accepted.unstable:
        unstable = counted(accepted.unstable, "cell")
        click.echo(f"Unstable, so recorded with the largest figures seen: {unstable}.")
    missed, unmeasured = unmet_gates_of(run.cells)
    for line in missed + unmeasured:
        click.echo(printable(f"Not accepted, as no baseline excuses a gate: {line}."))
    for obstacle, count in Counter(repeats.obstacles.values()).items():
        click.echo(printable(f"{counted(count, 'cell')} taken from one result, as {obstacle}"))
    if left := sum(cell.status == "incomplete" for cell in run.cells):
        click.echo(f"Left as they were: {counted(left, 'incomplete cell')}.")
    tally = ", ".join(f"{len(cells)} {verb}" for verb, cells in changes.items())
    unchanged = "is unchanged" if missed or unmeasured else "is up to date"
    click.echo(f"{tally}, in {places[0]}." if accepted.files else f"{places[0]} {unchanged}.")


def _if_there(path: str | None) -> str | None:
    """The run may come from another machine."""
    return path if path and Path(path).is_file() else None
