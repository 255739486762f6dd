"""Which files in a folder runparity made. It removes or replaces no others.

They are known by their contents, so a folder may be copied, or come from any release.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import EntryPoint
from pathlib import Path

from runparity._api.cases import CATEGORIES
from runparity._base.errors import UsageError
from runparity._base.files import opening_of
from runparity._base.plugins import registered
from runparity._runs.journal import JOURNAL_FILE
from runparity._runs.store import RESULTS_FILE, load_run

LOGS = "logs"
HISTORY_FILE = "history.json"
_MAX_LOG_NAME = 100
# Only the opening, so that a run which was cut short is still known.
_RUN = re.compile(r'\{\s*"format":\s*\d+,\s*"started":\s*"[^"]*",\s*"finished":')
_HISTORY = re.compile(r'\{"runs":\[\{"name":"[^"]*","started":"[^"]*","complete":')
# What `merge` called its copies in format 1.
_NUMBERED_LOG = re.compile(rf"{LOGS}/\d+\.log")


def log_name(cell_id: str) -> str:
    """Its digest keeps it apart from other cells' logs, and from any file of the user's."""
    digest = hashlib.sha256(cell_id.encode()).hexdigest()[:8]
    name = re.sub(r"[^\w.@+-]+", "_", cell_id, flags=re.ASCII)[:_MAX_LOG_NAME]
    return f"{LOGS}/{name}-{digest}.log"


def require_room_for_run(folder: Path) -> None:
    for name in (JOURNAL_FILE, RESULTS_FILE):
        require_own(folder / name, _is_run(folder / name))
    require_own(folder / LOGS, os.path.isdir(folder / LOGS))
    require_room_for_reports(folder)


def require_room_for_reports(folder: Path, suffix: str = "") -> None:
    own = _own_reports(folder)
    for report in registered("reports").values():
        if report.name.endswith(suffix):
            require_own(folder / report.name, folder / report.name in own)


def require_room_for_history(folder: Path) -> None:
    is_site = bool(_HISTORY.match(opening_of(folder / HISTORY_FILE)))
    require_own(folder / HISTORY_FILE, is_site)
    own = _recognised(folder, registered("history").values(), is_site)
    for page in registered("history").values():
        require_own(folder / page.name, folder / page.name in own)


def require_own(path: Path, is_own: bool) -> None:
    if not is_own and os.path.lexists(path):
        raise UsageError(f"{path} is not runparity's. Move it, or give another --out.")


def remove_reports(folder: Path) -> None:
    """With those of each class of vector, which `report --vectors` puts beside them."""
    for report in _own_reports(folder):
        report.unlink()
    for view in (folder / f"vectors-{category}" for category in CATEGORIES):
        if not _holds_own_run(view):
            _remove_from(view, _own_reports(view))


def remove_run(folder: Path) -> None:
    """The reports go first, so that none outlives its run if this is killed."""
    remove_reports(folder)
    files = [folder / name for name in (RESULTS_FILE, JOURNAL_FILE) if _is_run(folder / name)]
    if files:
        _remove_from(folder / LOGS, _own_logs(folder))
    for file in files:
        file.unlink()


def _is_run(file: Path) -> bool:
    if not (opening := opening_of(file)):
        return False
    if _RUN.match(opening):
        return True
    try:  # A formatter may have sorted its keys.
        return {"selection", "environments"} <= load_run(file).model_fields_set
    except UsageError:
        return False


def _holds_own_run(folder: Path) -> bool:
    return any(_is_run(folder / name) for name in (JOURNAL_FILE, RESULTS_FILE))


def _own_reports(folder: Path) -> list[Path]:
    return _recognised(folder, registered("reports").values(), _holds_own_run(folder))


def _recognised(folder: Path, formats: Iterable[EntryPoint], is_own_folder: bool) -> list[Path]:
    """A format with no SIGNATURE is known only by the company that its file keeps."""
    signed, unsigned = [], []
    for each in formats:
        file = folder / each.name
        if os.path.islink(file) or not os.path.isfile(file):
            continue
        signature = getattr(import_module(each.module), "SIGNATURE", None)
        if signature is None:
            unsigned.append(file)
        elif re.search(signature, opening_of(file)):
            signed.append(file)
    return [*unsigned, *signed] if signed or is_own_folder else []


def _own_logs(folder: Path) -> list[Path]:
    try:
        cells = load_run(folder).cells
    except UsageError:
        return []  # A damaged run does not say which logs were its own, so all stay.
    names = {log_name(cell.id) for cell in cells}
    names |= {cell.log for cell in cells if _NUMBERED_LOG.fullmatch(cell.log)}
    return [file for file in (folder / LOGS).glob("*.log") if f"{LOGS}/{file.name}" in names]


def _remove_from(folder: Path, files: list[Path]) -> None:
    """And the folder, if they were all that it held."""
    for file in files:
        file.unlink()
    if files:
        with contextlib.suppress(OSError):
            folder.rmdir()
