"""matrix.html: one file that works offline."""

from runparity import Run

from . import _summary
from ._page_data import details, index
from ._templates import fill, source
from ._text import readable_time

# How runparity knows a file that it wrote, in any release.
SIGNATURE = r"<title>.* cells? passed · runparity</title>"
_SCRIPTS = (
    *("dom", "focus", "model", "labels", "table", "lists", "plot", "decibels", "accuracy"),
    *("agreement", "generation", "promotion", "layers", "drift", "cell", "main"),
)


def render(run: Run) -> str:
    columns = _summary.columns(run)
    return fill(
        "matrix.html",
        started=readable_time(run.started),
        headline=_summary.headline(run),
        notices=_summary.notices(run),
        comparison=run.comparison,
        columns=columns,
        overrides=_summary.tally(cell.overrides for cell in run.cells),
        notes=_summary.tally(cell.notes for cell in run.cells),
        index=index(run, columns),
        details=details(run),
        style=source("page.css", "matrix.css", "cell.css", "accuracy.css"),
        script=source(*(f"{name}.js" for name in _SCRIPTS)),
    )
