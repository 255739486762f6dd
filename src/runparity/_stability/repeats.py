"""Runs failures again, to learn which parts of them are the same every time."""

import contextlib
import sys
from collections.abc import Callable, Container
from dataclasses import dataclass, field

from runparity._api.records import Cell, Run
from runparity._base.errors import UsageError
from runparity._cases.suites import Row, find_rows
from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._jobs import job_for
from runparity._setup.config import Config
from runparity._setup.options import RunOptions
from runparity._setup.runners import require_available, resolve_runner
from runparity._setup.settings import engine_settings, stored_options
from runparity._workers.pool import Pool

REPEATS = 6


@dataclass
class Repeats:
    """By cell: its further results, or else why it could not run here as it ran then."""

    results: dict[str, list[Cell]] = field(default_factory=dict)
    obstacles: dict[str, str] = field(default_factory=dict)


def may_be_unstable(cell: Cell, wanted: Container[str]) -> bool:
    """Whether the baseline would change, for a cell that got as far as executing."""
    has_executed = any(
        v.stage in ("run", "compare") and v.status != "timeout" for v in cell.vectors
    )
    is_news = cell.unexpected or cell.baseline == "fixed" or cell.id in wanted
    is_news = is_news and not cell.missed_gates
    return is_news and has_executed and cell.status not in ("timeout", "invalid")


def repeat_failures(
    run: Run,
    config: Config,
    wanted: Container[str],
    announce: Callable[[int], None],
    advance: Callable[[], None] = lambda: None,
) -> Repeats:
    """Each repeat has a fresh worker, and other garbage in the memory around its tensors.

    `wanted` are the cells to repeat even if they fail as known.
    """
    repeats = Repeats()
    cells = [cell for cell in run.cells if may_be_unstable(cell, wanted)]
    if not cells:
        return repeats
    announce(len(cells))
    with contextlib.closing(Pool()) as pool, contextlib.redirect_stdout(sys.stderr):
        try:
            options: RunOptions = stored_options(run)
            settings = engine_settings(options, config)
        except UsageError as error:
            return Repeats(obstacles={cell.id: str(error) for cell in cells})
        settings.repeat, settings.scrambles_memory = REPEATS, True
        with Engine(settings, pool) as engine:
            repeater = _Repeater(run, config, engine, pool)
            for cell in cells:
                try:
                    repeats.results[cell.id] = repeater.repeat(cell)
                except UsageError as error:
                    repeats.obstacles[cell.id] = str(error)
                advance()
    return repeats


class _Repeater:
    def __init__(self, run: Run, config: Config, engine: Engine, pool: Pool) -> None:
        self._run, self._config, self._engine, self._pool = run, config, engine, pool
        self._rows: dict[str, dict[str, Row]] = {}
        self._held: list[Job] = []

    def repeat(self, cell: Cell) -> list[Cell]:
        then = self._run.environments.get(cell.environment)
        if then is None or not cell.case_digest:
            raise UsageError("the run does not record enough to repeat it.")
        spec = resolve_runner(then.selector or cell.runner, self._config, self._pool)
        require_available(spec, self._pool)
        now = self._engine.column(spec).environment
        for what in ("fingerprint", "policy", "hardware"):
            if getattr(then, what) != getattr(now, what):
                name = "runner" if what == "fingerprint" else what
                raise UsageError(f"the {name} of {cell.runner} is not that of the run.")
        repeats = self._engine.evaluate(self._job(cell), spec).repeats
        if any(repeat.case_digest != cell.case_digest for repeat in repeats) or not repeats:
            raise UsageError("the case has changed since the run.")
        if lost := next((r for r in repeats if r.status == "incomplete"), None):
            raise UsageError(lost.message)
        return repeats

    def _job(self, cell: Cell) -> Job:
        source = cell.source or cell.suite
        if source not in self._rows:
            self._rows[source] = {row.id: row for row in find_rows([source])[1]}
        if (row := self._rows[source].get(cell.row)) is None:
            raise UsageError("the case no longer exists.")
        if not self._held or self._held[0].origin is not row:
            self._engine.release(self._held)
            # Repeats are for the verdict, which the layers of a failure do not change.
            layers = stored_options(self._run).layers
            self._held = [job_for(row, layers=layers, places_failures=False)]
        return self._held[0]
