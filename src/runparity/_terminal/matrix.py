"""The matrix and its totals."""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from runparity._api.records import Cell, Run
from runparity._api.vocabulary import STATUSES
from runparity._base.text import columns, printable

_STYLES = {
    "pass": "green",
    "compiled": "cyan",
    "skipped": "dim",
    "incomplete": "magenta",
    "inconclusive": "magenta",
}
_KNOWN = "*"
_FLAT = "flat-tolerance"
_BY_LAYERS = "by-layers"


def draw_matrix(run: Run, rows: Sequence[str]) -> list[Text]:
    """The given rows, then the totals of the whole run."""
    runners, cells = run.runners, run.rows()
    suites = {cell.suite for cell in run.cells}
    prefix = f"{min(suites)}/" if len(suites) == 1 else ""
    table: list[list[Text | str]] = _heading(run, prefix.removesuffix("/"))
    for row in rows:
        marks = [_mark(cells[row][r]) if r in cells[row] else "-" for r in runners]
        table.append([row.removeprefix(prefix), *marks])
    table += [[""] * (len(runners) + 1)] if rows else []
    totals = Counter((cell.status, cell.runner) for cell in run.cells)
    for status in ("pass", *STATUSES[:-1]):
        if any(totals[status, runner] for runner in runners):
            table.append([status, *(f"{totals[status, runner] or '-'}" for runner in runners)])
    fallbacks = Counter(cell.runner for cell in run.cells if cell.fallback)
    if fallbacks:
        table.append(["of all these, fallback", *(f"{fallbacks[r] or '-'}" for r in runners)])
    legend = []
    shown = [cell for row in rows for cell in cells[row].values()]
    if any(cell.baseline == "known" for cell in shown):
        legend.append(f"{_KNOWN} known: the baseline lists it")
    if any(cell.status == "inconclusive" for cell in shown):
        legend.append("inconclusive: it ran, but a wrong answer would have passed too")
    if any(_FLAT in cell.marks for cell in shown):
        legend.append(f"{_FLAT}: an operator has no float64 form, so the allowance is a rough one")
    if any(_BY_LAYERS in cell.marks for cell in shown):
        legend.append(f"{_BY_LAYERS}: the whole could not tell, so its layers were judged apart")
    if fallbacks:
        legend.append("fallback: the delegate took none of the graph")
    return [*columns(table), *(Text(line, "dim") for line in legend)]


def _heading(run: Run, corner: str) -> list[list[Text | str]]:
    # A cell with a verdict knows best: an incomplete one may never have reached its device.
    cells = sorted(run.cells, key=lambda cell: cell.status != "incomplete")
    known = (run.environments[c.environment] for c in cells if c.environment in run.environments)
    environments = {environment.runner: environment for environment in known}
    labels = []
    for runner in run.runners:
        environment = environments.get(runner)
        execution = environment.declarations.execution if environment else "native"
        words = [environment.version if environment else "", execution.replace("native", "")]
        if environment and environment.hardware.get("software_device"):
            words.append("(software device)")
        labels.append(Text(printable(" ".join(filter(None, words))), "dim"))
    names = [Text(printable(name), "bold") for name in (corner, *run.runners)]
    return [[*names], ["", *labels]] if any(label.plain for label in labels) else [[*names]]


def _mark(cell: Cell) -> Text:
    is_known = cell.baseline == "known"
    word = cell.status + (_KNOWN if is_known else "")
    remarks = [name for name in ("fallback", "flaky", _FLAT, _BY_LAYERS) if name in cell.marks]
    style = _STYLES.get(cell.status, "yellow" if is_known else "bold red")
    if cell.missed_gates:
        remarks.append("gate missed")
    elif cell.unmeasured_gates and not cell.unexpected:
        remarks, style = [*remarks, "gate not measured"], _STYLES["inconclusive"]
    return Text(f"{word} ({', '.join(remarks)})" if remarks else word, style)
