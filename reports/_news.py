"""Which failures of a run are news to its reader."""

from runparity import Cell, Run

from ._summary import OUTCOMES

_FAILURES = ("invalid", *OUTCOMES["wrong"], *OUTCOMES["broke"], *OUTCOMES["declined"])


def news(run: Run) -> dict[str, str]:
    """`new`, `unlisted` (it failed before, but is in no baseline) or `altered`, by cell."""
    changes = {change.id: change for change in run.comparison.changes} if run.comparison else {}
    failing = run.night.failing if run.night else set()

    def of(cell: Cell) -> str:
        change = changes.get(cell.id)
        before = change.before.split()[0] if change else cell.status if run.comparison else ""
        has_regressed = change is not None and change.kind == "regression"
        if change and has_regressed and (before not in _FAILURES or change.has_spread):
            return "new"
        if not cell.unexpected:
            return "altered" if has_regressed else ""
        if before in _FAILURES:
            if cell.status in OUTCOMES["broke"] and before != cell.status:
                return "new"  # A crash is no mere growth of a wrong answer.
        elif cell.baseline != "changed" and cell.id not in failing:
            return "new"
        return "altered" if has_regressed or cell.baseline == "changed" else "unlisted"

    return {cell.id: found for cell in run.cells if cell.failed and (found := of(cell))}
