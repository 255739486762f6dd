"""badge.svg: how many cells passed."""

from collections import Counter

from runparity import Run

from ._templates import fill
from ._text import counted

_RED, _GREY, _AMBER, _GREEN = "#b42318", "#6b7280", "#946200", "#1a7f4b"
_CHARACTER_WIDTH = 6.2


def render(run: Run) -> str:
    passed = [cell for cell in run.cells if cell.status == "pass"]
    marks = Counter(mark for cell in passed for mark in cell.marks)
    text = f"{len(passed):,}/{len(run.cells):,} pass"
    if caveats := [f"{count:,} {mark}" for mark, count in sorted(marks.items())]:
        text += f" ({', '.join(caveats)})"
    if isinstance(classes := run.selection.get("vectors"), list) and classes:
        text += f", {' and '.join(map(str, classes))} vectors only"
    if unexpected := sum(cell.unexpected for cell in run.cells):
        text += f", {counted(unexpected, 'unexpected failure')}"
    if inconclusive := sum(cell.status == "inconclusive" for cell in run.cells):
        text += f", {inconclusive:,} inconclusive"
    if not run.is_complete:
        text += ", incomplete"
    width = round(len(text) * _CHARACTER_WIDTH)
    return fill("badge.svg", text=text, width=width, colour=_colour(run, len(passed)))


def _colour(run: Run, passed: int) -> str:
    if any(cell.unexpected for cell in run.cells):
        return _RED
    if not run.is_complete or not passed or any(cell.undecided for cell in run.cells):
        return _GREY
    return _GREEN if passed == len(run.cells) else _AMBER
