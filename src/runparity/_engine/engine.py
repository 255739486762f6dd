"""The one path from a job and a runner to a cell."""

from __future__ import annotations

import contextlib
import math
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from runparity._api.flakiness import Repeat, variation
from runparity._api.records import Cell
from runparity._api.vocabulary import STATUSES
from runparity._base.errors import HarnessFault, describe_exception
from runparity._base.imports import import_export
from runparity._workers.attempt import Attempt, Failure
from runparity._engine.blame import Invalid
from runparity._workers.cache import DEFAULT_SIZE, Cache
from runparity._engine.cells import Outcome, fail, new_cell
from runparity._workers.column import Column
from runparity._engine.artifact_fit import note_unjudged_layers
from runparity._engine.job import Job
from runparity._workers.pool import Pool
from runparity._workers.specs import RunnerSpec
from runparity._judge.oracle import is_coarse
from runparity._judge.policy import Policy, load_policy

if TYPE_CHECKING:
    from runparity._models.layers import Layers
    from runparity._engine.subject import Subject
    from runparity._judge.policy import Rules

DEFAULT_CELL_TIMEOUT = 300.0
# A short deadline is meant for the runtime, and the first export has much to import.
_MIN_PYTORCH_SECONDS = 20.0
_LOOKAHEAD_BYTES = 256 * 2**20
# As floats: zero, NaN, huge, about 1, tiny and negative, huge and negative.
_PATTERNS = (0x00, 0xFF, 0x7F, 0x3F, 0xA5, 0xFE)


class EngineSettings(BaseModel):
    """`vectors` are the classes of vector to run, if not all. `cache_size` 0 means no cache.

    With `scrambles_memory` the repeats share one compile, and each finds other bytes around its
    tensors. That shows which failures come of reading there.
    """

    policy: Policy = Field(default_factory=lambda: load_policy(None))
    cell_timeout: float = DEFAULT_CELL_TIMEOUT
    memory_limit: int | None = None
    cache_size: int = DEFAULT_SIZE
    vectors: list[str] = []
    repeat: int = 1
    scrambles_memory: bool = False
    # Whether to judge the layers apart even if the whole passes.
    layers: bool = False
    # Whether to find the modules that a user's half-precision model must keep in float32.
    promotes: bool = False
    # As the cache and other machines do. On when checking an adapter.
    moves_artifacts: bool = False
    # Stands for the policy's in the environment, where the jobs bring their own rules.
    rules_label: str = ""


class Engine:
    """Owns the workers. Jobs stay prepared until `release`."""

    def __init__(self, settings: EngineSettings, pool: Pool | None = None) -> None:
        self.settings = settings
        self.stop_at = math.inf
        self._pool = pool or Pool()
        self._cache = Cache(settings.cache_size) if settings.cache_size else None
        self._columns: dict[str, Column] = {}
        self._subjects: dict[Job, Subject | Invalid] = {}

    def __enter__(self) -> Engine:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def column(self, spec: RunnerSpec) -> Column:
        key = spec.model_dump_json()
        if key not in self._columns:
            self._columns[key] = Column(spec, self._pool, self._cache, self.settings)
        return self._columns[key]

    def warm_up(self, specs: Iterable[RunnerSpec]) -> None:
        """Let the runners import their runtimes while this process exports."""
        import_export()
        for spec in specs:
            with contextlib.suppress(Failure):  # The runner's first cell will meet it, and say so.
                self._pool.warm_runtime(spec)

    def subject(self, job: Job) -> Subject:
        """The job, built and exported. Raises Invalid."""
        import_export()
        from runparity._engine.subject import Subject

        if job not in self._subjects:
            seconds = max(self.settings.cell_timeout, _MIN_PYTORCH_SECONDS)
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

    def case_digest(self, job: Job) -> str:
        """Empty if the case cannot be built."""
        try:
            return self.subject(job).case_digest
        except Failure:
            return ""
        finally:
            self.release([job])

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
            outcome = self._repeat(self.subject(job), column, seconds)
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
        import_export()
        from runparity._models.layers import has_layers
        from runparity._engine.packs import Member, can_pack, evaluate_packed

        column = self.column(spec)
        members = []
        for job in jobs:
            held = sum(getattr(subject, "size", 0) for subject in self._subjects.values())
            if held > _LOOKAHEAD_BYTES or time.monotonic() > self.stop_at:
                break
            try:
                subject = self.subject(job)
                if subject.sweep:
                    break  # Its neighbours are sweeps too, and building each reads all its inputs.
                if can_pack(subject) and not column.refusals.foretell(subject):
                    declared = column.environment.declarations
                    references = [subject.expected(vector, declared) for vector in subject.vectors]
                    if not (any(map(is_coarse, references)) and has_layers(subject)):
                        members.append(Member(subject, self.rules(subject, spec)))
            except (Failure, HarnessFault):
                continue  # Evaluated alone, the cell will say so.
        outcomes = evaluate_packed(members, column, self.new_attempt, is_expected)
        return [_without_secrets(outcome, column) for outcome in outcomes]

    def release(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if (subject := self._subjects.pop(job, None)) and not isinstance(subject, Failure):
                subject.discard()

    def close(self) -> None:
        try:
            for column in self._columns.values():
                column.close()
        finally:
            self._pool.close()
        if self._cache:
            self._cache.close()

    def _repeat(self, subject: Subject, column: Column, seconds: float | None) -> Outcome:
        """The worst of the repeats is the verdict: nothing is retried until it passes."""
        rules = self.rules(subject, column.spec)
        outcomes = []
        scrambles, plain = self.settings.scrambles_memory, contextlib.nullcontext()
        with column.compiling_once() if scrambles else plain:
            for number in range(self.settings.repeat):
                with column.scrambled(_PATTERNS[number % len(_PATTERNS)]) if scrambles else plain:
                    outcomes.append(self._evaluate_once(subject, column, rules, seconds))
        worst = min(outcomes, key=_gravity)
        worst.repeats = [outcome.cell for outcome in outcomes]
        if len(outcomes) > 1 and worst.cell.status != "incomplete":
            _mark_flaky(worst.cell, outcomes)
        if self.settings.promotes and worst.cell.task and not column.spec.artifact:
            self._promote(subject, column, rules, worst)
        return worst

    def _promote(self, subject: Subject, column: Column, rules: Rules, outcome: Outcome) -> None:
        from runparity._models.half_model import HalfModel
        from runparity._engine.promotion import Promoter

        if model := HalfModel.of(subject):
            promoter = Promoter(
                model,
                lambda promoted: self._evaluate_once(promoted, column, rules, None),
                lambda taken, shown: self._layers(taken, column, rules, shown),
            )
            outcome.cell.promotion = promoter.advise(subject, outcome)

    def _layers(self, subject: Subject, column: Column, rules: Rules, outcome: Outcome) -> Layers:
        from runparity._models.layers import Layers
        from runparity._engine.subject import Subject

        strict = subject.strict if outcome.cell.strict_export else None
        taken = strict if isinstance(strict, Subject) else subject
        return Layers(taken, column, rules, self.new_attempt, outcome)

    def _evaluate_once(
        self, subject: Subject, column: Column, rules: Rules, seconds: float | None
    ) -> Outcome:
        from runparity._models.layers import wants_layers
        from runparity._engine.solo import evaluate_alone
        from runparity._engine.task import apply_requirements

        outcome = evaluate_alone(subject, column, rules, self.new_attempt(seconds))
        # Repeats are for the verdict, which the layers of a failure do not change.
        is_moot = self.settings.scrambles_memory and outcome.cell.failed
        if not is_moot and wants_layers(subject, outcome, self.settings.layers):
            if column.spec.artifact:
                note_unjudged_layers(outcome.cell)
            else:
                self._layers(subject, column, rules, outcome).judge(self.settings.layers)
        apply_requirements(outcome.cell, subject)
        return outcome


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
