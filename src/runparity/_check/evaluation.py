"""A check's cells, evaluated in a guarded child that loads and exports the model once."""

import contextlib
import functools
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from runparity._api.cases import Case
from runparity._base.errors import UsageError
from runparity._base.imports import import_export
from runparity._cases.suites import Row
from runparity._check import held
from runparity._check.case_file import FILE, case_text
from runparity._check.cases import definition_of
from runparity._check.dry_run import try_model
from runparity._check.model import Model
from runparity._check.planning import CELL_TIMEOUT, Plan
from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._engine.outcome import Outcome
from runparity._jobs import job_for
from runparity._setup.settings import engine_settings
from runparity._workers.guard import Guard, forget_fatal_jobs
from runparity._workers.pool import Pool
from runparity._workers.specs import RunnerSpec

SUITE = Path(FILE).stem
# A row's id and a runner. Without them, the dry run is meant.
_Task = tuple[str, RunnerSpec] | None
# What to tell the user, and each row's id with the addresses of its files.
Tried = tuple[list[str], dict[str, Sequence[str]]]


class Evaluation:
    """The child borrows the pool, whose workers stay warm for the caller's next check."""

    def __init__(self, plan: Plan, pool: Pool) -> None:
        self._plan, self._pool = plan, pool
        self._settings = engine_settings(plan.options, plan.config)
        self._folder, self._forks, self._is_idle = pool.make_folder(), 0, True
        limit = self._settings.memory_limit
        self._guard = Guard[_Task, Tried | Outcome](
            self._start, after_fork=self._count, memory_limit=limit
        )

    def dry_run(self) -> Tried:
        """Raises UsageError for a wrong call."""
        tried = self._ask(None)
        assert not isinstance(tried, Outcome)
        return tried

    def evaluate(self, row: str, spec: RunnerSpec) -> Outcome:
        outcome = self._ask((row, spec))
        assert isinstance(outcome, Outcome)
        return outcome

    def close(self) -> None:
        self._guard.close()
        forget_fatal_jobs()
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._forks > 1 or not self._is_idle:
            # A child that was ended may have left a request half sent.
            self._pool.close()

    def _ask(self, task: _Task) -> Tried | Outcome:
        self._is_idle = False
        try:
            reply = self._guard(task)
        except UsageError:
            self._is_idle = True
            raise
        self._is_idle = True
        return reply

    def _count(self) -> None:
        self._forks += 1

    @contextlib.contextmanager
    def _start(self) -> Iterator[Callable[[_Task], Tried | Outcome]]:
        import_export()
        self._pool.borrow()
        with Engine(self._settings, Pool() if self._forks else self._pool) as engine:
            yield _Child(self._plan, engine, self._folder).serve


class _Child:
    def __init__(self, plan: Plan, engine: Engine, folder: Path) -> None:
        self._plan, self._engine, self._folder = plan, engine, folder
        self._loaded: list[Model] = []

    def serve(self, task: _Task) -> Tried | Outcome:
        if task is None:
            return self._try()
        row, spec = task
        self._engine.release(job for name, (_, job) in self._jobs.items() if name != row)
        job = self._jobs[row][1]
        outcome = self._engine.evaluate(job, spec)
        # The engine builds no case for a runner that is missing.
        if outcome.cell.status == "skipped":
            outcome.cell.gates = list(map(str, self._engine.subject(job).case.requirements))
        return Outcome(outcome.cell, outcome.environment, outcome.log)

    def _try(self) -> Tried:
        """The first row comes last, and stays ready."""
        request = self._plan.request
        told: list[str] = []
        # A short deadline is meant for the runtimes.
        subject_of = functools.partial(self._engine.subject, seconds=CELL_TIMEOUT)
        for part, job in reversed(self._jobs.values()):
            self._engine.release(job for _, job in self._jobs.values())
            told = [*try_model(request, part, job, subject_of, self._loaded), *told]
        self._loaded.clear()
        files = {row: request.files_of(part) for row, (part, _) in self._jobs.items()}
        addresses = {row: [found.address for found in own] for row, own in files.items()}
        return list(dict.fromkeys(told)), dict(addresses)

    @functools.cached_property
    def _jobs(self) -> dict[str, tuple[str, Job]]:
        """By their ids, each with its part of the model."""
        request, options, file = self._plan.request, self._plan.options, self._folder / FILE
        definition = definition_of(request, options.dtype, self._note_loading)
        # A worker imports this, and exports the model afresh.
        text = held.case_text(self._folder, definition) if request.is_held else None
        file.write_text(text or case_text(request, options.dtype), "utf-8")
        jobs = {}
        for label in definition.params:
            for dtype in definition.dtypes:
                row = Row(SUITE, "", str(file), definition, label, dtype)
                size = self._engine.settings.cache_size
                job = job_for(row, layers=options.layers, advises=True, cache_size=size)
                if request.is_held and not request.files:
                    job = replace(job, build=functools.partial(self._saving, job.build, dtype))
                jobs[row.id] = label, job
        return jobs

    def _note_loading(self, model: Model) -> None:
        self._loaded[:] = [model]

    def _saving(self, build: Callable[[], Case], dtype: str) -> Case:
        held.save(case := build(), self._folder, dtype)
        return case
