"""Grouping failures that probably have one cause."""

from collections import defaultdict
from typing import NamedTuple

from runparity import Cell, Run

from ._summary import family
from ._text import one_line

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
    groups: dict[tuple[object, ...], list[Cell]] = defaultdict(list)
    for cell in run.cells:
        if cell.failed:
            key = (cell.kind, family(cell)) if cell.status == "mismatch" else cell.how.key
            groups[cell.runner, key].append(cell)
    found = [Cause(_title(cells[0]), cells) for cells in groups.values()]
    return sorted(found, key=lambda c: (not c.unexpected, _urgency(c.cells[0]), -len(c.cells)))


def doubts(run: Run) -> list[Cause]:
    """Each runner's inconclusive cells, by their reason. Those that no baseline accepts first."""
    groups: dict[tuple[object, ...], list[Cell]] = defaultdict(list)
    for cell in run.cells:
        if cell.status == "inconclusive":
            groups[cell.runner, cell.how.key].append(cell)
    found = [Cause(_title(cells[0]), cells) for cells in groups.values()]
    return sorted(found, key=lambda cause: (not cause.unexpected, -len(cause.cells)))


def _urgency(cell: Cell) -> tuple[int, bool, bool]:
    return _BY_URGENCY.index(cell.status), cell.kind == "precision", cell.kind == "special-values"


def _title(cell: Cell) -> str:
    if cell.status == "mismatch":
        return one_line(f"{family(cell)}: {cell.kind or 'values'}")
    return one_line(cell.message) or f"{cell.status} with no message"
