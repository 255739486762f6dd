"""Many runs in order: trends per runner, and when each cell went bad."""

from collections import Counter, defaultdict
from typing import NamedTuple

from pydantic import BaseModel, Field

from runparity._api.records import Cell, Environment, Run
from runparity._api.signature import Signature
from runparity._api.vocabulary import WRONG_VALUES
from runparity._runs.defects.failures import WHOLE, Failure, failures_of
from runparity._runs.diff import verdict
from runparity._runs.diff_environment import bisect_argv


class RunnerTotals(BaseModel):
    version: str
    statuses: dict[str, int]
    marks: dict[str, int] = Field(description="Simulated, fallback, flaky cells and the like.")
    declarations: list[str]


class RunTotals(BaseModel):
    name: str
    started: str
    complete: bool
    runners: dict[str, RunnerTotals]
    changes: dict[str, int] = Field(description="Against the run before, by kind.")


class Period(BaseModel):
    """Consecutive runs in which a cell had one status and failure. None is for an absent cell."""

    status: str | None
    runs: int = 1
    first: str = Field(default="", description="The run that it begins with.")


class CellHistory(BaseModel):
    """A cell's latest failure. Only a pass ends it: a skipped night does not.

    `first_bad` and `last_good` are those of its gravest vector, and of the way that it fails now.
    """

    id: str
    runner: str
    failure: str
    defect: str = Field(default="", description="Its title and id, in its latest failure.")
    marks: list[str]
    fails_on_every_runner: bool
    first_bad: str
    last_good: str | None
    fixed_in: str | None = None
    bisect: list[str] | None
    periods: list[Period]


class History(BaseModel):
    """Runs, oldest first, and the cells that failed in any. Runs are referred to by name."""

    runs: list[RunTotals]
    cells: list[CellHistory]


class _Pass(NamedTuple):
    run: str
    environment: Environment | None


class _Onset(NamedTuple):
    """Since when one vector has failed in one way. `defect` is empty if no catalogue has it."""

    how: Signature
    defect: str
    first_bad: str
    last_good: str | None
    bisect: list[str] | None


class HistoryBuilder:
    """Takes runs one at a time, so that a year of them need not fit in memory."""

    def __init__(self) -> None:
        self._runs: list[RunTotals] = []
        self._periods: dict[str, list[Period]] = {}
        # By cell and vector. The whole cell's pass is under the empty name.
        self._passes: dict[str, dict[str, _Pass]] = defaultdict(dict)
        self._onsets: dict[str, dict[str, _Onset]] = defaultdict(dict)
        self._failures: dict[str, CellHistory] = {}

    def add(self, name: str, run: Run) -> None:
        cells = {cell.id: cell for cell in run.cells}
        for new in cells.keys() - self._periods.keys():
            self._periods[new] = [Period(status=None, runs=len(self._runs))] if self._runs else []
        suspects = set(run.suspect_rows())
        defects = run.defects_by_cell()
        catalogued = {defect.id for defect in run.defects if not defect.is_new}
        for cell in cells.values():
            if cell.status == "pass":
                self._mend(name, run, cell)
            elif cell.failed:
                onset = self._follow(name, run, cell, catalogued)
                self._failures[cell.id] = CellHistory(
                    id=cell.id,
                    runner=cell.runner,
                    failure=verdict(cell),
                    defect=defects[cell.id].label(cell.id) if cell.id in defects else "",
                    marks=cell.marks,
                    fails_on_every_runner=cell.row in suspects,
                    first_bad=onset.first_bad,
                    last_good=onset.last_good,
                    bisect=onset.bisect,
                    periods=[],
                )
        for cell_id, periods in self._periods.items():
            status = cells[cell_id].status if cell_id in cells else None
            begins = cell_id in self._failures and self._failures[cell_id].first_bad == name
            if periods and periods[-1].status == status and not begins:
                periods[-1].runs += 1
            else:
                periods.append(Period(status=status, first=name))
        self._runs.append(totals(name, run))

    def failing(self) -> set[str]:
        """The cells that have failed, and have not passed since."""
        return {name for name, spell in self._failures.items() if spell.fixed_in is None}

    def build(self) -> History:
        """Cells that still fail come first, and the latest to go bad first among them."""
        order = {run.name: index for index, run in enumerate(self._runs)}
        cells = [
            c.model_copy(update={"periods": self._periods[c.id]}) for c in self._failures.values()
        ]
        cells.sort(key=lambda c: (c.fixed_in is not None, -order[c.first_bad], c.last_good is None))
        return History(runs=self._runs, cells=cells)

    def _mend(self, name: str, run: Run, cell: Cell) -> None:
        self._passes[cell.id] = {"": _Pass(name, run.environments.get(cell.environment))}
        self._onsets.pop(cell.id, None)
        if (spell := self._failures.get(cell.id)) and spell.fixed_in is None:
            spell.fixed_in = name

    def _follow(self, name: str, run: Run, cell: Cell, catalogued: set[str]) -> _Onset:
        """Date each failing vector, and return the onset of the gravest."""
        passes, onsets = self._passes[cell.id], self._onsets[cell.id]
        for vector in cell.vectors:
            if vector.status == "pass":
                passes[vector.name] = _Pass(name, run.environments.get(cell.environment))
                onsets.pop(vector.name, None)
        failures = failures_of(cell)
        if failures[0].vector.name != WHOLE:
            onsets.pop(WHOLE, None)
        for failure in failures:
            vector, how = failure.vector, _how(failure)
            defect = vector.defect if vector.defect in catalogued else ""
            was = onsets.get(vector.name)
            if was and was.how.resembles(how) and len({was.defect, defect} - {""}) < 2:
                onsets[vector.name] = was._replace(how=how, defect=defect or was.defect)
                continue
            last_good, good = passes.get(vector.name) or passes.get("") or (None, None)
            # If the rest of the cell was failing then, only this class has a good end.
            category = vector.category if vector.name in passes else None
            onsets[vector.name] = _Onset(
                how, defect, name, last_good, bisect_argv(run, cell, good, category)
            )
        return onsets[failures[0].vector.name]


def _how(failure: Failure) -> Signature:
    """One defect's wrong values can be of another kind on another night's machine."""
    how = Signature.of(failure.vector, failure.cell.ops)
    return how.model_copy(update={"kind": "values"}) if how.kind in WRONG_VALUES else how


def totals(name: str, run: Run) -> RunTotals:
    by_runner: dict[str, list[Cell]] = defaultdict(list)
    for cell in run.cells:
        by_runner[cell.runner].append(cell)
    changes = run.comparison.changes if run.comparison else []
    return RunTotals(
        name=name,
        started=run.started,
        complete=run.is_complete,
        runners={runner: _runner_totals(run, cells) for runner, cells in by_runner.items()},
        changes=Counter[str](change.kind for change in changes),
    )


def _runner_totals(run: Run, cells: list[Cell]) -> RunnerTotals:
    names = {cell.environment for cell in cells} & run.environments.keys()
    used = [run.environments[name] for name in names]
    return RunnerTotals(
        version=", ".join(sorted({environment.version for environment in used} - {""})),
        statuses=Counter[str](cell.status for cell in cells),
        marks=Counter(mark for cell in cells for mark in cell.marks),
        declarations=sorted({phrase for e in used for phrase in e.declarations.phrases()}),
    )
