"""The folders that commands read runs from and write to."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from runparity._base.errors import UsageError


def folder_of(run: Path) -> Path:
    """A run is named by its folder or by its results file."""
    return (run if run.is_dir() else run.parent).resolve()


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def locked(file: Path, command: str) -> Iterator[None]:
    """Keep other commands out of the file's folder. `command` names them in the refusal."""
    lock = filelock.FileLock(file, timeout=0, thread_local=False)
    with writing_to(file.parent):
        try:
            lock.acquire()
        except filelock.Timeout:
            problem = f"another {command} is writing to {file.parent}"
            raise UsageError(f"{problem}. Give another --out.") from None
    try:
        yield
    finally:
        file.unlink(missing_ok=True)
        lock.release()


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Create the folder, and report a failure to write in it as the user's to cure."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(
            f"cannot write to {folder}: {error.strerror}. Name another folder with --out."
        ) from None
