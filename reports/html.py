"""matrix.html: one file that works offline."""

from runparity import Run

from . import _summary
from ._page_data import details, index, messages, sweeps
from ._templates import fill, source
from ._text import readable_time

_STYLES = ("page", "matrix", "defects", "cell", "accuracy", "sweeps", "answer")
_SCRIPTS = (
    *("dom", "focus", "model", "search", "selection", "address", "labels", "table", "operators"),
    *("attention", "defects", "changes", "plot", "decibels", "accuracy", "agreement"),
    *("generation", "promotion", "layers", "drift", "ulp-plot", "sweeps"),
    *("cell", "answer", "scroll", "controls", "main"),
)


def render(run: Run) -> str:
    columns = _summary.columns(run)
    answer = run.answer() if run.is_check else None
    return fill(
        "matrix.html",
        started=readable_time(run.started),
        headline=answer.headline if answer else _summary.headline(run),
        is_check=answer is not None,
        doubts=answer.doubts if answer else [],
        has_defects=answer is None or any(not defect.is_new for defect in run.defects),
        notices=_summary.notices(run),
        night=run.night,
        comparison=run.comparison,
        columns=columns,
        overrides=_summary.tally(cell.overrides for cell in run.cells),
        notes=_summary.tally(cell.notes for cell in run.cells),
        index=index(run, columns),
        messages=messages(run, columns),
        sweeps=sweeps(run),
        details=details(run),
        style=source(*(f"{name}.css" for name in _STYLES)),
        script=source(*(f"{name}.js" for name in _SCRIPTS)),
    )
