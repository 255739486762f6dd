"""Holding cells against the known failures."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from runparity._baselines.entries import (
    Entry,
    Pin,
    cell_key,
    is_for,
    parse_baseline,
    without_release,
)
from runparity._config import data_folder
from runparity._dtypes import is_dtype
from runparity._errors import UsageError
from runparity._files import read_text
from runparity._records import Cell, VectorResult
from runparity._runners import registered_runners

PROJECT_FOLDER = Path("references/baselines")
WHOLE_CELL = VectorResult(name="*", status="incomplete")
# Errors differ between CPUs, so only another order of magnitude is another failure.
MAX_GROWTH = 10
_MAX_NON_FINITE_GROWTH = 2


def read_baselines(paths: Iterable[Path] | None) -> dict[str, str]:
    """The texts of the files, and of those in the folders. By default, shipped and project's."""
    if paths is None:
        paths = filter(Path.is_dir, [data_folder() / "baselines", PROJECT_FOLDER.absolute()])
    files = []
    for path in paths:
        if not path.exists():
            raise UsageError(
                f"there is no baseline {path}. Check the path, or write it with "
                "`runparity accept RUN --baseline FILE`."
            )
        files += sorted(path.glob("*.toml")) if path.is_dir() else [path]
    return {str(file): read_text(file) for file in {f.resolve(): f for f in files}.values()}


def file_name(suite: str, runner: str) -> str:
    return f"{suite}.{runner.partition('@')[0]}.toml"


class Baseline:
    """A file named SUITE.RUNNER.toml, for a registered runner, is read only for that column."""

    def __init__(
        self,
        texts: Mapping[str, str],
        columns: Collection[tuple[str, str]],
        existing: Iterable[str] = (),
    ) -> None:
        self._existing = set(map(without_release, existing))
        self._columns = columns
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self._solo: set[str] = set()
        wanted = {file_name(suite, runner) for suite, runner in columns}
        scoped = tuple(file_name("", runner) for runner in registered_runners())
        for path, text in texts.items():
            if Path(path).name in wanted or not path.endswith(scoped):
                parsed = parse_baseline(text, path)
                self._solo.update(cell_key(solo.cell) for solo in parsed.solo)
                for entry in parsed.failure:
                    self._entries[cell_key(entry.cell)].append(entry)

    def wants_solo(self, cell_id: str) -> bool:
        key = cell_key(cell_id)
        return key in self._entries or key in self._solo

    def stale(self) -> list[str]:
        """Entries of the run's suites and runners whose cell no longer exists."""
        gone = self._entries.keys() - set(map(cell_key, self._existing))
        return sorted(
            self._entries[key][0].cell
            for key in gone
            if any(_is_in_column(key, *column) for column in self._columns)
        )

    def mark(self, cell: Cell, hardware: Mapping[str, Any], every_vector_ran: bool) -> None:
        entries = [
            entry
            for entry in self._entries.get(cell_key(cell.id), [])
            if entry.applies_to(hardware) and is_for(entry.cell, cell.id, self._existing)
        ]
        if entries and cell.failed:
            change, entry = min(((difference(cell, e), e) for e in entries), key=lambda p: p[0])
            cell.baseline = "changed" if change else "known"
            cell.baseline_note = change or _known_note(cell, entry)
        elif entries and cell.status == "pass":
            ran = {vector.name for vector in cell.vectors}
            if every_vector_ran or all(entry.vectors.keys() <= ran for entry in entries):
                cell.baseline = "fixed"
                cell.baseline_note = (
                    f"it failed with {entries[0].seen_with or 'an earlier release'}"
                )


def failing_vectors(cell: Cell) -> list[VectorResult]:
    """A case that could not be built has no vectors, and fails as a whole."""
    whole = WHOLE_CELL.model_copy(update={"status": cell.status, "stage": cell.stage})
    return [v for v in cell.vectors or [whole] if v.status not in ("pass", "compiled", "skipped")]


def difference(cell: Cell, entry: Entry) -> str:
    """How the cell's failure goes beyond the entry, or nothing if it does not."""
    for vector in failing_vectors(cell):
        pin, name = entry.pin(vector.name), f"vector {vector.name!r}"
        if pin is None:
            return f"{name} is not known to fail"
        if _symptom(pin) != _symptom(vector):
            return f"{name} was {_symptom(pin)}, and is {_symptom(vector)}"
        for what, was, now in (
            ("largest error", pin.error, vector.max_abs_error),
            ("count of wrong elements", pin.wrong, vector.wrong_elements),
        ):
            if was is not None and now is not None and _has_grown(was, now):
                return f"{name}: the {what} grew from {was:.3g} to {now:.3g}"
        lost = vector.non_finite_errors or 0
        if pin.wrong is not None and lost > pin.non_finite * _MAX_NON_FINITE_GROWTH:
            return f"{name}: misplaced NaN and infinity grew from {pin.non_finite} to {lost}"
    return ""


def _has_grown(was: float, now: float) -> bool:
    return was == was and not now <= was * MAX_GROWTH


def _symptom(result: Pin | VectorResult) -> str:
    kind = f" ({result.kind})" if result.kind else ""
    return f"{result.status}{kind} at {result.stage}"


def _known_note(cell: Cell, entry: Entry) -> str:
    fixed = [v.name for v in cell.vectors if v.status == "pass" and entry.pin(v.name)]
    return f"now passes: {', '.join(fixed)}" if fixed else entry.reason


def _is_in_column(key: str, suite: str, runner: str) -> bool:
    row = key.removesuffix(cell_key(f"-{runner}"))
    return row != key and row.startswith(cell_key(f"{suite}/")) and is_dtype(row.rpartition("-")[2])
