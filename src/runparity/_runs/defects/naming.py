"""Gives each failure of a run its defect: one from the catalogue, or a new one."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence

from runparity._api.defects import SEVERITIES, Defect
from runparity._api.records import Cell, Environment, Run
from runparity._runs.defects.catalogue import Catalogue, KnownDefect
from runparity._runs.defects.failures import Failure, failures_of
from runparity._runs.defects.grouping import Cause, causes, title_of
from runparity._runs.defects.recognition import Match, Recogniser

_FILLERS = ("a", "an", "the", "is", "in", "on", "of", "check", "failed")
_COMMON_DTYPES = ("float32", "native")
_MODEL_SUITES = ("models", "check")


def name_defects(run: Run, catalogue: Catalogue, earlier: Sequence[Defect] = ()) -> None:
    """Set `defects`, and the defect of each failed cell and vector.

    A name from a catalogue that is not at hand is kept, if the run or `earlier` has its title.
    """
    at_hand = {defect.id for toolchain in catalogue for defect in toolchain.defect}
    foreign = {
        defect.id: KnownDefect(**defect.model_dump(include={*KnownDefect.model_fields}))
        for defect in (*earlier, *run.defects)
        if not defect.is_new and defect.id not in at_hand
    }
    guessed = {cell for defect in (*earlier, *run.defects) for cell in defect.guessed}
    by_runner: dict[str, list[Cell]] = defaultdict(list)
    for cell in run.cells:
        by_runner[cell.runner].append(cell)
    defects = []
    for runner, cells in by_runner.items():
        recognisers = {
            name: Recogniser(catalogue, runner, run.environments.get(name, Environment()))
            for name in {cell.environment for cell in cells if cell.failed}
        }
        defects += _Naming(cells, recognisers, foreign, guessed).defects()
    cells_by_id = {cell.id: cell for cell in run.cells}
    run.defects = sorted(defects, key=lambda defect: _gravity(defect, cells_by_id))


class _Naming:
    """The cells of one runner."""

    def __init__(
        self,
        cells: Sequence[Cell],
        recognisers: dict[str, Recogniser],
        foreign: dict[str, KnownDefect],
        guessed: set[str],
    ) -> None:
        self._cells, self._foreign, self._guessed = cells, foreign, guessed
        self._leaders: set[Failure] = set()
        self._known: dict[str, list[tuple[Failure, Match]]] = defaultdict(list)
        # For the first of a cell's failures that no catalogue has, all such.
        self._unknown: dict[Failure, list[Failure]] = {}
        for cell in cells:
            if cell.failed:
                self._recognise(cell, recognisers[cell.environment])
            else:
                cell.defect = ""

    def defects(self) -> list[Defect]:
        found = [self._catalogued(pairs) for pairs in self._known.values()]
        groups: dict[Cause, list[Failure]] = defaultdict(list)
        for failure, cause in causes(list(self._unknown), self._cells).items():
            groups[cause].append(failure)
        return found + [self._new(cause, failures) for cause, failures in groups.items()]

    def _recognise(self, cell: Cell, recogniser: Recogniser) -> None:
        first, *others = failures_of(cell)
        self._leaders.add(first)
        listed = recogniser.named(cell.baseline_defect)
        leading = listed or next(iter(self._matches(first, recogniser)), None)
        found = {first: leading}
        for failure in others:
            matches = self._matches(failure, recogniser)
            found[failure] = next(iter(matches), listed)
            # What is wrong on ordinary values is wrong on the others too.
            is_alike = failure.vector.kind == first.vector.kind or not matches
            is_same = leading and any(match.defect is leading.defect for match in matches)
            if first.vector.category == "ordinary" and (is_alike or is_same):
                found[failure] = leading
        for failure, match in found.items():
            if match:
                self._known[match.defect.id].append((failure, match))
        if unknown := [failure for failure, match in found.items() if match is None]:
            self._unknown[unknown[0]] = unknown

    def _matches(self, failure: Failure, recogniser: Recogniser) -> list[Match]:
        if foreign := self._foreign.get(failure.vector.defect):
            return [Match(foreign, failure.cell.id in self._guessed)]
        return recogniser.matches(failure)

    def _catalogued(self, pairs: Sequence[tuple[Failure, Match]]) -> Defect:
        known = pairs[0][1].defect
        defect = self._defect(known.id, known.title, [failure for failure, _ in pairs])
        guesses = {failure.cell.id for failure, match in pairs if match.is_guess}
        defect.is_guess = all(match.is_guess for _, match in pairs)
        defect.guessed = sorted(guesses)
        defect.evidence = "the cells have the signs that the catalogue gives"
        sure = (failure.cell.suite for failure, match in pairs if not match.is_guess)
        defect.reaches_models = known.reaches_models or any(s in _MODEL_SUITES for s in sure)
        defect.example, defect.releases = known.example, known.releases
        defect.upstream, defect.fixed_in = known.upstream, known.fixed_in
        return defect

    def _new(self, cause: Cause, firsts: Sequence[Failure]) -> Defect:
        title = title_of(cause, firsts)
        digest = hashlib.sha256(f"{cause.title} {cause.key}".encode()).hexdigest()[:6]
        words = re.findall(r"[a-z0-9]+", f"{cause.key} {cause.title}".replace("{ops}", "").lower())
        telling = [word for word in words if word not in _FILLERS and not word.endswith("error")]
        name = "-".join(["new", *telling[:3], digest])
        defect = self._defect(name, title, [f for first in firsts for f in self._unknown[first]])
        defect.is_new, defect.is_guess, defect.evidence = True, cause.is_guess, cause.evidence
        is_placed = cause.is_guess or "{ops}" not in cause.title
        defect.guessed = sorted(f.cell.id for f in firsts if f.operators[1:] and not is_placed)
        return defect

    def _defect(self, name: str, title: str, failures: Sequence[Failure]) -> Defect:
        led = [failure for failure in failures if failure in self._leaders]
        for failure in failures:
            failure.vector.defect = name
        for failure in led:
            failure.cell.defect = name
        cells = [failure.cell.id for failure in sorted(led, key=_plainness)]
        every = dict.fromkeys([*cells, *(f.cell.id for f in sorted(failures, key=_plainness))])
        return Defect(
            id=name,
            title=title,
            runner=failures[0].cell.runner,
            severity=min((failure.severity for failure in failures), key=SEVERITIES.index),
            cells=cells,
            also=list(every)[len(cells) :],
            reaches_models=any(failure.cell.suite in _MODEL_SUITES for failure in failures),
        )


def _plainness(failure: Failure) -> tuple[object, ...]:
    cell = failure.cell
    is_rare = cell.dtype not in _COMMON_DTYPES
    return SEVERITIES.index(failure.severity), is_rare, len(cell.ops), len(cell.id), cell.id


def _gravity(defect: Defect, cells: dict[str, Cell]) -> tuple[object, ...]:
    """Within a severity: what reaches models, what shows in float32, and what is largest."""
    ids = defect.every_cell
    is_common = cells[ids[0]].dtype in _COMMON_DTYPES
    grade = SEVERITIES.index(defect.severity), not defect.reaches_models, not is_common
    return *grade, -len(ids), defect.id, defect.runner
