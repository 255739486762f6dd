"""`runparity nightly`."""

from __future__ import annotations

import re
import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from runparity._base.errors import HarnessFault, UsageError

if TYPE_CHECKING:
    from runparity._nightly.closing import Outcome
    from runparity._nightly.home import Home

_WRONG_CALL = 2


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", metavar="[ARGUMENTS OF RUN]...", nargs=-1)
@click.option(
    "--out",
    metavar="DIR",
    envvar="NIGHTLY_DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default="runs/nightly",
    help="Holds the history and the site. Default: runs/nightly.",
)
@click.option("--part", metavar="NAME", help="Only run, as one of the night's parts.")
@click.option("--report", is_flag=True, help="Only close the night, from the parts that have run.")
@click.option(
    "--keep",
    metavar="N",
    envvar="NIGHTLY_KEEP",
    type=click.IntRange(2),
    default=30,
    help="Nights to keep. Default: 30.",
)
@click.option(
    "--bisect-seconds",
    metavar="SECONDS",
    envvar="NIGHTLY_BISECT_SECONDS",
    default=3600.0,
    help="Time for all the bisections of a night. Default: 3600.",
)
@click.option(
    "--retire",
    metavar="RUNNER",
    envvar="NIGHTLY_RETIRE",
    multiple=True,
    help="Stop expecting a runner that earlier nights had.",
)
def command(
    arguments: tuple[str, ...],
    out: Path,
    part: str | None,
    report: bool,
    keep: int,
    bisect_seconds: float,
    retire: tuple[str, ...],
) -> None:
    """Run, compare with the last night, bisect regressions, and write a site.

    All other arguments go to `runparity run`. Nights with --newest have a history of their own.
    A night fails for as long as a failure is unexpected or a runner is missing. The exit status is
    that of `run`, or else 1 if a cell of the last night was lost.
    """
    from runparity._nightly.home import Home
    from runparity._nightly.site import require_room

    if report and (arguments or part):
        raise UsageError("--report runs nothing. Leave out --part and the arguments of a run.")
    if part is not None and not re.fullmatch(r"\w[\w.+-]*", part):
        raise UsageError(f"--part is {part!r}. Name it with letters, digits and hyphens.")
    home, channel = Home(out), "newest" if "--newest" in arguments else "pinned"
    channels = home.open_channels() if report else [channel]
    if not channels:
        raise UsageError(f"{out} holds no part of a night. Run one with --part NAME.")
    require_room(home, channels)
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if report:
            parts = {name: home.parts(name) for name in channels}
        else:
            # Any other parts there are of another night.
            parts = {channel: [_run(home.part(channel, part or "local"), arguments, bool(part))]}
        if not part:
            raise SystemExit(_close(home, parts, keep, bisect_seconds, retire))
    except KeyboardInterrupt:
        raise HarnessFault("the night was interrupted. Run the same command again.") from None
    finally:
        signal.signal(signal.SIGTERM, handler)


def _run(folder: Path, arguments: tuple[str, ...], is_part: bool) -> Path:
    """Failed cells are judged when the night is closed, and so is a whole night that was killed."""
    from runparity._nightly.parts import run_part
    from runparity._runs.output import holds_run
    from runparity._runs.store import RESULTS_FILE

    # A whole night's summary would name this folder, which is about to go.
    if run_part(folder, arguments, with_summary=is_part) == _WRONG_CALL:
        raise SystemExit(_WRONG_CALL)
    if not holds_run(folder) or (is_part and not (folder / RESULTS_FILE).is_file()):
        raise HarnessFault("the run ended before it wrote its results. Run the same command again.")
    return folder


def _close(
    home: Home, parts: dict[str, list[Path]], keep: int, seconds: float, retired: tuple[str, ...]
) -> int:
    from runparity._nightly.closing import Closer
    from runparity._nightly.home import discard
    from runparity._nightly.site import publish
    from runparity._runs.folders import remove_if_empty
    from runparity._setup.config import load_config

    catalogue = load_config().catalogue()
    closer = Closer(home, catalogue, retired, seconds / len(parts), click.echo)
    statuses, reasons = [], []
    for channel, folders in parts.items():
        click.secho(f"\nHistory: {channel}", bold=True)
        outcome = closer.close(channel, folders)
        _show(outcome)
        statuses.append(outcome.status)
        where = f" on the {channel} releases" if len(parts) > 1 else ""
        reasons += [reason + where for reason in outcome.reasons()]
    publish(home, keep, catalogue)
    for folders in parts.values():
        for folder in folders:
            discard(folder)
        remove_if_empty(folders[0].parent)
    verdict = f"fails: {', '.join(reasons)}" if reasons else "passes"
    click.secho(f"\nThe night {verdict}. Open {home.site / 'index.html'}", bold=True)
    return min(filter(None, statuses), default=0)


def _show(outcome: Outcome) -> None:
    """What is new, and then the whole night."""
    from runparity._base.text import show
    from runparity._terminal.diff import as_lines
    from runparity._terminal.summary import summarise

    run = outcome.run
    if run.comparison is None:
        click.echo("This is the first night, so there is none to compare with.\n")
    else:
        click.echo("\n".join([*as_lines(run.comparison, show_all=False), ""]))
        changed = {change.id for change in run.comparison.changes}
        # The summary explains only the first few failures.
        run = run.model_copy(update={"cells": sorted(run.cells, key=lambda c: c.id not in changed)})
    # A closed night is not resumed: the next one runs everything.
    show(line for line in summarise(run, outcome.folder) if "run --resume" not in line.plain)
