"""A run as it looks when only one class of vector counts."""

from runparity._api.cases import CATEGORIES
from runparity._api.records import Cell, Run, worst_of
from runparity._api.vocabulary import STATUSES
from runparity._base.errors import UsageError, unknown


def canonical_class(name: str) -> str:
    if name.strip().lower() not in CATEGORIES:
        raise UsageError(unknown("class of vector", name, CATEGORIES))
    return name.strip().lower()


def narrow(run: Run, category: str) -> Run:
    """Give each cell the worst status of its vectors of that class, and drop rows with none."""
    classes = {
        row: {vector.category for cell in cells.values() for vector in cell.vectors}
        for row, cells in run.rows().items()
    }
    # A cell that failed before any vector ran has failed for every class that its row may have.
    kept = (cell for cell in run.cells if category in (classes[cell.row] or [category]))
    cells = [narrowed for cell in kept if (narrowed := _narrow_cell(cell, category))]
    selection = {**run.selection, "vectors": [category]}
    return run.model_copy(update={"cells": cells, "selection": selection})


def _narrow_cell(cell: Cell, category: str) -> Cell | None:
    overall = cell.worst_vector
    if overall is None:
        return cell
    vectors = [vector for vector in cell.vectors if vector.category == category]
    if not vectors:
        return None
    narrowed = cell.model_copy(update={"vectors": vectors})
    if all(vector.name != cell.layers_vector for vector in vectors):
        narrowed.layers, narrowed.layers_vector = [], ""
    if STATUSES.index(cell.status) < STATUSES.index(overall.status):
        return narrowed  # The cell's failure is none of its vectors', so no class escapes it.
    worst = worst_of(vectors)
    narrowed.status, narrowed.kind = worst.status, worst.kind
    narrowed.stage, narrowed.message = worst.stage, worst.message
    if cell.status not in ("pass", narrowed.status) and not narrowed.failed:
        narrowed.baseline, narrowed.baseline_note = None, ""
    return narrowed
