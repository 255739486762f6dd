"""The folders that commands read runs from and write to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runparity._base.errors import UsageError


def folder_of(run: Path) -> Path:
    """A run is named by its folder or by its results file."""
    return (run if run.is_dir() else run.parent).resolve()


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
