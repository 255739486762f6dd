"""Measures a cell on its model's task, and holds it to the case's gates."""

from runparity._api.cases import Case
from runparity._api.parts import TaskPart
from runparity._api.records import Cell, VectorResult
from runparity._base.progress import report_progress
from runparity._engine.analysis import Analysis, Answer, Bench
from runparity._engine.outcome import Addition, Outcome
from runparity._judge.agreement import Meter
from runparity._models.unquantised import float_outputs
from runparity._workers.compiler import Build

# From so many predictions on, one class for all of them is no accident.
_ENOUGH_FOR_VARIETY = 10


def has_task(case: Case) -> bool:
    """Every model that `check` loads has one."""
    return bool(case.task or case.requirements)


class TaskFigures(Analysis):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        case, self._seen = self.subject.case, 0
        self._task, asked = case.task or "any", [gate.figure for gate in case.requirements]
        self._reference = Meter(self._task, asked, "reference")
        self._float = Meter(self._task, asked, "float")

    def allows_pack(self) -> bool:
        return not has_task(self.subject.case)

    def see(self, answer: Answer, build: Build) -> None:
        if not has_task(self.subject.case):
            return
        vector, outputs = answer.vector, answer.response.outputs
        self._reference.add(vector.name, answer.eager, outputs, vector.counted)
        if (floats := float_outputs(self.subject, vector)) is not None:
            self._float.add(vector.name, floats, outputs, vector.counted)
        self._seen += 1
        report_progress(self._seen, len(self.subject.headings))

    def conclude(self, outcome: Outcome) -> Addition | None:
        if not has_task(self.subject.case):
            return None
        gates = self.subject.case.requirements
        part = TaskPart(gates=list(map(str, gates)))
        if not (self._seen and any(vector.stage == "compare" for vector in outcome.cell.vectors)):
            return Addition(cell=part)
        figures = self._reference.figures()
        for figure in figures:
            own = (gate for gate in gates if gate.figure == figure.name)
            figure.requirements = {str(gate): gate.holds(figure.value) for gate in own}
        part.task, part.agreement = self._task, [*figures, *self._float.figures()]
        measured = outcome.cell.model_copy(update=dict(part))
        return Addition(cell=part, notes=self._doubts(part), rulings=_ruling(measured))

    def _doubts(self, part: TaskPart) -> list[str]:
        top1 = next((figure for figure in part.agreement if figure.name == "top1"), None)
        choices = self._reference.choices
        if not (top1 and top1.predictions >= _ENOUGH_FOR_VARIETY and len(choices) == 1):
            return []
        return [
            f"PyTorch's first choice is {min(choices)} every time, so top1 proves little: check "
            "that the inputs are what the model was made for"
        ]


def _ruling(cell: Cell) -> dict[str, VectorResult]:
    """A missed gate fails the sample with the worst figure."""
    if not (missed := cell.missed_gates):
        return {}
    worst = next(f.worst for f in cell.agreement if missed[0].requirement in f.requirements)
    vector = next(v for v in cell.vectors if not worst or v.name == worst[0][0])
    failure = {"status": "mismatch", "kind": "requirement", "stage": "compare", "by_parts": False}
    unplaced = dict.fromkeys(("worst", "step", "output"))
    message = f"{missed[0].words}. No sample is beyond its allowance"
    return {vector.name: vector.model_copy(update={**failure, **unplaced, "message": message})}
