"""Reading and writing a run's folder."""

import gc
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from runparity._api.records import FORMAT, Run
from runparity._base.errors import UsageError
from runparity._base.files import first_problem
from runparity._base.plugins import registered
from runparity._runs import ownership
from runparity._runs.journal import JOURNAL_FILE, read_journal
from runparity._runs.public import public_view
from runparity._runs.upgrade import upgraded

RESULTS_FILE = "results.json"
MAX_RESULTS_BYTES = 2**30
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A large run is millions of live objects. Scanning them takes longer than reading them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def load_run(path: str | Path) -> Run:
    """Open a run's folder or its results.json. An interrupted run is read from its journal."""
    try:
        return upgraded(_read(Path(path)))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from None


def _read(path: Path) -> Run:
    if (path / JOURNAL_FILE).is_file():
        return read_journal(path / JOURNAL_FILE)
    file = path / RESULTS_FILE if path.is_dir() else path
    if not file.is_file():
        raise UsageError(f"there is no run at {path}. Name a folder that holds {RESULTS_FILE}.")
    if file.stat().st_size > MAX_RESULTS_BYTES:
        raise UsageError(f"{file} is over {MAX_RESULTS_BYTES // 2**30} GiB. Use smaller shards.")
    cure = "Restore it from a copy, or run again."
    try:
        data = _parse(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is damaged: it is not JSON ({error}). {cure}") from None
    found = data.get("format") if isinstance(data, dict) else None
    if not isinstance(found, int) or found < 1:
        raise UsageError(f"{file} is not a run: it has no format number. Name a run's folder.")
    if found > FORMAT:
        raise UsageError(
            f"{file} has format {found}, and this release reads up to {FORMAT}. Upgrade runparity."
        )
    try:
        run = Run.model_validate(data)
    except ValidationError as error:
        raise UsageError(f"{file} is damaged: {first_problem(error)}. {cure}") from None
    for cell_id, count in Counter(cell.id for cell in run.cells).most_common(1):
        if count > 1:
            raise UsageError(f"{file} is damaged: the cell {cell_id} is there twice. {cure}")
    return run


def _parse(stored: bytes) -> object:
    data = json.loads(stored)
    if _SURROGATE.search(stored):
        json.dumps(data, ensure_ascii=False).encode()  # Half a pair could not be written again.
    return data


def save_run(run: Run, folder: Path) -> None:
    ownership.write(folder / RESULTS_FILE, run.model_dump_json())


@_collector_paused()
def write_reports(run: Run, folder: Path, suffix: str = "") -> None:
    """Write every registered report with that suffix. An entry point's name is its file's."""
    shown = public_view(run)
    for file in report_files(folder, suffix):
        ownership.write(file, registered("reports")[file.name].load()(shown))


def report_files(folder: Path, suffix: str = "") -> list[Path]:
    return [folder / name for name in registered("reports") if name.endswith(suffix)]
