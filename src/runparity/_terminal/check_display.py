"""What the command shows while a check lasts, and at its end."""

import contextlib
import sys
from typing import Self

from runparity._api.records import Cell, Run
from runparity._base.progress import progress_to
from runparity._base.text import printable, show
from runparity._check.running import Listener
from runparity._runs.output import Output
from runparity._terminal.progress import Display
from runparity._terminal.summary import summarise


class CheckDisplay(Listener):
    _display: Display

    def __enter__(self) -> Self:
        self._showing = contextlib.ExitStack()
        return self

    def __exit__(self, *_: object) -> None:
        self._showing.close()

    def say(self, line: str) -> None:
        print(printable(line), file=sys.stderr)

    def plan(self, cells: int) -> None:
        self._display = self._showing.enter_context(contextlib.closing(Display()))
        self._showing.enter_context(progress_to(self._display.advance_samples))
        self._display.plan(cells)

    def advance(self, cell: Cell) -> None:
        self._display.advance(cell)

    def finish(self, run: Run, output: Output | None) -> None:
        assert output is not None
        self._showing.close()
        show(summarise(run, output.folder))
