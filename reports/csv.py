"""matrix.csv: a line for each cell."""

import csv
import io

from runparity import Cell, Run, VectorResult

from . import _accuracy
from ._summary import FIGURES, figures
from ._text import printable

_HEADER = (
    *("id", "suite", "case", "dtype", "runner", "version", "status", "kind", "stage", "baseline"),
    *("change", "fails_on_every_runner", "execution", "fallback", "delegated", "packed", "flaky"),
    *("recipe", "ops", "worst_vector", *FIGURES, "seconds", "overrides", "notes"),
    *("declarations", "message", "flat_tolerance", "strict_export", "defect"),
)
_MODEL_HEADER = (*_accuracy.FIELDS, "max_steps", "first_wrong_layer", "by_layers")
# A spreadsheet refuses a field over 32,767 characters.
_FIELD_LENGTH = 32_000
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def render(run: Run) -> str:
    changes = {c.id: c.kind for c in run.comparison.changes} if run.comparison else {}
    suspects = set(run.suspect_rows())
    out = io.StringIO()
    # Quoting all text keeps a field whole where the locale's separator is a semicolon.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    has_models = any(map(_has_model_fields, run.cells))
    writer.writerow(_HEADER + _MODEL_HEADER if has_models else _HEADER)
    for cell in run.cells:
        fields = _fields(run, cell, changes.get(cell.id, ""), cell.row in suspects)
        fields += _model_fields(cell) if has_models else []
        writer.writerow([_text(f) if f and isinstance(f, str) else f for f in fields])
    return out.getvalue()


def _fields(run: Run, cell: Cell, change: str, is_suspect: bool) -> list[object]:
    environment = run.environments.get(cell.environment)
    delegation = cell.delegation
    worst = _worst(cell)
    shown = figures(worst) if worst else {}
    return [
        *(cell.id, cell.suite, cell.case, cell.dtype, cell.runner),
        environment.version if environment else "",
        *(cell.status, cell.kind, cell.stage, cell.baseline, change, is_suspect, cell.execution),
        cell.fallback,
        f"{delegation.delegated} of {delegation.total}" if delegation else "",
        *(cell.packed, cell.flaky, cell.recipe, " ".join(cell.ops)),
        worst.name if worst else "",
        *(_figure(shown.get(name)) for name in FIGURES),
        *(cell.seconds, "; ".join(cell.overrides), "; ".join(cell.notes)),
        "; ".join(environment.declarations.phrases()) if environment else "",
        *(cell.message, "flat-tolerance" in cell.marks, cell.strict_export, cell.defect),
    ]


def _worst(cell: Cell) -> VectorResult | None:
    if cell.status == "pass" and cell.vectors:
        return max(cell.vectors, key=lambda v: (v.status == "pass", v.allowance_used or 0))
    return cell.worst_vector


def _has_model_fields(cell: Cell) -> bool:
    return bool(cell.layers) or any(
        v.accuracy or v.max_steps is not None or v.by_parts for v in cell.vectors
    )


def _model_fields(cell: Cell) -> list[object]:
    worst = _worst(cell)
    return [
        *map(_figure, _accuracy.figures(worst)),
        worst.max_steps if worst else None,
        _accuracy.first_wrong_layer(cell),
        "by-layers" in cell.marks,
    ]


def _figure(value: float | None) -> float | str | None:
    """Minus infinity is written as text: bare, a spreadsheet takes it for a formula."""
    return "-inf" if value == float("-inf") else value


def _text(text: str) -> str:
    """A leading apostrophe makes a spreadsheet show what looks like a formula."""
    text = printable(text)[:_FIELD_LENGTH]
    looks_active = text.startswith("\t") or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if looks_active else text
