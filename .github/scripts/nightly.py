"""The steps of the nightly run. tox calls them, in CI and locally; see docs/nightly.md."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import time
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import click

from runparity import UsageError, load_run
from runparity._base.files import full_disk, opening_of, write_atomically
from runparity._runs.output import holds_run
from runparity._runs.ownership import remove_reports, remove_run, require_own
from runparity._runs.publish import require_room_for_site

HOME = Path(os.environ.get("NIGHTLY_DIR", "runs/nightly"))
PARTS, HISTORY, SITE = HOME / "parts", HOME / "history", HOME / "site"
WRONG_CALL, INCOMPLETE = 2, 3
INDEX_HEAD = '<!doctype html><meta charset="utf-8"><title>runparity nightly</title>'


def runparity(*arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", "runparity", *map(str, arguments)]


@click.group()
def main() -> None:
    """Run parts of the matrix, then report on all of them."""


@main.command()
def upgrade() -> None:
    """Move every installed toolchain to its newest release that works with this torch."""
    runners = (entry.load() for entry in metadata.entry_points(group="runparity.runners"))
    wanted = {package for runner in runners for package in runner.packages} - {"torch"}
    installed = [name for name in sorted(wanted) if any(metadata.distributions(name=name))]
    install = [sys.executable, "-m", "pip", "install", "--upgrade"]
    sys.exit(subprocess.call([*install, *installed, f"torch=={metadata.version('torch')}"]))


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("channel")
@click.argument("options", nargs=-1)
def run(channel: str, options: tuple[str, ...]) -> None:
    """Run one part of the matrix. Failed cells do not fail this step: `report` judges them."""
    out = PARTS / channel / os.environ.get("NIGHTLY_PART", "local")
    status = subprocess.call(runparity("run", *options, "--out", out))
    if status == WRONG_CALL or not (out / "results.json").is_file():
        sys.exit(status or 1)


@main.command()
@click.option("--keep", envvar="NIGHTLY_KEEP", default=30, type=click.IntRange(2))
@click.option("--bisect-seconds", envvar="NIGHTLY_BISECT_SECONDS", default=3600.0)
def report(keep: int, bisect_seconds: float) -> None:
    """Merge the parts, compare with the last night, bisect regressions and write the site."""
    channels = [folder.name for folder in sorted(PARTS.glob("*")) if parts_of(folder.name)]
    if not channels:
        raise click.UsageError(f"{PARTS} holds no run. Run `tox -e nightly-pinned` first.")
    require_room([*channels, *published_channels()])
    needs_action = [close_night(name, bisect_seconds / len(channels)) for name in channels]
    publish(keep)
    sys.exit(any(needs_action))


def require_room(channels: list[str]) -> None:
    """NIGHTLY_DIR may hold a site of the user's own."""
    require_own(SITE / "index.html", opening_of(SITE / "index.html").startswith(INDEX_HEAD))
    for channel in channels:
        require_room_for_site(SITE / channel, [night.name for night in nights(channel)])
        require_own(SITE / channel / "bisect.txt", has_bisections(SITE / channel))


def close_night(channel: str, bisect_seconds: float) -> bool:
    """Add tonight's run to the channel's history. Return whether someone must act on it."""
    click.secho(f"\n{channel}", bold=True)
    earlier = nights(channel)
    tonight = HISTORY / channel / datetime.now(UTC).strftime("%Y-%m-%d-%H%M%S")
    parts = parts_of(channel)
    merged = subprocess.call(runparity("merge", *parts, "--out", tonight))
    if not (tonight / "results.json").is_file():
        return True
    for part in parts:
        discard(part)
    remove_if_empty(PARTS / channel)
    night = load_run(tonight)
    unexpected = {cell.id for cell in night.cells if cell.unexpected}
    undecided = {cell.id for cell in night.cells if cell.undecided}
    # Inconclusive cells make the merge exit with 3 too, but they are news only once.
    is_short = bool(night.missing_shards) or any(c.status == "incomplete" for c in night.cells)
    is_short |= merged != 0 and not undecided
    is_worse = False
    if earlier:
        diff = runparity("diff", earlier[-1], tonight)
        is_worse = subprocess.call(diff) != 0
        changes = json.loads(subprocess.run([*diff, "--json"], stdout=subprocess.PIPE).stdout)
        bisect(changes["regressions"], tonight / "bisect.txt", bisect_seconds)
        # A failure that last night had too is no news. One in a cell that it lacked is.
        unexpected &= {change["id"] for change in changes["added"] + changes["changed"]}
        undecided -= {cell.id for cell in load_run(earlier[-1]).cells if cell.undecided}
    if undecided:
        click.echo(f"New inconclusive cells that no baseline expects: {len(undecided):,}.")
    if unexpected:
        click.echo(f"New or changed failures that no baseline expects: {len(unexpected):,}.")
    return is_short or is_worse or bool(unexpected or undecided)


def parts_of(channel: str) -> list[Path]:
    return sorted(filter(holds_run, (PARTS / channel).glob("*")))


def nights(channel: str) -> list[Path]:
    """Only dated folders: a run that someone keeps beside them must not expire."""
    return sorted(file.parent for file in (HISTORY / channel).glob("????-??-??*/results.json"))


def published_channels() -> list[str]:
    return sorted(folder.name for folder in HISTORY.glob("*") if nights(folder.name))


def has_bisections(folder: Path) -> bool:
    return opening_of(folder / "bisect.txt").startswith("$ runparity bisect ")


def discard(run: Path) -> None:
    """Remove what runparity and this script wrote there."""
    remove_run(run)
    if has_bisections(run):
        (run / "bisect.txt").unlink()
    remove_if_empty(run)


def remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def bisect(regressions: list[dict[str, Any]], file: Path, seconds: float) -> None:
    """Bisect one regression of each runner and operator, while there is time."""
    commands: dict[tuple[str, str], list[str]] = {}
    for change in regressions:
        if words := change["bisect"]:
            operator = words[words.index("--case") + 1].partition("[")[0]
            commands.setdefault((change["runner"], operator), words)
    deadline = time.monotonic() + seconds
    for words in commands.values():
        output = output_within(runparity(*words[1:]), deadline - time.monotonic())
        text = f"$ {shlex.join(words)}\n{output}\n"
        click.echo(text)
        with file.open("a", encoding="utf-8") as log:
            log.write(text)


def output_within(command: list[str], seconds: float) -> str:
    if seconds <= 0:
        return "Not run: the time for bisecting was spent.\n"
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        try:
            return process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            process.terminate()
            return "Stopped: the time for bisecting was spent.\n"


def publish(keep: int) -> None:
    links = []
    for channel in published_channels():
        for expired in nights(channel)[:-keep]:
            discard(expired)
            remove_reports(SITE / channel / "runs" / expired.name)
            remove_if_empty(SITE / channel / "runs" / expired.name)
        kept = nights(channel)
        if status := subprocess.call(
            runparity("report", *kept, "--history", "--out", SITE / channel)
        ):
            sys.exit(status)
        pages = {"last night": "latest/matrix.html", "history": "index.html"}
        (SITE / channel / "bisect.txt").unlink(missing_ok=True)
        if has_bisections(kept[-1]):
            write_atomically(SITE / channel / "bisect.txt", (kept[-1] / "bisect.txt").read_bytes())
            pages["bisections"] = "bisect.txt"
        anchors = " · ".join(f'<a href="{channel}/{to}">{name}</a>' for name, to in pages.items())
        badge = f'<img src="{channel}/latest/badge.svg" alt="Cells that passed">'
        links.append(f"<h2>The {channel} releases</h2><p>{badge}<p>{anchors}")
    if links:
        style = "<style>:root { color-scheme: light dark; font-family: system-ui }</style>"
        write_atomically(SITE / "index.html", "\n".join([INDEX_HEAD, style, *links]))


if __name__ == "__main__":
    try:
        main()
    except (UsageError, OSError) as error:
        if not (full := full_disk(error)) and isinstance(error, OSError):
            raise
        click.echo(f"Error: {full or error}".replace("--out", "NIGHTLY_DIR"), err=True)
        sys.exit(INCOMPLETE if full else WRONG_CALL)
