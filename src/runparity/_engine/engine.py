"""The one path from a job and a runner to a cell."""

from __future__ import annotations

import contextlib
import functools
import math
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from runparity._api.flakiness import Repeat, variation
from runparity._api.records import Cell
from runparity._api.vocabulary import STATUSES
from runparity._base.errors import HarnessFault, describe_exception
from runparity._base.imports import import_export, import_torch
from runparity._engine.alone import evaluate_alone
from runparity._engine.analysis import Bench
from runparity._engine.blame import Invalid
from runparity._engine.cells import fail, new_cell
from runparity._engine.evaluation import Evaluation
from runparity._engine.job import Job
from runparity._engine.outcome import Outcome
from runparity._engine.packs import can_pack, evaluate_packed
from runparity._engine.refusals import Refusals
from runparity._engine.settings import EngineSettings
from runparity._engine.subject import Subject
from runparity._judge.policy import Rules
from runparity._workers.attempt import Attempt, Failure
from runparity._workers.cache import Cache
from runparity._workers.column import Column
from runparity._workers.pool import Pool
from runparity._workers.specs import RunnerSpec

# A short deadline is meant for the runtime, and the first export has much to import.
_MIN_PYTORCH_SECONDS = 20.0
# How much of later jobs' tensors may be held, to fill packs.
_LOOKAHEAD_BYTES = 256 * 2**20
# As floats: zero, NaN, huge, about 1, tiny and negative, huge and negative.
_PATTERNS = (0x00, 0xFF, 0x7F, 0x3F, 0xA5, 0xFE)


class Engine:
    """Owns the workers. Jobs stay prepared until `release`."""

    def __init__(self, settings: EngineSettings, pool: Pool | None = None) -> None:
        import_torch()
        self.settings = settings
        self.stop_at = math.inf
        # By the runner's name.
        self.refusals: dict[str, Refusals] = defaultdict(Refusals)
        self._pool = pool or Pool()
        self._cache = Cache(settings.cache_size) if settings.cache_size else None
        self._columns: dict[str, Column] = {}
        self._subjects: dict[Job, Subject | Invalid] = {}

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def column(self, spec: RunnerSpec) -> Column:
        key = spec.model_dump_json()
        if key not in self._columns:
            self._columns[key] = Column(spec, self._pool, self._cache, self.settings)
        return self._columns[key]

    def warm_up(self, specs: Iterable[RunnerSpec]) -> None:
        """Let the runners import their runtimes while this process exports."""
        for spec in specs:
            with contextlib.suppress(Failure):  # The runner's first cell will meet it, and say so.
                self._pool.warm_runtime(spec)

    def subject(self, job: Job, seconds: float = _MIN_PYTORCH_SECONDS) -> Subject:
        """The job, built and exported, with at least `seconds` for each step. Raises Invalid."""
        if job not in self._subjects:
            import_export()
            seconds = max(self.settings.cell_timeout, seconds)
            try:
                self._subjects[job] = Subject(job, seconds, self.settings.vectors)
            except Invalid as invalid:
                self._subjects[job] = invalid
        subject = self._subjects[job]
        if isinstance(subject, Invalid):
            raise subject.with_traceback(None)
        return subject

    def rules(self, subject: Subject, spec: RunnerSpec) -> Rules:
        job, policy = subject.job, self.settings.policy
        return job.rules or policy.rules(job.id, subject.ops, spec.name, subject.case.tolerance)

    def new_attempt(self, seconds: float | None = None) -> Attempt:
        return Attempt(seconds or self.settings.cell_timeout, self.stop_at)

    def evaluate(self, job: Job, spec: RunnerSpec, seconds: float | None = None) -> Outcome:
        """Evaluate one cell alone. Whatever goes wrong ends up in the cell."""
        started = time.monotonic()
        column = self.column(spec)
        outcome = Outcome(new_cell(job, column), column.environment)
        try:
            if reason := column.description.unavailable:
                raise Failure("incomplete" if column.description.is_lost else "skipped", reason)
            outcome = self._repeat(self._bench(self.subject(job), column), seconds)
        except Failure as failure:
            fail(outcome.cell, failure)
            outcome.log = failure.details
        except Exception as error:
            message = f"a fault in runparity: {describe_exception(error)}"
            fail(outcome.cell, Failure("incomplete", message))
            outcome.log = traceback.format_exc()
        outcome.cell.seconds = time.monotonic() - started
        return _without_secrets(outcome, column)

    def evaluate_packed(
        self,
        jobs: Sequence[Job],
        spec: RunnerSpec,
        is_expected: Callable[[Cell], bool] = lambda cell: cell.status == "pass",
    ) -> list[Outcome]:
        """Return those of the jobs' cells that came out of a pack as expected."""
        column, refusals, members = self.column(spec), self.refusals[spec.name], []
        for job in jobs:
            held = sum(each.size for each in self._subjects.values() if isinstance(each, Subject))
            if held > _LOOKAHEAD_BYTES or time.monotonic() > self.stop_at:
                break
            try:
                subject = self.subject(job)
                if subject.oracle.width:
                    break  # Its neighbours are like it, and building each reads all its inputs.
                if can_pack(subject) and not refusals.foretell(subject):
                    trial = Evaluation(bench := self._bench(subject, column))
                    trial.evaluator.prepare()
                    if all(analysis.allows_pack() for analysis in trial.analyses):
                        members.append(bench)
            except (Failure, HarnessFault):
                continue  # Evaluated alone, the cell will say so.
        outcomes = evaluate_packed(members, refusals, is_expected)
        return [_without_secrets(outcome, column) for outcome in outcomes]

    def release(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if isinstance(subject := self._subjects.pop(job, None), Subject):
                subject.discard()

    def close(self) -> None:
        try:
            for column in self._columns.values():
                column.close()
        finally:
            self._pool.close()
        if self._cache:
            self._cache.close()

    def _bench(self, subject: Subject, column: Column, rules: Rules | None = None) -> Bench:
        """A further subject is judged by the rules of the cell that it serves."""
        rules = rules or self.rules(subject, column.spec)
        evaluate = functools.partial(self._evaluate_further, column, rules)
        return Bench(subject, column, rules, self.new_attempt, evaluate)

    def _evaluate_further(self, column: Column, rules: Rules, subject: Subject) -> Outcome:
        return evaluate_alone(self._bench(subject, column, rules), self.new_attempt())

    def _repeat(self, bench: Bench, seconds: float | None) -> Outcome:
        """The worst of the repeats is the verdict: nothing is retried until it passes."""
        outcomes, column = [], bench.column
        scrambles, plain = self.settings.scrambles_memory, contextlib.nullcontext()
        with column.compiler.compiling_once() if scrambles else plain:
            for number in range(self.settings.repeat):
                pattern = _PATTERNS[number % len(_PATTERNS)]
                with column.executor.scrambled(pattern) if scrambles else plain:
                    outcomes.append(evaluate_alone(bench, self.new_attempt(seconds)))
        worst = min(outcomes, key=_gravity)
        worst.repeats = [outcome.cell for outcome in outcomes]
        if len(outcomes) > 1 and worst.cell.status != "incomplete":
            _mark_flaky(worst.cell, outcomes)
        return worst


def _gravity(outcome: Outcome) -> tuple[bool, int]:
    return not outcome.cell.missed_gates, STATUSES.index(outcome.cell.status)


def _mark_flaky(cell: Cell, outcomes: list[Outcome]) -> None:
    notes = {
        "verdicts": f"repeats gave: {', '.join(outcome.cell.status for outcome in outcomes)}",
        "outputs": "repeats gave the same verdict from different outputs",
        "death": "a worker died in one of the repeats",
    }
    if way := variation([Repeat(o.cell.vectors, o.bits, o.worker_died) for o in outcomes]):
        cell.flaky = True
        cell.notes.append(notes[way])


def _without_secrets(outcome: Outcome, column: Column) -> Outcome:
    outcome.cell = column.secrets.hide_in(outcome.cell)
    outcome.log = column.secrets.hide(outcome.log)
    return outcome
