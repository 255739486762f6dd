"""Which modules of a half-precision model must stay in float32, confirmed on the runtime."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from runparity._api.cases import Case
from runparity._api.records import Cell, VectorResult
from runparity._api.task_records import KeptModule, Promotion
from runparity._api.vocabulary import WRONG_VALUES
from runparity._workers.attempt import Failure
from runparity._engine.outcome import Outcome
from runparity._models.half_model import HalfModel
from runparity._models.layers import Layers
from runparity._engine.subject import Subject

_MOST_ROUNDS = 4
_WHOLE = "the fault lies in the outermost module, so all of it must stay in float32"
_NO_LAYER = "no layer is wrong by itself"


@dataclass
class Promoter:
    model: HalfModel
    evaluate: Callable[[Subject], Outcome]
    layers: Callable[[Subject, Outcome], Layers]

    def advise(self, subject: Subject, outcome: Outcome) -> Promotion | None:
        """None if neither PyTorch nor the runtime gives a spoilt answer."""
        cell = outcome.cell
        if any(vector.stage != "compare" or vector.kind == "structure" for vector in cell.vectors):
            return None
        found = Promotion(before_db=_delivered(cell))
        try:
            found.modules = list(self._needed_by_pytorch(subject, cell))
            if not found.modules and cell.kind not in WRONG_VALUES:
                return None
            # Behind PyTorch's own overflow, no layer can be judged.
            found.modules = found.modules or list(self._wrong(subject, outcome))
            self._confirm(subject, found)
        except Failure as failure:
            found.obstacle = f"{failure.status}: " + failure.message.partition("\n")[0][:300]
        return found

    def _needed_by_pytorch(self, subject: Subject, cell: Cell) -> list[KeptModule]:
        name = min(cell.vectors, key=_cost_of_narrowing).name
        vector = next(v for group in subject.groups() for v in group if v.name == name)
        return subject.keep(("float32", name), lambda: self.model.needed_by_pytorch(vector))

    def _confirm(self, subject: Subject, found: Promotion) -> None:
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            found.modules = _outermost(found.modules)
            names = [module.name for module in found.modules]
            if not names or "" in names:
                found.obstacle = _WHOLE if names else _NO_LAYER
                return
            build = functools.partial(self._case, subject.case, names)
            job = dataclasses.replace(
                subject.job.variant(build, f" float32 {names}"), is_whole=True
            )
            promoted = Subject(job, subject.seconds)
            with ExitStack() as stack:
                stack.callback(promoted.discard)
                outcome = self.evaluate(promoted)
                cell = outcome.cell
                found.status, found.after_db = cell.status, _delivered(cell)
                found.message = cell.message.partition("\n")[0][:300]
                found.code = self.model.code(names)
                found.generation = next((v.generation for v in cell.vectors if v.generation), None)
                if cell.kind not in WRONG_VALUES or not rounds_left:
                    return
                wider = _outermost([*found.modules, *self._wrong(promoted, outcome)])
            if wider == found.modules:
                return
            found.modules = wider

    def _case(self, case: Case, names: Sequence[str]) -> Case:
        promoted = copy.copy(case)
        promoted.module = self.model.promoted(names)
        return promoted

    def _wrong(self, subject: Subject, outcome: Outcome) -> Iterator[KeptModule]:
        for path, verdict in self.layers(subject, outcome).wrong_modules().items():
            name = self.model.own_name(path)
            yield KeptModule(
                name=name,
                module=self.model.class_of(name),
                cause="runtime",
                overflows=verdict.max_abs_error == math.inf,
                message=verdict.message,
            )


def _outermost(modules: Sequence[KeptModule]) -> list[KeptModule]:
    first = {module.name: module for module in reversed(modules)}
    names = dict.fromkeys(module.name for module in modules)
    return [first[n] for n in names if not any(n.startswith(f"{other}.") for other in names)]


def _cost_of_narrowing(vector: VectorResult) -> tuple[float, bool]:
    decibels = vector.accuracy.quantising_db if vector.accuracy else None
    return math.inf if decibels is None else decibels, vector.status == "pass"


def _delivered(cell: Cell) -> float | None:
    """The least of the vectors."""
    figures = (vector.accuracy.delivered_db for vector in cell.vectors if vector.accuracy)
    return min((figure for figure in figures if figure is not None), default=None)
