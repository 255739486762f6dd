"""Evaluates the cells, in the only process or in each of xdist's workers."""

from __future__ import annotations

import contextlib
import json
import logging
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from runparity._api.records import Environment, Run
from runparity._base.errors import UsageError
from runparity._base.imports import import_torch, long_lived_objects
from runparity._cases.suites import Row
from runparity._engine.outcome import Outcome
from runparity._pytest.collection import Collection
from runparity._pytest.nodes import CellItem
from runparity._pytest.settings import Settings
from runparity._runs.baselines.baseline import Baseline, Scope
from runparity._runs.defects.naming import name_defects
from runparity._runs.journal import planned
from runparity._terminal.failure import explain_failure
from runparity._workers.attempt import BUDGET_SPENT, Failure
from runparity._workers.guard import Guard, Lost
from runparity._workers.pool import Pool


class Evaluation:
    """`findings` are what only collecting can tell the controller."""

    def __init__(
        self, settings: Callable[[], Settings], collection: Collection, pool: Pool, stop_at: float
    ) -> None:
        self._settings, self._collection = settings, collection
        self._pool, self._stop_at = pool, stop_at
        self._guard: Guard[str, Outcome] | None = None
        self.findings: dict[str, Any] = {}

    def warm_up(self) -> None:
        """The workers import torch while this process does."""
        with contextlib.suppress(Failure, UsageError):  # The first cell will meet it, and say so.
            self._pool.warm_up(self._settings().runners[0])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        known = self._collection.known_rows
        if not known:
            return
        settings = self._settings()
        suites = {(row.suite, row.source) for row in known}
        columns = {
            Scope(s, r.name, source, r.adapter) for s, source in suites for r in settings.runners
        }
        existing = (row.cell_id(spec.name) for row in known for spec in settings.runners)
        try:
            baseline = Baseline(settings.baselines, columns, existing)
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        partial = tuple({f"{row.suite}/" for row in known if row.definition.is_one_of_many})
        stale = [cell for cell in baseline.stale() if not cell.startswith(partial)]
        self.findings = {
            "plan": self._collection.plan,
            "stale": stale,
            "releases": baseline.releases(),
            "gone": _gone(settings.unfinished_rows, known),
        }
        worker = getattr(session.config, "workerinput", {})
        getattr(session.config, "workeroutput", {})["runparity"] = self.findings
        self._worker = worker.get("workerid", "")
        items = [item for item in session.items if isinstance(item, CellItem)]
        workers = worker.get("workercount", 1)

        @contextlib.contextmanager
        def start() -> Iterator[Callable[[str], Outcome]]:
            import_torch()
            with long_lived_objects():
                from runparity._engine.engine import Engine
                from runparity._pytest.dispatch import Dispatcher

            with Engine(settings.engine, self._pool) as engine:
                engine.stop_at = self._stop_at
                yield Dispatcher(items, engine, baseline, settings, workers).evaluate

        self._guard = Guard(start, self._stop_at, self._pool.abandon, settings.engine.memory_limit)
        for item in items:
            item.evaluate = self._evaluate

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Results and logs travel in the report, so gateways need no shared disk."""
        report = yield
        if isinstance(item, CellItem) and item.outcome and call.when == "setup":
            outcome = item.outcome
            parts = [outcome.cell.model_dump_json(), outcome.environment.model_dump_json()]
            report.runparity = [*parts, json.dumps(outcome.log)]  # type: ignore[attr-defined]
        return report

    def pytest_sessionfinish(self) -> None:
        if self._guard is not None:
            self._guard.close()

    def _evaluate(self, item: CellItem) -> None:
        _stop_capturing_traces()
        assert self._guard is not None
        try:
            outcome = self._guard(item.name)
        except Lost as loss:
            outcome = Outcome(planned(item.row.id, item.spec.name), Environment())
            outcome.cell.message = str(loss)
        except UsageError as error:
            pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)
        item.outcome, cell = outcome, outcome.cell
        cell.worker = self._worker
        if cell.unexpected or cell.undecided or cell.status == "incomplete":
            environments = {cell.environment: outcome.environment}
            selection = self._settings().options.given()
            run = Run(cells=[cell], environments=environments, selection=selection)
            name_defects(run, self._settings().catalogue)
            item.explanation = explain_failure(cell, run)
        if time.monotonic() >= self._stop_at:
            item.session.shouldstop = BUDGET_SPENT


def _gone(rows: list[str], known: list[Row]) -> list[str]:
    """Those of a resumed run's rows that their suites no longer have."""
    suites, existing = {row.suite for row in known}, {row.id for row in known}
    return [row for row in rows if row.partition("/")[0] in suites and row not in existing]


def _stop_capturing_traces() -> None:
    """torch writes a costly trace of each export as soon as anything listens, as pytest does."""
    trace = logging.getLogger("torch.__trace")
    for handler in list(trace.handlers):
        if type(handler).__module__.startswith("_pytest"):
            trace.removeHandler(handler)
