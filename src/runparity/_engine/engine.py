"""The one path from a row and a runner to a cell."""

from __future__ import annotations

import contextlib
import math
import time
import traceback
from collections.abc import Iterable, Sequence
from types import TracebackType
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from runparity._engine.attempt import Attempt, Failure
from runparity._engine.cache import DEFAULT_SIZE, Cache
from runparity._engine.cells import Outcome, fail, new_cell
from runparity._engine.column import Column
from runparity._engine.pool import Pool
from runparity._engine.specs import RunnerSpec
from runparity._base.errors import describe_exception
from runparity._base.imports import import_export
from runparity._judge.policy import Policy, load_policy
from runparity._api.records import STATUSES
from runparity._cases.suites import Row

if TYPE_CHECKING:
    from runparity._engine.subject import Invalid, Subject
    from runparity._judge.policy import Rules

DEFAULT_CELL_TIMEOUT = 300.0
# A short deadline is meant for the runtime, and the first export has much to import.
_MIN_PYTORCH_SECONDS = 60.0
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


class Engine:
    """Owns the workers. Rows stay prepared until `release`."""

    def __init__(self, settings: EngineSettings, pool: Pool | None = None) -> None:
        self.settings = settings
        self.stop_at = math.inf
        self._pool = pool or Pool()
        self._cache = Cache(settings.cache_size) if settings.cache_size else None
        self._columns: dict[str, Column] = {}
        self._subjects: dict[Row, Subject | Invalid] = {}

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

    def subject(self, row: Row) -> Subject:
        """The row, built and exported. Raises Invalid."""
        import_export()
        from runparity._engine.subject import Invalid, Subject

        if row not in self._subjects:
            seconds = max(self.settings.cell_timeout, _MIN_PYTORCH_SECONDS)
            try:
                self._subjects[row] = Subject(row, seconds, self.settings.vectors)
            except Invalid as invalid:
                self._subjects[row] = invalid
        subject = self._subjects[row]
        if isinstance(subject, Invalid):
            raise subject.with_traceback(None)
        return subject

    def rules(self, subject: Subject, spec: RunnerSpec) -> Rules:
        policy = self.settings.policy
        return policy.rules(subject.row.id, subject.ops, spec.name, subject.case.tolerance)

    def new_attempt(self) -> Attempt:
        return Attempt(self.settings.cell_timeout, self.stop_at)

    def evaluate(self, row: Row, spec: RunnerSpec) -> Outcome:
        """Evaluate one cell alone. Whatever goes wrong ends up in the cell."""
        started = time.monotonic()
        column = self.column(spec)
        outcome = Outcome(new_cell(row, column), column.environment)
        try:
            if reason := column.description.unavailable:
                raise Failure("incomplete" if column.description.is_lost else "skipped", reason)
            outcome = self._repeat(self.subject(row), column)
        except Failure as failure:
            fail(outcome.cell, failure)
            outcome.log = getattr(failure, "details", "")
        except Exception as error:
            message = f"a fault in runparity: {describe_exception(error)}"
            fail(outcome.cell, Failure("incomplete", message))
            outcome.log = traceback.format_exc()
        outcome.cell.seconds = time.monotonic() - started
        return outcome

    def evaluate_packed(self, rows: Sequence[Row], spec: RunnerSpec) -> list[Outcome]:
        """Return those of the rows' cells that passed in a pack."""
        import_export()
        from runparity._engine.packs import Member, can_pack, evaluate_packed

        column = self.column(spec)
        members = []
        for row in rows:
            held = sum(getattr(subject, "size", 0) for subject in self._subjects.values())
            if held > _LOOKAHEAD_BYTES or time.monotonic() > self.stop_at:
                break
            try:
                subject = self.subject(row)
                if can_pack(subject):
                    for vector in subject.vectors:
                        subject.expected(vector, column.description.declarations)
                    members.append(Member(subject, self.rules(subject, spec)))
            except Failure:
                continue
        return evaluate_packed(members, column, self.new_attempt)

    def release(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if (subject := self._subjects.pop(row, None)) and not isinstance(subject, Failure):
                subject.discard()

    def close(self) -> None:
        try:
            for column in self._columns.values():
                column.close()
        finally:
            self._pool.close()
        if self._cache:
            self._cache.close()

    def _repeat(self, subject: Subject, column: Column) -> Outcome:
        """The worst of the repeats is the verdict: nothing is retried until it passes."""
        from runparity._engine.solo import evaluate_alone

        rules = self.rules(subject, column.spec)
        attempts, outcomes = [], []
        scrambles, plain = self.settings.scrambles_memory, contextlib.nullcontext()
        with column.compiling_once() if scrambles else plain:
            for number in range(self.settings.repeat):
                with column.scrambled(_PATTERNS[number % len(_PATTERNS)]) if scrambles else plain:
                    attempts.append(self.new_attempt())
                    outcomes.append(evaluate_alone(subject, column, rules, attempts[-1]))
        worst = min(outcomes, key=lambda outcome: STATUSES.index(outcome.cell.status))
        worst.repeats = [outcome.cell for outcome in outcomes]
        if len(outcomes) > 1 and worst.cell.status != "incomplete":
            _mark_flaky(worst, outcomes, any(a.unconfirmed_death for a in attempts))
        return worst


def _mark_flaky(worst: Outcome, outcomes: list[Outcome], died: bool) -> None:
    from runparity._engine.programs import digest_of

    def bits(outcome: Outcome) -> str:
        calls = (call for execution in outcome.executions for call in execution.outputs)
        return digest_of(output for call in calls for output in call)

    verdicts = {tuple((v.status, v.kind) for v in outcome.cell.vectors) for outcome in outcomes}
    cell = worst.cell
    if len(verdicts) > 1:
        cell.notes.append(f"repeats gave: {', '.join(o.cell.status for o in outcomes)}")
    elif len({bits(outcome) for outcome in outcomes}) > 1:
        cell.notes.append("repeats gave the same verdict from different outputs")
    elif died and cell.status not in ("crash", "timeout"):
        cell.notes.append("a worker died in one of the repeats")
    else:
        return
    cell.flaky = True
