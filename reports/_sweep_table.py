"""The accuracy table of matrix.html: swept functions, with the parts of each joined."""

import math
from collections.abc import Mapping
from typing import Any

from runparity import Cell, Run, SweepResult


def widest(cells: Mapping[str, tuple[Cell, SweepResult | None]]) -> SweepResult:
    """A runner may have stopped early. PyTorch's figures are those over the most inputs."""
    return max((sweep for _, sweep in cells.values() if sweep), key=lambda sweep: sweep.inputs)


def table(run: Run) -> dict[str, Any]:
    """Each row has PyTorch's figures, and an entry for each runner that tried it."""
    parts: dict[str, list[str]] = {}
    for cell in run.cells:
        if cell.sweep:
            parts.setdefault(f"{cell.suite}/{cell.sweep.name}-{cell.dtype}", []).append(cell.row)
    rows = []
    for row, cells in run.sweeps().items():
        most, (first, _) = widest(cells), next(iter(cells.values()))
        entries = {
            runner: {"cell": cell.id, **(_entry(sweep, "runtime") if sweep else {})}
            for runner, (cell, sweep) in cells.items()
        }
        labels = {"name": most.name, "dtype": first.dtype, "rows": list(dict.fromkeys(parts[row]))}
        rows.append({**labels, "pytorch": _entry(most, "pytorch"), "runners": entries})
    return {"edges": SweepResult.EDGES, "rows": rows}


def _entry(sweep: SweepResult, side: str) -> dict[str, Any]:
    ulps, is_runtime = getattr(sweep, side), side == "runtime"
    return {
        "inputs": sweep.inputs_in_words,
        "largest": ulps.largest_in_words,
        "worst": str(ulps.worst) if ulps.largest else "",
        "share": ulps.share_in_words,
        "histogram": ulps.histogram,
        "apart": ulps.apart_in_words,
        "valid": sweep.valid_in_words if is_runtime else "",
        "curve": [*map(_plain, ulps.curve)],
    }


def _plain(number: float | None) -> float | str | None:
    """JSON has no infinity."""
    if number is None or math.isfinite(number):
        return number
    return "-" * (number < 0) + "Infinity"
