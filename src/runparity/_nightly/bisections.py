"""Bisects a night's regressions."""

import shlex
import subprocess
import time
from collections.abc import Iterable, Iterator

from runparity._api.records import Change
from runparity._nightly.children import started


def bisections(changes: Iterable[Change], seconds: float) -> Iterator[str]:
    """Each command with its output: one for each runner and operator, while there is time."""
    commands: dict[tuple[str, str], list[str]] = {}
    for change in changes:
        if words := change.bisect:
            operator = words[words.index("--case") + 1].partition("[")[0]
            commands.setdefault((change.runner, operator), words)
    deadline = time.monotonic() + seconds
    for words in commands.values():
        yield f"$ {shlex.join(words)}\n{_output_within(words[1:], deadline - time.monotonic())}\n"


def _output_within(words: list[str], seconds: float) -> str:
    if seconds <= 0:
        return "Not run: the time for bisecting was spent.\n"
    with started(*words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            return process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            return "Stopped: the time for bisecting was spent.\n"
