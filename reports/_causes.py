"""Grouping failures that probably have one cause."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from runparity import Cell, Run

from ._summary import family
from ._text import one_line

# Paths, addresses, shapes and counters differ between two failures with one cause.
_INCIDENTAL = re.compile(r"(?<![\w.])(?:/[\w.@+-]+){2,}|0x[0-9a-f]+|\d+(?:[x,:._ ]+\d+)*")
_BY_URGENCY = ("mismatch", "crash", "timeout", "error", "invalid", "unsupported")


class Cause(NamedTuple):
    title: str
    cells: list[Cell]

    @property
    def unexpected(self) -> int:
        return sum(cell.unexpected or cell.undecided for cell in self.cells)


def causes(run: Run) -> list[Cause]:
    """Each runner's failures: mismatches by operator and kind, the others by message.

    Causes with unexpected failures come first, and wrong answers before refusals.
    """
    groups: dict[tuple[str | None, ...], list[Cell]] = defaultdict(list)
    for cell in run.cells:
        if cell.failed:
            subject = family(cell) if cell.status == "mismatch" else _signature(cell.message)
            groups[cell.runner, cell.status, cell.kind, cell.stage, subject].append(cell)
    found = [Cause(_title(cells[0]), cells) for cells in groups.values()]
    return sorted(found, key=lambda c: (not c.unexpected, _urgency(c.cells[0]), -len(c.cells)))


def doubts(run: Run) -> list[Cause]:
    """Each runner's inconclusive cells, by their reason. Those that no baseline accepts first."""
    groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in run.cells:
        if cell.status == "inconclusive":
            groups[cell.runner, _signature(cell.message)].append(cell)
    found = [Cause(_title(cells[0]), cells) for cells in groups.values()]
    return sorted(found, key=lambda cause: (not cause.unexpected, -len(cause.cells)))


def _urgency(cell: Cell) -> tuple[int, bool, bool]:
    return _BY_URGENCY.index(cell.status), cell.kind == "precision", cell.kind == "special-values"


@lru_cache(maxsize=4096)
def _signature(message: str) -> str:
    return _INCIDENTAL.sub("#", one_line(message, 600))[:300]


def _title(cell: Cell) -> str:
    if cell.status == "mismatch":
        return one_line(f"{family(cell)}: {cell.kind or 'values'}")
    return one_line(cell.message) or f"{cell.status} with no message"
