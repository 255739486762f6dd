"""Keeps a runner that has gone missing in the night, as cells with no verdict.

So every report shows the gap, and the next night knows that the runner is still expected.
"""

import shlex
from collections.abc import Collection

from runparity._api.records import Cell, Run

_IDENTITY = {"id", "case", "dtype", "runner", "source", "ops", "tags"}


def name_of(runner: str) -> str:
    """Another release of a runner stands in for it."""
    return runner.partition("@")[0]


def add_missing_runners(night: Run, last: Run, retired: Collection[str]) -> list[str]:
    """Return their names."""
    missing = sorted(_taking_part(last) - _taking_part(night) - set(retired))
    cells = {cell.id: cell for cell in night.cells}
    for cell in last.cells:
        if name_of(cell.runner) in missing and cell.status != "skipped":
            reason = cells[cell.id].message if cell.id in cells else "no part of the night ran it."
            cells[cell.id] = Cell(
                **cell.model_dump(include=_IDENTITY),
                status="incomplete",
                message=f"the runner is missing: {reason}",
            )
    night.cells = list(cells.values())
    night.notes += [
        f"The runner {name} is missing. If it is gone for good, give `runparity nightly` the "
        f"option --retire {shlex.quote(name)}"
        for name in missing
    ]
    return missing


def _taking_part(run: Run) -> set[str]:
    return {name_of(cell.runner) for cell in run.cells if cell.status != "skipped"}
