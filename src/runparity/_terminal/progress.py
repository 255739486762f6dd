"""The display while a run lasts."""

import os
import sys
import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from runparity._api.records import Cell

_SECONDS_BETWEEN_LINES = 30


class Display:
    """A bar on a terminal, and an occasional line in a CI log. Make it before pytest captures."""

    def __init__(self) -> None:
        self._stream = os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace")
        self._console = Console(file=self._stream, highlight=False)
        self._bar = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._samples = self._bar.add_task("samples", visible=False)
        self._done = self._failed = self._total = 0
        self._last_line = time.monotonic()
        self._bar.start()

    def say(self, text: str) -> None:
        """A line above the bar."""
        self._console.print(text, markup=False, soft_wrap=True)

    def plan(self, total: int) -> None:
        self._total = total
        self._bar.update(self._task, total=total, description="")

    def advance(self, cell: Cell | None = None) -> None:
        self._done += 1
        self._failed += bool(cell and cell.unexpected)
        failed = f"{self._failed} failed unexpectedly" if self._failed else ""
        self._bar.update(self._task, completed=self._done, description=failed)
        self._bar.reset(self._samples, visible=False)
        self._log(failed)

    def advance_samples(self, done: int, total: int) -> None:
        self._bar.update(self._samples, completed=done, total=total, visible=total > 1)
        self._log(f"{done}/{total} samples")

    def _log(self, remark: str) -> None:
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self._console.print(
                ", ".join(filter(None, [f"{self._done}/{self._total} cells", remark]))
            )

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()
        self._stream.close()
