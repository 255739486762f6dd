"""Measures a cell on its model's task, and holds it to the case's gates."""

import math

from runparity._api.cases import Case
from runparity._api.parts import TaskPart
from runparity._api.records import Cell, VectorResult
from runparity._api.task_records import ENOUGH_PREDICTIONS
from runparity._api.tasks import SHARES, Requirement
from runparity._base.progress import report_progress
from runparity._engine.analysis import Analysis, Answer, Bench
from runparity._engine.outcome import Addition, Outcome
from runparity._judge.agreement import Meter
from runparity._models.unquantised import float_outputs
from runparity._workers.compiler import Build

# For a suggested gate: twice the noise, no claim beyond float32, and room for one in a thousand.
_MARGIN_DB, _EXACT_DB, _LEAST_SHORTFALL = 3, 140, 0.001


def has_task(case: Case) -> bool:
    """Every model that `check` loads has one."""
    return bool(case.task or case.requirements)


class TaskFigures(Analysis):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        case, self._seen = self.subject.case, 0
        self._task, names = case.task or "any", self.subject.arguments.output_names
        self._reference = Meter(self._task, case.requirements, "reference", names)
        self._float = Meter(self._task, case.requirements, "float", names)

    def allows_pack(self) -> bool:
        return not has_task(self.subject.case)

    def see(self, answer: Answer, build: Build) -> None:
        if not has_task(self.subject.case):
            return
        vector, outputs = answer.vector, answer.response.outputs
        if vector.is_further:
            return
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
        if self.subject.case.provenance.is_drawn:
            asked = {gate.figure for gate in gates}
            figures = [f for f in figures if f.name not in SHARES or f.name in asked]
        for figure in figures:
            own = filter(figure.answers, gates)
            figure.requirements = {str(gate): gate.holds(figure.measured_for(gate)) for gate in own}
        part.task, part.agreement = self._task, [*figures, *self._float.figures()]
        part.doubts, part.outputs_digest = self._doubts(part), outcome.bits[:16]
        measured = outcome.cell.model_copy(update=dict(part))
        return Addition(cell=part, notes=_gates_to_copy(measured), rulings=_ruling(measured))

    def _doubts(self, part: TaskPart) -> list[str]:
        if self.subject.case.provenance.is_drawn:
            return ["it ran only on random input. For a verdict on real data, give your inputs"]
        top1 = next((figure for figure in part.agreement if figure.name == "top1"), None)
        choices = self._reference.choices
        if not (top1 and top1.predictions >= ENOUGH_PREDICTIONS and len(choices) == 1):
            return []
        return [
            f"PyTorch's first choice is {min(choices)} every time, so top1 proves little: check "
            "that the inputs are what the model was made for"
        ]


def _gates_to_copy(cell: Cell) -> list[str]:
    """A little below what was measured: about twice the shortfall from perfect."""
    if not (cell.quantised and cell.status == "inconclusive"):
        return []
    gates = []
    for name in ("top1", "boxes", "cosine", "snr"):
        own = [f for f in cell.agreement if f.name == name and f.against == "reference"]
        is_telling = sum(f.predictions for f in own) >= ENOUGH_PREDICTIONS and not cell.doubts
        if name in SHARES and is_telling:
            gates.append(Requirement(name, ">=", _below(min(f.value for f in own))))
        elif own and name not in SHARES and not any(gate.is_on_worst for gate in gates):
            gate = Requirement(name, ">=", 0.0, is_on_worst=True)
            worst = min(figure.measured_for(gate) for figure in own)
            bound = math.floor(min(max(worst, 0), _EXACT_DB)) - _MARGIN_DB
            gates.append(gate._replace(bound=bound if name == "snr" else _below(worst)))
    written = " ".join(f'--require "{gate}"' for gate in gates)
    return [f"if these figures will do, require them: {written}"] if gates else []


def _below(share: float) -> float:
    return max(round(1 - float(f"{max(2 * (1 - share), _LEAST_SHORTFALL):.1g}"), 6), 0.0)


def _ruling(cell: Cell) -> dict[str, VectorResult]:
    """A missed gate fails the sample with the worst figure."""
    if not (missed := cell.missed_gates):
        return {}
    worst = next(
        f.worst for f in cell.agreement if f.requirements.get(missed[0].requirement) is False
    )
    vector = next(v for v in cell.vectors if not worst or v.name == worst[0][0])
    failure = {"status": "mismatch", "kind": "requirement", "stage": "compare", "by_parts": False}
    unplaced = dict.fromkeys(("worst", "step", "output"))
    message = missed[0].words + ("" if cell.quantised else ". No sample is beyond its allowance")
    return {vector.name: vector.model_copy(update={**failure, **unplaced, "message": message})}
