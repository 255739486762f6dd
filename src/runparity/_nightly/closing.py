"""Adds tonight's parts to the history, and finds what someone must act on."""

import json
import shlex
import subprocess
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from runparity._nightly.home import BISECTIONS, Home, command, discard, remove_if_empty
from runparity._runs.store import load_run

Say = Callable[[str], None]


def close_night(home: Home, channel: str, bisect_seconds: float, say: Say) -> bool:
    """Return whether someone must act on it."""
    earlier, parts = home.nights(channel), home.parts(channel)
    tonight = home.night(channel, datetime.now(UTC).strftime("%Y-%m-%d-%H%M%S"))
    merged = subprocess.call(command("merge", *parts, "--out", tonight))
    if not (tonight / "results.json").is_file():
        return True
    for part in parts:
        discard(part)
    remove_if_empty(parts[0].parent)
    night = load_run(tonight)
    unexpected = {cell.id for cell in night.cells if cell.unexpected}
    undecided = {cell.id for cell in night.cells if cell.undecided}
    # Inconclusive cells make the merge exit with 3 too, but they are news only once.
    is_short = bool(night.missing_shards) or any(c.status == "incomplete" for c in night.cells)
    is_short |= merged != 0 and not undecided
    is_worse = False
    if earlier:
        diff = command("diff", earlier[-1], tonight)
        is_worse = subprocess.call(diff) != 0
        changes = json.loads(subprocess.run([*diff, "--json"], stdout=subprocess.PIPE).stdout)
        _bisect(changes["regressions"], tonight / BISECTIONS, bisect_seconds, say)
        # A failure that last night had too is no news. One in a cell that it lacked is.
        unexpected &= {change["id"] for change in changes["added"] + changes["changed"]}
        undecided -= {cell.id for cell in load_run(earlier[-1]).cells if cell.undecided}
    else:
        say("This is the first night, so there is none to compare with.")
    if undecided:
        say(f"New inconclusive cells that no baseline expects: {len(undecided):,}.")
    if unexpected:
        say(f"New or changed failures that no baseline expects: {len(unexpected):,}.")
    return is_short or is_worse or bool(unexpected or undecided)


def _bisect(regressions: list[dict[str, Any]], file: Path, seconds: float, say: Say) -> None:
    """Bisect one regression of each runner and operator, while there is time."""
    commands: dict[tuple[str, str], list[str]] = {}
    for change in regressions:
        if words := change["bisect"]:
            operator = words[words.index("--case") + 1].partition("[")[0]
            commands.setdefault((change["runner"], operator), words)
    deadline = time.monotonic() + seconds
    for words in commands.values():
        output = _output_within(command(*words[1:]), deadline - time.monotonic())
        text = f"$ {shlex.join(words)}\n{output}\n"
        say(text)
        with file.open("a", encoding="utf-8") as log:
            log.write(text)


def _output_within(words: list[str], seconds: float) -> str:
    if seconds <= 0:
        return "Not run: the time for bisecting was spent.\n"
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        try:
            return process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            process.terminate()
            return "Stopped: the time for bisecting was spent.\n"
