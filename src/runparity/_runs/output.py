"""The folder that a run is written to."""

import os
from datetime import datetime
from pathlib import Path
from typing import Protocol

import filelock

from runparity._api.records import Cell, Run
from runparity._base.errors import UsageError
from runparity._base.files import write_atomically
from runparity._runs.journal import JOURNAL_FILE, Journal
from runparity._runs.ownership import log_name, remove_reports, remove_run, require_room_for_run
from runparity._runs.public import TAIL_CHARACTERS
from runparity._runs.store import RESULTS_FILE, load_run

_DEFAULT_PARENT = Path("runs")
# Locking empties the file, so it has a name that nobody else uses.
_LOCK = ".runparity.lock"


def holds_run(folder: Path) -> bool:
    """A path that cannot be read holds none, and writing to it will name the cause."""
    return any(os.path.exists(folder / name) for name in (RESULTS_FILE, JOURNAL_FILE))


class Wishes(Protocol):
    """The options that say where a run goes."""

    out: str | None
    resume: bool
    overwrite: bool


class Output:
    """Nothing on disk changes before `claim`. `earlier` is the run to resume."""

    def __init__(self, options: Wishes, *, can_resume: bool = True) -> None:
        self._options, self._can_resume = options, can_resume
        self._lock: filelock.BaseFileLock | None = None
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
        try:
            if not (self._options.out or self._options.resume):
                self.folder = _new_folder(self.path).relative_to(self._base)
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = filelock.FileLock(self.path / _LOCK, timeout=0, thread_local=False)
            self._lock.acquire()
        except filelock.Timeout:
            self._lock = None
            raise UsageError(
                f"another run is writing to {self.folder}. Give another --out."
            ) from None
        except OSError as error:
            raise UsageError(
                f"cannot write to {self.folder}: {error.strerror}. Give another --out."
            ) from None
        self._check()

    def begin(self, run: Run) -> Journal:
        """Leave nothing of an earlier run that could be taken for this one's, if it is killed."""
        (remove_reports if self.earlier else remove_run)(self.path)
        run.started_in = [str(self._base)]
        journal = Journal(self.path, run)
        (self.path / RESULTS_FILE).unlink(missing_ok=True)
        return journal

    def write_log(self, cell: Cell, log: str) -> None:
        if not log.strip():
            return
        if cell.status != "pass":
            cell.log_tail = log[-TAIL_CHARACTERS:]
        name = log_name(cell.id)
        (self.path / name).parent.mkdir(exist_ok=True)
        write_atomically(self.path / name, log)
        cell.log = name

    def release(self) -> None:
        if self._lock is not None:
            (self.path / _LOCK).unlink(missing_ok=True)
            self._lock.release()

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
    parent.mkdir(exist_ok=True)
    number = 1
    while True:
        folder = parent / (stamp if number == 1 else f"{stamp}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            number += 1
        else:
            return folder
