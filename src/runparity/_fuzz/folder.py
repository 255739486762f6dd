"""What a hunt keeps in its run's folder, beside the run."""

import contextlib
import os
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from runparity._api.records import Cell
from runparity._base.errors import UsageError
from runparity._base.files import opening_of, write_atomically
from runparity._fuzz.messages import Lineage
from runparity._runs.ownership import require_own
from runparity._runs.store import load_run

GRAPHS_FILE = "fuzz.py"
FOUND = "found"
# pytest passes over a file with a leading underscore, when it collects a project that holds runs.
CASE_FILE, SCRIPT = "_case.py", "bug.py"
_FILES = (CASE_FILE, SCRIPT, "_case.bin", "bug.bin")
_HEADER = '''"""Written by `runparity fuzz`. It names the graphs of this run."""

from runparity._fuzz.cases import declare
'''


def write_graphs(folder: Path, lineage: Lineage, numbers: Iterable[int]) -> None:
    """So that `run` and `explain` can make them again."""
    fields = [f"{name}={value!r}," for name, value in lineage.model_dump().items()]
    listed = textwrap.wrap(f"numbers={sorted(numbers)},", 96)
    body = "".join(f"    {line}\n" for line in [*fields, *listed])
    write_atomically(folder / GRAPHS_FILE, f"{_HEADER}\ndeclare(\n{body})\n")


def write_found(folder: Path, cell: Cell, files: dict[str, bytes]) -> None:
    """Sets the paths in the cell."""
    assert cell.reduced is not None
    place = PurePosixPath(FOUND, re.sub(r"[^\w.-]+", "_", f"{cell.runner}-{cell.case}"))
    for name in files.keys() & _FILES:
        (folder / place).mkdir(parents=True, exist_ok=True)
        write_atomically(folder / place / name, files[name])
    cell.reduced.case_file = str(place / CASE_FILE) * (CASE_FILE in files)
    cell.reduced.script = str(place / SCRIPT) * (SCRIPT in files)


def require_room(folder: Path) -> None:
    graphs = folder / GRAPHS_FILE
    require_own(graphs, opening_of(graphs).startswith(_HEADER.partition("\n")[0]))
    require_own(folder / FOUND, os.path.isdir(folder / FOUND))
    own = _found_earlier(folder)
    for name in _FILES:
        for file in (folder / FOUND).glob(f"*/{name}"):
            require_own(file, file.parent in own)


def remove_found(folder: Path) -> None:
    """Only what the run in the folder wrote."""
    for place in _found_earlier(folder):
        for name in _FILES:
            (place / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            place.rmdir()


def _found_earlier(folder: Path) -> set[Path]:
    try:
        cells = load_run(folder).cells
    except UsageError:
        return set()
    named = {folder / cell.reduced.case_file for cell in cells if cell.reduced}
    return {file.parent for file in (folder / FOUND).glob(f"*/{CASE_FILE}") if file in named}
