"""The commands that a night starts. None outlives it."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import psutil

from runparity._service.family import end_with_parent

# Enough for a run to save its cells, and less than the 10 s after which Docker kills.
_GRACE_SECONDS = 5


@contextlib.contextmanager
def started(*arguments: object, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """A process of its own, so that a command which dies leaves the night to be closed."""
    words = [sys.executable, "-P", "-m", "runparity", *map(str, arguments)]
    with subprocess.Popen(
        words, text=True, errors="replace", preexec_fn=end_with_parent, **options
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                _end(process)


def _end(process: "subprocess.Popen[str]") -> None:
    descendants = psutil.Process(process.pid).children(recursive=True)
    try:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
    finally:
        process.kill()
        for descendant in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                descendant.kill()
