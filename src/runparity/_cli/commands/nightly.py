"""`runparity nightly`."""

import re
import subprocess
from pathlib import Path

import click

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
def command(
    arguments: tuple[str, ...],
    out: Path,
    part: str | None,
    report: bool,
    keep: int,
    bisect_seconds: float,
) -> None:
    """Run, compare with the last night, bisect regressions, and write a site.

    All other arguments go to `runparity run`. Nights with --newest have a history of their own.
    The exit status is 1 only when there is something new to act on.
    """
    from runparity._base.errors import UsageError
    from runparity._nightly.closing import close_night
    from runparity._nightly.home import Home, command
    from runparity._nightly.site import publish, require_room

    if report and (arguments or part):
        raise UsageError("--report runs nothing. Leave out --part and the arguments of a run.")
    if part is not None and not re.fullmatch(r"\w[\w.+-]*", part):
        raise UsageError(f"--part is {part!r}. Name it with letters, digits and hyphens.")
    home, channel = Home(out), "newest" if "--newest" in arguments else "pinned"
    require_room(home, home.open_channels() if report else [channel])
    if not report:
        folder = home.part(channel, part or "local")
        status = subprocess.call(command("run", *arguments, "--out", folder))
        # Failed cells are judged later, against the last night.
        if status == _WRONG_CALL or not (folder / "results.json").is_file():
            raise SystemExit(status or 1)
    if part:
        return
    if not (channels := home.open_channels() if report else [channel]):
        raise UsageError(f"{out} holds no part of a night. Run one with --part NAME.")
    needs_action = False
    for name in channels:
        click.secho(f"\nHistory: {name}", bold=True)
        needs_action |= close_night(home, name, bisect_seconds / len(channels), click.echo)
    if status := publish(home, keep):
        raise SystemExit(status)
    verdict = "fails, for what is listed above" if needs_action else "passes"
    click.secho(f"The night {verdict}. Open {home.site / 'index.html'}", bold=True)
    raise SystemExit(int(needs_action))
