"""Many runs in order: trends per runner, and when each cell went bad."""

from collections import Counter, defaultdict

from pydantic import BaseModel, Field

from runparity._api.records import Cell, Environment, Run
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
    """Consecutive runs in which a cell had one status. It is None where the cell was absent."""

    status: str | None
    runs: int = 1


class CellHistory(BaseModel):
    """A cell's latest spell of failure. Only a pass ends a spell: a skipped night does not."""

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


class HistoryBuilder:
    """Takes runs one at a time, so that a year of them need not fit in memory."""

    def __init__(self) -> None:
        self._runs: list[RunTotals] = []
        self._periods: dict[str, list[Period]] = {}
        self._last_pass: dict[str, tuple[str, Environment | None]] = {}
        self._failures: dict[str, CellHistory] = {}

    def add(self, name: str, run: Run) -> None:
        cells = {cell.id: cell for cell in run.cells}
        for new in cells.keys() - self._periods.keys():
            self._periods[new] = [Period(status=None, runs=len(self._runs))] if self._runs else []
        for cell_id, periods in self._periods.items():
            status = cells[cell_id].status if cell_id in cells else None
            if periods and periods[-1].status == status:
                periods[-1].runs += 1
            else:
                periods.append(Period(status=status))
        suspects = set(run.suspect_rows())
        defects = run.defects_by_cell()
        for cell in cells.values():
            self._follow(name, run, cell, cell.row in suspects)
            if cell.failed and cell.id in defects:
                self._failures[cell.id].defect = defects[cell.id].label(cell.id)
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

    def _follow(self, name: str, run: Run, cell: Cell, is_suspect: bool) -> None:
        spell = self._failures.get(cell.id)
        if cell.status == "pass":
            self._last_pass[cell.id] = name, run.environments.get(cell.environment)
            if spell and spell.fixed_in is None:
                spell.fixed_in = name
        elif cell.failed and spell and spell.fixed_in is None:
            spell.failure, spell.marks = verdict(cell), cell.marks
            spell.fails_on_every_runner = is_suspect
        elif cell.failed:
            last_good, good = self._last_pass.get(cell.id, (None, None))
            self._failures[cell.id] = CellHistory(
                id=cell.id,
                runner=cell.runner,
                failure=verdict(cell),
                marks=cell.marks,
                fails_on_every_runner=is_suspect,
                first_bad=name,
                last_good=last_good,
                bisect=bisect_argv(run, cell, good),
                periods=[],
            )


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
