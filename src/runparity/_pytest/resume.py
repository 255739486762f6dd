"""Which results of an earlier run still hold."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterator

from runparity._api.records import Cell, Environment, Run
from runparity._base.errors import UsageError
from runparity._base.imports import import_export
from runparity._base.plugins import is_shipped
from runparity._base.text import counted
from runparity._cases.suites import Row, find_rows
from runparity._pytest.settings import Settings
from runparity._runs.baselines.baseline import Baseline, Scope
from runparity._runs.journal import planned
from runparity._runs.secrets import slow_digest
from runparity._workers.attempt import Failure
from runparity._workers.code_digest import harness_digest
from runparity._workers.environments import environment_of
from runparity._workers.guard import Guard
from runparity._workers.pool import Pool

_OWN_NOTE = re.compile(r"[\d,]+ (earlier result|cell)s? dropped")
_LIMITS = ("cell_timeout", "memory_limit")


def void_stale_cells(run: Run, settings: Settings, pool: Pool, is_remote: bool) -> None:
    """Make the cells incomplete that would not be run in the same way now."""
    run.notes = [note for note in run.notes if not _OWN_NOTE.match(note)]
    review = _Review(settings, pool, is_remote)
    causes = {
        cell.id: cause
        for cell in run.cells
        if cell.status != "incomplete"
        and (cause := review.change(cell, run.environments.get(cell.environment)))
    }
    review.guard.close()
    _void(run, causes)
    kept = [cell for cell in run.cells if cell.status != "incomplete"]
    adapters = {name: environment.adapter for name, environment in run.environments.items()}
    columns = {Scope(c.suite, c.runner, c.source, adapters[c.environment]) for c in kept}
    baseline = Baseline(settings.baselines, columns)
    for cell in kept:
        cell.baseline, cell.baseline_note = None, ""
        hardware = run.environments[cell.environment].hardware
        baseline.mark(cell, hardware, every_vector_ran=not settings.options.vectors)
    settings.finished = [cell.id for cell in kept]
    settings.unfinished_rows = sorted(
        {cell.row for cell in run.cells if cell.status == "incomplete"}
    )


def void_superseded_cells(run: Run, now: Environment) -> None:
    """Only a gateway can tell that its runner has changed, and it does so with its first cell."""
    old = {
        name
        for name, then in run.environments.items()
        if (then.runner, then.host) == (now.runner, now.host)
        and then.fingerprint != now.fingerprint
    }
    cause = f"runner {now.runner} has changed on {now.host}"
    _void(run, {cell.id: cause for cell in run.cells if cell.environment in old})


def drop_cells(run: Run, is_gone: Callable[[Cell], bool]) -> None:
    """Cells that can never be finished would leave the run incomplete for ever."""
    gone = {cell.id for cell in run.cells if cell.status == "incomplete" and is_gone(cell)}
    if gone:
        run.cells[:] = [cell for cell in run.cells if cell.id not in gone]
        run.notes.append(f"{counted(len(gone), 'cell')} dropped, as its case or runner is gone.")


def _void(run: Run, causes: dict[str, str]) -> None:
    run.cells[:] = [planned(c.row, c.runner) if c.id in causes else c for c in run.cells]
    used = {cell.environment for cell in run.cells}
    run.environments = {name: value for name, value in run.environments.items() if name in used}
    for cause, count in Counter(causes.values()).items():
        run.notes.append(f"{counted(count, 'earlier result')} dropped: {cause}.")


class _Review:
    def __init__(self, settings: Settings, pool: Pool, is_remote: bool) -> None:
        self._settings, self._pool, self._is_remote = settings, pool, is_remote
        self._specs = {spec.name: spec for spec in settings.runners}
        self._rows: dict[str, dict[str, Row]] = {}
        self._digests: dict[str, str] = {}
        self.guard = Guard[tuple[str, str], str](lambda: contextlib.nullcontext(self._build))

    def change(self, cell: Cell, then: Environment | None) -> str:
        return next(self._changes(cell, then), "")

    def _changes(self, cell: Cell, then: Environment | None) -> Iterator[str]:
        options, engine = self._settings.options, self._settings.engine
        if then is None or then.harness != harness_digest():
            yield "runparity or PyTorch has changed"
            return
        if then.policy != engine.policy.label:
            yield "the tolerances have changed"
        for name, was in then.limits.items():
            now = engine.limits[name]
            is_raised = name in _LIMITS and was and now and now > was
            if now != was and not (is_raised and all(v.status != "timeout" for v in cell.vectors)):
                yield f"--{name.replace('_', '-')} has changed"
        if (options.solo and cell.packed) or (options.no_cache and cell.cached):
            yield "it came from a pack or the cache"
        if spec := self._specs.get(cell.runner):
            is_same = slow_digest(spec.options) == then.options_digest and (
                self._is_remote
                or environment_of(spec, self._pool.describe(spec), engine).fingerprint
                == then.fingerprint
            )
            if not is_same:
                yield f"runner {cell.runner} has changed"
        # The shipped cases are part of runparity. Others are built again, and compared.
        if not cell.case_digest:
            yield "it was skipped, or its case could not be built"
        elif not is_shipped("suites", cell.source) and self._digest(cell) != cell.case_digest:
            yield "the case has changed"

    def _digest(self, cell: Cell) -> str:
        if cell.row not in self._digests:
            self._digests[cell.row] = self.guard((cell.source, cell.row))
        return self._digests[cell.row]

    def _build(self, request: tuple[str, str]) -> str:
        """Empty if the case cannot be built."""
        import_export()
        from runparity._engine.subject import Subject
        from runparity._jobs import job_for

        source, row_id = request
        if source not in self._rows:
            self._rows[source] = {}
            with contextlib.suppress(UsageError):  # Collecting will say what is wrong with it.
                self._rows[source] = {row.id: row for row in find_rows([source])[1]}
        row = self._rows[source].get(row_id)
        try:
            return (
                Subject(job_for(row), self._settings.engine.cell_timeout).case_digest if row else ""
            )
        except Failure:
            return ""
