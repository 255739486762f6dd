"""The exit status that a run earns."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runparity._api.records import Run

PASSED, FAILED, INCOMPLETE = 0, 1, 3


def exit_status(run: Run, *, stopped_at_failure: bool = False) -> int:
    if any(cell.missed_gates for cell in run.cells):
        return FAILED
    if not (run.is_complete or stopped_at_failure):
        return INCOMPLETE
    if any(cell.unexpected for cell in run.cells):
        return FAILED
    return PASSED if _is_conclusive(run) else INCOMPLETE


def _is_conclusive(run: Run) -> bool:
    """An empty shard is no fault, and nor is what a baseline or a switch accepts."""
    accepted = ("inconclusive", *(["compiled"] if run.selection.get("allow_compiled") else []))
    has_result = any(cell.has_verdict or cell.status in accepted for cell in run.cells)
    return not run.cells or (has_result and not any(cell.undecided for cell in run.cells))
