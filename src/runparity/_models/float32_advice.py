"""Which modules of a half-precision model must stay in float32, confirmed on the runtime."""

import contextlib
import copy
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

from runparity._api.cases import Case
from runparity._api.parts import AdvicePart
from runparity._api.records import Cell, VectorResult
from runparity._api.task_records import KeptModule, Promotion
from runparity._api.vocabulary import WRONG_VALUES
from runparity._base.text import first_line
from runparity._engine.analysis import Analysis
from runparity._engine.outcome import Addition, Outcome
from runparity._engine.subject import Subject
from runparity._models.cost import CostAnalysis
from runparity._models.half_model import HalfModel
from runparity._models.layers import LayerFindings
from runparity._workers.attempt import Failure

# Mending one module can uncover the next. Each round compiles the whole model.
_MOST_ROUNDS = 4
_WHOLE = "the fault lies in the outermost module, so all of it must stay in float32"
_NO_LAYER = "no layer is wrong by itself"


class Float32Advice(Analysis):
    def conclude(self, outcome: Outcome) -> Addition | None:
        """None if neither PyTorch nor the runtime gives a spoilt answer."""
        cell = outcome.cell
        if not cell.task or self.bench.column.spec.artifact:
            return None
        is_judged = all(v.stage == "compare" and v.kind != "structure" for v in cell.vectors)
        if not (is_judged and (model := HalfModel.of(self.subject))):
            return None
        found = Promotion(before_db=_delivered(cell))
        try:
            found.modules = list(self._needed_by_pytorch(model, cell))
            if not found.modules and cell.kind not in WRONG_VALUES:
                return None
            # Behind PyTorch's own overflow, no layer can be judged.
            found.modules = found.modules or list(_wrong(model, outcome))
            self._confirm(model, found)
        except Failure as failure:
            found.obstacle = f"{failure.status}: {first_line(failure.message)}"
        return Addition(cell=AdvicePart(promotion=found))

    def _needed_by_pytorch(self, model: HalfModel, cell: Cell) -> list[KeptModule]:
        name = min(cell.vectors, key=_cost_of_narrowing).name
        vector = next(v for group in self.subject.groups() for v in group if v.name == name)
        return self.subject.keep(("float32", name), lambda: model.needed_by_pytorch(vector))

    def _confirm(self, model: HalfModel, found: Promotion) -> None:
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            found.modules = _outermost(found.modules)
            names = [module.name for module in found.modules]
            if not names or "" in names:
                found.obstacle = _WHOLE if names else _NO_LAYER
                return
            with self._promoted(model, names) as promoted:
                outcome = self.bench.evaluate(promoted)
                cell = outcome.cell
                found.status, found.after_db = cell.status, _delivered(cell)
                found.message, found.code = first_line(cell.message), model.code(names)
                found.generation = next((v.generation for v in cell.vectors if v.generation), None)
                if cell.kind not in WRONG_VALUES or not rounds_left:
                    return
                wider = _outermost([*found.modules, *_wrong(model, outcome)])
            if wider == found.modules:
                return
            found.modules = wider

    @contextlib.contextmanager
    def _promoted(self, model: HalfModel, names: Sequence[str]) -> Iterator[Subject]:
        job, build = self.subject.job, functools.partial(_case, self.subject.case, model, names)
        others = [each for each in job.analyses if each not in (CostAnalysis, Float32Advice)]
        variant = dataclasses.replace(job.variant(build, f" float32 {names}"), analyses=others)
        promoted = Subject(variant, self.subject.seconds)
        try:
            yield promoted
        finally:
            promoted.discard()


def _case(case: Case, model: HalfModel, names: Sequence[str]) -> Case:
    promoted = copy.copy(case)
    promoted.module = model.promoted(names)
    return promoted


def _wrong(model: HalfModel, outcome: Outcome) -> Iterator[KeptModule]:
    layers = outcome.addition(LayerFindings)
    for name, verdict in layers.runs.by_module(layers.wrong).items() if layers else ():
        yield KeptModule(
            name=name,
            module=model.class_of(name),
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
