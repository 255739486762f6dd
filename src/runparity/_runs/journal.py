"""The record of a run in progress: a line for each finished cell, written at once."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from runparity._api.records import FORMAT, Cell, Environment, Run
from runparity._api.vocabulary import Record
from runparity._base.errors import UsageError
from runparity._base.files import write_atomically

NOT_RUN = "not run"
JOURNAL_FILE = "journal.jsonl"


def planned(row: str, runner: str) -> Cell:
    case, _, dtype = row.partition("/")[2].rpartition("-")
    fields = {"case": case, "dtype": dtype, "runner": runner, "message": NOT_RUN}
    return Cell.model_validate({"id": f"{row}-{runner}", "status": "incomplete", **fields})


def now() -> str:
    """As a run stores its start and its end."""
    return datetime.now(UTC).isoformat(timespec="seconds")


class _Heading(BaseModel):
    format: int = FORMAT


class _Line(Record):
    cell: Cell
    environment: Environment | None = None


class Journal:
    """The first line is the planned run, its cells `incomplete`. Later lines replace or add."""

    def __init__(self, folder: Path, planned: Run) -> None:
        self.run = planned
        self._path = folder / JOURNAL_FILE
        self._positions = {cell.id: index for index, cell in enumerate(planned.cells)}
        write_atomically(self._path, planned.model_dump_json() + "\n")
        self._file = self._path.open("ab", buffering=0)
        self._is_torn = False

    def add(self, cell: Cell, environment: Environment | None) -> None:
        is_new = environment is not None and cell.environment not in self.run.environments
        line = _Line(cell=cell, environment=environment if is_new else None)
        _apply(line, self.run, self._positions)
        # A full disk takes part of a line. The next must not be joined to that.
        data = b"\n" * self._is_torn + line.model_dump_json().encode() + b"\n"
        self._is_torn = True
        while data:
            data = data[self._file.write(data) :]
        self._is_torn = False

    def discard(self) -> None:
        """Call once results.json holds everything."""
        self._file.close()
        self._path.unlink()


def read_journal(path: Path) -> Run:
    with path.open("rb") as file:
        plan = file.readline()
        try:
            # A newer format need not fit this release's records.
            if (found := _Heading.model_validate_json(plan).format) > FORMAT:
                raise UsageError(f"{path} has the newer format {found}. Upgrade runparity.")
            run = Run.model_validate_json(plan)
        except ValidationError:
            raise UsageError(f"{path} is damaged in its first line. Start a new run.") from None
        positions = {cell.id: index for index, cell in enumerate(run.cells)}
        for text in file:
            try:
                _apply(_Line.model_validate_json(text), run, positions)
            except ValidationError:
                continue  # A line torn by a kill: its cell stays incomplete, and is run again.
    return run


def _apply(line: _Line, run: Run, positions: dict[str, int]) -> None:
    at = positions.setdefault(line.cell.id, len(run.cells))
    run.cells[at : at + 1] = [line.cell]
    if line.environment is not None:
        run.environments[line.cell.environment] = line.environment
