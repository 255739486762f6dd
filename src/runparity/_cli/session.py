"""Starts pytest for a run, apart from the current folder's own pytest set-up."""

import contextlib
import faulthandler
import io
import os

import pytest

from runparity._api.records import Cell
from runparity._api.status import INCOMPLETE, exit_status
from runparity._base.errors import UsageError
from runparity._base.progress import progress_to
from runparity._base.text import show
from runparity._cli.pytest_options import PytestOptions
from runparity._pytest.recorder import NAME, Recorder
from runparity._setup.options import RunOptions
from runparity._terminal.progress import Display
from runparity._terminal.summary import summarise
from runparity._workers.attempt import NO_VECTOR

_UNUSED_PLUGINS = (
    *("cacheprovider", "faulthandler", "logging", "terminal"),
    *("threadexception", "unraisableexception", "warnings"),
)
_ISOLATION = (
    f"--config-file={os.devnull}",
    "--noconftest",
    "--disable-plugin-autoload",
    "--assert=plain",
)


def run_session(options: RunOptions, extras: PytestOptions) -> int:
    """Run, print the summary, and return the exit status."""
    arguments = [*_ISOLATION, *(f"-pno:{name}" for name in _UNUSED_PLUGINS), "-prunparity.plugin"]
    arguments += [*extras.as_arguments(), *options.as_arguments()]
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    # A suite whose import kills this process at least shows its line.
    faulthandler.enable(os.dup(2))
    front, complaints = _Front(), io.StringIO()
    try:
        with contextlib.redirect_stderr(complaints), progress_to(front.display.advance_samples):
            status = pytest.main(arguments, plugins=[front])
    finally:
        front.display.close()
    said = front.complaint or complaints.getvalue().strip().removeprefix("ERROR: ")
    run = front.recorder.run if front.recorder else None
    if front.recorder and front.recorder.disk_full:
        raise front.recorder.disk_full
    if status == pytest.ExitCode.USAGE_ERROR:
        raise UsageError(said)
    if status == pytest.ExitCode.NO_TESTS_COLLECTED and run is None:
        raise UsageError("no cell is selected. `runparity list` shows the cases and their dtypes.")
    if status == pytest.ExitCode.INTERNAL_ERROR or run is None:
        said = "No gateway is left." if "no active workers" in said else said
        os.write(2, f"The run stopped early. {said}\n".encode(errors="replace"))
    if run is None or front.recorder is None:
        return INCOMPLETE
    if run.cells and all(cell.message.startswith(NO_VECTOR) for cell in run.cells):
        raise UsageError("no cell is selected: no case has such vectors. Change --vectors.")
    show(summarise(run, front.recorder.output.folder))
    return exit_status(run, stopped_at_failure=front.recorder.stopped_at_failure)


class _Front:
    def __init__(self) -> None:
        self.display = Display()
        self.recorder: Recorder | None = None
        self.complaint = ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.recorder = session.config.pluginmanager.get_plugin(NAME)
        assert self.recorder is not None
        self.recorder.listeners.append(self._hear)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.complaint = report.longreprtext

    def _hear(self, cell: Cell | None) -> None:
        if cell is not None:
            self.display.advance(cell)
        elif self.recorder and self.recorder.run:
            self.display.plan(sum(cell.status == "incomplete" for cell in self.recorder.run.cells))
