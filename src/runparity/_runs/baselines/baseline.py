"""Holding cells against the known failures."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from runparity._api.records import Cell, Environment
from runparity._base.dtypes import is_dtype
from runparity._base.errors import UsageError
from runparity._base.files import read_text
from runparity._base.plugins import data_folder, is_shipped, registered
from runparity._runs.baselines.entries import (
    EVERY_VECTOR,
    Entry,
    cell_key,
    is_for,
    without_release,
)
from runparity._runs.baselines.reading import parse_baseline
from runparity._runs.baselines.recording import failing_vectors, is_repeated_by
from runparity._runs.failure import Failure, beyond

PROJECT_FOLDER = Path("references/baselines")
_SHIPPED = "(shipped)/"


def read_baselines(paths: Iterable[Path] | None) -> dict[str, str]:
    """The texts of the files, and of those in the folders. By default, shipped and project's."""
    is_default = paths is None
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
    return {
        _SHIPPED + file.name if is_default and is_shipped_file(file) else str(file): read_text(file)
        for file in {file.resolve(): file for file in files}.values()
    }


def is_shipped_file(path: Path) -> bool:
    """In a checkout, the project's own folder is that of the shipped baselines."""
    suite, _, runner = path.stem.partition(".")
    is_there = path.resolve().parent == (data_folder() / "baselines").resolve()
    return is_there and is_shipped("suites", suite) and runner in registered("runners")


class Scope(NamedTuple):
    """A suite on a runner, each with where it comes from."""

    suite: str
    runner: str
    source: str = ""
    adapter: str = ""

    @property
    def is_shipped(self) -> bool:
        name = self.runner.partition("@")[0].lower()
        is_own = is_shipped("runners", name) and registered("runners")[name].value == self.adapter
        return is_own and is_shipped("suites", self.source)


def file_name(suite: str, runner: str) -> str:
    return f"{suite}.{runner.partition('@')[0]}.toml"


class Baseline:
    """A file named SUITE.RUNNER.toml, for a registered runner, is read only for that column.

    A shipped one is not read for a suite or a runner that merely has the same name.
    """

    def __init__(
        self,
        texts: Mapping[str, str],
        columns: Collection[Scope],
        existing: Iterable[str] = (),
    ) -> None:
        self._existing = set(map(without_release, existing))
        self._columns = columns
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self._solo: set[str] = set()
        wanted = {file_name(column.suite, column.runner) for column in columns}
        genuine = {_SHIPPED + file_name(c.suite, c.runner) for c in columns if c.is_shipped}
        genuine -= {_SHIPPED + file_name(c.suite, c.runner) for c in columns if not c.is_shipped}
        scoped = tuple(file_name("", runner) for runner in registered("runners"))
        for path, text in texts.items():
            if path.startswith(_SHIPPED) and path not in genuine:
                continue
            if Path(path).name in wanted or not path.endswith(scoped):
                parsed = parse_baseline(text, path)
                self._solo.update(cell_key(solo.cell) for solo in parsed.solo)
                for entry in parsed.failures:
                    self._entries[cell_key(entry.cell)].append(entry)

    def lists(self, cell_id: str) -> bool:
        key = cell_key(cell_id)
        return key in self._entries or key in self._solo

    def expectations(self, cell_ids: Iterable[str]) -> str:
        """It changes with anything that the baseline says of these cells."""
        return repr([self._entries.get(cell_key(cell_id)) for cell_id in cell_ids])

    def wants_solo(self, cell_id: str) -> bool:
        """A wrong answer that is the same every time does its neighbours in a pack no harm."""
        key = cell_key(cell_id)
        known = [each for entry in self._entries.get(key, []) for each in entry.vectors.values()]
        return key in self._solo or not all(failure.is_steady_answer for failure in known)

    def expects(self, cell: Cell, hardware: Mapping[str, Any]) -> bool:
        """Whether the cell passes and has no entry, or fails in just the way that one records."""
        entries = self._entries_for(cell, hardware)
        if not entries:
            return cell.status == "pass"
        return cell.status == "mismatch" and any(is_repeated_by(e.vectors, cell) for e in entries)

    def knows_to_hang(self, cell_id: str, environment: Environment) -> bool:
        """Only in the very release that hung, since another may have become merely slow."""
        return any(
            entry.group.applies_to(environment.hardware)
            and entry.group.seen_with == environment.version != ""
            and entry.vectors.keys() == {EVERY_VECTOR}
            and (known := entry.vectors[EVERY_VECTOR]).status == "timeout"
            and known.stage == "compile"
            and "deadline" in known.message + entry.group.reason
            for entry in self._entries.get(cell_key(cell_id), [])
        )

    def releases(self) -> dict[str, list[str]]:
        """For each runner, those with which its entries were recorded, the most usual first."""
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for column in self._columns:
            for key, entries in self._entries.items():
                if _is_in_column(key, column.suite, column.runner):
                    seen[column.runner].update(filter(None, (e.group.seen_with for e in entries)))
        return {runner: [v for v, _ in count.most_common()] for runner, count in seen.items()}

    def stale(self) -> list[str]:
        """Entries of the run's suites and runners whose cell no longer exists."""
        gone = self._entries.keys() - set(map(cell_key, self._existing))
        return sorted(
            self._entries[key][0].cell
            for key in gone
            if any(_is_in_column(key, c.suite, c.runner) for c in self._columns)
        )

    def mark(self, cell: Cell, hardware: Mapping[str, Any], every_vector_ran: bool) -> None:
        entries = self._entries_for(cell, hardware)
        if entries and cell.missed_gates:
            cell.baseline, cell.baseline_defect = "changed", ""
            cell.baseline_note = "no baseline excuses a missed gate"
        elif cell.status == "inconclusive":
            # An entry for a failure does not say that a cell may go without a verdict.
            if accepting := [entry for entry in entries if not difference(cell, entry)]:
                cell.baseline, cell.baseline_note = "known", accepting[0].group.reason
        elif entries and cell.failed:
            change, entry = min(((difference(cell, e), e) for e in entries), key=lambda p: p[0])
            cell.baseline = "changed" if change else "known"
            cell.baseline_note = change or _known_note(cell, entry)
            cell.baseline_defect = "" if change else entry.group.defect
        elif entries and cell.status == "pass":
            ran = {vector.name for vector in cell.vectors}
            if every_vector_ran or all(entry.vectors.keys() <= ran for entry in entries):
                cell.baseline = "fixed"
                cell.baseline_note = (
                    f"it failed with {entries[0].group.seen_with or 'an earlier release'}"
                )

    def _entries_for(self, cell: Cell, hardware: Mapping[str, Any]) -> list[Entry]:
        return [
            entry
            for entry in self._entries.get(cell_key(cell.id), [])
            if entry.group.applies_to(hardware) and is_for(entry.cell, cell.id, self._existing)
        ]


def other_releases(environments: Iterable[Environment], known: Mapping[str, list[str]]) -> str:
    """One line on the runners whose baselines know nothing of their release, if there are any."""
    parts = dict.fromkeys(
        f"{each.runner} is {each.version}, and its baseline is for {known[each.runner][0]}"
        for each in environments
        if each.version and known.get(each.runner) and each.version not in known[each.runner]
    )
    return f"{'; '.join(parts)}. Other failures may be the release's own." if parts else ""


def difference(cell: Cell, entry: Entry) -> str:
    """How the cell's failure goes beyond the entry, or nothing if it does not."""
    for vector in failing_vectors(cell):
        if (known := entry.failure_of(vector.name)) is None:
            return f"vector {vector.name!r} is not known to fail"
        if change := beyond(known, Failure.of(vector)):
            return f"vector {vector.name!r}: {change}"
    return ""


def _known_note(cell: Cell, entry: Entry) -> str:
    fixed = [v.name for v in cell.vectors if v.status == "pass" and entry.failure_of(v.name)]
    return f"now passes: {', '.join(fixed)}" if fixed else entry.group.reason


def _is_in_column(key: str, suite: str, runner: str) -> bool:
    row = key.removesuffix(cell_key(f"-{runner}"))
    return row != key and row.startswith(cell_key(f"{suite}/")) and is_dtype(row.rpartition("-")[2])
