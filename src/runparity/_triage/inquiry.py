"""One failed cell, and the means to try variations of it on the same engine."""

import contextlib
import functools
import math
import operator
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from runparity._api import cases, tolerance
from runparity._api.records import Cell, VectorResult
from runparity._base.errors import UsageError
from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._engine.pool import Pool
from runparity._engine.specs import RunnerSpec
from runparity._engine.subject import Subject
from runparity._graph.cutting import plainer_forms
from runparity._graph.graph import Sketch
from runparity._graph.reading import read_sketch
from runparity._graph.source import PRELUDE, model_class
from runparity._judge.compare import judge
from runparity._judge.expected import Expected
from runparity._setup.config import load_config
from runparity._setup.runners import require_available, resolve_runner
from runparity._setup.settings import engine_settings
from runparity._triage.case_file import case_expression
from runparity._triage.target import Target

_OF_CASES = ("Case", "Previous", "Vector")


@dataclass
class Trial:
    """How a sketch fared. `expected` and `actual` are the last sample's, by call and output."""

    sketch: Sketch
    cell: Cell
    expected: Sequence[Sequence[Expected]] = ()
    actual: Sequence[Sequence[torch.Tensor]] = ()


class Inquiry:
    def __init__(self, engine: Engine, pool: Pool, spec: RunnerSpec, target: Target) -> None:
        self.engine, self.pool, self.spec, self.target = engine, pool, spec, target
        self.outcome = engine.evaluate(target.job, spec)
        self.cell = self.outcome.cell
        self.trials = 0
        if self.cell.status == "invalid" or not self.cell.has_verdict:
            raise UsageError(
                f"{self.cell.id} is {self.cell.status}, which is no verdict on the runtime: "
                f"{self.cell.message}"
            )
        self.subject = engine.subject(target.job)
        if self.cell.strict_export and isinstance(strict := self.subject.strict, Subject):
            self.subject = strict

    @functools.cached_property
    def forms(self) -> list[Sketch]:
        """The case with its failing vector, from the plainest form to the full one."""
        worst = self.cell.worst_vector
        assert worst is not None
        return list(plainer_forms(read_sketch(self.subject, worst.name), worst.step))

    def plainest(self) -> Trial:
        """The first of the forms that still fails."""
        for sketch in self.forms:
            if self.fails_alike((trial := self.attempt(sketch)).cell):
                return trial
        headline = trial.cell.message.partition("\n")[0]
        raise UsageError(
            f"{self.cell.id} is {self.cell.how}, but its exported graph, written out and "
            f"run again, is {trial.cell.how}, so it cannot be taken apart. See whether "
            f"the cell is flaky with `runparity run --repeat 5`. {headline}".strip()
        )

    def fails_alike(self, cell: Cell) -> bool:
        return cell.how.is_part_of(self.cell.how)

    def attempt(self, sketch: Sketch) -> Trial:
        self.trials += 1
        with self._job(sketch) as job:
            outcome = self.engine.evaluate(job, self.spec)
        if not outcome.responses:
            return Trial(sketch, outcome.cell)
        return Trial(sketch, outcome.cell, outcome.references[-1], outcome.responses[-1].outputs)

    def unexecuted(self, sketch: Sketch, actual: Sequence[Sequence[torch.Tensor]]) -> Trial:
        """Pair outputs that the runtime gave elsewhere with this sketch's references."""
        with self._job(sketch) as job:
            subject = self.engine.subject(job)
            expected = subject.expected(subject.vectors[-1], self.outcome.environment.declarations)
            return Trial(sketch, self.cell, expected, actual)

    def verdicts(self, trial: Trial) -> dict[str, VectorResult]:
        """The judge's word on each output by itself; nothing if the outputs cannot be matched."""
        names, sample = trial.sketch.outputs, trial.sketch.samples[-1]
        if not trial.actual or any(len(call) != len(names) for call in trial.actual):
            return {}
        rules = self.engine.rules(self.subject, self.spec)
        declared = self.outcome.environment.declarations

        def verdict(index: int) -> VectorResult:
            expected = [[call[index]] for call in trial.expected]
            actual = [[call[index]] for call in trial.actual]
            return judge(sample.name, sample.category, expected, actual, rules, declared)

        return {name: verdict(index) for index, name in enumerate(names)}

    @contextlib.contextmanager
    def _job(self, sketch: Sketch) -> Iterator[Job]:
        tensors: list[torch.Tensor] = []

        def spell(tensor: torch.Tensor) -> str:
            tensors.append(tensor)
            return f"tensors[{len(tensors) - 1}]"

        text = f"{PRELUDE}\n{model_class(sketch, spell)}\ndef build(**_):\n"
        text += f"    return {case_expression(sketch, spell, self.subject)}"
        namespace: dict[str, Any] = {"math": math, "operator": operator, "torch": torch}
        namespace |= {name: getattr(cases, name) for name in _OF_CASES} | {
            "tensors": tensors,
            "Tolerance": tolerance.Tolerance,
        }
        exec(compile(text, "<sketch>", "exec"), namespace)
        # A part of the graph might compile with an earlier recipe, and so miss the fault.
        is_pinned = self.cell.retried and self.cell.stage != "compile"
        job = self.target.job.variant(namespace["build"], [self.cell.recipe] * is_pinned)
        try:
            yield job
        finally:
            self.engine.release([job])


@contextlib.contextmanager
def open_inquiry(target: Target) -> Iterator[Inquiry]:
    config, pool = load_config(target.options.config), Pool()
    with Engine(engine_settings(target.options, config), pool) as engine:
        spec = resolve_runner(target.options.runner[0], config, pool)
        require_available(spec, pool)
        yield Inquiry(engine, pool, spec, target)


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(text, file=sys.stderr, flush=True)
