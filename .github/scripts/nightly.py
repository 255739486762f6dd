"""The steps of the nightly run. tox calls them, in CI and locally; see docs/nightly.md."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import click

from runparity import load_run

HOME = Path(os.environ.get("NIGHTLY_DIR", "runs/nightly"))
PARTS, HISTORY, SITE = HOME / "parts", HOME / "history", HOME / "site"
WRONG_CALL = 2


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
    channels = [parts.name for parts in sorted(PARTS.glob("*")) if any(parts.glob("*"))]
    if not channels:
        raise click.UsageError(f"{PARTS} holds no run. Run `tox -e nightly-pinned` first.")
    needs_action = [close_night(name, bisect_seconds / len(channels)) for name in channels]
    publish(keep)
    sys.exit(any(needs_action))


def close_night(channel: str, bisect_seconds: float) -> bool:
    """Add tonight's run to the channel's history. Return whether someone must act on it."""
    click.secho(f"\n{channel}", bold=True)
    earlier = nights(channel)
    tonight = HISTORY / channel / datetime.now(UTC).strftime("%Y-%m-%d-%H%M%S")
    parts = sorted((PARTS / channel).iterdir())
    merged = subprocess.call(runparity("merge", *parts, "--out", tonight))
    if not (tonight / "results.json").is_file():
        return True
    shutil.rmtree(PARTS / channel)
    unexpected = {cell.id for cell in load_run(tonight).cells if cell.unexpected}
    is_worse = False
    if earlier:
        diff = runparity("diff", earlier[-1], tonight)
        is_worse = subprocess.call(diff) != 0
        changes = json.loads(subprocess.run([*diff, "--json"], stdout=subprocess.PIPE).stdout)
        bisect(changes["regressions"], tonight / "bisect.txt", bisect_seconds)
        # A failure that last night had too is no news. One in a cell that it lacked is.
        unexpected &= {change["id"] for change in changes["added"] + changes["changed"]}
    if unexpected:
        click.echo(f"New or changed failures that no baseline expects: {len(unexpected):,}.")
    return merged != 0 or is_worse or bool(unexpected)


def nights(channel: str) -> list[Path]:
    return sorted(file.parent for file in (HISTORY / channel).glob("*/results.json"))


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
    shutil.rmtree(SITE, ignore_errors=True)
    links = []
    for channel in sorted(folder.name for folder in HISTORY.glob("*") if nights(folder.name)):
        for expired in nights(channel)[:-keep]:
            shutil.rmtree(expired)
        kept = nights(channel)
        subprocess.check_call(runparity("report", *kept, "--history", "--out", SITE / channel))
        pages = {"last night": "latest/matrix.html", "history": "index.html"}
        if (kept[-1] / "bisect.txt").is_file():
            shutil.copy(kept[-1] / "bisect.txt", SITE / channel)
            pages["bisections"] = "bisect.txt"
        anchors = " · ".join(f'<a href="{channel}/{to}">{name}</a>' for name, to in pages.items())
        badge = f'<img src="{channel}/latest/badge.svg" alt="Cells that passed">'
        links.append(f"<h2>The {channel} releases</h2><p>{badge}<p>{anchors}")
    if links:
        head = '<!doctype html><meta charset="utf-8"><title>runparity nightly</title>'
        style = "<style>:root { color-scheme: light dark; font-family: system-ui }</style>"
        (SITE / "index.html").write_text("\n".join([head, style, *links]), encoding="utf-8")


if __name__ == "__main__":
    main()
