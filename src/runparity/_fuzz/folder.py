"""What a hunt keeps in its run's folder, beside the run."""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from runparity._api.records import Cell
from runparity._fuzz.messages import Lineage
from runparity._runs import ownership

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
    ownership.write(folder / GRAPHS_FILE, f"{_HEADER}\ndeclare(\n{body})\n")


def write_found(folder: Path, cell: Cell, files: dict[str, bytes]) -> None:
    """Sets the paths in the cell."""
    assert cell.reduced is not None
    place = PurePosixPath(FOUND, re.sub(r"[^\w.-]+", "_", f"{cell.runner}-{cell.case}"))
    for name in files.keys() & _FILES:
        ownership.write(folder / place / name, files[name])
    cell.reduced.case_file = str(place / CASE_FILE) if CASE_FILE in files else ""
    cell.reduced.script = str(place / SCRIPT) if SCRIPT in files else ""


def require_room(folder: Path) -> None:
    ownership.require_room(folder / GRAPHS_FILE, *_found(folder), folders=[folder / FOUND])


def remove_found(folder: Path) -> None:
    ownership.clear(_found(folder))


def _found(folder: Path) -> list[Path]:
    return [file for name in _FILES for file in (folder / FOUND).glob(f"*/{name}")]
