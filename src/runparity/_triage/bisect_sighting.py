"""What one build of a toolchain does with the cell, and whether two builds do the same."""

import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from runparity._engine.engine import Engine
from runparity._engine.specs import RunnerSpec
from runparity._api.records import Cell, Environment
from runparity._cases.suites import Row
from runparity._triage.symptom import Symptom

_NO_VERDICT = ("incomplete", "invalid", "skipped", "inconclusive")
# Releases reword their errors, and temporary paths and line numbers change with every run.
_LIKE_WORDS = 0.6
_WORD = re.compile(r"(?<!\S)[^\s/]+(?!\S)")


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
        return not self.problem and not all(is_same(self.cell, cell) for cell in self.cells)

    @property
    def is_steady(self) -> bool:
        return not self.problem and not self.flaky

    def evaluate(self, engine: Engine, row: Row, spec: RunnerSpec, times: int) -> None:
        """Until there are that many cells, or the outcome is in doubt."""
        while len(self.cells) < times and not self.problem and not (self.cells and self.flaky):
            outcome = engine.evaluate(row, spec)
            # A worker that has served a cell is forgiven a crash, which would hide a flaky one.
            engine.column(spec).close()
            self.cells.append(outcome.cell)
            self.environment = outcome.environment
            if outcome.cell.status in _NO_VERDICT:
                self.problem = f"{outcome.cell.status}: {headline(outcome.cell)}"

    def __str__(self) -> str:
        if self.problem:
            return self.problem
        if self.flaky:
            return f"flaky: {', then '.join(str(Symptom.of(cell)) for cell in self.cells)}"
        return ": ".join(filter(None, [str(Symptom.of(self.cell)), headline(self.cell)]))


def is_same(one: Cell, other: Cell) -> bool:
    """One symptom, on a common vector, and for a refusal in similar words."""
    if Symptom.of(one) != Symptom.of(other):
        return False
    failed = [{v.name for v in cell.vectors if v.status == cell.status} for cell in (one, other)]
    if all(failed) and failed[0].isdisjoint(failed[1]):
        return False
    if one.status not in ("error", "unsupported"):
        return True
    return SequenceMatcher(None, _words(one), _words(other)).ratio() >= _LIKE_WORDS


def headline(cell: Cell) -> str:
    return cell.message.partition("\n")[0][:300]


def _words(cell: Cell) -> list[str]:
    said = headline(cell).removeprefix(f"{Symptom.of(cell).cause}:")
    return _WORD.findall(re.sub(r"0x[0-9a-f]+|\d+", "0", said.lower()))
