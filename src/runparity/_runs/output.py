"""The folder that a run is written to."""

import hashlib
import os
import re
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Protocol

from runparity._api.cases import CATEGORIES
from runparity._api.records import Cell, Run
from runparity._base.errors import UsageError
from runparity._runs import ownership
from runparity._runs.folders import locked, writing_to
from runparity._runs.journal import JOURNAL_FILE, Journal
from runparity._runs.public import TAIL_CHARACTERS
from runparity._runs.store import RESULTS_FILE, load_run, report_files

_LOGS = "logs"
_MAX_LOG_NAME = 100
_DEFAULT_PARENT = Path("runs")
# Locking empties the file, so it has a name that nobody else uses.
_LOCK = ".runparity.lock"


def holds_run(folder: Path) -> bool:
    """A path that cannot be read holds none, and writing to it will name the cause."""
    return any(os.path.exists(folder / name) for name in (RESULTS_FILE, JOURNAL_FILE))


def log_name(cell_id: str) -> str:
    """Its digest keeps it apart from other cells' logs, and from any file of the user's."""
    digest = hashlib.sha256(cell_id.encode()).hexdigest()[:8]
    name = re.sub(r"[^\w.@+-]+", "_", cell_id, flags=re.ASCII)[:_MAX_LOG_NAME]
    return f"{_LOGS}/{name}-{digest}.log"


def require_room_for_run(folder: Path) -> None:
    files = folder / JOURNAL_FILE, folder / RESULTS_FILE, *report_files(folder)
    ownership.require_room(*files, folders=[folder / _LOGS])


def remove_reports(folder: Path) -> None:
    """With those of each class of vector, which `report --vectors` puts beside them."""
    ownership.remove(report_files(folder))
    for view in (folder / f"vectors-{category}" for category in CATEGORIES):
        if not holds_run(view):
            ownership.clear(report_files(view))


def remove_run(folder: Path) -> None:
    """The reports go first, so that none outlives its run if this is killed."""
    remove_reports(folder)
    ownership.clear((folder / _LOGS).glob("*.log"))
    ownership.remove([folder / RESULTS_FILE, folder / JOURNAL_FILE])


class Wishes(Protocol):
    """The options that say where a run goes."""

    out: str | None
    resume: bool
    overwrite: bool


class Output:
    """Nothing on disk changes before `claim`. `earlier` is the run to resume."""

    def __init__(self, options: Wishes, *, can_resume: bool = True) -> None:
        self._options, self._can_resume = options, can_resume
        self._lock = ExitStack()
        chosen = Path(options.out).expanduser() if options.out else None
        self.folder = chosen or (_latest() if options.resume else _DEFAULT_PARENT)
        self._base = Path.cwd()
        self._check()
        is_resuming = options.resume and holds_run(self.folder)
        self.earlier: Run | None = load_run(self.folder) if is_resuming else None

    @property
    def path(self) -> Path:
        """Absolute, since a case may change the current folder."""
        return self._base / self.folder

    def claim(self) -> None:
        if not (self._options.out or self._options.resume):
            with writing_to(self.path):
                self.folder = _new_folder(self.path).relative_to(self._base)
        self._lock.enter_context(locked(self.path / _LOCK, "run"))
        self._check()

    def begin(self, run: Run) -> Journal:
        """Leave nothing of an earlier run that could be taken for this one's, if it is killed."""
        (remove_reports if self.earlier else remove_run)(self.path)
        run.started_in = [str(self._base)]
        journal = Journal(self.path, run)
        ownership.remove([self.path / RESULTS_FILE])
        return journal

    def write_log(self, cell: Cell, log: str) -> None:
        if not log.strip():
            return
        if cell.status != "pass":
            cell.log_tail = log[-TAIL_CHARACTERS:]
        name = log_name(cell.id)
        ownership.write(self.path / name, log)
        cell.log = name

    def release(self) -> None:
        self._lock.close()

    def _check(self) -> None:
        options = self._options
        if os.path.exists(self.path) and not self.path.is_dir():
            raise UsageError(f"{self.folder} is a file. Give a folder with --out.")
        if options.out or options.resume:
            require_room_for_run(self.folder if Path.cwd() == self._base else self.path)
        if options.out and holds_run(self.path) and not (options.resume or options.overwrite):
            resuming = " or --resume to finish it," * self._can_resume
            raise UsageError(
                f"{self.folder} already holds a run. Give another --out,{resuming} or --overwrite "
                "to replace it."
            )


def _latest() -> Path:
    runs = [folder for folder in _DEFAULT_PARENT.glob("*") if holds_run(folder)]
    if not runs:
        raise UsageError(f"there is no run in {_DEFAULT_PARENT}/ to resume. Name one with --out.")
    return max(runs, key=lambda folder: folder.stat().st_mtime)


def _new_folder(parent: Path) -> Path:
    stamp = f"{datetime.now():%Y-%m-%d-%H%M%S}"
    number = 1
    while True:
        folder = parent / (stamp if number == 1 else f"{stamp}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            number += 1
        else:
            return folder
