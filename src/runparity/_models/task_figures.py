"""Measures a cell on its model's task, and holds it to the case's requirements."""

from runparity._api.records import Cell
from runparity._cases.flatten import FlatVector
from runparity._engine.cells import conclude
from runparity._workers.column import Response
from runparity._engine.subject import Outputs, Subject
from runparity._judge.agreement import Meter

_ENOUGH_FOR_VARIETY = 10


class TaskMeters:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._task = subject, subject.case.task or "any"
        asked = [requirement.figure for requirement in subject.case.requirements]
        self._reference = Meter(self._task, asked, "reference")
        self._float = Meter(self._task, asked, "float")

    def add(self, vector: FlatVector, eager: Outputs, response: Response) -> None:
        self._reference.add(vector.name, eager, response.outputs, vector.counted)
        if (floats := self._subject.floats(vector)) is not None:
            self._float.add(vector.name, floats, response.outputs, vector.counted)

    def record(self, cell: Cell) -> None:
        cell.task, cell.agreement = self._task, self._reference.figures()
        top1 = next((figure for figure in cell.agreement if figure.name == "top1"), None)
        if top1 and top1.predictions >= _ENOUGH_FOR_VARIETY and len(self._reference.choices) == 1:
            cell.notes.append(
                f"PyTorch's first choice is {min(self._reference.choices)} every time, so top1 "
                "proves little: check that the inputs are what the model was made for"
            )
        cell.agreement += self._float.figures()


def has_task(subject: Subject) -> bool:
    return bool(subject.case.task or subject.case.requirements)


def apply_requirements(cell: Cell, subject: Subject) -> None:
    """They come after the verdict, which they can only make worse."""
    cell.gates = list(map(str, subject.case.requirements))
    missed = cell.missed_gates
    for requirement in subject.case.requirements:
        if figure := next((f for f in cell.agreement if f.name == requirement.figure), None):
            figure.requirements[str(requirement)] = requirement.holds(figure.value)
    if missed and not cell.failed:
        worst = next(f.worst for f in cell.agreement if missed[0].requirement in f.requirements)
        vector = next(v for v in cell.vectors if not worst or v.name == worst[0][0])
        vector.status, vector.kind, vector.stage = "mismatch", "requirement", "compare"
        vector.worst, vector.step, vector.output, vector.by_parts = None, None, None, False
        vector.message = f"{missed[0].words}. No sample is beyond its allowance"
        conclude(cell, cell.vectors, subject, {})
