"""Writes the run. Only the controller has one."""

from __future__ import annotations

import contextlib
import json
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import pytest

from runparity._api.records import Cell, Environment, Run, Shard
from runparity._base.errors import UsageError
from runparity._base.files import DiskFull, full_disk, tells_of_full_disk
from runparity._pytest.batches import split_cell_id
from runparity._pytest.nodes import CellItem
from runparity._pytest.resume import drop_cells, void_superseded_cells
from runparity._pytest.settings import Settings
from runparity._runs.baselines.baseline import other_releases
from runparity._runs.defects.naming import name_defects
from runparity._runs.journal import NOT_RUN, Journal, now, planned
from runparity._runs.output import Output
from runparity._runs.store import save_run, write_reports
from runparity._setup.settings import PER_CALL
from runparity._terminal.summary import summarise
from runparity._workers.attempt import BUDGET_SPENT

NAME = "runparity-recorder"
_SELECTING = ("suite", "runner", "dtype", "op", "case", "tag", "shard", "keyword")
DISK_FULL = "the disk is full"


class Recorder:
    """`run` is None until there is one. `listeners` hear of the plan (None), then of each cell."""

    def __init__(
        self, config: pytest.Config, settings: Callable[[], Settings], output: Output
    ) -> None:
        self._config, self._settings, self.output = config, settings, output
        self._journal: Journal | None = None
        self._previous_handler: Any = None
        self.run: Run | None = None
        self.findings: Callable[[], dict[str, Any]] = dict
        self.listeners: list[Callable[[Cell | None], None]] = []
        self.notes: list[str] = []
        self.stopped_at_failure = False
        self.disk_full: DiskFull | None = None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not (session.testsfailed or self._config.getoption("collectonly")):
            self._start(item.name for item in session.items if isinstance(item, CellItem))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._start(nodeid.rpartition("::")[2] for nodeid in ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if found := getattr(node, "workeroutput", {}).get("runparity"):
            self.findings = found.copy
        elif error is not None:
            self.notes.append(f"gateway {node.gateway.id} was lost")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Taken off the report, which pytest keeps to the end.
        payload = vars(report).pop("runparity", None)
        if self._journal is None:
            return
        if payload is None:
            if report.failed and report.when == "setup" and tells_of_full_disk(report.longreprtext):
                self._stop_for_space()
            return
        cell = Cell.model_validate_json(payload[0])
        is_new = cell.environment not in self._journal.run.environments
        environment = Environment.model_validate_json(payload[1]) if is_new else None
        with self._noting_full_disk():
            self.output.write_log(cell, json.loads(payload[2]))
        with self._noting_full_disk():
            self._journal.add(cell, environment)
        if self.disk_full:
            self._stop_for_space()
        if is_new and self.output.earlier:
            run = self._journal.run
            void_superseded_cells(run, run.environments[cell.environment])
        for listener in self.listeners:
            listener(cell)

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool | None:
        """True keeps pytest from printing the traceback."""
        if not full_disk(excinfo.value):
            return None
        self._note_full_disk()
        return True

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with self._noting_full_disk():
            self._finish(session)
        if self.disk_full:
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR

    def _finish(self, session: pytest.Session) -> None:
        findings = self.findings()
        if self._journal is None and findings.get("plan") and not session.testsfailed:
            options = self._settings().options
            is_wanted = not self._config.getoption("collectonly")
            # An empty shard, or a resumed run with nothing left, is still a run.
            if is_wanted and (options.shard or self.output.earlier):
                self._open([])
                session.exitstatus = pytest.ExitCode.OK
        if self._journal is None:
            return
        run = self._journal.run
        self._conclude(run, findings, session)
        save_run(run, self.output.path)
        self._journal.discard()
        write_reports(run, self.output.path)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.run is not None:
            terminalreporter.section("runparity")
            for line in summarise(self.run, self.output.folder, details=False):
                terminalreporter.line(line.plain)

    def pytest_unconfigure(self) -> None:
        if self.disk_full and self._config.pluginmanager.has_plugin("terminalreporter"):
            print(f"runparity: {self.disk_full}", file=sys.stderr)
        self.output.release()
        if self._previous_handler is not None:
            signal.signal(signal.SIGTERM, self._previous_handler)

    @contextlib.contextmanager
    def _noting_full_disk(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pytest.UsageError) as error:
            if not full_disk(error):
                raise
            self._note_full_disk()

    def _note_full_disk(self) -> None:
        cure = "try again."
        if self._journal is not None:
            folder = shlex.quote(str(self.output.folder))
            cure = f"finish the run with: runparity run --resume --out {folder}"
        self.disk_full = DiskFull(f"{DISK_FULL}. Free some space, and {cure}")

    def _stop_for_space(self) -> NoReturn:
        """Further results could not be kept."""
        self._note_full_disk()
        pytest.exit(DISK_FULL, pytest.ExitCode.INTERNAL_ERROR)

    def _start(self, names: Iterable[str]) -> None:
        candidates = [name for name in names if "/" in name]
        if self._journal is not None or not candidates:
            return
        runners = [spec.name for spec in self._settings().runners]
        splits = filter(None, (split_cell_id(name, runners) for name in candidates))
        if cells := [planned(*split) for split in splits]:
            with self._noting_full_disk():
                self._open(cells)
            if self.disk_full:
                self._stop_for_space()

    def _open(self, cells: list[Cell]) -> None:
        try:
            self.output.claim()
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        options = self._settings().options
        run = self.run = self.output.earlier or Run(cells=[], started=now())
        present = {cell.id for cell in run.cells}
        run.cells += [cell for cell in cells if cell.id not in present]
        run.finished = ""
        before = run.selection
        run.selection = {k: v for k, v in options.given().items() if k not in PER_CALL}
        if not options.suite:
            run.selection["paths"] = [path.partition("::")[0] for path in self._config.args]
        if keyword := self._config.getoption("keyword"):
            run.selection["keyword"] = keyword
        is_same = all(before.get(name) == run.selection.get(name) for name in _SELECTING)
        if self.output.earlier and (before.get("reselected") or not (is_same and options.suite)):
            run.selection["reselected"] = True
        else:
            # The same options select other cells only if cases or runners were renamed.
            wanted = {cell.id for cell in cells}
            drop_cells(run, lambda cell: cell.id not in wanted)
        if shard := options.shard_numbers():
            run.shard = Shard(index=shard[0], count=shard[1], plan=self.findings().get("plan", ""))
        self._journal = self.output.begin(run)
        if threading.current_thread() is threading.main_thread():
            self._previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        for listener in self.listeners:
            listener(None)

    def _conclude(self, run: Run, findings: dict[str, Any], session: pytest.Session) -> None:
        controller = self._config.pluginmanager.get_plugin("dsession")
        stop = str(
            session.shouldstop or session.shouldfail or getattr(controller, "shouldstop", "")
        )
        self.stopped_at_failure = stop.startswith("stopping after") and any(
            cell.unexpected for cell in run.cells
        )
        if self.disk_full:
            reason = DISK_FULL
        elif BUDGET_SPENT in stop:
            reason = BUDGET_SPENT
        elif self.stopped_at_failure:
            reason = "the run stopped at a failure"
        else:
            reason = "the run was interrupted"
        gone = set(findings.get("gone", ()))
        drop_cells(run, lambda cell: cell.row in gone)
        for cell in run.cells:
            if cell.status == "incomplete" and cell.message.startswith(NOT_RUN):
                cell.message = f"{NOT_RUN}: {reason}."
        name_defects(run, self._settings().catalogue)
        run.finished = now()
        releases = other_releases(run.environments.values(), findings.get("releases", {}))
        run.notes = list(dict.fromkeys(filter(None, [*run.notes, *self.notes, releases])))
        run.stale_baseline_entries = findings.get("stale", run.stale_baseline_entries)
        if run.shard is not None:
            run.shard.plan = findings.get("plan", run.shard.plan)
