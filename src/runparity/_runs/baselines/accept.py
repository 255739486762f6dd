"""Writing a run's failures into baseline files."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runparity._api.records import Cell, Environment, Run
from runparity._base.errors import UsageError
from runparity._runs.baselines.baseline import Scope, difference, file_name, is_shipped_file
from runparity._runs.baselines.document import Document, Line
from runparity._runs.baselines.entries import (
    EVERY_VECTOR,
    Entry,
    Group,
    Solo,
    cell_key,
    is_for,
    without_release,
)
from runparity._runs.baselines.recording import CORRUPTION, failing_vectors, failures_of, spanning
from runparity._runs.failure import CUT, MAX_GROWTH, Failure


@dataclass
class Accepted:
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    unstable: int = 0


class Acceptance:
    """`place` is one file, or a folder with a file for each suite and runner.

    Entries for cells that the run does not hold, or for other machines, stay as they are.
    """

    def __init__(self, run: Run, place: Path, platform: str = "", cpu_feature: str = "") -> None:
        self._run, self._place, self._limits = run, place, (platform, cpu_feature)
        self._is_file = place.is_file() or (bool(place.suffix) and not place.is_dir())
        paths = [place] if self._is_file else place.glob("*.toml")
        self._documents = {path: Document(path) for path in paths}
        self._holders = {key: each for each in self._documents.values() for key in each.lines}
        self._existing = {without_release(cell.id) for cell in run.cells}
        self._defects = {
            cell: defect.id
            for cell, defect in run.defects_by_cell().items()
            if not (defect.is_new or cell in defect.guessed)
        }
        self._accepted = Accepted()

    def lacking_figures(self) -> set[str]:
        """The cells with an unstable entry that lacks figures, which only repeats can give."""
        return {
            cell.id
            for cell in self._run.cells
            for _, entry in self._entries(cell)
            if any(
                f.unstable and f.status == "mismatch" and f.wrong is None
                for f in entry.vectors.values()
            )
        }

    def write(self, repeats: Mapping[str, Sequence[Cell]] | None = None) -> Accepted:
        """`repeats` are further results of some cells, which show what is unstable."""
        accepted, visited = self._accepted, set()
        for cell in self._run.cells:
            if cell.status in ("incomplete", "skipped"):
                continue
            document = self._document(cell)
            visited.add(document)
            if cell.missed_gates:
                continue  # Nothing excuses that, and its answers are no standard for later ones.
            self._accept_failure(cell, (repeats or {}).get(cell.id, []), document)
            _accept_solo(cell, document, self._lines(cell))
        for stale in self._run.stale_baseline_entries:
            key = cell_key(stale)
            if key in self._holders and self._holders[key].lines.pop(key, []):
                accepted.removed.append(stale)
        accepted.files = [
            path
            for path, document in self._documents.items()
            if document.save(upgrades=self._is_file or document in visited, creates=self._is_file)
        ]
        return accepted

    def _environment(self, cell: Cell) -> Environment:
        return self._run.environments.get(cell.environment) or Environment()

    def _document(self, cell: Cell) -> Document:
        name = file_name(cell.suite, cell.runner)
        path = self._place if self._is_file else self._place / name
        if path not in self._documents:
            self._documents[path] = Document(path)
        document = self._holders.setdefault(cell_key(cell.id), self._documents[path])
        if (adapter := self._environment(cell).adapter) and document.path.name == name:
            _require_own_file(document.path, Scope(cell.suite, cell.runner, cell.source, adapter))
        return document

    def _lines(self, cell: Cell) -> list[Line]:
        key = cell_key(cell.id)
        lines = self._holders[key].lines.get(key, []) if key in self._holders else []
        return [line for line in lines if is_for(line.entry.cell, cell.id, self._existing)]

    def _entries(self, cell: Cell) -> Iterator[tuple[Line, Entry]]:
        """Those for the cell's machine."""
        for line in self._lines(cell):
            if isinstance(entry := line.entry, Entry):
                limits = entry.group.platform, entry.group.cpu_feature
                is_meant = not any(self._limits) or limits == self._limits
                if is_meant and entry.group.applies_to(self._environment(cell).hardware):
                    yield line, entry

    def _accept_failure(self, cell: Cell, repeats: Sequence[Cell], document: Document) -> None:
        is_whole = not self._run.selection.get("vectors")
        failures = failures_of(cell, repeats, is_whole)
        self._accepted.unstable += any(failure.unstable for failure in failures.values())
        version = self._environment(cell).version
        group = Group(self._defects.get(cell.id, ""), "", version, *self._limits)
        matching = list(self._entries(cell))
        if failures and not matching:
            document.add(Line(Entry(without_release(cell.id), failures, group)))
            self._accepted.added.append(cell.id)
        for line, entry in matching:
            vectors = _unseen(entry, cell, is_whole) | failures
            vectors |= _still_unstable(entry, failures, cell, bool(repeats))
            if vectors.get(EVERY_VECTOR) == CORRUPTION and not difference(cell, entry):
                vectors = {EVERY_VECTOR: CORRUPTION}
            if not vectors:
                document.remove(line)
                self._accepted.removed.append(cell.id)
            elif not _still_describes(entry, vectors, cell) or (
                group.defect and not entry.group.defect
            ):
                line.entry = Entry(entry.cell, vectors, _regrouped(entry, group, cell))
                self._accepted.updated.append(cell.id)


@functools.cache
def _require_own_file(path: Path, column: Scope) -> None:
    if is_shipped_file(path) and not column.is_shipped:
        raise UsageError(
            f"{path} is for runparity's own {column.suite} on its own {column.runner}. Name a file "
            "with --baseline, or rename your suite or runner."
        )


def _accept_solo(cell: Cell, document: Document, own: list[Line]) -> None:
    lines = [line for line in own if isinstance(line.entry, Solo)]
    reason = ""
    if cell.status == "compiled":
        reason = "compiles, but was not executed"
    elif cell.status in ("pass", "mismatch") and cell.retried:
        reason = f"needs the recipe {cell.recipe}"
    if reason and not lines:
        document.add(Line(Solo(without_release(cell.id), reason)))
    for line in [] if reason else lines:
        document.remove(line)


def _unseen(entry: Entry, cell: Cell, is_whole: bool) -> dict[str, Failure]:
    """What the run could not show. If it only compiled, what another machine executed stands."""
    ran = {vector.name for vector in cell.vectors}
    return {
        name: failure
        for name, failure in entry.vectors.items()
        if not (is_whole or name in ran)
        or (cell.status == "compiled" and failure.stage != "compile")
    }


def _still_unstable(
    entry: Entry, failures: dict[str, Failure], cell: Cell, was_repeated: bool
) -> dict[str, Failure]:
    """One result cannot show that an unstable failure is gone, and none that it is steady."""
    kept = {}
    for name, was in entry.vectors.items():
        now = failures.get(name) or failures.get(EVERY_VECTOR)
        if not was.unstable or cell.stage in ("reference", "export", "compile"):
            continue
        # `*` stands for the others too, and outlasts a day on which none of them crashed.
        if (now is None and not was_repeated) or (
            name == EVERY_VECTOR and failures and not was.status
        ):
            kept[name] = was
        elif now and (now.unstable or now.may_be_stray):
            kept[name] = spanning([was, now])
    return kept


def _still_describes(entry: Entry, failures: dict[str, Failure], cell: Cell) -> bool:
    """Small changes leave the entry alone, so that reviews show only what matters."""
    if entry.vectors.keys() != failures.keys() or difference(cell, entry):
        return False
    return not any(_tells_more(now, entry.vectors[name]) for name, now in failures.items())


def _tells_more(now: Failure, was: Failure) -> bool:
    """Whether the old one lacks something, as after an older format, or excuses far too much."""
    if now.unstable:
        return now != was
    lacks_figures = (was.error is None and now.error is not None) or (
        was.wrong is None and now.wrong is not None
    )
    is_cut = not was.message or (was.message.endswith(CUT) and not now.message.endswith(CUT))
    has_shrunk = was.error and now.error is not None and now.error * MAX_GROWTH < was.error
    return bool(lacks_figures or (is_cut and now.message) or has_shrunk)


def _regrouped(entry: Entry, now: Group, cell: Cell) -> Group:
    was = entry.group
    # The same failure keeps its defect, whatever the catalogue here has.
    defect = was.defect if was.defect and not difference(cell, entry) else now.defect
    statuses = {failure.status for failure in entry.vectors.values()}
    is_another = failing_vectors(cell) and statuses.isdisjoint((cell.status, None))
    # An older format kept the start of the message as the reason.
    reason = "" if is_another or cell.message.startswith(was.reason) else was.reason
    return was._replace(defect=defect, reason=reason, seen_with=now.seen_with)
