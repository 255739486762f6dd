"""The folder that a run is written to."""

import hashlib
import os
import re
import shutil
from datetime import datetime
from pathlib import Path

import filelock

from runparity._errors import UsageError
from runparity._options import RunOptions
from runparity._records import Cell, Run
from runparity._runs.journal import JOURNAL_FILE
from runparity._runs.store import RESULTS_FILE, load_run

_DEFAULT_PARENT = Path("runs")
_LOGS = "logs"
_LOCK = ".lock"
_TAIL_CHARACTERS = 2000
_MAX_NAME = 100


def holds_run(folder: Path) -> bool:
    """A path that cannot be read holds none, and writing to it will name the cause."""
    return any(os.path.exists(folder / name) for name in (RESULTS_FILE, JOURNAL_FILE))


class Output:
    """Nothing on disk changes before `claim`. `earlier` is the run to resume."""

    def __init__(self, options: RunOptions) -> None:
        self._options = options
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
        if self._options.overwrite and holds_run(self.path):
            shutil.rmtree(self.path / _LOGS, ignore_errors=True)
            (self.path / RESULTS_FILE).unlink(missing_ok=True)

    def write_log(self, cell: Cell, log: str) -> None:
        if not log.strip():
            return
        digest = hashlib.sha256(cell.id.encode()).hexdigest()[:8]
        name = re.sub(r"[^\w.@+-]+", "_", cell.id, flags=re.ASCII)[:_MAX_NAME]
        cell.log = f"{_LOGS}/{name}-{digest}.log"
        (self.path / _LOGS).mkdir(exist_ok=True)
        (self.path / cell.log).write_text(log, encoding="utf-8")
        if cell.status != "pass":
            cell.log_tail = log[-_TAIL_CHARACTERS:]

    def release(self) -> None:
        if self._lock is not None:
            (self.path / _LOCK).unlink(missing_ok=True)
            self._lock.release()

    def _check(self) -> None:
        options = self._options
        if os.path.exists(self.path) and not self.path.is_dir():
            raise UsageError(f"{self.folder} is a file. Give a folder with --out.")
        if options.out and holds_run(self.path) and not (options.resume or options.overwrite):
            raise UsageError(
                f"{self.folder} already holds a run. Give another --out, or --resume to finish "
                "it, or --overwrite to replace it."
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
