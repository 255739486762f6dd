"""What one build of a toolchain does with the cell, and whether two builds do the same."""

from dataclasses import dataclass, field

from runparity._api.records import Cell, Environment
from runparity._base.text import first_line
from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._workers.specs import RunnerSpec

_NO_VERDICT = ("incomplete", "invalid", "skipped", "inconclusive")


@dataclass
class Sighting:
    """The cell, each time that it was evaluated. With a `problem` it could not be."""

    cells: list[Cell] = field(default_factory=list)
    environment: Environment = field(default_factory=Environment)
    problem: str = ""

    @property
    def cell(self) -> Cell:
        return self.cells[0]

    @property
    def flaky(self) -> bool:
        """Other bits under one verdict do not move the search."""
        return not self.problem and not all(is_same(self.cell, cell) for cell in self.cells)

    @property
    def is_steady(self) -> bool:
        return not self.problem and not self.flaky

    def evaluate(self, engine: Engine, job: Job, spec: RunnerSpec, times: int) -> None:
        """Until there are that many cells, or the outcome is in doubt."""
        while len(self.cells) < times and not self.problem and not (self.cells and self.flaky):
            outcome = engine.evaluate(job, spec)
            # A worker that has served a cell is forgiven a crash, which would hide a flaky one.
            engine.column(spec).close()
            self.cells.append(outcome.cell)
            self.environment = outcome.environment
            if outcome.cell.status in _NO_VERDICT:
                self.problem = f"{outcome.cell.status}: {first_line(outcome.cell.message)}"

    def __str__(self) -> str:
        if self.problem:
            return self.problem
        if self.flaky:
            return f"flaky: {', then '.join(str(cell.how) for cell in self.cells)}"
        return ": ".join(filter(None, [str(self.cell.how), first_line(self.cell.message)]))


def is_same(one: Cell, other: Cell) -> bool:
    """One symptom, on a common vector, and for a refusal in similar words."""
    failed = [{v.name for v in cell.vectors if v.status == cell.status} for cell in (one, other)]
    return one.how.resembles(other.how) and not (all(failed) and failed[0].isdisjoint(failed[1]))
