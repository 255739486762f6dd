"""Grouping inconclusive cells by their reason."""

from collections import defaultdict
from typing import NamedTuple

from runparity import Cell, Run

from ._text import one_line


class Doubt(NamedTuple):
    title: str
    cells: list[Cell]

    @property
    def unexpected(self) -> int:
        return sum(cell.undecided for cell in self.cells)


def doubts(run: Run) -> list[Doubt]:
    """Each runner's inconclusive cells, by their reason. Those that no baseline accepts first."""
    groups: dict[tuple[object, ...], list[Cell]] = defaultdict(list)
    for cell in run.cells:
        if cell.status == "inconclusive":
            groups[cell.runner, cell.how.key].append(cell)
    found = [Doubt(one_line(cells[0].message) or "no message", cells) for cells in groups.values()]
    return sorted(found, key=lambda doubt: (not doubt.unexpected, -len(doubt.cells)))
